"""netCDF: the classic formats through SciPy, and netCDF-4 as the HDF5 that it is."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.formats.containers.hdf5 import HDF5_SIGNATURE, hdf5_arrays
from chanest.formats.containers.packing import ATTRIBUTES, packing_of, with_packing_undone
from chanest.formats.containers.stored import StoredArray, Workspace, check_count, damaged, mapped, raw_array

MAX_HEADER_BYTES = 2**21


def netcdf_arrays(source: Path, workspace: Workspace) -> dict[str, StoredArray]:
    from scipy.io import netcdf_file

    start = bytes(mapped(source)[:8])
    if start == HDF5_SIGNATURE:
        return hdf5_arrays(source, workspace)
    if start[:4] not in (b"CDF\x01", b"CDF\x02"):
        raise InvalidInputError("This is not netCDF classic, 64-bit offset or 4. Convert it: nccopy -k nc4.")
    header = workspace.enter_context(_Header(source))
    try:
        file = workspace.enter_context(netcdf_file(header, mmap=True))
        check_count(len(file.variables))
        return {name: _variable(file, name) for name in file.variables}
    except InvalidInputError:
        raise
    except Exception:  # SciPy lets through whatever NumPy raises
        raise damaged("it cannot be read as netCDF") from None


def _variable(file: Any, name: str) -> StoredArray:
    """Describe a variable without keeping a view of the file, which would stop SciPy from closing it."""
    variable = file.variables[name]
    written = {key: getattr(variable, key) for key in ATTRIBUTES if hasattr(variable, key)}
    view = raw_array(name, variable.data.shape, variable.data.dtype, lambda: file.variables[name].data)
    array = replace(
        view, read=lambda index: np.array(view.read(index)), axis_names=tuple(variable.dimensions)
    )
    return with_packing_undone(array, packing_of(written, variable.data.dtype, is_netcdf=True))


class _Header(io.FileIO):
    """The file, of which only a header of bounded size may be read. The values are mapped."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:
            raise damaged("its netCDF header cannot be read")
        if self.tell() + size > MAX_HEADER_BYTES:
            raise LimitExceededError(
                f"The netCDF header is over {MAX_HEADER_BYTES:,} bytes. Save fewer variables."
            )
        return super().read(size)
