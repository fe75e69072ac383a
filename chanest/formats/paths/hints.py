"""What a column's name and values suggest that it holds. Only for advice: nothing is read on a hint."""

import re

import numpy as np

from chanest.formats.paths.columns import DIRECTIONS, QUANTITIES, plain
from chanest.types import Array

_HINTS = {
    "snapshot": "(snapshot|snap|cycle|frame|step|timestep)(id|idx|index|no|nr|number)?",
    "delay": "(path|excess|abs|absolute|rel|relative|propagation)?(delay|tau|toa|tof)s?(taps?)?|pathlength",
    "power": "(path|ray|rx|received|complex)?(power|pwr|gain|alpha|amp|amplitude|magnitude)s?",
    "loss": "(path)?loss|pl|att|attenuation",
}
_ENDS = {"oa": "aoa|doa|rx|r|arr|arrival", "od": "aod|dod|tx|t|dep|departure"}
_PLANES = {"a": "az|azi|azim|azimuth|phi", "z": "zen|zenith", "?": "el|ele|elev|elevation|theta"}
_UNITS = {unit for _, units in QUANTITIES.values() for unit in units} - {"amplitude"}
LEAST_LOSS_DB = 30
"""Levels that all lie above this may well be losses, whatever their name."""
ROUNDING_RAD = 1e-3
"""Lets π/2 be written as 1.571."""


def quantity_hinted(header: str) -> str:
    """A quantity, or "". "?oa" and "?od" are vertical angles, from the horizon or from the zenith."""
    *stem, last = plain(header).split("_")
    for name in ("".join([*stem, last]), "".join(stem) if last in _UNITS else ""):
        name = re.sub("angles?(of)?", "", name)
        for quantity, pattern in _HINTS.items():
            if re.fullmatch(pattern, name):
                return quantity
        for end, ends in _ENDS.items():
            for plane, planes in _PLANES.items():
                if re.fullmatch(f"({planes})(of)?({ends})|({ends})({planes})", name):
                    return plane + end
    return ""


def measured(values: Array) -> Array:
    """The values without those that may be padding."""
    return np.asarray(values[np.isfinite(values) & (values != 0) & (values != -1) & ~is_nines(values)])


def is_nines(values: Array) -> Array:
    """The fill values ±999, ±9999 and so on."""
    return np.isin(np.abs(values), [10.0**digits - 1 for digits in range(3, 10)])


def unit_hinted(quantity: str, values: Array) -> str:
    """The one unit that `values` can have, or "". Nanoseconds, metres and taps look alike."""
    if not len(values := measured(values)):
        return ""
    if values.dtype.kind == "c":
        return "amplitude" if quantity == "power" else ""
    largest = np.abs(values).max()
    if quantity == "delay":
        return "s" if 1e-10 < largest < 1e-4 else ""
    if quantity == "power":
        return "db" if values.max() < 0 and 10 < np.median(-values) < 400 else ""
    if quantity == "loss":
        return "db" if 10 < np.median(values) < 400 else ""
    if quantity in DIRECTIONS:
        return "deg" if largest > 4 * np.pi else "rad" if looks_like_radians(values) else ""
    return ""


def looks_like_radians(angles: Array) -> bool:
    """Whether there are many angles that fill much of ±π or of 0 to 2π, and never leave that range."""
    lowest, highest = angles.min(initial=0), angles.max(initial=0)
    is_within = max(-lowest, highest) < np.pi + 0.01 or (lowest >= 0 and highest < 2 * np.pi + 0.01)
    is_spread = len(np.unique(angles)) >= 20 and np.ptp(angles) > 0.5
    return bool(is_within and is_spread)


def vertical_hinted(angles_rad: Array) -> str:
    """ "e" if the angles can only be elevations, "z" if they can only be zenith angles, and else ""."""
    if not len(angles_rad):
        return ""
    is_elevation = np.abs(angles_rad).max() <= np.pi / 2 + ROUNDING_RAD
    is_zenith = angles_rad.min() >= -ROUNDING_RAD and angles_rad.max() <= np.pi + ROUNDING_RAD
    return "" if is_elevation == is_zenith else "e" if is_elevation else "z"
