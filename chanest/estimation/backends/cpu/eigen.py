"""Filters that project on every component's eigenvectors.

Nothing in them depends on σ², and their rounding errors stay small at any SNR.
"""

from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from chanest.estimation.backends.cpu import kernels
from chanest.estimation.backends.cpu.common import (
    CompiledDeterminants,
    in_antenna_order,
    mirrored_pairs,
    offset_planes,
    pruned,
)
from chanest.estimation.backends.cpu.planes import apply, from_planes, operator, to_planes
from chanest.estimation.mixture.backend import Filtered
from chanest.estimation.mixture.mixture import adjoint
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.types import Channels, Reals


class EigenFilters:
    def __init__(self, observed: ObservedMixture, dtype: DTypeLike) -> None:
        assert observed.eigenvectors is not None
        self._observed, self._eigenvalues = observed, observed.eigenvalues.astype(dtype)
        self._outputs = observed.mixture.eigenvalues.shape[1]
        analysis = adjoint(observed.eigenvectors)
        self._analysis = operator(analysis.reshape(-1, analysis.shape[2]), dtype)
        self._determinants, self._mean_modes = CompiledDeterminants(observed.eigenvalues), None
        self._means = offset_planes(observed.means, observed.mixture.eigenvalues.shape, dtype)
        if observed.observed_means is not None:
            mean_modes = (analysis @ observed.observed_means[:, :, None])[:, :, 0]
            self._mean_modes = np.array([mean_modes.real, mean_modes.imag], dtype)
        self.nbytes = self._analysis.nbytes * (1 + self._outputs // analysis.shape[2])

    @cached_property
    def _synthesis(self) -> Reals:
        return operator(self._observed.synthesis(), self._eigenvalues.dtype)

    def apply(self, y: Channels, energies: Reals, variances: Reals) -> Filtered:
        planes, basis = to_planes(y), self._observed.basis
        modes = apply(self._analysis, planes).reshape(len(y), 2, *self._eigenvalues.shape)  # Vₖᴴ(y − Aμₖ)
        if self._mean_modes is not None:
            modes -= self._mean_modes
        distances = np.empty((len(self._eigenvalues), len(y)), modes.dtype)
        kernels.weigh_modes(modes, self._eigenvalues, np.full(len(y), variances, modes.dtype), distances)

        def weighted_estimate(weights: Reals, with_spread: bool) -> tuple[Channels, Reals | None]:
            kept = pruned(weights, distances, energies, variances, self._observed, with_spread)
            means = np.zeros((len(y), 2, self._outputs), planes.dtype)
            spread = np.zeros((len(y), self._outputs * with_spread), planes.dtype)
            kernels.mix_filters(
                modes, kept, self._synthesis, self._means, means, spread, mirrored_pairs(basis)
            )
            h = from_planes(means, self._outputs)
            return h, in_antenna_order(spread, basis) if with_spread else None

        return Filtered(y, variances, distances, self._determinants(variances), weighted_estimate)
