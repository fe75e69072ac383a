"""Every format that is read, by its extension. A new one is one module, and one line in `CONTAINERS`."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from chanest.errors import InvalidInputError
from chanest.formats.containers.delimited import delimited_tables
from chanest.formats.containers.hdf5 import hdf5_arrays
from chanest.formats.containers.json_file import Document, json_document
from chanest.formats.containers.mat import mat_arrays
from chanest.formats.containers.netcdf import netcdf_arrays
from chanest.formats.containers.npy import npy_arrays, npz_arrays
from chanest.formats.containers.parquet import parquet_tables
from chanest.formats.containers.stored import Source, StoredArray, Workspace, shown
from chanest.formats.containers.table import Sheets
from chanest.formats.containers.touchstone import TOUCHSTONE_SUFFIXES, touchstone_arrays
from chanest.formats.containers.xlsx import xlsx_tables

Contents: TypeAlias = dict[str, StoredArray] | Sheets | Document

BODY_CONTAINERS: dict[str, Callable[[Source, Workspace], dict[str, StoredArray]]] = {
    ".npy": npy_arrays,
    ".npz": npz_arrays,
    ".mat": mat_arrays,
}
"""The formats that can also be read from memory, as the body of a request."""
CONTAINERS: dict[str, Callable[[Path, Workspace], Contents]] = {
    **BODY_CONTAINERS,
    **dict.fromkeys((".h5", ".hdf5"), hdf5_arrays),
    **dict.fromkeys((".nc", ".nc4"), netcdf_arrays),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat"), delimited_tables),
    ".xlsx": xlsx_tables,
    **dict.fromkeys((".parquet", ".pq"), parquet_tables),
    **dict.fromkeys(TOUCHSTONE_SUFFIXES, touchstone_arrays),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), json_document),
}


def open_file(source: Path, workspace: Workspace) -> Contents:
    """What the file holds. Values are read on demand, for as long as `workspace` is open."""
    suffix = source.suffix.lower()
    if suffix not in CONTAINERS:
        listed = ", ".join(each for each in CONTAINERS if each not in TOUCHSTONE_SUFFIXES[4:])
        raise InvalidInputError(f"The file's extension must be one of {listed}, not {shown(suffix)}.")
    return CONTAINERS[suffix](source, workspace)
