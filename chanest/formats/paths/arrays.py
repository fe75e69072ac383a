"""Paths in named arrays: each quantity is a vector, a (snapshot, path) matrix, or a cell per snapshot."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from chanest.errors import InvalidInputError, concerning, refusal
from chanest.formats.arrays import by_short_name, list_arrays
from chanest.formats.containers.cells import unpacked
from chanest.formats.containers.stored import StoredArray, shown
from chanest.formats.left_out import LeftOut
from chanest.formats.names import is_plain
from chanest.formats.paths.columns import Column
from chanest.formats.paths.hints import quantity_hinted
from chanest.formats.paths.tables import (
    COUNTED_SNAPSHOTS,
    ONE_SNAPSHOT,
    PathTable,
    no_snapshot_axis,
    require_size,
)
from chanest.limits import Limits
from chanest.types import Array

_MAX_MATRIX_COLUMNS = 1000
_PEEKED = 2**14

_ToRows: TypeAlias = Callable[[StoredArray, Column], Array]
"""Gives a variable's value for each path, (row,)."""


class ArraysOfPaths:
    def __init__(
        self, arrays: Mapping[str, StoredArray], variable: str | None, limits: Limits, left_out: LeftOut
    ) -> None:
        chosen = by_short_name(_within(arrays, variable, left_out))
        if len(chosen) == 1 and len((matrix := next(iter(chosen.values()))).shape) >= 2:
            chosen = _matrix_columns(matrix)
        if not any(array.is_numeric for array in chosen.values()):
            raise InvalidInputError(
                f"The file holds no plain arrays of numbers, but {list_arrays(chosen) or 'nothing'}. For a "
                "MATLAB table T, save table2struct(T, 'ToScalar', true)."
            )
        self.headers, self.units = list(chosen), [""] * len(chosen)
        self._arrays, self._limits = list(chosen.values()), limits

    def peek(self, index: int) -> Array:
        array = self._arrays[index]
        if not array.is_numeric:
            return np.empty(0)
        if array.cells:
            return np.concatenate([cell.ravel()[:128] for cell in array.cells()[:_PEEKED]])
        side = round(_PEEKED ** (1 / max(len(_shape(array)), 1)))
        return np.ravel(array.read((slice(0, side),) * len(array.shape) or ...))

    def snapshot_choices(self, indices: Sequence[int]) -> dict[str, str]:
        delays = self._arrays[indices[0]]
        if delays.cells:
            return {}
        if len(shape := _shape(delays)) != 2:
            return ONE_SNAPSHOT
        if self._axis_of_vectors(shape, indices) is not None:
            return {}
        ways = zip(("rows", "columns"), shape, shape[::-1], strict=True)
        return {along: f"there are {count:,} snapshots of {width:,} paths" for along, count, width in ways}

    def read(self, columns: Sequence[Column], labels: Sequence[int], along: str | None) -> PathTable:
        delay = next(column for column in columns if column.quantity == "delay")
        delays, is_numbered = self._arrays[delay.index], any(c.quantity == "snapshot" for c in columns)
        if not delays.cells:
            require_size(math.prod(delays.shape), len(columns) + len(labels), self._limits)
        for column in columns:
            array = self._arrays[column.index]
            if array.dtype.hasobject:
                array.read(...)  # says what it holds instead
            if not array.is_numeric:
                raise _not_real(column)
        if delays.cells:
            to_rows, snapshots = self._in_cells(delays.cells(), len(columns) + len(labels))
        elif len(shape := _shape(delays)) == 2:
            to_rows, snapshots = _in_matrices(shape, self._snapshot_axis(shape, columns, along))
        elif along:
            raise no_snapshot_axis(along)
        else:
            to_rows, snapshots = _in_vectors(shape, is_numbered), None
        values = {column: _numbers(column, to_rows(self._arrays[column.index], column)) for column in columns}
        texts = {}
        for index in labels:
            with suppress(InvalidInputError):  # a variable of another shape labels no path
                texts[index] = to_rows(
                    self._arrays[index], Column(index, self.headers[index], "snapshot", "")
                )
        if snapshots is None:
            return PathTable(values, lambda row: f"row {row + 1}", texts)
        if not is_numbered:
            values[COUNTED_SNAPSHOTS] = snapshots.astype(float)

        def place(row: int) -> str:
            path = row - np.searchsorted(snapshots, snapshots[row])
            return f"snapshot {snapshots[row] + 1}, path {path + 1} (from 1)"

        return PathTable(values, place, texts)

    def _axis_of_vectors(self, shape: tuple[int, ...], indices: Sequence[int]) -> int | None:
        """Find the matrices' snapshot axis from the vectors beside them, which have a value per snapshot."""
        lengths = {each[0] for index in indices if len(each := _shape(self._arrays[index])) == 1}
        return int(lengths == {shape[1]}) if lengths and shape[0] != shape[1] else None

    @concerning("columns")
    def _snapshot_axis(self, shape: tuple[int, ...], columns: Sequence[Column], along: str | None) -> int:
        if along:
            return ("rows", "columns").index(along)
        if (axis := self._axis_of_vectors(shape, [column.index for column in columns])) is not None:
            return axis
        if any(c.quantity == "snapshot" and len(_shape(self._arrays[c.index])) == 1 for c in columns):
            raise InvalidInputError(
                f"The matrices are square, {shape}, so nothing tells which axis counts the snapshots. "
                "In the field columns, give rows or columns as the header of snapshot."
            )
        return 0

    def _in_cells(self, delays: Sequence[Array], columns: int) -> tuple[_ToRows, Array]:
        lengths = [cell.size for cell in delays]
        require_size(sum(lengths), columns, self._limits)

        def to_rows(array: StoredArray, column: Column) -> Array:
            cells = array.cells() if array.cells else np.atleast_1d(np.squeeze(array.read(...)))
            if len(cells) != len(lengths) and np.size(cells[0]) * len(cells) != 1:
                raise _shape_error(column, (len(cells),), (len(lengths),))
            rows: list[Array] = []
            for cell, length in zip(
                cells if len(cells) > 1 else [cells[0]] * len(lengths), lengths, strict=True
            ):
                values = _without_weights(np.asarray(cell), column, (length,) if length != 1 else ())
                if values.shape not in ((), (length,)) and length:
                    raise _shape_error(column, values.shape, (length,), f" in cell {len(rows) + 1}")
                rows.append(np.broadcast_to(values, length) if length else np.empty(0, values.dtype))
            return np.concatenate(rows)

        return to_rows, np.repeat(np.arange(len(lengths)), lengths)


@concerning("variable")
def _within(
    arrays: Mapping[str, StoredArray], variable: str | None, left_out: LeftOut
) -> dict[str, StoredArray]:
    """The arrays of the struct, group or cell array `variable`, or all of them."""

    def contains(outer: str, inner: str) -> bool:
        return f"{inner}.".replace("/", ".").startswith(f"{outer}.".replace("/", "."))

    if not variable or "" in arrays:
        opened = unpacked(arrays)
        delays = [name.replace("/", ".").rpartition(".") for name in opened]
        groups = sorted({group for group, _, name in delays if quantity_hinted(name) == "delay"})
        if len(groups) > 1 and all(map(is_plain, groups)):
            ways = {group: f"for {group}" for group in groups[:5]}
            raise refusal(f"The file holds {len(groups)} sets of paths.", "variable", ways)
        return opened
    wanted = variable.strip().lstrip("/")
    near = {name: a for name, a in arrays.items() if contains(wanted, name) or contains(name, wanted)}
    chosen = {name: array for name, array in unpacked(near).items() if contains(wanted, name)}
    if not chosen:
        raise InvalidInputError(f"The file has no variable {shown(wanted)}. It holds {list_arrays(arrays)}.")
    left_out.add_named("variables", [name for name in arrays if name not in near], "not chosen")
    return chosen


def _matrix_columns(matrix: StoredArray) -> dict[str, StoredArray]:
    """One matrix of (path, quantity), or a cell of that for each snapshot, as numbered columns."""
    width, cells = matrix.shape[-1], matrix.cells() if matrix.cells else None
    is_ragged = cells and any(cell.size and cell.shape[-1:] != (width,) for cell in cells)
    if width > _MAX_MATRIX_COLUMNS or is_ragged or len(matrix.shape) > 2 + bool(cells):
        raise InvalidInputError(
            f"The array has shape {matrix.shape}. Its rows must be paths, and its columns quantities."
        )

    def column(index: int) -> StoredArray:
        return StoredArray(
            matrix.shape[:-1],
            matrix.dtype,
            lambda at: matrix.read((slice(None),) * (len(matrix.shape) - 1) + (slice(index, index + 1),))[
                ..., 0
            ][at],
            cells=(lambda: [cell.reshape(-1, width)[:, index].squeeze() for cell in cells])
            if cells
            else None,
        )

    return {str(index + 1): column(index) for index in range(width)}


def _shape(array: StoredArray) -> tuple[int, ...]:
    return tuple(size for size in array.shape if size != 1)


def _in_vectors(shape: tuple[int, ...], is_numbered: bool) -> _ToRows:
    def to_rows(array: StoredArray, column: Column) -> Array:
        values = _without_weights(np.squeeze(array.read(...)), column, shape, is_numbered)
        if len(shape) > 1 or (values.shape != shape and (values.shape or column.quantity != "snapshot")):
            raise _shape_error(column, values.shape, shape)
        return np.broadcast_to(values, shape).ravel()

    return to_rows


def _in_matrices(shape: tuple[int, ...], axis: int) -> tuple[_ToRows, Array]:
    """The function that turns matrices of `shape` into rows, and each row's snapshot, which `axis` counts."""
    count, width = shape[axis], shape[1 - axis]

    def to_rows(array: StoredArray, column: Column) -> Array:
        values = _without_weights(np.squeeze(array.read(...)), column, shape)
        if values.shape == shape:
            return np.moveaxis(values, axis, 0).ravel()
        if values.shape != (count,) and (values.shape or column.quantity != "snapshot"):
            raise _shape_error(column, values.shape, shape)
        return np.repeat(np.broadcast_to(values, count), width)

    return to_rows, np.repeat(np.arange(count), width)


def _without_weights(
    values: Array, column: Column, shape: tuple[int, ...], is_flat_too: bool = False
) -> Array:
    """Where each path has 2 × 2 polarimetric weights, the one value that has their summed power.

    With `is_flat_too`, 2 or 4 weights along one axis also count, since that axis cannot be the snapshots'.
    """
    for weights in [(2, 2), (2,), (4,)][: 3 if is_flat_too else 1] if column.quantity == "power" else ():
        if values.shape in (shape + weights, weights + shape):
            first = len(shape) if values.shape == shape + weights else 0
            axes = tuple(range(first, first + len(weights)))
            if column.unit == "amplitude":
                return np.asarray(np.sqrt((np.abs(values.astype(complex)) ** 2).sum(axes)))
            nats_per_db = np.log(10) / 10
            is_db = column.unit.startswith("db")
            real = _numbers(column, values)
            return np.asarray(
                np.logaddexp.reduce(real * nats_per_db, axes) / nats_per_db if is_db else real.sum(axes)
            )
    return values


def _numbers(column: Column, values: Array) -> Array:
    if values.dtype.kind == "c" and column.unit == "amplitude":
        return np.array(values, complex)
    if values.dtype.kind == "c" and values.imag.any():
        raise _not_real(column)
    return np.array(values.real, float)


def _not_real(column: Column) -> InvalidInputError:
    return InvalidInputError(
        f"{shown(column.header)} must hold real numbers. Only power_amplitude may be complex."
    )


def _shape_error(
    column: Column, shape: tuple[int, ...], delay_shape: tuple[int, ...], where: str = ""
) -> InvalidInputError:
    return InvalidInputError(
        f"{shown(column.header)} has shape {shape}{where} and the delays have {delay_shape}. Give each "
        "quantity as a vector over the paths, a (snapshot, path) matrix, or a cell for each snapshot."
    )
