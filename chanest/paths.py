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
FIELDS = REQUIRED_FIELDS + ANGLE_FIELDS + OPTIONAL_FIELDS
_INTEGER_FIELDS = ("snapshot", "true_cluster")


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
