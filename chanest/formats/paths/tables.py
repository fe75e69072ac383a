"""What every layout of paths gives, and the layout with one row for each path."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.containers.numbers import NumberReader
from chanest.formats.containers.spelling import Decimal, parse_number
from chanest.formats.containers.table import REPEATED_HEADER, Skipped, Table
from chanest.formats.left_out import LeftOut
from chanest.formats.paths.columns import Column
from chanest.limits import Limits
from chanest.types import Array, Indices

COUNTED_SNAPSHOTS = Column(-1, "snapshot", "snapshot", "")
"""Stands for snapshots that are numbered by their place in the file."""
ONE_SNAPSHOT = {"": "all paths belong to one snapshot"}


@dataclass(frozen=True)
class PathTable:
    values: dict[Column, Array]
    """(row,) for each column that was read, in the file's units. An empty cell is NaN."""
    place: Callable[[int], str]
    """Where a row is in the file, for a message."""
    labels: dict[int, Array] = field(default_factory=dict)
    """(row,) of numbers or text, for the columns that may tell links apart."""
    after_headers: Sequence[int] = ()
    """The first rows that follow a repeated header."""

    def column(self, name: str) -> Column | None:
        """The column that gives the path set's field `name`."""
        return next((column for column in self.values if column.field == name), None)

    def only(self, rows: Indices) -> Self:
        return replace(
            self,
            values={column: values[rows] for column, values in self.values.items()},
            labels={index: labels[rows] for index, labels in self.labels.items()},
            place=lambda row: self.place(int(rows[row])),
            after_headers=(),
        )


class PathSource(Protocol):
    """A file's columns, keys or variables, before they have a meaning."""

    headers: list[str]
    units: list[str]
    """Each column's entry in a row of units, or ""."""

    def peek(self, index: int) -> Array:
        """Some of a column's numbers, (value,), to advise by."""

    def snapshot_choices(self, indices: Sequence[int]) -> dict[str, str]:
        """What could number the snapshots of these columns, the delays first, each with its condition.

        Empty where the layout settles it.
        """

    def read(self, columns: Sequence[Column], labels: Sequence[int], along: str | None) -> PathTable:
        """`along` is "rows" or "columns", if that axis counts the snapshots."""


def require_size(rows: int, columns: int, limits: Limits) -> None:
    limits.require("max_decoded_bytes", 8 * rows * columns, "The size of the paths in bytes")


def no_snapshot_axis(along: str) -> InvalidInputError:
    return InvalidInputError(
        f"The field columns has the {along} count the snapshots, but each quantity is one list of paths. "
        "Name the column that numbers the snapshots there instead.",
        fields=["columns"],
    )


class RowsOfPaths:
    """A text file or a sheet with one row for each path."""

    def __init__(self, table: Table, decimal: Decimal | None, limits: Limits, left_out: LeftOut) -> None:
        self._table, self._decimal, self._limits, self._left_out = table, decimal, limits, left_out
        self.headers, self.units = table.names, table.units

    def peek(self, index: int) -> Array:
        cells = [parse_number(row.cells[index], complex, self._decimal) for row in self._table.sample]
        values = np.array([cell for cell in cells if cell is not None], complex)
        return values if values.imag.any() else values.real

    def snapshot_choices(self, indices: Sequence[int]) -> dict[str, str]:
        return ONE_SNAPSHOT

    def read(self, columns: Sequence[Column], labels: Sequence[int], along: str | None) -> PathTable:
        if along:
            raise no_snapshot_axis(along)
        numbers, lines, rows = NumberReader(self._table, self._decimal), [np.empty(0, int)], 0
        blocks = {column: [np.empty(0)] for column in columns}
        texts: dict[int, list[str]] = {index: [] for index in labels}
        for block in self._table.blocks():
            rows += len(block)
            require_size(rows, len(columns) + len(labels), self._limits)
            for column, read in blocks.items():
                values = numbers.read(block, [column.index], complex if column.unit == "amplitude" else float)
                read.append(values[:, 0] if values.imag.any() else values[:, 0].real)
            for index, text in texts.items():
                text += [sys.intern(row.cells[index]) for row in block]
            lines.append(np.array([row.line for row in block]))
        numbers.finish()
        self._left_out.add_skipped_rows(self._table)
        line_of = np.concatenate(lines)
        header_lines = self._table.skipped.get(REPEATED_HEADER, Skipped()).first_lines
        return PathTable(
            {column: np.concatenate(read) for column, read in blocks.items()},
            lambda row: f"row {row + 1} (line {line_of[row]})",
            {index: np.array(text, object) for index, text in texts.items()},
            [row for row in np.searchsorted(line_of, header_lines).tolist() if 0 < row < rows],
        )
