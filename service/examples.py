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
    "Compare estimators": {
        "kind": "sweep",
        "dataset": "demo-test",
        "snr_db": [-10, 0, 10],
        "estimators": [{"method": "ls"}, {"model": "demo", "method": "sample-lmmse"}, {"model": "demo"}],
    },
    "Study K": {"kind": "study", "dataset": "demo-test", "components": [1, 4], "covariances": ["full"]},
    "Check for a changed site": {"kind": "mismatch", "model": "demo", "dataset": "demo-test"},
    "Simulate channels": {"kind": "simulate", "name": "umi", "preset": "umi-4x16", "count": 1000},
    "Simulate slots": {"kind": "simulate", "name": "slots", "preset": "sionna-bench", "count": 8},
    "Test on NR's pilots": {
        "kind": "sweep",
        "dataset": "slots",
        "snr_db": [10],
        "dmrs": {"type": 1, "ports": [0, 1, 2, 3], "symbols": [2, 11]},
        "estimators": [{"method": "ls"}],
    },
    "Simulate a route": {"kind": "simulate", "name": "walk", "preset": "uma-pedestrian", "count": 300},
    "Extract paths from its responses": {
        "kind": "extract-paths",
        "dataset": "walk-responses",
        "name": "found",
    },
    "Track that route's clusters": {"kind": "track", "dataset": "walk-paths"},
    "Fit trees to that route": {"kind": "fit-gbdt", "dataset": "walk-paths", "name": "trees"},
    "Make channels of that route": {"kind": "path-channels", "dataset": "walk-paths", "name": "twin"},
}
JOB_EXAMPLES: dict[str, Any] = {
    summary: {"summary": summary, "value": spec} for summary, spec in _SPECS.items()
}

_PLANE_WAVE = np.tile(np.exp(0.7j * np.arange(16)), 4).round(2)
OBSERVATION_EXAMPLE = {
    "y": {"real": _PLANE_WAVE.real.tolist(), "imag": _PLANE_WAVE.imag.tolist()},
    "snr_db": 10,
}

_COMB = np.outer([1, 0], np.tile([1, 0], 6))
_GRID = (np.exp(0.7j * np.arange(2))[:, None, None] * np.exp(-0.1j * np.arange(12)) * _COMB).round(2)
SLOT_EXAMPLE = {
    "y": {"real": _GRID.real.tolist(), "imag": _GRID.imag.tolist()},
    "pilots": [_COMB.tolist()],
    "noise_variance": 0.01,
}
