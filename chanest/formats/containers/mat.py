"""MATLAB's files: versions 5 to 7 here, and 7.3 through the HDF5 reader.

scipy.io.loadmat is not used, because it inflates without bound, needs the whole array in memory and can
crash the process on a damaged type code. The format is that of MathWorks' "MAT-File Format", Level 5:
a header of 128 bytes, then elements of (type, size, data), which nest.
"""

import itertools
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.containers.cells import Cell, cell_array, spool_cells
from chanest.formats.containers.hdf5 import HDF5_SIGNATURE, hdf5_arrays
from chanest.formats.containers.stored import (
    MAX_CELLS,
    MAX_DEPTH,
    PIECE_BYTES,
    Source,
    StoredArray,
    Workspace,
    check_count,
    check_shape,
    complex_type,
    damaged,
    join_parts,
    mapped,
    shown,
    too_many_cells,
    unreadable,
)
from chanest.types import Array

_MATRIX, _COMPRESSED, _UTF8 = 14, 15, 16
_ELEMENT_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_ELEMENT_TYPES |= {_UTF8: "u1", 17: "u2", 18: "u4"}
_CELL, _STRUCT, _CHAR, _SPARSE, _OPAQUE = 1, 2, 4, 5, 17
_NUMBER_CLASSES = dict(enumerate(("f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=6))
_COMPLEX_FLAG = 0x800
_HEAD_BYTES = 1024  # holds any variable's class, shape and name


def mat_arrays(source: Source, workspace: Workspace) -> dict[str, StoredArray]:
    """The file's variables, with the shapes that MATLAB shows. A struct's fields are named `struct.field`."""
    start = bytes(mapped(source)[:520])
    if HDF5_SIGNATURE in (start[:8], start[512:]):
        return hdf5_arrays(source, workspace, matlab=True)
    if start[124:128] not in (b"\x00\x01IM", b"\x01\x00MI"):
        raise InvalidInputError(
            "This is not a whole MAT file of version 5 to 7.3. Write it with save('-v7', ...), "
            "since Octave saves text by default."
        )
    return _Reader(source, "<" if start[126:128] == b"IM" else ">", workspace).arrays()


class _Element(NamedTuple):
    type: int
    start: int
    size: int
    end: int
    """Where the next element starts."""


@dataclass(frozen=True)
class _Matrix:
    name: str
    flags: int
    shape: tuple[int, ...]
    contents: int
    """Where the elements after the name start."""
    end: int

    @property
    def mat_class(self) -> int:
        return self.flags & 0xFF


class _Reader:
    def __init__(self, source: Source, byte_order: str, workspace: Workspace) -> None:
        self._source, self._byte_order, self._workspace = source, byte_order, workspace
        self._arrays: dict[str, StoredArray] = {}
        self._visited, self._cells_left = 0, MAX_CELLS

    def arrays(self) -> dict[str, StoredArray]:
        content, position = mapped(self._source), 128
        while position < len(content):
            element = self._element(content, position, len(content))
            if element.type == _COMPRESSED:
                self._add_compressed(element)
                position = element.start + element.size  # these are not padded
            else:
                matrix = self._matrix(content, element)
                self._add(matrix.name, matrix, lambda: self._source)
                position = element.end
        self._arrays.pop("", None)  # MATLAB's own store of objects
        return self._arrays

    def _add_compressed(self, element: _Element) -> None:
        head = memoryview(next(self._inflate(element, _HEAD_BYTES), b""))
        inner = self._element(head, 0, 2**33)
        matrix = self._matrix(head, inner)
        if matrix.mat_class in _NUMBER_CLASSES and inner.size > _HEAD_BYTES + 16 * math.prod(matrix.shape):
            raise damaged("a variable is larger than its shape allows")
        inflated = cache(lambda: self._workspace.hold(self._inflate(element, PIECE_BYTES), matrix.end))
        self._add(matrix.name, matrix, inflated)

    def _inflate(self, element: _Element, piece_bytes: int) -> Iterator[bytes]:
        inflater, end = zlib.decompressobj(), element.start + element.size
        for start in range(element.start, end, PIECE_BYTES):
            pending = bytes(mapped(self._source)[start : min(start + PIECE_BYTES, end)])
            try:
                while piece := inflater.decompress(pending, piece_bytes):
                    yield piece
                    pending = inflater.unconsumed_tail
            except zlib.error:
                raise damaged("a compressed variable cannot be inflated") from None
            if inflater.eof:
                return
        raise damaged("a compressed variable ends early")

    def _add(self, name: str, matrix: _Matrix, source: Callable[[], Source], depth: int = 0) -> None:
        self._visited += 1
        check_count(self._visited, depth)
        if matrix.mat_class in _NUMBER_CLASSES:
            self._arrays[name] = self._numbers(matrix, source)
        elif matrix.mat_class == _CHAR and len(matrix.shape) == 2:
            self._arrays[name] = self._text(matrix, source)
        elif matrix.mat_class == _STRUCT and math.prod(matrix.shape) == 1:
            for field, member in self._fields(mapped(source()), matrix):
                self._add(f"{name}.{field}", member, source, depth + 1)
        elif matrix.mat_class in (_CELL, _STRUCT):
            self._arrays[name] = cell_array(
                name,
                lambda *to: spool_cells(self._cells(name, matrix, mapped(source())), *to),
                self._workspace,
            )
        elif matrix.mat_class == _SPARSE:
            self._arrays[name] = unreadable(name, "a sparse matrix")
        else:
            self._arrays[name] = unreadable(name, 'a MATLAB object, such as a table or a "string"')

    def _cells(
        self,
        name: str,
        matrix: _Matrix,
        content: memoryview,
        grid: tuple[int, ...] = (),
        position: int = 0,
        depth: int = 0,
    ) -> Iterator[Cell]:
        """The innermost cells. `grid` and `position` are as a `Cell` has them."""
        if matrix.mat_class not in (_CELL, _STRUCT):
            is_numeric = matrix.mat_class in _NUMBER_CLASSES
            yield Cell(name, grid, position, self._numbers(matrix, lambda: content) if is_numeric else None)
            return
        count = math.prod(matrix.shape)
        fields, start = (
            self._field_names(content, matrix) if matrix.mat_class == _STRUCT else ([""], matrix.contents)
        )
        self._cells_left -= count * max(len(fields), 1)
        if self._cells_left < 0 or depth > MAX_DEPTH:
            raise too_many_cells()
        for index, field in itertools.product(range(count), fields):
            element = self._element(content, start, matrix.end)
            place = (matrix.shape, index) if not grid and count > 1 else (grid, position)
            inner = f"{name}.{field}" if field else name
            yield from self._cells(inner, self._matrix(content, element), content, *place, depth + 1)
            start = element.end

    def _numbers(self, matrix: _Matrix, source: Callable[[], Source | memoryview]) -> StoredArray:
        is_complex = bool(matrix.flags & _COMPLEX_FLAG)
        part_type = np.dtype(_NUMBER_CLASSES[matrix.mat_class])
        dtype = complex_type(part_type) if is_complex else part_type

        def read(index: Any) -> Array:
            if 0 in matrix.shape:
                return np.asarray(np.zeros(matrix.shape, dtype)[index])
            content, position, parts = mapped(source()), matrix.contents, []
            for _ in range(1 + is_complex):
                element = self._element(content, position, matrix.end)
                values, position = self._values(content, element), element.end
                if values.size != math.prod(matrix.shape):
                    raise damaged(f"a variable of shape {matrix.shape} holds {values.size:,} values")
                parts.append(values.reshape(matrix.shape, order="F")[index])
            # MATLAB stores whole numbers in the smallest type that holds them.
            return join_parts(parts[0], parts[1], dtype) if is_complex else np.require(parts[0], dtype, "A")

        return StoredArray(matrix.shape, dtype, read)

    def _text(self, matrix: _Matrix, source: Callable[[], Source]) -> StoredArray:
        rows, width = matrix.shape
        if rows * width > PIECE_BYTES:
            return unreadable(matrix.name, "a long text")
        shape, dtype = (rows,) if rows > 1 and width else (), np.dtype(f"U{max(width, 1) if rows else 1}")

        def read(index: Any) -> Array:
            if rows * width == 0:
                return np.array("")
            content = mapped(source())
            element = self._element(content, matrix.contents, matrix.end)
            codes = self._values(content, element)[: 4 * rows * width]
            encoding, units = (
                ("utf-8", codes) if element.type == _UTF8 else ("utf-16-le", codes.astype("<u2"))
            )
            try:
                text = units.tobytes().decode(encoding)
            except UnicodeError:
                raise damaged(f"the text {shown(matrix.name)} cannot be decoded") from None
            lines = np.array([text[row::rows].rstrip() for row in range(rows)], dtype)
            return np.asarray(lines.reshape(shape)[index])

        return StoredArray(shape, dtype, read)

    def _fields(self, content: memoryview, matrix: _Matrix) -> Iterator[tuple[str, _Matrix]]:
        fields, position = self._field_names(content, matrix)
        for field in fields:
            element = self._element(content, position, matrix.end)
            yield field, self._matrix(content, element)
            position = element.end

    def _field_names(self, content: memoryview, matrix: _Matrix) -> tuple[list[str], int]:
        """Read the names of a struct's fields, and find where their values start."""
        widths = self._element(content, matrix.contents, matrix.end)
        names = self._element(content, widths.end, matrix.end)
        width = self._integers(content, widths, 1)[0]
        if names.size and not 0 < width <= _HEAD_BYTES:
            raise damaged("a struct's field names cannot be read")
        starts = range(names.start, names.start + names.size, max(width, 1))
        check_count(len(starts))
        return [_name(content[start : start + width]) for start in starts], names.end

    def _matrix(self, content: memoryview, element: _Element) -> _Matrix:
        end = element.start + element.size
        if element.type != _MATRIX:
            raise damaged("a variable has an unknown type")
        if element.size == 0:
            return _Matrix("", 6, (0, 0), end, end)
        part = self._element(content, element.start, end)
        flags = self._integers(content, part, 1)[0]
        shape: tuple[int, ...] = ()
        if flags & 0xFF != _OPAQUE:  # objects have no shape
            part = self._element(content, part.end, end)
            shape = tuple(self._integers(content, part, 2))
            check_shape(shape)
        name = self._element(content, part.end, end)
        return _Matrix(_name(content[name.start : name.start + name.size]), flags, shape, name.end, end)

    def _element(self, content: memoryview, position: int, end: int) -> _Element:
        """The element whose tag is at `position`, checked to lie before `end`."""
        if position + 8 > min(end, len(content)):
            raise damaged("it ends within a variable")
        kind, size = struct.unpack_from(f"{self._byte_order}II", content, position)
        if 0 < kind >> 16 <= 4:  # up to four bytes are packed into the tag
            return _Element(kind & 0xFFFF, position + 4, kind >> 16, position + 8)
        if position + 8 + size > end:
            raise damaged(f"a variable claims {size:,} bytes, but {end - position - 8:,} follow")
        return _Element(kind, position + 8, size, position + 8 + size + -size % 8)

    def _values(self, content: memoryview, element: _Element) -> Array:
        if element.type not in _ELEMENT_TYPES or element.start + element.size > len(content):
            raise damaged("a variable's values cannot be read")
        dtype = np.dtype(self._byte_order + _ELEMENT_TYPES[element.type])
        return np.frombuffer(content, dtype, element.size // dtype.itemsize, element.start)

    def _integers(self, content: memoryview, element: _Element, at_least: int) -> list[int]:
        values = self._values(content, element)
        if values.dtype.kind == "f" or not at_least <= len(values) <= 64:
            raise damaged("a variable's header cannot be read")
        return [int(value) for value in values]


def _name(field: memoryview) -> str:
    return bytes(field[:_HEAD_BYTES]).partition(b"\0")[0].decode("latin-1")
