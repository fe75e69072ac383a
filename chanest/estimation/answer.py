"""From a checked request to its estimate, one noise covariance after another."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from chanest.array_library import library_of, like, moved_to, on_host, put
from chanest.errors import InvalidInputError
from chanest.estimation.baselines.by_layer import estimate_by_layer
from chanest.estimation.estimator import Estimator
from chanest.estimation.observation import Observation
from chanest.estimation.options import EXTRAS, Estimate
from chanest.estimation.request.request import Request
from chanest.types import Array, Reals

NoiseFinder = Callable[[Observation], Reals]
"""Gives each sample's σ² for an observation that does not state it."""


def answer(request: Request, estimator: Estimator, find_noise: NoiseFinder | None = None) -> Estimate:
    """The estimate, with its arrays in the shape and precision that `request` gives.

    Args:
        request: What to estimate.
        estimator: A default, or a baseline.
        find_noise: For a baseline whose request gives no noise level. Without it, the level stays unknown.
    """
    _require_extras(request, estimator)
    samples, unexplained = len(request.grid.y), 0.0
    arrays: dict[str, Array] = {}
    for rows, observation, back in request.observations():
        if estimator.is_adaptive:
            part = estimator.estimate(observation)
        else:
            if find_noise and not observation.is_noise_known:
                observation = replace(observation, noise_variance=find_noise(observation))
            part = replace(
                estimate_by_layer(estimator, observation), noise_variance=observation.noise_variance
            )
        unexplained += (part.unexplained_share or 0) * len(part.h) / samples
        for name, values in _arrays_of(part, request.include, back).items():
            if isinstance(rows, slice):
                arrays[name] = values
            else:
                if name not in arrays:
                    arrays[name] = library_of(values).empty((samples, *values.shape[1:]), values.dtype)
                put(arrays[name], rows, values)
    variance = _reported_noise(request, arrays.pop("noise_variance"))
    shaped = {name: _shaped(name, values, request) for name, values in arrays.items()}
    fields: dict[str, Any] = {name: shaped.pop(name) for name in ("h", *request.include) if name in shaped}
    return Estimate(
        noise_variance=variance,
        unexplained_share=unexplained if estimator.is_adaptive else None,
        measurements=shaped or None,
        **fields,
    )


def _require_extras(request: Request, estimator: Estimator) -> None:
    sent = request.grid.sent
    for name in request.include:
        if name not in EXTRAS:
            raise InvalidInputError(
                f"include may hold {', '.join(EXTRAS)}, not {name[:40]!r}.", fields=["include"]
            )
        if name not in estimator.extras:
            raise InvalidInputError(
                f"include asks for {name}, which this method does not give.", fields=["include", "method"]
            )
        if name == "llr" and not (sent and sent.modulations):
            raise InvalidInputError("include asks for llr, which needs modulation.", fields=["modulation"])


def _arrays_of(part: Estimate, include: tuple[str, ...], back: Array | float) -> dict[str, Array]:
    """With the noise turned `back` from the observation's units into the user's."""
    arrays = {
        name: getattr(part, name) for name in ("h", "noise_variance", *include) if name != "measurements"
    }
    gain = back**2 if isinstance(back, float) else np.mean(np.abs(back) ** 2) * len(back)
    if gain != 1:
        arrays["noise_variance"] = arrays["noise_variance"] * gain
    if (found := part.noise_covariance) is not None:
        factor = like(
            back * np.eye(found.shape[2], dtype=complex) if isinstance(back, float) else back, found
        )
        arrays["noise_covariance"] = factor @ found @ factor.conj().T
    return arrays | (part.measurements or {})


def _reported_noise(request: Request, found: Reals) -> float | Reals | None:
    """What was stated. Otherwise what was `found`, as one value if the samples agree well enough."""
    stated, is_snr = request.noise.reported, request.noise.signal_power is not None
    if not is_snr and not math.isnan(request.noise.variances[0]):
        return stated
    if is_snr:  # it referred to the training power, unless a sample shows otherwise
        ratios = found / like(request.noise.variances, found)
        if bool((is_as_stated := (ratios < 2) & (ratios > 0.5)).all()):
            return stated
        found = np.where(on_host(is_as_stated), stated, on_host(found))
    found = np.asarray(on_host(found), float)
    if math.isnan(found[0]):
        return None
    values = math.prod(request.grid.y.shape[1:])
    agree = found.max() <= found.min() * (1.5 + 20 / values**0.5)
    return float(found[0] + (found - found[0]).mean()) if agree else found


def _shaped(name: str, values: Array, request: Request) -> Array:
    xp = request.answer_library
    real = xp.float32 if request.dtype == xp.complex64 else xp.float64
    dtype = request.dtype if name in ("h", "noise_covariance") else real
    shaped: Array = xp.ascontiguousarray(moved_to(xp, values, dtype))
    if name in ("h", "error_variance"):
        return shaped.reshape(request.shape)
    return shaped if request.grid.has_samples else shaped[0]
