"""Precisions and filters that are prepared for one σ², in single precision.

yᴴPy is linear in the products ȳᵢyⱼ, so one real matrix product scores all components, at a quarter of the
work of projecting. The sum cancels heavily at high SNR, which limits where this may be used.
"""

from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from chanest.estimation.backends.cpu.common import (
    CompiledDeterminants,
    in_antenna_order,
    mirrored_pairs,
    offset_planes,
    pruned,
)
from chanest.estimation.backends.cpu.planes import from_planes, operator, to_planes
from chanest.estimation.backends.cpu.tiles import (
    FEATURE_CHUNK,
    TILE_WIDTH,
    apply_filters,
    in_strips,
    quadratic_forms,
)
from chanest.estimation.mixture.backend import Filtered
from chanest.estimation.mixture.mixture import adjoint, compose
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.types import Channels, Reals


@lru_cache(maxsize=8)
def _feature_products(size: int, is_complex: bool) -> NDArray[np.int32]:
    """Re(ȳᵢyⱼ) for i ≤ j, then Im(ȳᵢyⱼ) for i < j, as products of the terms [Re y, Im y, −Im y]."""
    i, j = np.triu_indices(size)
    products = [np.stack([i, j, size + i, size + j], axis=1)]
    if is_complex:
        i, j = np.triu_indices(size, 1)
        products.append(np.stack([i, size + j, 2 * size + i, j], axis=1))
    return np.concatenate(products).astype(np.int32)


class PreparedFilters:
    def __init__(self, observed: ObservedMixture, variance: float) -> None:
        assert observed.eigenvectors is not None
        self._observed, self._inverses = observed, 1 / (observed.eigenvalues + variance)
        self._components, size = observed.eigenvalues.shape
        self._outputs = observed.mixture.eigenvalues.shape[1]
        self._determinants = CompiledDeterminants(observed.eigenvalues)(np.array([variance]))
        precisions = compose(self._inverses, observed.eigenvectors)
        self._is_complex = np.iscomplexobj(precisions)
        self._products = _feature_products(size, self._is_complex)
        i, j = self._products[: size * (size + 1) // 2, :2].T
        upper = precisions.reshape(self._components, -1).take(i * size + j, axis=1) * np.where(i == j, 1, 2)
        coefficients = np.hstack([upper.real, -upper.imag[:, i < j]]) if self._is_complex else upper
        self._coefficients = in_strips(coefficients, FEATURE_CHUNK)
        self._mean_terms = None
        if (means := observed.observed_means) is not None:  # the distance gains −2 Re μᴴPy + μᴴPμ
            pulls = (precisions @ means[:, :, None])[:, :, 0]
            constants = np.vecdot(means, pulls).real[:, None].astype(np.float32)
            self._mean_terms = (-2 * pulls).astype(np.complex64).view(np.float32), constants
        filter_entries = (
            self._components * size * (self._outputs + TILE_WIDTH) * (4 if self._is_complex else 1)
        )
        self.nbytes = self._coefficients.nbytes + 4 * filter_entries

    @cached_property
    def _filters(self) -> tuple[Reals, Reals]:
        """Wₖ and μₖ − Wₖ A μₖ, so that ĥₖ = Wₖ y + offset. EM, which only scores, never needs them."""
        observed, offsets = self._observed, None
        assert observed.eigenvectors is not None
        filters = (observed.synthesis() * self._inverses[:, None, :]) @ adjoint(observed.eigenvectors)
        padding = (0, 0), (0, -self._outputs % (TILE_WIDTH // 2 if self._is_complex else TILE_WIDTH))
        if observed.observed_means is not None:
            offsets = observed.means - (filters @ observed.observed_means[:, :, None])[:, :, 0]
            offsets = np.pad(offsets, padding)
        filters = np.pad(filters, (*padding, (0, 0)))
        strips = in_strips(operator(filters, np.float32), TILE_WIDTH)
        return strips, offset_planes(offsets, filters.shape[:2], np.float32)

    def _distances(self, y: Channels, planes: Reals) -> Reals:
        terms = planes.reshape(len(y), -1)
        terms = np.hstack([terms, -planes[:, 1]]) if self._is_complex else terms
        distances = np.empty((self._components, len(y)), np.float32)
        quadratic_forms(terms, self._products, self._coefficients, distances)
        if self._mean_terms is not None:
            linear, constants = self._mean_terms
            distances += linear @ y.view(np.float32).T + constants
        return distances

    def apply(self, y: Channels, energies: Reals, variances: Reals) -> Filtered:
        planes, basis = to_planes(y), self._observed.basis
        distances = self._distances(y, planes)

        def weighted_estimate(weights: Reals, with_spread: bool) -> tuple[Channels, Reals | None]:
            filters, offsets = self._filters
            kept = pruned(weights, distances, energies, variances, self._observed, with_spread)
            means = np.zeros((len(y), *offsets.shape[1:]), np.float32)
            spread = np.zeros((len(y), self._outputs * with_spread), np.float32)
            sources = planes.reshape(-1, filters.shape[2])
            apply_filters(sources, kept, filters, offsets, means, spread, mirrored_pairs(basis))
            h = from_planes(means, self._outputs)
            return h, in_antenna_order(spread, basis) if with_spread else None

        return Filtered(y, variances, distances, self._determinants, weighted_estimate)
