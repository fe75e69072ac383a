"""Fill values, valid ranges and scaling, as netCDF's conventions give them and HDF5 files borrow them.

Where the conventions leave room, the values are those that netCDF4-python reads.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from chanest.formats.containers.stored import StoredArray, join_parts
from chanest.types import Array

_AS_PACKED = ("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max")
ATTRIBUTES = (*_AS_PACKED, "scale_factor", "add_offset", "_Unsigned")
_NETCDF_FILL = {"i2": 1 - 2**15, "i4": 1 - 2**31, "i8": 2 - 2**63, "u2": 2**16 - 1, "u4": 2**32 - 1}
_NETCDF_FILL |= {"u8": 2**64 - 2, "f4": 15 * 2**119, "f8": 15 * 2**119}
"""What netCDF writes where nothing else was written. Bytes have too few values to spare one."""


def packing_of(written: Mapping[str, Any], dtype: np.dtype[Any], is_netcdf: bool) -> dict[str, list[Any]]:
    """The numbers in each packing attribute.

    A complex value or a record gives its parts that are not zero.
    """
    packing = {"_FillValue": [fill]} if is_netcdf and (fill := _NETCDF_FILL.get(dtype.str[1:])) else {}
    for name, attribute in written.items():
        if (values := np.ravel(attribute)[:16]).dtype.names or values.dtype.kind == "c":
            parts = np.concatenate(
                [values[part] for part in values.dtype.names or ()] or [values.real, values.imag]
            )
            packing[name] = parts[parts != 0].tolist()
        elif name == "_Unsigned" or values.dtype.kind in "iuf":
            packing[name] = [
                v in ("true", "True", b"true", b"True") if name == "_Unsigned" else v for v in values.tolist()
            ]
    return packing


def with_packing_undone(array: StoredArray, packing: Mapping[str, Sequence[Any]]) -> StoredArray:
    """value · scale_factor + add_offset, and NaN for a fill value or one outside the valid range."""
    if not array.is_numeric or not packing:
        return array
    dtype = np.result_type(array.dtype, np.float32)
    stored = meant = np.finfo(dtype).dtype if dtype.kind == "c" else array.dtype
    if stored.kind == "i" and any(packing.get("_Unsigned", ())):
        meant = np.dtype(f"u{stored.itemsize}")
    marks = {name: _as_stored(packing.get(name, ()), stored).view(meant) for name in _AS_PACKED}
    has_range = len(marks["valid_range"]) == 2
    lowest, highest = marks["valid_range"][:, None] if has_range else (marks["valid_min"], marks["valid_max"])
    scale, offset = (packing.get("scale_factor") or [1])[0], (packing.get("add_offset") or [0])[0]

    def undone(packed: Array) -> Array:
        values = packed.view(meant)
        is_missing = np.isin(values, np.r_[marks["_FillValue"], marks["missing_value"]])
        is_missing |= (values < lowest[0] if len(lowest) else False) | (
            values > highest[0] if len(highest) else False
        )
        with np.errstate(over="ignore"):
            return np.where(is_missing, np.nan, values.astype(np.finfo(dtype).dtype) * scale + offset)

    def read(index: Any) -> Array:
        packed = np.asarray(array.read(index))
        return (
            join_parts(undone(packed.real), undone(packed.imag), dtype)
            if dtype.kind == "c"
            else undone(packed)
        )

    return replace(array, dtype=dtype, read=read)


def _as_stored(numbers: Sequence[Any], dtype: np.dtype[Any]) -> Array:
    """Convert an attribute's numbers to `dtype`. Those that an integer type cannot hold are ignored."""
    is_held = dtype.kind == "f" or all(
        np.iinfo(dtype).min <= n <= np.iinfo(dtype).max and not n % 1 for n in numbers
    )
    with np.errstate(over="ignore"):
        return np.array(numbers if is_held else (), dtype)
