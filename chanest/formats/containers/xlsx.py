"""Excel workbooks. A child process writes each sheet as CSV, since two cells far apart can exhaust memory."""

import csv
from pathlib import Path

from chanest.child import bounded
from chanest.errors import InvalidInputError
from chanest.formats.containers.delimited import delimited_table
from chanest.formats.containers.npy import open_archive
from chanest.formats.containers.stored import Workspace, check_count, damaged
from chanest.formats.containers.table import NoTableError, Sheets

_UNREADABLE = "it cannot be read as a workbook, or has cells far outside its table"


def xlsx_tables(source: Path, workspace: Workspace) -> Sheets:
    members = open_archive(source, workspace).infolist()
    check_count(len(members))
    size = sum(member.file_size for member in members)
    workspace.limits.require("max_body_bytes", size, "The inflated size of the workbook in bytes")
    workspace.reserve(size)
    stem, sheets, faults = workspace.new_path(), Sheets({}), []
    for number, name in enumerate(
        workspace.apart(_UNREADABLE, f"{__name__}:write_sheets", source, stem, size)
    ):
        try:
            sheets.tables[name] = delimited_table(Path(f"{stem}-{number}"), "utf_8", ",")
        except InvalidInputError as fault:  # a sheet of notes is no reason to refuse the others
            sheets.without_table.append(name)
            faults.append(fault)
    if faults and not sheets.tables:
        raise min(faults, key=lambda fault: isinstance(fault, NoTableError))
    return sheets


def write_sheets(source: str, stem: str, inflated_bytes: int) -> list[str]:
    """Write the sheets as the CSV files stem-0, stem-1 and so on, and return their names."""
    from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum

    def as_text(cell: object) -> str:
        if isinstance(cell, CellError):
            return cell.value
        return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)

    with bounded(2 * inflated_bytes):
        workbook, room = CalamineWorkbook.from_path(source), 2**24 + 4 * inflated_bytes
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        check_count(len(names))
        for number, sheet in enumerate(map(workbook.get_sheet_by_name, names)):
            with Path(f"{stem}-{number}").open("w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file)
                for row in sheet.iter_rows(preserve_errors=True) if sheet.height else ():
                    if (room := room - writer.writerow(map(as_text, row))) < 0:
                        raise damaged(_UNREADABLE)
    return names
