"""A path set: the propagation paths of each snapshot along a route, one record per path.

It is a structured NumPy array, so it can be written in pieces and memory-mapped. Records keep the order of
the uploaded rows. Angles are in radians, azimuths within ±π, and elevations count up from the horizon.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

PathSet: TypeAlias = NDArray[np.void]

REQUIRED_FIELDS = ("snapshot", "delay_s", "power_db")
"""A `power_db` of −inf marks a padding row, which is no path."""
ANGLE_FIELDS = ("aod_rad", "eod_rad", "aoa_rad", "eoa_rad")
OPTIONAL_FIELDS = ("distance_m", "time_s", "phase_rad", "doppler_hz", "true_cluster")
"""A `true_cluster` of −1 marks a stray path."""
_INTEGER_FIELDS = ("snapshot", "true_cluster")


def error_field(field: str) -> str:
    """The name of the field that holds a field's standard error: `delay_error_s` for `delay_s`."""
    return field.replace("_", "_error_")


ERROR_FIELDS = tuple(map(error_field, ("delay_s", "power_db", *ANGLE_FIELDS, "doppler_hz")))
WEIGHT_FIELDS = tuple(f"weight_{way}_{part}" for way in ("vv", "vh", "hv", "hh") for part in ("real", "imag"))
"""Complex amplitudes from the vertical or horizontal field at departure to that at arrival."""
FIELDS = REQUIRED_FIELDS + ANGLE_FIELDS + OPTIONAL_FIELDS + ERROR_FIELDS + WEIGHT_FIELDS


def path_set(**columns: ArrayLike) -> PathSet:
    """The path set with these columns of `FIELDS`, broadcast against each other and flattened."""
    names = sorted(columns, key=FIELDS.index)
    values = np.broadcast_arrays(*(columns[name] for name in names))
    paths = np.empty(values[0].size, [(name, "<i8" if name in _INTEGER_FIELDS else "<f8") for name in names])
    for name, value in zip(names, values, strict=True):
        paths[name] = value.ravel()
    return paths


def has_field(paths: PathSet, name: str) -> bool:
    return name in (paths.dtype.names or ())


def is_path(paths: PathSet) -> NDArray[np.bool_]:
    """False for padding rows."""
    finite: NDArray[np.bool_] = np.isfinite(paths["power_db"])
    return finite
