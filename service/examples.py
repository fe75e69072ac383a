"""The examples on the OpenAPI page. They work on what `chanest demo` makes, and a test runs them."""

from typing import Any

import numpy as np

_SPECS: dict[str, dict[str, Any]] = {
    "Fit a model": {"kind": "fit", "dataset": "demo", "name": "mine"},
    "Fit 16 Toeplitz components": {
        "kind": "fit",
        "dataset": "demo-test",
        "name": "mine",
        "covariance": "toeplitz",
        "components": 16,
    },
}
JOB_EXAMPLES: dict[str, Any] = {
    summary: {"summary": summary, "value": spec} for summary, spec in _SPECS.items()
}

_PLANE_WAVE = np.tile(np.exp(0.7j * np.arange(16)), 4).round(2)
OBSERVATION_EXAMPLE = {
    "y": {"real": _PLANE_WAVE.real.tolist(), "imag": _PLANE_WAVE.imag.tolist()},
    "snr_db": 10,
}
