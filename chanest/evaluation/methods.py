"""The names of a sweep's methods, and their labels in tables and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

GENIE_OMP, STOPPED_OMP = "omp", "omp-noise-stopped"
MODEL_FREE_METHODS = ("ls", GENIE_OMP, STOPPED_OMP)
GENERIC_METHODS = {"generic": "gmm", "smoother": "smoother"}
"""These need no model either. Each is a method of the generic model for the test channels' array."""
_LABELS = {
    "generic": "generic model",
    "ls": "LS",
    GENIE_OMP: "OMP, genie-aided",
    STOPPED_OMP: "OMP, noise-stopped",
    "sample-lmmse": "sample LMMSE",
    "separable-lmmse": "separable LMMSE",
    "joint-lmmse": "joint LMMSE",
    "subband-gmm": "per-subband GMM",
    "gmm": "GMM",
    "cnn": "CNN",
}


def default_baselines(methods: Sequence[str], on_slots: bool = False) -> list[str]:
    """What a model with these `methods` is compared with, unless the user chooses: LMMSE and LS.

    A model that has seen no channels has no LMMSE, and takes the smoother.
    """
    wanted = ["separable-lmmse"] if on_slots else ["separable-lmmse", "joint-lmmse"]
    over_the_band = [method for method in wanted if method in methods]
    return [*(over_the_band or ["smoother" if "smoother" in methods else "sample-lmmse"]), "ls"]


def default_label(method: str, name: str | None, model: Mapping[str, Any], estimates_noise: bool) -> str:
    """Such as "Toeplitz GMM (site)", for the model of this `name` and this `describe()`."""
    label = _LABELS.get(method.removeprefix("plain-"), method)
    if method in MODEL_FREE_METHODS:
        return label
    name = None if method in GENERIC_METHODS else name
    if label == "GMM":
        if (structure := model["covariance"]) != "full":
            label = f"{structure.replace('toeplitz', 'Toeplitz')} {label}"
        if "subcarriers" in model:
            label = f"wideband {label}"
        if method == "plain-gmm":
            label = f"plain {label}"
    return label + (f" ({name})" if name else "") + (", noise estimated" if estimates_noise else "")
