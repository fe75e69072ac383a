"""HDF5 files, MAT version 7.3 and netCDF-4 among them.

The HDF5 library can crash, loop or allocate without bound on a damaged file. hdf5_reader.py therefore does
the reading in a child process, under limits of time and memory, and hands each array back as a plain file.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from chanest.formats.containers.cells import cell_array
from chanest.formats.containers.packing import with_packing_undone
from chanest.formats.containers.stored import Source, StoredArray, Workspace, raw_array, unreadable
from chanest.types import Array

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def hdf5_arrays(source: Source, workspace: Workspace, matlab: bool = False) -> dict[str, StoredArray]:
    """The file's datasets, named `group/dataset`. MATLAB's are named `struct.field`, in MATLAB's shapes."""
    if not isinstance(source, Path):
        body, source = source, workspace.new_path()
        source.write_bytes(body)

    def ask(function: str, *arguments: object) -> Any:
        return workspace.apart(
            "it cannot be read as HDF5", f"{__name__}_reader:{function}", source, *arguments
        )

    arrays = {}
    for path, entry in ask("datasets").items():
        name = path.replace("/", ".") if matlab else path
        if "holds" in entry:
            arrays[name] = unreadable(name, entry["holds"])
        elif "text" in entry:
            text = np.array(entry["text"])
            arrays[name] = raw_array(name, text.shape, text.dtype, text.view)
        elif "cells" in entry:
            arrays[name] = cell_array(name, partial(ask, "cells", path, matlab, workspace.limits), workspace)
        else:
            export = partial(ask, "export", path)
            arrays[name] = _dataset(name, entry, matlab or entry["matlab"], export, workspace)
    return arrays


def _dataset(
    name: str, entry: dict[str, Any], reverse: bool, export: Callable[[Path], None], workspace: Workspace
) -> StoredArray:
    order = slice(None, None, -1 if reverse else 1)
    shape, dtype = tuple(entry["shape"])[order], np.lib.format.descr_to_dtype(entry["dtype"])

    @cache
    def exported() -> Path:
        workspace.reserve(entry["bytes"])
        workspace.limits.require(
            "max_body_bytes", entry["chunk_bytes"], "The size of one HDF5 chunk in bytes"
        )
        export(target := workspace.new_path())
        return target

    def view() -> Array:
        if 0 in shape:
            return np.zeros(shape, dtype)
        values: Array = np.load(exported(), mmap_mode="r")
        return values.T if reverse else values

    array = with_packing_undone(raw_array(name, shape, dtype, view), entry.get("packing", {}))
    return replace(array, axis_names=tuple(entry.get("axis_names", ()))[order])
