"""What the ways of evaluating p(k | y) and E[h | y] share. Each of them is the quickest somewhere.

They work on one block of normalised samples, (sample, observation), with `variances` holding one σ² or one
for each sample. Everything about components is (component, sample).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chanest.estimation.gmm import kernels
from chanest.types import Array, Channels, Reals

PRUNING_TOLERANCE = 5e-4
"""The most that leaving out unlikely components changes an estimate, relative to its norm."""
UNBOUNDED_PRUNING_BUDGET = 5e-6
"""The responsibility left out where means or an observation matrix void that bound."""
LOWEST_EXPONENT = -40.0  # well clear of denormal numbers, which are slow


@dataclass(frozen=True, eq=False)
class Inference:
    responsibilities: Reals
    log_likelihood: Reals
    mean: Callable[[], Channels]
    """E[h | y] in the mixture's basis."""
    component_means: Callable[[NDArray[np.intp], NDArray[np.intp]], Channels] | None = None
    """E[h | y, k] for pairs of a component and a sample, given sorted by component."""


def normalise(log_joint: Reals) -> tuple[Reals, Reals]:
    """log p(k, y), which is overwritten, as p(k | y) and log p(y)."""
    peak = log_joint.max(axis=0)
    log_joint -= peak
    shares = np.exp(np.maximum(log_joint, LOWEST_EXPONENT, out=log_joint), out=log_joint)
    total = shares.sum(axis=0)
    shares *= 1 / total
    return shares, peak + np.log(total)


class LogScales:
    """log wₖ − log det π(Cₖ + σ²I)."""

    def __init__(self, weights: Reals, eigenvalues: Reals) -> None:
        self._constants = np.log(weights) - eigenvalues.shape[1] * np.log(np.pi)
        self._spectra = np.ascontiguousarray(eigenvalues.T, np.float64)

    def __call__(self, variances: Reals, dtype: DTypeLike) -> Reals:
        determinants = np.zeros((len(variances), len(self._constants)))
        kernels.log_determinants(self._spectra, variances, determinants)
        scales: Reals = (self._constants - determinants).T.astype(dtype, order="C")
        return scales


def pruned(
    responsibilities: Reals, distances: Reals, planes: Reals, variances: Reals, is_contraction: bool
) -> Reals:
    """The responsibilities without those too small to matter, rescaled to sum to 1.

    With A = I and zero means, every filter W is a contraction, 0 ≼ W ≼ I. Then dropping responsibility δ
    moves ĥ by at most δ‖y‖, while ‖ĥ‖ ≥ yᴴĥ/‖y‖ = ‖y‖ − σ² E[distance]/‖y‖. That gives each sample a budget.
    """
    if is_contraction:
        energies = np.einsum("npi,npi->n", planes, planes) + np.float32(1e-30)
        removed = variances * np.einsum("kn,kn->n", responsibilities, distances)
        budgets = PRUNING_TOLERANCE * np.maximum(1 - removed / energies, 0)
    else:
        budgets = np.full(len(planes), UNBOUNDED_PRUNING_BUDGET)
    kept = np.empty_like(responsibilities)
    kernels.prune(responsibilities, budgets.astype(kept.dtype), kept)
    return kept


def average(responsibilities: Reals, values: Array) -> Array:
    """Of real or complex (component, dimension) values, for each sample, by one real product."""
    return (responsibilities.T @ values.view(responsibilities.dtype)).view(values.dtype)


def complex_like(values: Array | None, dtype: DTypeLike) -> Channels | None:
    """`values` in the precision of the real `dtype`."""
    return None if values is None else np.ascontiguousarray(values, np.result_type(dtype, np.complex64))
