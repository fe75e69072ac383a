"""What the filters for full covariances share. Each kind is the quickest somewhere.

They work on one block of vectors, with `variances` holding one σ² or one for each vector.
"""

import numpy as np
from numpy.typing import DTypeLike

from chanest.estimation.backends.cpu import kernels
from chanest.estimation.backends.cpu.planes import to_planes
from chanest.estimation.mixture.basis import Basis
from chanest.estimation.mixture.error_variance import LEAST_RESPONSIBILITY
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.types import Channels, Reals

PRUNING_TOLERANCE = 5e-4
"""The most that leaving out unlikely components changes an estimate, relative to its norm."""
UNBOUNDED_PRUNING_BUDGET = 5e-6
"""The responsibility left out where means or an observation matrix void that bound."""
SPREAD_PRUNING_SHARE = 0.1
"""Of the tolerance, if the spread is wanted too. Unlikely components lie far out, and count more there."""


class CompiledDeterminants:
    """The `LogDeterminants` of `eigenvalues` (component, mode). Equal variances share their work."""

    def __init__(self, eigenvalues: Reals) -> None:
        self._spectra = np.ascontiguousarray(eigenvalues.T)

    def __call__(self, variances: Reals) -> Reals:
        is_one = len(variances) == 1
        levels, level_of = (variances, slice(None)) if is_one else np.unique(variances, return_inverse=True)
        sums = np.zeros((len(levels), self._spectra.shape[1]))
        kernels.sum_over_modes(self._spectra, levels, sums)
        return sums.T[:, level_of]


def pruned(
    responsibilities: Reals,
    distances: Reals,
    energies: Reals,
    variances: Reals,
    observed: ObservedMixture,
    with_spread: bool,
) -> Reals:
    """The responsibilities without those too small to matter, rescaled to sum to 1. `energies` are ‖y‖².

    With A = I and zero means, every filter W is a contraction, 0 ≼ W ≼ I. Then dropping responsibility δ
    moves ĥ by at most δ‖y‖, while ‖ĥ‖ ≥ yᴴĥ/‖y‖ = ‖y‖ − σ² E[distance]/‖y‖. That gives each sample a budget.
    """
    if observed.matrix is None and observed.means is None:
        tolerance = PRUNING_TOLERANCE * (SPREAD_PRUNING_SHARE if with_spread else 1)
        budgets = kernels.pruning_budgets(responsibilities, distances, energies, variances, tolerance)
    else:
        budget = LEAST_RESPONSIBILITY if with_spread else UNBOUNDED_PRUNING_BUDGET
        budgets = np.full(len(energies), budget, responsibilities.dtype)
    kept = np.empty_like(responsibilities)
    kernels.prune(responsibilities, budgets, kept)
    return kept


def mirrored_pairs(basis: Basis) -> int:
    """How many pairs of antennas `basis` keeps as sums and differences."""
    return basis.layout.antennas // 2 if basis.is_real else 0


def in_antenna_order(spread: Reals, basis: Basis) -> Reals:
    """From `kernels.add_component`, which lists the antennas behind the centre from the last one back."""
    size = spread.shape[1]
    rest, places = size - mirrored_pairs(basis), np.arange(size)
    places[rest:] = size - 1 - places[: size - rest]
    return spread.take(places[np.argsort(basis.layout.row_major_indices)], axis=1)


def offset_planes(offsets: Channels | None, shape: tuple[int, ...], dtype: DTypeLike) -> Reals:
    """The planes (component, 2, dimension) of `offsets`, which have this `shape`. None stands for zeros."""
    values = np.zeros(shape, np.complex64) if offsets is None else offsets
    return to_planes(values).astype(dtype, copy=False)
