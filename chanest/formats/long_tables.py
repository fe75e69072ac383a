"""Tables in which a sample takes several rows, and columns say where each row belongs.

packet,subcarrier,real,imag is one such table, and so is a network analyser's frequency,real,imag.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.containers.numbers import NumberReader
from chanest.formats.containers.spelling import is_number, parse_number
from chanest.formats.containers.stored import StoredArray, Workspace, shown
from chanest.formats.containers.table import Row, Table
from chanest.formats.names import unit_named
from chanest.types import Array, Indices

_BLOCK_ENTRIES = 2**18


class LongTable:
    """Gathers the columns that count along `axes`, while the values are read. A remark has the axis ""."""

    def __init__(self, table: Table, axes: Mapping[int, str], values_per_row: int) -> None:
        self._table, self._values_per_row = table, values_per_row
        self._axes = {column: axis for column, axis in axes.items() if axis}
        if set(self._axes.values()) <= {"sample"}:
            for counter in list(self._axes)[:4]:
                _refuse_unnamed_axis(table, counter, [column for column in axes if not axes[column]][:50])
            self._axes = {}
        self._keys: dict[int, list[Array]] = {column: [] for column in self._axes}
        self._labels: dict[int, dict[str, int]] = {
            column: {}
            for column, axis in self._axes.items()
            if axis == "sample" or not any(is_number(row.cells[column]) for row in table.sample)
        }
        self._lines: list[Array] = []

    def add(self, rows: Sequence[Row], numbers: NumberReader) -> None:
        """Add a block of rows.

        Numbers will be sorted, and names keep the order in which they first appear.
        """
        for column, keys in self._keys.items():
            if (labels := self._labels.get(column)) is not None:
                keys.append(np.array([labels.setdefault(r.cells[column].strip(), len(labels)) for r in rows]))
            else:
                keys.append(numbers.read(rows, [column])[:, 0])
        if self._keys:
            self._lines.append(np.array([row.line for row in rows]))

    def arranged(self, values: StoredArray, workspace: Workspace) -> tuple[StoredArray, list[int]]:
        """`values` (row, value) along named axes, and the columns that placed them. Missing rows are NaN."""
        places = {column: self._places(column) for column in self._keys}
        samples = {c: places.pop(c) for c, axis in self._axes.items() if axis == "sample"}
        samples = {
            c: place for c, place in samples.items() if place.max() + 1 < len(place)
        }  # not row counters
        if self._values_per_row > 1 and not samples:  # an rx column then tells whose sample a row is
            places = {c: place for c, place in places.items() if self._axes[c] != "antenna"}
        places = {column: place for column, place in places.items() if place.any()}
        if not places:
            return values, []
        within = _combined(list(places.values()))
        sample = _combined(list(samples.values())) if samples else _times_seen_before(within)
        if (repeated := _times_seen_before(_combined([sample, within]))).any():
            raise InvalidInputError(
                f"Line {self._line(np.argmax(repeated > 0))} repeats the "
                f"{' and '.join(shown(self._table.names[column]) for column in [*samples, *places])} of an "
                "earlier row. Name the column that tells them apart sample, antenna, symbol or subcarrier."
            )
        names, index = ["sample", *(self._axes[column] for column in places)], [sample, *places.values()]
        if self._values_per_row > 1 and not sample.any():
            names, index = names[1:], index[1:]
        elif len(index) == 2 and not sample.any():  # one sweep keeps the table's own shape
            names, index = names[::-1], index[::-1]
        array = self._scattered(values, index, workspace)
        axis_names = (*names, "")[: len(array.shape)]
        numbered = [c for c in places if self._axes[c] in ("subcarrier", "tap") and c not in self._labels]
        if len(numbered) == 1:
            labels = np.unique(np.concatenate(self._keys[column := numbered[0]]))
            array = array.labelled(
                labels, unit_named(f"{self._table.names[column]} {self._table.units[column]}", labels)
            )
        return replace(array, axis_names=axis_names), [*samples, *places]

    def _places(self, column: int) -> Indices:
        keys = np.concatenate(self._keys[column])
        # Samples are told apart by their text, since a float cannot hold every digit of a time stamp.
        numbers = np.array([parse_number(label, float) for label in self._labels.get(column, ())], float)
        if len(numbers) and not np.isnan(numbers).any():
            return np.take(np.argsort(np.argsort(numbers, kind="stable")), keys)
        if (is_empty := np.isnan(keys)).any() and not is_empty.all():
            place = self._table.place(self._line(np.argmax(is_empty)), column)
            raise InvalidInputError(f"The cell in {place} is empty, so its row has no place. Fill it in.")
        return np.unique(keys, return_inverse=True)[1]

    def _line(self, row: Any) -> int:
        return int(np.concatenate(self._lines)[row])

    def _scattered(self, values: StoredArray, index: Sequence[Indices], workspace: Workspace) -> StoredArray:
        grid, rows = tuple(int(place.max()) + 1 for place in index), values.shape[0]
        if math.prod(grid) > 4 * rows:
            raise InvalidInputError(
                f"The columns {', '.join(shown(self._table.names[column]) for column in self._axes)} span a "
                f"grid of {grid}, of which the {rows:,} rows fill little. Give each sample the same antennas "
                "and subcarriers, or rename the columns that are only remarks."
            )
        shape, path = grid + values.shape[1:] * (self._values_per_row > 1), workspace.new_path()
        workspace.reserve(math.prod(shape) * values.dtype.itemsize)
        array = np.lib.format.open_memmap(path, "w+", values.dtype, grid + values.shape[1:])
        array[...] = np.nan
        step = max(_BLOCK_ENTRIES // self._values_per_row, 1)
        for start in range(0, rows, step):
            block = slice(start, start + step)
            array[tuple(place[block] for place in index)] = values.read((block,))
        return StoredArray(shape, values.dtype, lambda at: np.load(path, mmap_mode="r").reshape(shape)[at])


def _refuse_unnamed_axis(table: Table, counter: int, others: Sequence[int]) -> None:
    """Refuse an unnamed column that repeats its values for each sample, since it counts along an axis."""
    samples = [list(rows) for _, rows in groupby(table.sample, lambda row: row.cells[counter])][:2]
    for column in others if len(samples) == 2 else ():
        first, second = ([row.cells[column] for row in rows] for rows in samples)
        if first[: len(second)] == second and 1 < len(set(first)) == len(first):
            raise InvalidInputError(
                f"Each {shown(table.names[counter])} takes {len(first):,} rows, which the column "
                f"{shown(table.names[column])} tells apart. Name it antenna, symbol, subcarrier or sample."
            )


def _combined(places: Sequence[Indices]) -> Indices:
    """Each row's number among the distinct combinations of `places`."""
    combined = places[0]
    for place in places[1:]:
        combined = np.unique(combined * (place.max() + 1) + place, return_inverse=True)[1]
    return combined


def _times_seen_before(keys: Indices) -> Indices:
    order = np.argsort(keys, kind="stable")
    times = np.empty_like(keys)
    times[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return times
