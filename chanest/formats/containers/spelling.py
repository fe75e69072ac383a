"""How one cell spells a number: 1-2i, (1-2j), 1,5 or 2 450, or that it has none."""

import re
from typing import Literal, TypeAlias

Decimal: TypeAlias = Literal["point", "comma"]

GROUPED = {
    mark: re.compile(rf"(?<![\d.,])[1-9]\d{{0,2}}(?:{re.escape(mark)}\d{{3}})+(?![\deE{mark}])")
    for mark in ".,"
}
"""Digits in which a mark could group thousands: 2,450."""
SPREADSHEET_ERROR = re.compile(r"#[^\s\d#][^\s!?]{0,15}[!?]|#N/?[ABDV]|#{3,}|Err:\d{3}", re.IGNORECASE)
"""#VALUE!, #N/A and their like, in any language."""

_MISSING = {"", "-", "na", "n/a", "null", "none"}
_PLAIN_SIGNS = str.maketrans("–－＋．", "--+.")  # as word processors and East Asian keyboards type them
_REAL_IN_BRACKETS = re.compile(r"\([^()\nijIJ]*\)")
_SPACED_THOUSANDS = re.compile(r"[+\-−]?[1-9]\d{0,2}(?:[ '’]\d{3})+(?:[.,]\d+)?")


def is_missing(cell: str) -> bool:
    text = cell.strip()
    return text.lower() in _MISSING or bool(SPREADSHEET_ERROR.fullmatch(text))


def parse_number(cell: str, kind: type = complex, decimal: Decimal | None = None) -> complex | None:
    """The value of one cell: NaN if it is missing, and None if it is no number."""
    if is_missing(cell):
        return float("nan")
    text = " ".join(cell.translate(_PLAIN_SIGNS).split())
    if _SPACED_THOUSANDS.fullmatch(text):
        text = re.sub("[ '’]", "", text)
    text = re.sub(r" ?([+\-()*]) ?", r"\1", as_python_spells(text, kind, decimal)).replace("*j", "j")
    try:
        value: complex = kind(re.sub(r"(?<=[\d.])[dD](?=[+\-]\d)", "e", text))  # Fortran's 1.5D+03
    except ValueError:
        return None
    return None if text.lstrip("+-") == "j" else value


def is_number(cell: str) -> bool:
    """Whether the cell holds a number, under either decimal mark."""
    if is_missing(cell):
        return False
    marks: tuple[Decimal | None, ...] = (None, "point", "comma") if "," in cell or "." in cell else (None,)
    return any(parse_number(cell, complex, decimal) is not None for decimal in marks)


def as_python_spells(text: str, kind: type, decimal: Decimal | None) -> str:
    """Rewrite `text` so that `float` or `complex` reads its cells.

    With no `decimal`, "." and "," both count.
    """
    if "(" in text:  # (1,2) is C++'s 1+2i and (80) an accountant's −80. Neither may pass for what it is not.
        text = _REAL_IN_BRACKETS.sub("?", text)
    if decimal:
        grouping = "," if decimal == "point" else "."
        text = GROUPED[grouping].sub(lambda digits: digits[0].replace(grouping, ""), text)
        text = text.replace(grouping, "?")
    text = text.replace(",", ".").replace("−", "-").replace("_", "?")
    if kind is complex:
        text = text.lower().replace("inf", "INF").replace("i", "j")
        text = text.replace(" + ", "+").replace(" - ", "-").replace("+-", "-")
    return text
