"""A table's cells as numbers, under one decimal mark."""

import re
from collections.abc import Sequence

import numpy as np

from chanest.errors import InvalidInputError, refusal
from chanest.formats.containers.spelling import GROUPED, Decimal, as_python_spells, parse_number
from chanest.formats.containers.stored import shown
from chanest.formats.containers.table import Row, Table
from chanest.types import Array

_MARKS: dict[str, Decimal] = {".": "point", ",": "comma"}
_BOTH_MARKS = re.compile(r"[+\-−]?[1-9]\d{0,2}(?:(?:,\d{3})+(\.)|(?:\.\d{3})+(,))\d+")
_MILLIONS = re.compile(r"[+\-−]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})+")


class NumberReader:
    """Reads a table's numbers block by block.

    Call `finish` before trusting them, since 2,450 is ambiguous.
    """

    def __init__(self, table: Table, decimal: Decimal | None) -> None:
        self._table = table
        both = (_BOTH_MARKS.fullmatch(cell.strip()) for row in table.sample for cell in row.cells[:64])
        self._decimal = decimal or next((_MARKS[match[1] or match[2]] for match in both if match), None)
        millions = (_MILLIONS.fullmatch(cell.strip()) for row in table.sample for cell in row.cells[:64])
        self._decimal = self._decimal or next(
            (_MARKS[",."[match[1] == ","]] for match in millions if match), None
        )
        self._first_cell_with: dict[str, str] = {}
        self._surely_decimal: set[str] = set()
        self._is_always_marked: dict[int, bool] = {}

    def read(self, rows: Sequence[Row], columns: Sequence[int], kind: type = float) -> Array:
        """The cells of `columns` as (row, column), of `kind` float or complex. Missing values are NaN."""
        text = "\n".join([row.cells[column] for row in rows for column in columns])
        if self._decimal is None:
            self._note_marks(text, rows, columns)
        try:
            values = list(map(kind, as_python_spells(text, kind, self._decimal).split("\n")))
            return np.array(values, kind).reshape(len(rows), len(columns))
        except ValueError:
            return np.array([[self._number(row, column, kind) for column in columns] for row in rows], kind)

    def finish(self) -> None:
        """Refuse a table in which every decimal mark could as well be a thousands separator."""
        if self._surely_decimal or not self._first_cell_with:
            return
        if "." in self._first_cell_with and self._table.separator not in ";\t":
            return  # spreadsheets that group with points put semicolons or tabs between cells
        if 2 * sum(self._is_always_marked.values()) <= len(self._is_always_marked):  # else it is %.3f
            raise self._unclear()

    def _number(self, row: Row, column: int, kind: type) -> complex:
        value = parse_number(row.cells[column], kind, self._decimal)
        if value is None:
            raise InvalidInputError(
                f"{self._cell(row, column)} is not a number. Correct it, or delete the line."
            )
        return value

    def _cell(self, row: Row, column: int) -> str:
        return f"{shown(row.cells[column])} in {self._table.place(row.line, column)}"

    def _note_marks(self, text: str, rows: Sequence[Row], columns: Sequence[int]) -> None:
        for mark in _MARKS.keys() - self._surely_decimal:
            if mark not in text:
                continue
            if mark not in self._first_cell_with:
                row, column = next((r, c) for r in rows for c in columns if mark in r.cells[c])
                if not _BOTH_MARKS.fullmatch(row.cells[column].strip()):
                    self._number(row, column, complex)
                self._first_cell_with[mark] = self._cell(row, column)
            if mark in GROUPED[mark].sub("", text):
                self._surely_decimal.add(mark)
        if len(self._first_cell_with) == 2:
            raise self._unclear()
        if not self._surely_decimal:
            for column in columns:
                is_marked = all("," in row.cells[column] or "." in row.cells[column] for row in rows)
                self._is_always_marked[column] = is_marked and self._is_always_marked.get(column, True)

    def _unclear(self) -> InvalidInputError:
        cells = " and ".join(self._first_cell_with[mark] for mark in sorted(self._first_cell_with))
        ways = {
            name: f"if the {other}s group thousands"
            if mark in self._first_cell_with
            else f"if the {name}s mark decimals"
            for name, other, mark in (("point", "comma", ","), ("comma", "point", "."))
            if mark not in self._surely_decimal
        }
        reason = f"The decimal mark is unclear: there is {cells}." + " Use one mark throughout." * (not ways)
        return refusal(reason, "decimal", ways)
