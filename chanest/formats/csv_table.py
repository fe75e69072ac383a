"""Tables of numbers in text, as people and spreadsheets save them.

The separator, the decimal mark and the header's line are found from the file. Titles above the header,
blank rows and lines that start with # are skipped. What could be read in two ways is refused, with its line.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.formats.stored import shown
from chanest.types import Array

MAX_LINE_CHARACTERS = 2**24
_BLOCK_CHARACTERS = 2**21
_SAMPLE_LINES = 300
_SEPARATORS = (";", "\t", "|", ",", " ")  # of two that fit equally well, the earlier wins
_BLANKS = re.compile(r"(?<![+\-\s])\s+(?![+\-]\s|\s)")  # but not those within "1 + 2i"
_PAIR = re.compile(r"\([^()\nijIJ,]*,[^()\nijIJ]*\)")
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}


class Row(NamedTuple):
    line: int
    """Counted from 1, as an editor does."""
    cells: list[str]


class CsvTable:
    """`header` holds the columns' names, or is None. `width` counts the columns."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._first_cell_with: dict[str, str] = {}  # by decimal mark
        sample = self._sample()
        self._separator = max(_SEPARATORS, key=lambda separator: _fit(sample, separator))
        if not _fit(sample, self._separator):
            self._separator = max(",;\t", key=sample[-1][1].count)
        rows = [Row(line, _trimmed(_split(text, self._separator))) for line, text in sample]
        first = _first_data_row(rows)
        self._first_line = rows[first].line
        self.width = _commonest([len(row.cells) for row in rows[first:] if _count_numbers(row.cells)])
        self.header = _header(rows[:first], self.width)
        if self.header is not None:
            self.width = max(self.width, len(self.header))
            self.header += [""] * (self.width - len(self.header))

    def blocks(self) -> Iterator[list[Row]]:
        """The rows of values, a few megabytes at a time. Each has at least `width` cells."""
        block, size = [], 0
        for row in self._rows():
            block.append(row)
            size += 24 * len(row.cells) + 64
            if size > _BLOCK_CHARACTERS:
                yield block
                block, size = [], 0
        if block:
            yield block

    def numbers(self, rows: Sequence[Row], columns: Sequence[int], kind: type = float) -> Array:
        """The cells of `columns` as (row, column), of `kind` float or complex. Empty cells are NaN."""
        pick = itemgetter(*columns)
        if len(columns) == 1:
            text = "\n".join([pick(row.cells) for row in rows])
        else:
            text = "\n".join(["\n".join(pick(row.cells)) for row in rows])
        self._check_decimal_marks(text, rows, columns)
        try:
            values = list(map(kind, _plain(text, kind).split("\n")))
            return np.array(values, kind).reshape(len(rows), len(columns))
        except ValueError:
            return np.array([[self._number(row, column, kind) for column in columns] for row in rows], kind)

    def read_columns(self, columns: Sequence[int]) -> tuple[Array, Array]:
        """All real values (row, column) of `columns`, and each row's line."""
        parts = [
            (self.numbers(rows, columns), np.array([row.line for row in rows])) for rows in self.blocks()
        ]
        if not parts:
            raise _no_numbers()
        return np.concatenate([values for values, _ in parts]), np.concatenate([lines for _, lines in parts])

    def place(self, line: int, column: int) -> str:
        """Where a cell is, for a message."""
        name = shown(self.header[column]) if self.header and self.header[column] else column + 1
        return f"line {line}, column {name}"

    def _number(self, row: Row, column: int, kind: type) -> complex:
        value = parse_number(row.cells[column], kind)
        if value is None:
            raise InvalidInputError(
                f"{shown(row.cells[column])} in {self.place(row.line, column)} is not a number. "
                "Correct it, or delete the line."
            )
        return value

    def _check_decimal_marks(self, text: str, rows: Sequence[Row], columns: Sequence[int]) -> None:
        for mark in ".,":
            if mark in text and mark not in self._first_cell_with:
                row, column = next((r, c) for r in rows for c in columns if mark in r.cells[c])
                self._number(row, column, complex)
                self._first_cell_with[mark] = f"{shown(row.cells[column])} in {self.place(row.line, column)}"
        if len(self._first_cell_with) == 2:
            raise InvalidInputError(
                f"The decimal mark is unclear: there is {' and '.join(self._first_cell_with.values())}. "
                "Use one mark throughout, and no thousands separators."
            )

    def _lines(self) -> Iterator[str]:
        with self._path.open(encoding="utf-8-sig", errors="replace") as file:
            while text := file.readline(MAX_LINE_CHARACTERS + 1):
                if "\0" in text:
                    raise InvalidInputError("The file is not UTF-8 text. Save it as CSV in UTF-8.")
                if len(text) > MAX_LINE_CHARACTERS:
                    raise LimitExceededError(
                        f"A line is longer than {MAX_LINE_CHARACTERS:,} characters. Write one sample a line."
                    )
                yield text

    def _sample(self) -> list[tuple[int, str]]:
        sample, size = [], 0
        for line, text in enumerate(self._lines(), start=1):
            if text.strip(' \t\n,;|"'):
                sample.append((line, text.rstrip("\n")))
                size += len(text)
            if len(sample) == _SAMPLE_LINES or (size > _BLOCK_CHARACTERS // 8 and len(sample) > 8):
                break
        if not sample:
            raise _no_numbers()
        return sample

    def _rows(self) -> Iterator[Row]:
        lines = islice(self._lines(), self._first_line - 1, None)
        lines_without_comments = ("" if _is_comment(text) else text for text in lines)
        if self._separator == " ":
            rows = (
                Row(n, _split(text, " ")) for n, text in enumerate(lines_without_comments, self._first_line)
            )
        else:
            reader = csv.reader(lines_without_comments, delimiter=self._separator, skipinitialspace=True)
            rows = (Row(self._first_line - 1 + reader.line_num, cells) for cells in reader)
        try:
            yield from filter(self._holds_values, rows)
        except csv.Error:
            raise InvalidInputError("A quotation mark is never closed, or a cell is far too long.") from None

    def _holds_values(self, row: Row) -> bool:
        cells = row.cells
        if not any(map(str.strip, cells)):
            return False
        if self.header and cells[0].strip() == self.header[0] and _trimmed(cells) == _trimmed(self.header):
            return False  # files that were joined end to end repeat the header
        if len(cells) < self.width or any(map(str.strip, cells[self.width :])):
            raise InvalidInputError(
                f"Line {row.line} has {len(cells)} cells, where the table has {self.width} columns. "
                "Complete or delete the line. Decimal commas need another separator, such as a semicolon."
            )
        return True


def parse_number(cell: str, kind: type = complex) -> complex | None:
    """The value of one cell: NaN if it is empty, and None if it is no number."""
    text = cell.strip()
    if text.lower() in _MISSING:
        return float("nan")
    text = re.sub(r" ?([+\-()*]) ?", r"\1", _plain(" ".join(text.split()), kind)).replace("*j", "j")
    try:
        value: complex = kind(text)
    except ValueError:
        return None
    return None if text.lstrip("+-") == "j" else value


def _plain(text: str, kind: type) -> str:
    """Numbers as Python spells them."""
    if "(" in text:  # (1,2) is how C++ and Fortran write 1+2i, and must not pass for 1.2
        text = _PAIR.sub("?", text)
    text = text.replace(",", ".").replace("−", "-").replace("_", "?")
    if kind is complex:
        text = text.lower().replace("inf", "INF").replace("i", "j")
        text = text.replace(" + ", "+").replace(" - ", "-").replace("+-", "-")
    return text


def _split(text: str, separator: str) -> list[str]:
    if separator == " ":
        return [cell.strip('"') for cell in _BLANKS.split(text.strip().removeprefix("# "))]
    try:
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [text]


def _is_comment(text: str) -> bool:
    return text.startswith(("#", "%")) and not text.startswith("#N/A")


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _count_numbers(cells: Sequence[str]) -> int:
    """Among the first cells, which are enough to tell values from names."""
    return sum(cell.strip().lower() not in _MISSING and parse_number(cell) is not None for cell in cells[:32])


def _commonest(counts: Sequence[int]) -> int:
    frequency = Counter(counts)
    return max(frequency, key=lambda count: (frequency[count], count))


def _fit(sample: Sequence[tuple[int, str]], separator: str) -> float:
    """The share of cells that are numbers when the last lines of the sample are split at `separator`."""
    rows = [
        _trimmed(_split(text[:4000], separator))[:32] for _, text in sample[-20:] if not _is_comment(text)
    ]
    return sum(_count_numbers(cells) / sum(map(bool, cells)) for cells in rows if len(cells) > 1)


def _first_data_row(rows: Sequence[Row]) -> int:
    """The first row that is all numbers, or has more than half as many as most rows."""
    counts = [0 if _is_comment("".join(row.cells[:1])) else _count_numbers(row.cells) for row in rows]
    if not any(counts):
        raise _no_numbers()
    usual = _commonest([count for count in counts if count])
    return next(
        index
        for index, (row, count) in enumerate(zip(rows, counts, strict=True))
        if count and (2 * count > usual or count == len(row.cells) or (2 * count == usual == len(row.cells)))
    )


def _header(rows: Sequence[Row], width: int) -> list[str] | None:
    """The row above the values that names most columns. Titles have fewer cells, and units repeat."""
    full = [row.cells for row in rows if sum(map(bool, row.cells)) >= max(width - 1, min(width, 2))]
    if not full:
        return None
    cells = max(reversed(full[-2:]), key=lambda cells: min(len(set(cells)), width))
    return [cells[0].lstrip("#% "), *cells[1:]]


def _no_numbers() -> InvalidInputError:
    return InvalidInputError(
        f"No row of numbers was found in the first {_SAMPLE_LINES} lines. "
        "Save a table whose cells are separated by commas, semicolons or tabs."
    )
