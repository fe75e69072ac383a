"""An `Estimate` as the named arrays of a file or an HTTP answer, where each measurement has its own name."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from chanest.estimation.options import Estimate

MEASUREMENTS = {
    "rsrp": "The mean of |h|² over the antennas and the allocation.",
    "sinr_db": "That over the mean noise and interference of one antenna.",
    "timing_offset_s": "Positive if late.",
    "frequency_offset_hz": "Positive if the phase advances.",
    "delay_spread_s": "The root-mean-square spread of the delays.",
    "doppler_spread_hz": "The root-mean-square spread of the Doppler shifts.",
}
_FIELDS = tuple(field.name for field in fields(Estimate) if field.name != "measurements")


def named_values(estimate: Estimate) -> dict[str, Any]:
    """All that the estimate holds, with `h` first."""
    values = {name: value for name in _FIELDS if (value := getattr(estimate, name)) is not None}
    return values | (estimate.measurements or {})


def estimate_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `named_values`, as the keywords of an `Estimate`."""
    measurements = {name: values[name] for name in MEASUREMENTS if name in values}
    return {name: values.get(name) for name in _FIELDS} | {"measurements": measurements or None}
