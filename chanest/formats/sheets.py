"""Which sheet of a workbook is meant."""

import re
from collections.abc import Callable

from chanest.errors import InvalidInputError, concerning, refusal
from chanest.formats.containers.stored import shown
from chanest.formats.containers.table import Sheets
from chanest.formats.left_out import LeftOut


def choose_sheet(
    sheets: Sheets, wanted: str | None, is_likely: Callable[[str], bool], left_out: LeftOut
) -> str:
    """The sheet named `wanted` or, with none, the only one that `is_likely`."""
    if "" in sheets.tables:
        return ""
    likely = (
        [sheet_named(sheets, wanted)] if wanted else [*filter(is_likely, sheets.tables)] or [*sheets.tables]
    )
    if len(likely) != 1:
        ways = {_as_typed(name): f"for {shown(name)}" for name in likely[:5]}
        raise refusal(f"The workbook has {len(likely)} tables.", "variable", ways)
    left_out.add_named("sheets", [name for name in sheets.tables if name != likely[0]], "not chosen")
    left_out.add_named("sheets", sheets.without_table, "no table of numbers")
    return likely[0]


def _as_typed(sheet: str) -> str:
    return re.sub(r"[^\w.+-]", "_", sheet)


@concerning("variable")
def sheet_named(sheets: Sheets, wanted: str) -> str:
    matches = [name for name in sheets.tables if _as_typed(name).lower() == _as_typed(wanted).lower()]
    if wanted not in sheets.tables and len(matches) != 1:
        raise InvalidInputError(
            f"variable {shown(wanted)} is no sheet with a table. Those are "
            f"{', '.join(map(shown, list(sheets.tables)[:10]))}."
        )
    return wanted if wanted in sheets.tables else matches[0]
