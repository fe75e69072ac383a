"""MATLAB's cell arrays and struct arrays, gathered into one array for each field.

`H{k}` becomes the array `H`, and `route(k).delay` or `route{k}.delay` the array `route.delay`. Its first axes
are those of the cells, and the rest those of one cell. Axes of length 1 are dropped from both.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.containers.stored import StoredArray, Workspace, check_count, mapped, shown, unreadable
from chanest.types import Array


class Cell(NamedTuple):
    name: str
    grid: tuple[int, ...]
    """The shape of the outermost array of several cells that it lies in."""
    position: int
    """Within `grid`, with the first axis fastest. Cells that share a position are stacked."""
    values: StoredArray | None
    """None if it holds no numbers."""


Spooled: TypeAlias = tuple[int, dict[str, Any]]
"""The bytes of all cells, and for each field None if it cannot be read, or else its grid and its pieces.

A piece is its position, and the offset, shape and type of its values in the spool. All are JSON values.
"""


def cell_array(name: str, spool: Callable[[str, int], Spooled], workspace: Workspace) -> StoredArray:
    """A placeholder for a cell array.

    Only if it is unpacked does `spool` write its cells, as `spool_cells` does.
    """

    def unpack() -> dict[str, StoredArray]:
        size, fields = spool(str(path := workspace.new_path()), workspace.room)
        workspace.reserve(size)
        return {field: _array(field, gathered, path) for field, gathered in fields.items()} or {name: closed}

    closed = unreadable(name, "a cell array or struct array")
    return replace(closed, unpack=cache(unpack))


def unpacked(arrays: Mapping[str, StoredArray]) -> dict[str, StoredArray]:
    """`arrays`, with each cell array and struct array replaced by the arrays that gather it."""
    opened: dict[str, StoredArray] = {}
    for name, array in arrays.items():
        opened |= array.unpack() if array.unpack else {name: array}
        check_count(len(opened))
    return opened


def spool_cells(cells: Iterable[Cell], spool: str, room: int) -> Spooled:
    """Write the cells' values to the file `spool`. It stops at the first that overfills `room` bytes."""
    fields: dict[str, Any] = {}
    with Path(spool).open("wb") as file:
        for name, grid, position, values in cells:
            if values is not None and 0 in values.shape:
                continue
            gathered = fields.setdefault(name, (grid, []))
            check_count(len(fields))
            if values is None or gathered is None or grid != gathered[0]:
                fields[name] = None
            elif file.tell() + values.nbytes > room:
                return file.tell() + values.nbytes, {}
            else:
                gathered[1].append((position, file.tell(), _long_axes(values.shape), values.dtype.str))
                file.write(values.read(...).tobytes())
        return file.tell(), fields


def _array(name: str, gathered: Any, spool: Path) -> StoredArray:
    stacks = defaultdict(list)
    for position, *piece in gathered[1] if gathered else ():
        stacks[position].append(piece)
    if not stacks or any(piece[1] != stack[0][1] for stack in stacks.values() for piece in stack):
        return unreadable(name, "cells of text or objects, or lists of cells that differ in shape")
    grid, count = _long_axes(gathered[0]), math.prod(gathered[0])
    shapes = {_long_axes((len(stack), *stack[0][1])) for stack in stacks.values()}
    dtype = np.result_type(np.float32, *{piece[-1] for piece in gathered[1]})

    def cell(content: memoryview, position: int) -> Array:
        parts = [np.ndarray(shape, kind, content, offset) for offset, shape, kind in stacks.get(position, ())]
        return np.empty(0, dtype) if not parts else parts[0] if len(parts) == 1 else np.stack(parts)

    def each_cell() -> list[Array]:
        content = mapped(spool)
        return [cell(content, position) for position in range(count)]

    def read(index: Any) -> Array:
        """Read the values at `index`. Empty cells give NaN."""
        if len(shapes) > 1:
            first, second = sorted(shapes)[:2]
            raise InvalidInputError(
                f"The cells of {shown(name)} differ in shape: {first} and {second}. Give all the same shape."
            )
        content, index = mapped(spool), () if index is ... else index
        positions = np.arange(count).reshape(grid, order="F")[index[: len(grid)]]
        within = index[len(grid) :]
        values = np.full(positions.shape + np.broadcast_to(0, min(shapes))[within].shape, np.nan, dtype)
        for place, position in np.ndenumerate(positions):
            if position in stacks:
                values[place] = cell(content, position)[within]
        return values

    longest = max(shapes, key=math.prod)
    is_list_of_arrays = len(grid) == 1 and (longest != () or len(stacks) < count)
    return StoredArray(grid + longest, dtype, read, cells=each_cell if is_list_of_arrays else None)


def _long_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size > 1)
