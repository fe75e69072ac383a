"""Reads the arrays of earlier model files as those of the present format."""

import json
from collections.abc import Mapping

import numpy as np

from chanest.estimation.receiver.doppler import usual_spread_weights
from chanest.types import Array


def upgraded(stored: Mapping[str, Array]) -> Mapping[str, Array]:
    if stored["format_version"] == 1:
        stored = _from_format_1(stored)
    if stored["format_version"] <= 2 and "frequency_weights" in stored:
        # These formats met a filter's ripple with frequency covariances that are not Toeplitz.
        return {**stored, "has_ripple": np.array("frequency_direction_powers" not in stored)}
    return stored


def _from_format_1(stored: Mapping[str, Array]) -> dict[str, Array]:
    """Format 1 knew no geometry beyond the layout, and a CNN's file named no covariance structure."""
    arrays = _wideband(stored) if "frequency_weights" in stored else dict(stored)
    rows, columns = arrays["array"].tolist()
    geometry = {"array": f"{rows}x{columns}", "antenna_order": arrays["antenna_order"].item()}
    arrays["geometry"] = np.array(json.dumps(geometry))
    band = arrays["pooled_frequency_eigenvalues"].shape[1:] if "frequency_weights" in arrays else ()
    arrays["channel_shape"] = np.array([rows * columns, *band])
    return {"covariance": np.array("full"), "oversampling": np.array(4)} | arrays


def _wideband(stored: Mapping[str, Array]) -> dict[str, Array]:
    """It held a whole narrowband model under subband_, and a factor beside each spatial mixture."""
    renamed = {
        "subband_sample_": None,
        "subband_score_": None,
        "subband_power": None,
        "subband_": "",
        "separable_space_": "sample_",
        "separable_frequency_": "pooled_frequency_",
    }
    arrays = {}
    for name, values in stored.items():
        old = next((prefix for prefix in renamed if name.startswith(prefix)), "")
        if (new := renamed.get(old, "")) is not None:
            arrays[new + name.removeprefix(old)] = values
    for prefix, power in (("", stored["subband_power"]), ("space_", stored["space_power"])):
        for name, exponent in (("eigenvalues", 1), ("direction_powers", 1), ("means", 0.5)):
            if prefix + name in arrays:
                arrays[prefix + name] = arrays[prefix + name] * power**exponent
    if "mean" in arrays:
        arrays["mean"] = arrays["mean"].T
    return arrays | {"doppler_weights": usual_spread_weights()}
