"""Path tables in and out: any supported file to a `PathSet`, and a `PathSet` to CSV."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from chanest.errors import InvalidInputError, concerning
from chanest.formats.containers.json_file import Document
from chanest.formats.containers.registry import Contents, open_file
from chanest.formats.containers.spelling import Decimal
from chanest.formats.containers.stored import Workspace
from chanest.formats.containers.table import Sheets
from chanest.formats.left_out import LeftOut
from chanest.formats.paths.arrays import ArraysOfPaths
from chanest.formats.paths.columns import QUANTITIES, Declaration, column_choices, plain, split_header
from chanest.formats.paths.documents import JsonOfPaths
from chanest.formats.paths.hints import quantity_hinted
from chanest.formats.paths.links import Selection
from chanest.formats.paths.matching import match_columns
from chanest.formats.paths.padding import is_padding
from chanest.formats.paths.physics import Physics
from chanest.formats.paths.regrouping import regrouped
from chanest.formats.paths.tables import COUNTED_SNAPSHOTS, PathSource, PathTable, RowsOfPaths
from chanest.formats.paths.values import field_values
from chanest.formats.sheets import choose_sheet
from chanest.limits import Limits
from chanest.paths import REQUIRED_FIELDS, PathSet, is_path, path_set
from chanest.types import Array

_BLOCK_ROWS = 20_000


class PathFields(TypedDict, total=False):
    """The fields of an upload of paths.

    Attributes:
        variable: Which struct, matrix, sheet or key, where the file holds several.
        columns: What other headers mean: "delay=tau,aod=phi_tx".
        units: The units of headers that name none: "delay=ns,angles=deg".
        select: The rows to keep, where the table holds several links: "rx_id=1", or "all".
        padding: The delay that marks padding, or "none", where the values leave that unclear.
        decimal: "point" or "comma", where 2,450 could mean either.
    """

    variable: str | None
    columns: str | None
    units: str | None
    select: str | None
    padding: str | None
    decimal: Decimal | None


def read_paths(source: str | Path, *, limits: Limits | None = None, **fields: Unpack[PathFields]) -> PathSet:
    """One record for each row of a file, in order."""
    with Workspace(limits or Limits(), "max_decoded_bytes", None) as workspace:
        return paths_in(open_file(Path(source), workspace), workspace.limits, fields)[0]


def import_paths(
    source: Path, target: Path, *, limits: Limits, **fields: Unpack[PathFields]
) -> dict[str, Any]:
    """Write what `read_paths` reads to `target` as .npy, and return a summary. A refusal writes nothing."""
    with Workspace(limits, "max_decoded_bytes", target.parent) as workspace:
        paths, account = paths_in(open_file(source, workspace), limits, fields)
    with target.open("wb") as file:
        np.save(file, paths, allow_pickle=False)
    return describe_paths(paths) | account


def paths_in(contents: Contents, limits: Limits, fields: PathFields) -> tuple[PathSet, dict[str, Any]]:
    """The paths, and how each row and column was used, as JSON values."""
    if unknown := sorted(fields.keys() - PathFields.__optional_keys__):
        raise InvalidInputError(f"{unknown[0]}: no such field.")
    left_out, declared = LeftOut(), Declaration.parse(fields.get("columns"), fields.get("units"))
    source = regrouped(_source(contents, fields, limits, left_out))
    with concerning("columns", column_choices(headers := source.headers)):
        columns = match_columns(source, declared)
    selection = Selection.parse(fields.get("select"), headers)
    read = {column.index for column in columns}
    labels = [index for index in selection.columns if index not in read or index in selection.wanted]
    table = source.read(columns, labels, declared.snapshot_axis(headers))
    if table.column("snapshot") is None:
        table.values[COUNTED_SNAPSHOTS] = np.zeros(len(table.values[columns[0]]))
    table = selection.applied(table, _snapshots(table), left_out)
    real = ~is_padding(table, fields.get("padding"))
    if not real.any():
        raise InvalidInputError(
            f"None of the {len(real):,} rows is a path: each has delay -1, no power or no values. "
            "Check the export."
        )
    table = _without_empty_columns(table, real)
    paths = _checked(table, real, headers, declared)

    used = [{"column": c.header[:60], "read_as": c.read_as} for c in table.values if c.index >= 0]
    used += [{"column": headers[index][:60], "read_as": "select"} for index in selection.wanted]
    empty = [column.header for column in columns if column not in table.values]
    others = [header for index, header in enumerate(headers) if index not in read | selection.wanted.keys()]
    left_out.add_named("columns", empty, "empty")
    closed = {QUANTITIES[quantity][0] for quantity in declared.headers}
    for reason, names in _by_reason(others, closed).items():
        left_out.add_named("columns", names, reason)
    ignored = [header[:60] for header in (others + empty)[:50]]
    offer = {"choices": column_choices(headers)} if others else {}  # for a form that assigns the others
    return paths, {"used_columns": used, "ignored_columns": ignored, "left_out": left_out} | offer


def describe_paths(paths: PathSet) -> dict[str, Any]:
    """The counts of rows, snapshots and padding rows, and the fields under the names of the CSV."""
    real = is_path(paths)
    return {
        "rows": len(paths),
        "snapshots": len(np.unique(paths["snapshot"][real])),
        "padding_rows": int(np.count_nonzero(~real)),
        "fields": [name.replace("_rad", "_deg") for name in paths.dtype.names or ()],
    }


def paths_csv(paths: PathSet) -> Iterator[bytes]:
    """The table in pieces, with angles in degrees. Padding rows have the power -inf."""
    names = paths.dtype.names or ()
    yield (",".join(names).replace("_rad", "_deg") + "\n").encode()
    # Fifteen digits hide the last bit that the turn to radians and back may have changed.
    line = ",".join("%d" if paths.dtype[name].kind == "i" else "%.15g" for name in names) + "\n"
    for start in range(0, len(paths), _BLOCK_ROWS):
        block = paths[start : start + _BLOCK_ROWS]
        cells = [
            (np.degrees(block[name]) if name.endswith("_rad") else block[name]).tolist() for name in names
        ]
        yield "".join([line % row for row in zip(*cells, strict=True)]).encode()


def _source(contents: Contents, fields: PathFields, limits: Limits, left_out: LeftOut) -> PathSource:
    variable = fields.get("variable")
    if isinstance(contents, Document):
        return JsonOfPaths(contents, variable, limits, left_out)
    if not isinstance(contents, Sheets):
        return ArraysOfPaths(contents, variable, limits, left_out)
    tables = contents.tables
    sheet = choose_sheet(
        contents, variable, lambda name: "delay" in map(quantity_hinted, tables[name].names), left_out
    )
    if (line := tables[sheet].short_header) and not fields.get("columns"):
        raise InvalidInputError(
            f"Line {line} has fewer names than the table's {tables[sheet].width} columns. Name every column. "
            "Commas within numbers need another separator, such as a semicolon."
        )
    return RowsOfPaths(tables[sheet], fields.get("decimal"), limits, left_out)


def _by_reason(unread: list[str], declared_fields: set[str]) -> dict[str, list[str]]:
    reasons: dict[str, list[str]] = {}
    for header in unread:
        quantity = split_header(plain(header))[0]
        is_declared = quantity and QUANTITIES[quantity][0] in declared_fields
        reason = "as declared" if is_declared else "no known unit" if quantity else "no known quantity"
        reasons.setdefault(reason, []).append(header)
    return reasons


def _snapshots(table: PathTable) -> Array:
    return next(values for column, values in table.values.items() if column.quantity == "snapshot")


def _without_empty_columns(table: PathTable, real: Array) -> PathTable:
    """An optional column that is empty throughout is one that the sounder did not measure."""
    empty = {c.field for c, values in table.values.items() if np.isnan(values[real]).all()}
    given = {column.field for column in table.values} - empty
    needed = {*REQUIRED_FIELDS, *(field.replace("eo", "ao") for field in given)}
    if not given & {"aod_rad", "aoa_rad"}:
        needed |= {"aod_rad", "aoa_rad"}
    return replace(
        table, values={c: values for c, values in table.values.items() if c.field in given | needed}
    )


def _checked(table: PathTable, real: Array, headers: list[str], declared: Declaration) -> PathSet:
    without_padding = table.only(np.flatnonzero(real))
    physics = Physics(without_padding, _snapshots(without_padding), headers, declared)
    physics.check_units()
    fields = {column.field: field_values(table, column, real, headers, declared) for column in table.values}
    for column, values in table.values.items():
        if values.dtype.kind == "c":
            fields.setdefault("phase_rad", np.where(real, np.angle(values), 0.0))
        if column.field == "distance_m":
            physics.check_distance(column)
    return path_set(**fields)
