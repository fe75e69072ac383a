"""The functions that hdf5.py calls in a child process. Each takes the file first, and returns JSON values."""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import Any

import h5py
import numpy as np

from chanest.child import bounded
from chanest.errors import InvalidInputError
from chanest.formats.containers.cells import Cell, Spooled, spool_cells
from chanest.formats.containers.packing import ATTRIBUTES, packing_of
from chanest.formats.containers.stored import (
    MAX_CELLS,
    MAX_DEPTH,
    check_count,
    raw_array,
    shown,
    too_many_cells,
)
from chanest.limits import Limits

BLOCK_BYTES = 2**24
SMALL_CELL_BYTES = 2**16
MAX_TEXT_CHARACTERS = 2**16
FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_LZF}
FILTERS |= {h5py.h5z.FILTER_SZIP, h5py.h5z.FILTER_NBIT, h5py.h5z.FILTER_SCALEOFFSET}
NUMBER_CLASSES = {"", "double", "single", "logical"} | {
    f"{u}int{8 << n}" for u in ("", "u") for n in range(4)
}


@lru_cache(1)
def opened(path: str) -> Any:
    return h5py.File(path, "r", locking=False)


def datasets(path: str) -> dict[str, dict[str, Any]]:
    """What each dataset holds, by its name."""
    with bounded(0):
        entries = {}
        for count, (name, item) in enumerate(walk(opened(path), "", set()), start=1):
            check_count(count, name.count("/"))
            if isinstance(item, h5py.Dataset):
                entry = describe(name, item)
                entries[name] = entry | (conventions(item) if "bytes" in entry else {})
        return entries


def outside(name: str, what: str) -> InvalidInputError:
    return InvalidInputError(
        f"{shown(name)} is {what}, whose values lie in other files. Save them in this one."
    )


def walk(group: Any, prefix: str, seen: set[Any]) -> Iterator[tuple[str, Any]]:
    """Every link's name and target. Soft links only rename what is listed anyway, and are not followed."""
    seen.add(group.id)
    for key in group:
        if key in ("#refs#", "#subsystem#"):  # where MATLAB keeps the insides of cells and objects
            continue
        link = group.get(key, getlink=True)
        if isinstance(link, h5py.ExternalLink):
            raise outside(prefix + key, "an external link")
        item = group[key] if isinstance(link, h5py.HardLink) else None
        yield prefix + key, item
        if isinstance(item, h5py.Group) and item.id not in seen and "MATLAB_sparse" not in item.attrs:
            yield from walk(item, f"{prefix}{key}/", seen)


def describe(name: str, dataset: Any) -> dict[str, Any]:
    """Describe a dataset without asking for its name or parent, for which HDF5 may search the whole file."""
    settings = dataset.id.get_create_plist()
    if settings.get_layout() == h5py.h5d.VIRTUAL:
        raise outside(name, "a virtual dataset")
    if settings.get_external_count():
        raise outside(name, "a dataset with external storage")
    if {settings.get_filter(index)[0] for index in range(settings.get_nfilters())} - FILTERS:
        return {"holds": "values compressed by a plugin, where gzip would do"}
    label = dataset.attrs.get("MATLAB_class", "")
    matlab_class = label.decode("latin-1") if isinstance(label, bytes) else str(label)
    dtype, entry = dataset.dtype, dict[str, Any](matlab=bool(matlab_class))
    if dataset.shape is None or dataset.attrs.get("MATLAB_empty"):
        return entry | ({"text": ""} if matlab_class == "char" else {"shape": [0, 0], "dtype": "f8"})
    if matlab_class == "char" and dataset.size <= MAX_TEXT_CHARACTERS and dtype.kind == "u":
        rows = np.atleast_2d(dataset[()]).T.astype("<u2")
        try:
            lines = [row.tobytes().decode("utf-16-le").rstrip() for row in rows]
        except UnicodeError:
            return {"holds": "text that cannot be decoded"}
        return entry | {"text": lines[0] if len(lines) == 1 else lines}
    if h5py.check_ref_dtype(dtype) is h5py.Reference:
        return {"cells": True}
    if matlab_class not in NUMBER_CLASSES:
        return {"holds": 'a MATLAB object, such as a table or a "string"'}
    if any(dtype[field].kind not in "iuf" for field in dtype.names or ()) or not (
        dtype.names or dtype.kind in "biufc"
    ):
        return {"holds": "values that are not numbers"}
    size = math.prod(dataset.shape)
    if size and not dataset.id.get_storage_size():
        return {"holds": f"no values, although it claims the shape {dataset.shape}"}
    entry |= {
        "bytes": size * dtype.itemsize,
        "chunk_bytes": math.prod(dataset.chunks or (0,)) * dtype.itemsize,
    }
    return entry | {"shape": dataset.shape, "dtype": np.lib.format.dtype_to_descr(plain_type(dtype))}


def conventions(dataset: Any) -> dict[str, Any]:
    """The attributes that say how values are packed, and the names of the axes."""
    written = {name: dataset.attrs[name] for name in ATTRIBUTES if name in dataset.attrs}
    is_netcdf = "_NCProperties" in dataset.file.attrs or "_Netcdf4Coordinates" in dataset.attrs
    is_set = dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    if is_set and dataset.dtype.itemsize > 1 and any(np.asarray(dataset.fillvalue).tobytes()):
        written.setdefault("_FillValue", dataset.fillvalue)
    found: dict[str, Any] = {"packing": packing_of(written, dataset.dtype, is_netcdf)}
    if "OCTAVE_NEW_FORMAT" in dataset.parent.attrs:  # which reverses the axes as MATLAB does
        found["matlab"] = True
    with suppress(Exception):  # the names are a help, and the values can be read without them
        names = [axis.label or (axis[0].name if len(axis) else "") for axis in dataset.dims]
        found["axis_names"] = [name.rpartition("/")[2] for name in names]
    return found


def cells(path: str, dataset: str, matlab: bool, bounds: dict[str, Any], spool: str, room: int) -> Spooled:
    """Follow the references of MATLAB's cell array or struct array down to the numbers, and spool those."""
    file, limits, visits, cells_left = opened(path), Limits(**bounds), itertools.count(), MAX_CELLS

    def within(name: str, item: Any, grid: tuple[int, ...], position: int, depth: int) -> Iterator[Cell]:
        nonlocal cells_left
        is_struct = isinstance(item, h5py.Group) and "MATLAB_sparse" not in item.attrs
        entry = describe(name, item) if isinstance(item, h5py.Dataset) else {}
        limits.require("max_body_bytes", size := entry.get("bytes", 0), "The size of one cell in bytes")
        if next(visits) % 100 == 0 or size > SMALL_CELL_BYTES:  # each time would take longer than the reading
            step.close()
            step.enter_context(bounded(size + 100 * SMALL_CELL_BYTES))
        cells_left -= len(item) if is_struct else item.size if "cells" in entry else 0
        if cells_left < 0 or depth > MAX_DEPTH:
            raise too_many_cells()
        if is_struct:
            for key in item:
                if isinstance(item.get(key, getlink=True), h5py.HardLink):
                    yield from within(f"{name}/{key}", item[key], grid, position, depth + 1)
        elif "cells" in entry:
            for index, reference in enumerate(np.ravel(item[()])):
                shape, at = (item.shape[::-1], index) if not grid and item.size > 1 else (grid, position)
                yield from within(name, file[reference], shape, at, depth + 1)
        else:
            cell = np.asarray(item[()]).astype(plain_type(item.dtype)).T if size else np.empty(0)
            values = raw_array(name, cell.shape, cell.dtype, cell.view)
            numbers = values if "shape" in entry and values.is_numeric else None
            yield Cell(name.replace("/", "." if matlab else "/"), grid, position, numbers)

    with ExitStack() as step:
        step.enter_context(bounded(0))
        return spool_cells(within(dataset, file[dataset], (), 0, 0), spool, room)


def plain_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The same dtype without h5py's metadata, and without gaps between its fields."""
    return np.dtype([(field, dtype[field].str) for field in dtype.names] if dtype.names else dtype.str)


def export(path: str, name: str, target: str) -> None:
    """Copy in blocks of whole chunks, so that each chunk is inflated once."""
    dataset = opened(path)[name]
    dtype = dataset.dtype
    np.lib.format.open_memmap(target, "w+", plain_type(dtype), dataset.shape)
    block = list(dataset.chunks or [1] * dataset.ndim)
    for axis in reversed(range(dataset.ndim)):
        room = min(BLOCK_BYTES // dtype.itemsize // math.prod(block), -(-dataset.shape[axis] // block[axis]))
        block[axis] *= max(room, 1)
    starts = (range(0, size, step) for size, step in zip(dataset.shape, block, strict=True))
    for corner in itertools.product(*starts):
        index = tuple(slice(start, start + step) for start, step in zip(corner, block, strict=True))
        with bounded(math.prod(block) * dtype.itemsize):
            np.load(target, mmap_mode="r+")[index] = dataset[index]
