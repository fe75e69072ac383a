"""A table among rows of cells: its header, its row of units, and which rows hold no values."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from chanest.errors import InvalidInputError
from chanest.formats.containers.spelling import SPREADSHEET_ERROR, is_missing, is_number
from chanest.formats.containers.stored import shown

REPEATED_HEADER = "the header again"
_SAMPLE_ROWS = 300
_SAMPLE_CELLS = 2**14
_BLOCK_BYTES = 2**21
_UNIT = re.compile(
    r"[(\[].*[)\]]|-+|#|.{0,2}s|sec|[kcm]?m|[kmg]?hz|db\w*|[mu]?[vw]|deg\w*|°|rad\w*|lin(ear)?|a\.?u\.?|taps?",
    re.IGNORECASE,
)
_WITH_UNIT = re.compile(r"\s*[-+−]?[\d.,]+(?:[eE][-+]?\d+)?\s*([^\W\d_]{1,9}|°)\s*")
_RULE = re.compile(r"[-=_:*+]{3,}|```\w*|END")
_SUMMARY = re.compile(r"(grand )?total|sum(me)?|mean|average|avg|median|std|min|max", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    """Counted from 1, as an editor does."""
    cells: list[str]


class NoTableError(InvalidInputError):
    """No row near the top holds numbers."""


@dataclass
class Skipped:
    """Rows that hold no values, for one reason."""

    count: int = 0
    first_lines: list[int] = field(default_factory=list)


class Table:
    """A table, whose layout is found from the first rows that `read_rows` gives.

    Each pass calls that again.

    Attributes:
        width: The number of columns.
        header: Their names, or None.
        units: What a row under the header, or else a column's first cell such as 120 ns, says of it, or "".
        short_header: The line of a row of names that are too few for the columns, or None.
        sample: The first rows of values.
        skipped: By reason, the rows that the last pass left out.
    """

    def __init__(self, read_rows: Callable[[], Iterator[Row]], separator: str) -> None:
        self._read_rows, self.separator = read_rows, separator
        self.skipped: dict[str, Skipped] = {}
        self.header: list[str] | None = None
        self.short_header: int | None = None
        rows = _first_rows(row for row in read_rows() if not _is_blank(row.cells))
        self.width, first = _width_and_first_full_row(rows)
        self._header_lines: list[int] = []
        self.units = self._read_header(rows, first)
        if self.header is None:
            while first and _could_be_values(rows[first - 1].cells, self.width):
                first -= 1
        self._last_title_line = self._header_lines[-1] if self.header else rows[first].line - 1
        self._suffixes: dict[int, str] = {}
        for index, cell in enumerate(next(self.rows(), Row(0, [])).cells[: self.width]):
            if (
                (unit := _WITH_UNIT.fullmatch(cell))
                and _UNIT.fullmatch(unit[1])
                and self.units[index] in ("", unit[1])
            ):
                self._suffixes[index] = self.units[index] = unit[1]
        self.sample = _first_rows(self.rows())

    @property
    def names(self) -> list[str]:
        """Each column's header or, with none, its number from 1."""
        return [name or str(n) for n, name in enumerate(self.header or [""] * self.width, start=1)]

    def set_header(self, row: Row) -> None:
        """Use `row` as the header. It was taken for values at first, since its names are numbers."""
        self.header, self._header_lines, self._last_title_line = row.cells, [row.line], row.line
        self.sample = self.sample[1:]

    def rows(self) -> Iterator[Row]:
        """The rows of values. Each has at least `width` cells."""
        self.skipped = {}
        for row in self._read_rows():
            if reason := self._why_skipped(row):
                skipped = self.skipped.setdefault(reason, Skipped())
                skipped.count += 1
                skipped.first_lines += [row.line][: 10 - len(skipped.first_lines)]
            elif row.line > self._last_title_line:
                if len(row.cells) < self.width or any(map(str.strip, row.cells[self.width :])):
                    raise InvalidInputError(
                        f"Line {row.line} has {len(row.cells)} cells, where the table has {self.width} "
                        "columns. Complete or delete the line. Commas within numbers need another "
                        "separator, such as a semicolon."
                    )
                # A cell in another unit than its column's first stays as it is, and is refused as no number.
                for index, unit in self._suffixes.items():
                    row.cells[index] = row.cells[index].strip().removesuffix(unit)
                yield row

    def blocks(self) -> Iterator[list[Row]]:
        """`rows`, a few megabytes at a time."""
        block, size = [], 0
        for row in self.rows():
            block.append(row)
            size += sum(map(len, row.cells)) + 16 * len(row.cells) + 64
            if size > _BLOCK_BYTES:
                yield block
                block, size = [], 0
        if block:
            yield block

    def place(self, line: int, column: int) -> str:
        """Where a cell is, for a message."""
        name = shown(self.header[column]) if self.header and self.header[column] else column + 1
        return f"line {line}, column {name}"

    def _read_header(self, rows: Sequence[Row], first: int) -> list[str]:
        """Take the last full row of names above the values, and return the units under it."""
        above = [row for row in rows[:first] if _is_names(row.cells)]
        full = [row for row in above if _count_filled(row.cells) >= max(self.width - 1, min(self.width, 2))]
        if len(full) > 1 and _is_units(full[-1].cells):
            full.pop()
        # A comment between the header and the values is not the header, although a header may be a comment.
        full = [row for row in full[-2:] if not _starts_as_comment(row.cells)] or full
        if not full:
            return [""] * self.width
        line, cells = full[-1]
        names = _trimmed([cells[0].lstrip("#% ") or cells[0], *cells[1:]])
        if self.separator == " " and len(cells) == self.width - 1 and _counts_rows(rows[first : first + 8]):
            cells, names = ["", *cells], ["", *names]  # R and pandas print no name over the rows' numbers
        if any(is_number(cell) for row in rows[first : first + 8] for cell in row.cells[len(cells) :][:32]):
            self.short_header = line
            return [""] * self.width
        if _starts_as_comment(cells) and len(names) > len(rows[first].cells):
            return [""] * self.width
        self.width = max(self.width, len(names))
        self.header = names + [""] * (self.width - len(names))
        below = (row for row in rows[:first] if row.line > line and not count_numbers(row.cells))
        units = next((row for row in below if _is_units(row.cells)), None)
        self._header_lines = [line, units.line] if units else [line]
        written = [cell.strip("#%()[]- \t") for cell in units.cells] if units else []
        return (written + [""] * self.width)[: self.width]

    def _why_skipped(self, row: Row) -> str | None:
        cells, first = row.cells, "".join(row.cells[:1]).strip()
        if row.line <= self._last_title_line:
            return None if row.line in self._header_lines else "above the table"
        if first[-1:].isdigit() and first[0] not in "#%" and not (self.header and first == self.header[0]):
            return None  # as most rows do, without the checks below
        if _is_blank(cells):
            return "blank"
        if self.header and _trimmed(cells) == _trimmed(self.header):
            return REPEATED_HEADER  # as in files that were joined end to end
        if _is_comment(cells, self.width):
            return "a comment"
        return "a summary of other rows" if _SUMMARY.fullmatch(first.rstrip(":")) else None


@dataclass(frozen=True)
class Sheets:
    """A workbook's tables by name. A text file's one table is named ""."""

    tables: dict[str, Table]
    without_table: list[str] = field(default_factory=list)


def count_numbers(cells: Sequence[str]) -> int:
    """Count the numbers among the first cells, which are enough to tell a row of values from one of names."""
    return sum(map(is_number, cells[:32]))


def _first_rows(rows: Iterable[Row]) -> list[Row]:
    first, size = [], 0
    for row in rows:
        first.append(row)
        size += len(row.cells) + sum(map(len, row.cells)) // 16
        if len(first) == _SAMPLE_ROWS or (size > _SAMPLE_CELLS and len(first) > 8):
            break
    return first


def _width_and_first_full_row(rows: Sequence[Row]) -> tuple[int, int]:
    """The usual number of cells, and the first row that has as many and at least half the usual numbers."""
    counts = [0 if _starts_as_comment(row.cells) else count_numbers(row.cells) for row in rows]
    with_numbers = [index for index, count in enumerate(counts) if count]
    if not with_numbers:
        raise NoTableError(
            f"No row of numbers was found in the first {_SAMPLE_ROWS} lines. "
            "Save a table whose cells are separated by commas, semicolons or tabs."
        )
    width = _commonest([len(_trimmed(rows[index].cells)) for index in with_numbers])
    usual = _commonest([counts[index] for index in with_numbers])
    least = usual / 2 if usual == width <= 2 else (usual + 1) / 2
    full = (index for index in with_numbers if len(rows[index].cells) >= width and counts[index] >= least)
    return width, next(full, with_numbers[0])


def _commonest(counts: Sequence[int]) -> int:
    frequency = Counter(counts)
    return max(frequency, key=lambda count: (frequency[count], count))


def _trimmed(cells: Sequence[str]) -> list[str]:
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed


def _count_filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_blank(cells: Sequence[str]) -> bool:
    return all(not (text := cell.strip()) or _RULE.fullmatch(text) for cell in cells)


def _is_names(cells: Sequence[str]) -> bool:
    return not count_numbers(cells) and not all(map(is_missing, cells))


def _counts_rows(rows: Sequence[Row]) -> bool:
    """Whether the first cells are 0, 1, 2, … or 1, 2, 3, …"""
    firsts = [row.cells[0].strip() for row in rows]
    return len(rows) > 2 and any(firsts == [str(start + n) for n in range(len(rows))] for start in (0, 1))


def _is_units(cells: Sequence[str]) -> bool:
    filled = [cell.strip("#% \t") for cell in cells if cell.strip("#% \t")]
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in filled) > len(filled)


def _could_be_values(cells: Sequence[str], width: int) -> bool:
    is_full = _count_filled(cells) >= width and count_numbers(cells) and not _starts_as_comment(cells)
    return bool(is_full) or all(is_missing(cell) or is_number(cell) for cell in cells[:32])


def _starts_as_comment(cells: Sequence[str]) -> bool:
    first = cells[0].strip()
    return first.startswith(("#", "%")) and not SPREADSHEET_ERROR.fullmatch(first)


def _is_comment(cells: Sequence[str], width: int) -> bool:
    """Whether a row is a remark or was commented out.

    A spreadsheet's error or a label such as #2b is neither.
    """
    first = cells[0].strip()
    if not first.startswith(("#", "%")):
        return False
    if len(cells) < width:
        return True
    is_label = first[1:2].isalnum() and not is_number(first[1:]) and count_numbers(cells[1:])
    return _starts_as_comment(cells) and not is_label
