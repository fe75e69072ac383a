"""A matrix of complex values in a CSV file: as text such as 1-2i, or as pairs of re and im columns."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.csv_table import CsvTable, Row, parse_number
from chanest.formats.path_columns import DIRECTIONS
from chanest.formats.stored import join_parts, shown
from chanest.types import Array

_LABEL = re.compile(
    r"|#|n|no|nr|id|idx|index|row|t|unnamed: 0|(sample|snapshot|packet|frame|time|timestamp)([ _(\[].*)?"
)
_PART_WORDS = (("real|re", "imaginary|imag|im"), ("i", "q"))
_IMAGINARY_UNIT = re.compile(r"[ij]\W*$", re.IGNORECASE)


def csv_blocks(path: Path, allow_real: bool) -> Iterator[Array]:
    """The matrix, some rows at a time. Columns of row numbers, times or remarks are left out."""
    table = CsvTable(path)
    blocks = table.blocks()
    first = next(blocks, [])
    if table.header is None and first and _numbers_the_columns(first[0].cells[: table.width]):
        table.header = [cell.strip() for cell in first.pop(0).cells[: table.width]]
    all_blocks = filter(None, chain([first], blocks))
    pairs = _part_columns(table.header or [])
    # A path has one complex gain at most. Channels with many may note a delay and an angle beside them.
    if (
        sum(_is_complex(first[:8], column) for column in range(table.width)) + len(pairs[0] if pairs else ())
        < 2
    ):
        refuse_path_set(table.header or [])
    if pairs:
        for rows in all_blocks:
            yield join_parts(table.numbers(rows, pairs[0]), table.numbers(rows, pairs[1]), np.dtype(complex))
        return
    columns = [column for column in range(table.width) if not _is_label(table, first, column)]
    columns = _by_number(table.header, columns)
    if not columns:
        raise InvalidInputError("The table has only columns that number its rows. Add the values.")
    # Rows of zeros or NaN may be written without an imaginary unit, so look further if need be.
    is_complex = any(
        _is_complex(rows, column) for rows in table.blocks() if _has_unit(rows) for column in columns
    )
    if not is_complex and not allow_real:
        raise InvalidInputError(
            "The table has only real numbers, and no header that says which are imaginary parts. Write "
            "complex values such as 1-2i, or add a header such as re0,im0,re1,im1. "
            "For a table of paths, give kind=paths."
        )
    if is_complex:
        _refuse_real_columns(table, first, columns)
    for rows in all_blocks:
        yield table.numbers(rows, columns, complex if is_complex else float)


def refuse_path_set(names: Sequence[str]) -> None:
    """Refuse columns or variables that name a delay and a direction, as only a path set's do."""
    words = {word for name in names for word in re.findall(r"[a-z]+", name.lower())}
    if "delay" in words and not words.isdisjoint(DIRECTIONS):
        raise InvalidInputError(
            "The file holds delays and angles, like a path set. Upload it with kind=paths."
        )


def _numbers_the_columns(cells: Sequence[str]) -> bool:
    """Whether this is the header 0,1,2,… that pandas writes, or 1,2,3,…, perhaps after an index's blank."""
    names = [cell.strip() for cell in cells[0 if cells[0].strip() else 1 :]]
    return len(names) > 1 and any(names == [str(start + n) for n in range(len(names))] for start in (0, 1))


def _is_label(table: CsvTable, rows: Sequence[Row], column: int) -> bool:
    """Whether the column holds remarks, or is named like a counter and holds nothing complex."""
    if table.header and _LABEL.fullmatch(table.header[column].lower()):
        return not _is_complex(rows, column)
    cells = [cell for row in rows[:100] if (cell := row.cells[column].strip())]
    return (
        len(rows) > 1
        and bool(cells)
        and all(cell[0].isalpha() and parse_number(cell) is None for cell in cells)
    )


def _by_number(header: Sequence[str] | None, columns: Sequence[int]) -> list[int]:
    """Names that differ only in one number, such as h0,h10,h2, put their columns in that number's order."""
    if header is None:
        return list(columns)
    names = {column: re.split(r"(\d{1,9})", header[column].lower()) for column in columns}
    if len({tuple(name[::2]) for name in names.values()}) > 1 or any(len(n) != 3 for n in names.values()):
        return list(columns)
    return sorted(columns, key=lambda column: int(names[column][1]))


def _has_unit(rows: Sequence[Row]) -> bool:
    text = "".join(["".join(row.cells) for row in rows]).lower()
    return "i" in text or "j" in text


def _is_complex(rows: Sequence[Row], column: int) -> bool:
    cells = (row.cells[column] for row in rows)
    return any(_IMAGINARY_UNIT.search(cell[-8:]) and parse_number(cell) is not None for cell in cells)


def _refuse_real_columns(table: CsvTable, rows: Sequence[Row], columns: Sequence[int]) -> None:
    """A column of plain real numbers among complex ones may be a counter as well as an antenna."""
    real = [column for column in columns if not _is_complex(rows, column)]
    if len(rows) < 4 or len(real) in (0, len(columns)):
        return
    values = np.nan_to_num(table.numbers(rows, real, complex))
    for column, count in zip(real, np.count_nonzero(values, axis=0), strict=True):
        if count > len(rows) / 2:
            raise InvalidInputError(
                f"From {table.place(rows[0].line, column)} down, the values are real, while the others are "
                "complex. If the column numbers the rows, name it 'sample' or delete it. If it is an "
                "antenna, write its values as 1+0i."
            )


def _part_columns(header: Sequence[str]) -> tuple[list[int], list[int]] | None:
    """The columns of the real parts and of the imaginary ones, paired by the rest of their names."""
    names = [re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower() for name in header]
    for words in _PART_WORDS:
        found: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for column, name in enumerate(names):
            for part, word in enumerate(words):
                rest, count = re.subn(rf"(?<![a-z])({word})(?![a-z])", "", name, count=1)
                if count:
                    found[re.sub(r"[\W_]+", " ", rest).strip()][part].append(column)
                    break
        if any(real and imaginary for real, imaginary in found.values()):
            return _paired(header, list(found.values()))
    return None


def _paired(
    header: Sequence[str], groups: Sequence[tuple[list[int], list[int]]]
) -> tuple[list[int], list[int]]:
    for real, imaginary in groups:
        if len(real) != len(imaginary):
            raise InvalidInputError(
                f"The column {shown(header[max(real, imaginary, key=len)[-1]])} has no partner. "
                "Name the columns in pairs, such as re0,im0,re1,im1."
            )
    pairs = dict(pair for real, imaginary in groups for pair in zip(real, imaginary, strict=True))
    if len(pairs) == 1 and any(name.lower().startswith(("ant", "rx", "element", "tap")) for name in header):
        raise InvalidInputError(
            "The table has one row for each value. Give one row for each sample, with the columns "
            "re0,im0,re1,im1 and so on."
        )
    real = _by_number(header, sorted(pairs))
    return real, [pairs[column] for column in real]
