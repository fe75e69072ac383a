"""Filters for diagonal covariances and A = I, each a gain on every coefficient. For arrays and tensors."""

from typing import Any

from chanest.array_library import Library, library_of, like, moved_to, real_parts, squared_magnitudes
from chanest.estimation.mixture.backend import Filtered, LogDeterminants
from chanest.estimation.mixture.error_variance import spread_of_components
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.types import Array, Channels, Indices, Reals

LEAST_RESPONSIBILITY = 1e-5
"""Components below it are left out of the spread, in which each costs an FFT."""


class DiagonalFilters:
    """Computes with `xp`, in the precision of the real `dtype`, and with the back end's `determinants`."""

    def __init__(
        self, observed: ObservedMixture, xp: Library, dtype: Any, determinants: LogDeterminants
    ) -> None:
        means, self._basis, self._determinants = observed.means, observed.basis, determinants
        self._eigenvalues = moved_to(xp, observed.eigenvalues, dtype)
        self._means = None if means is None else like(means, self._eigenvalues)
        self.nbytes = 3 * self._eigenvalues.nbytes

    def apply(self, z: Channels, variances: Reals) -> Filtered:
        means, noise = self._means, like(variances, self._eigenvalues)[:, None]
        precisions = 1 / (self._eigenvalues[:, None] + noise)  # (component, vector or 1, mode)
        gains = self._eigenvalues[:, None] * precisions

        def estimates(components: Indices, rows: Indices) -> Channels:
            own_gains: Reals = gains[components, rows] if len(variances) > 1 else gains[:, 0][components]
            if means is None:
                return own_gains * z[rows]
            return means[components] + own_gains * (z[rows] - means[components])

        def weighted_estimate(weights: Reals, with_spread: bool) -> tuple[Channels, Reals | None]:
            h = z * _average(weights, gains)
            if means is not None:
                h += _average(weights, real_parts((1 - gains) * means[:, None])).view(z.dtype)
            if not with_spread:
                return h, None
            return h, spread_of_components(estimates, weights, h, self._basis, LEAST_RESPONSIBILITY)

        distances = self._distances(z, precisions)
        return Filtered(z, variances, distances, self._determinants(variances), weighted_estimate)

    def _distances(self, z: Channels, precisions: Reals) -> Reals:
        """Σᵢ |zᵢ − μₖᵢ|² / (λₖᵢ + σ²)."""
        xp, means = library_of(z), self._means
        distances: Reals
        if precisions.shape[1] > 1:
            distances = xp.vecdot(precisions, squared_magnitudes(z if means is None else z - means[:, None]))
        else:
            distances = precisions[:, 0] @ squared_magnitudes(z).T
            if means is not None:
                pulls = precisions[:, 0] * means
                distances += xp.vecdot(means, pulls).real[:, None] - 2 * real_parts(pulls) @ real_parts(z).T
        return distances


def _average(weights: Reals, values: Reals) -> Array:
    """Over the components, of `values` (component, vector or 1, entry)."""
    average: Array = (
        weights.T @ values[:, 0] if values.shape[1] == 1 else (weights[:, :, None] * values).sum(axis=0)
    )
    return average
