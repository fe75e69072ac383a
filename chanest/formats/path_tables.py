"""The columns of a path table, as written in a .csv, .mat or .npz file."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.arrays import by_short_name, list_arrays, open_arrays
from chanest.formats.csv_table import CsvTable
from chanest.formats.path_columns import Column, Declaration, match_columns, require_fields
from chanest.formats.stored import StoredArray, shown
from chanest.limits import Limits
from chanest.types import Array

_MAX_MATRIX_COLUMNS = 1000


@dataclass(frozen=True)
class PathTable:
    headers: Sequence[str]
    """All of the file's, read or not."""
    values: dict[Column, Array]
    """(row,) for each column that was read, in the file's units. An empty cell is NaN."""
    place: Callable[[int], str]
    """Where a row is in the file, for a message."""


def require_size(rows: int, columns: int, limits: Limits) -> None:
    limits.require("max_decoded_bytes", 8 * rows * columns, "The size of the paths in bytes")


def csv_paths(source: Path, variable: str | None, declared: Declaration, limits: Limits) -> PathTable:
    table = CsvTable(source)
    headers = table.header or [str(number + 1) for number in range(table.width)]
    columns = match_columns(headers, declared)
    require_fields([column.field for column in columns], headers)
    blocks, line_blocks, rows = [np.empty((0, len(columns)))], [np.empty(0, int)], 0
    for block in table.blocks():
        rows += len(block)
        require_size(rows, len(columns), limits)
        blocks.append(table.numbers(block, [column.index for column in columns]))
        line_blocks.append(np.array([row.line for row in block]))
    lines = np.concatenate(line_blocks)
    values = dict(zip(columns, np.concatenate(blocks).T, strict=True))
    return PathTable(headers, values, lambda row: f"row {row + 1} (line {lines[row]})")


def array_paths(source: Path, variable: str | None, declared: Declaration, limits: Limits) -> PathTable:
    """One vector for each quantity, one (snapshot, path) matrix for each, or one matrix of all columns."""
    with open_arrays(source, limits, source.parent) as stored:
        arrays = _select(stored, variable)
        _require_readable(arrays)
        if len(arrays) == 1 and len((matrix := next(iter(arrays.values()))).shape) == 2:
            arrays = _matrix_columns(matrix)
        along = declared.headers.get("snapshot", "").lower()
        if by_axis := along in ("rows", "columns") and along not in arrays:
            declared = replace(declared, headers=declared.headers | {"snapshot": ""})
        headers = list(arrays)
        columns = match_columns(headers, declared)
        require_fields([column.field for column in columns] + ["snapshot"], headers)
        require_size(max(math.prod(arrays[column.header].shape) for column in columns), len(columns), limits)
        values = {column: _numbers(column, arrays[column.header]) for column in columns}
    shape = next(array.shape for column, array in values.items() if column.quantity == "delay")
    if len(shape) == 2:
        return _flatten(headers, values, shape, along if by_axis else None)
    for column, array in values.items():
        if array.shape != shape or array.ndim != 1:
            raise _shape_error(column, array.shape, shape)
    return PathTable(headers, values, lambda row: f"row {row + 1}")


def _select(stored: Mapping[str, StoredArray], variable: str | None) -> dict[str, StoredArray]:
    if not variable:
        return by_short_name(stored)
    chosen = {name: array for name, array in stored.items() if f"{name}.".startswith(f"{variable}.")}
    if not chosen:
        raise InvalidInputError(
            f"The file has no variable {shown(variable)}. It holds {list_arrays(stored)}."
        )
    return by_short_name(chosen)


def _require_readable(arrays: Mapping[str, StoredArray]) -> None:
    """Refuse a file whose paths must be in a table, a cell or a struct array, since nothing else is long."""
    closed = [name for name, array in arrays.items() if array.dtype.hasobject]
    if closed and not any(array.is_numeric and math.prod(array.shape) > 1 for array in arrays.values()):
        raise InvalidInputError(
            f"{shown(closed[0])} holds a table, a cell array, a struct array or other objects, which are not "
            "read. Save a vector for each quantity: in MATLAB, table2struct(T, 'ToScalar', true), "
            "after T = struct2table(S) for a struct array."
        )


def _matrix_columns(matrix: StoredArray) -> dict[str, StoredArray]:
    if matrix.shape[1] > _MAX_MATRIX_COLUMNS:
        raise InvalidInputError(
            f"The matrix has shape {matrix.shape}. Transpose it, to have one row per path."
        )

    def column(index: int) -> StoredArray:
        return StoredArray(matrix.shape[:1], matrix.dtype, lambda _: matrix.read(np.s_[:, index : index + 1]))

    return {str(index + 1): column(index) for index in range(matrix.shape[1])}


def _numbers(column: Column, stored: StoredArray) -> Array:
    array = np.atleast_1d(np.squeeze(stored.read(...)))
    if array.dtype.kind == "c" and column.unit == "amplitude":
        return np.array(array, complex)
    if not stored.is_numeric or (array.dtype.kind == "c" and array.imag.any()):
        raise InvalidInputError(
            f"{shown(column.header)} must hold real numbers. Only a power declared as power_amplitude may be "
            "complex."
        )
    return np.array(array.real, float)


def _flatten(
    headers: Sequence[str], values: dict[Column, Array], shape: tuple[int, ...], along: str | None
) -> PathTable:
    """Rows from matrices. Vectors hold one value per snapshot, which tells the axis unless it is declared."""
    lengths = {len(array) for array in values.values() if array.ndim == 1}
    numbered = [array for column, array in values.items() if column.quantity == "snapshot"]
    if along:
        axis = ("rows", "columns").index(along)
    elif lengths and shape[0] != shape[1]:
        axis = int(lengths == {shape[1]})
    elif numbered and numbered[0].ndim == 2:
        axis = 0
    else:
        raise InvalidInputError(
            f"The quantities are matrices of shape {shape}, and nothing tells which axis counts the "
            "snapshots. Send the upload field columns=snapshot=rows or columns=snapshot=columns."
        )
    if not numbered:
        values[Column(-1, "snapshot", "snapshot", "")] = np.arange(shape[axis], dtype=float)
    rows, width = shape[axis], shape[1 - axis]
    for column, array in values.items():
        if array.shape not in (shape, (rows,)):
            raise _shape_error(column, array.shape, shape)
        values[column] = np.repeat(array, width) if array.ndim == 1 else np.moveaxis(array, axis, 0).ravel()
    return PathTable(
        headers, values, lambda row: f"snapshot {row // width + 1}, path {row % width + 1} (from 1)"
    )


def _shape_error(column: Column, shape: tuple[int, ...], delay_shape: tuple[int, ...]) -> InvalidInputError:
    return InvalidInputError(
        f"{shown(column.header)} has shape {shape} and the delays have {delay_shape}. "
        "Give each quantity as a vector with one value per path, or as a (snapshot, path) matrix."
    )
