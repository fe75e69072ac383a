"""The posterior by precisions and filters that are prepared for one σ², in single precision.

yᴴPy is linear in the products ȳᵢyⱼ, so one real matrix product scores all components, at a quarter of the
work of projecting. The sum cancels heavily at high SNR, which limits where this may be used.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from chanest.estimation.gmm.mixture import adjoint, compose
from chanest.estimation.gmm.observed import ObservedMixture
from chanest.estimation.gmm.planes import from_planes, operator, to_planes
from chanest.estimation.gmm.posterior import Inference, LogScales, average, complex_like, normalise, pruned
from chanest.estimation.gmm.prepared_kernels import (
    FEATURE_CHUNK,
    TILE_WIDTH,
    aligned_zeros,
    apply_filters,
    in_strips,
    quadratic_forms,
)
from chanest.types import Channels, Reals

MAX_SIZE = 256
MIN_COMPONENTS = 2


def can_prepare(components: int, size: int) -> bool:
    """Whether scoring by products of pairs of entries beats projecting on eigenvectors."""
    return components >= MIN_COMPONENTS and size <= MAX_SIZE


@lru_cache(maxsize=8)
def _feature_products(size: int, is_complex: bool) -> NDArray[np.int32]:
    """Re(ȳᵢyⱼ) for i ≤ j, then Im(ȳᵢyⱼ) for i < j, as products of the terms [Re y, Im y, −Im y]."""
    i, j = np.triu_indices(size)
    products = [np.stack([i, j, size + i, size + j], axis=1)]
    if is_complex:
        i, j = np.triu_indices(size, 1)
        products.append(np.stack([i, size + j, 2 * size + i, j], axis=1))
    return np.concatenate(products).astype(np.int32)


class PreparedPosterior:
    def __init__(self, observed: ObservedMixture, variance: float, with_filters: bool = True) -> None:
        self._components, size = observed.eigenvalues.shape
        self._outputs = observed.mixture.eigenvalues.shape[1]
        vectors, inverses = observed.eigenvectors, 1 / (observed.eigenvalues + variance)
        precisions = compose(inverses, vectors)
        self._is_complex = np.iscomplexobj(precisions)
        self._products = _feature_products(size, self._is_complex)
        i, j = self._products[: size * (size + 1) // 2, :2].T
        upper = precisions.reshape(self._components, -1).take(i * size + j, axis=1) * np.where(i == j, 1, 2)
        coefficients = np.hstack([upper.real, -upper.imag[:, i < j]]) if self._is_complex else upper
        self._coefficients = in_strips(coefficients, FEATURE_CHUNK)
        log_scales = LogScales(observed.mixture.weights, observed.eigenvalues)
        self._log_scales = log_scales(np.array([variance]), np.float32)

        if not with_filters:
            filters = precisions[:, :0]
        elif observed.is_whole:
            filters = np.eye(size) - variance * precisions
        else:
            filters = (observed.synthesis() * inverses[:, None, :]) @ adjoint(vectors)
        self._filters = in_strips(operator(filters, np.float32), TILE_WIDTH)
        self._offsets, self._mean_terms = None, None
        if (means := observed.observed_means) is not None:
            pulls = (precisions @ means[:, :, None])[:, :, 0]
            constants = np.vecdot(means, pulls).real[:, None]
            self._mean_terms = (
                (-2 * pulls).astype(np.complex64).view(np.float32),
                constants.astype(np.float32),
            )
            if with_filters and observed.mixture.means is not None:
                offsets = observed.mixture.means - (filters @ means[:, :, None])[:, :, 0]
                self._offsets = complex_like(offsets, np.float32)
        self._is_contraction = observed.is_whole and means is None
        self.nbytes = self._coefficients.nbytes + self._filters.nbytes

    def distances(self, y: Channels, variances: Reals) -> Reals:
        """(y − Aμₖ)ᴴ (A Cₖ Aᴴ + σ²I)⁻¹ (y − Aμₖ), for complex64 y."""
        return self._distances(y, to_planes(y))

    def _distances(self, y: Channels, planes: Reals) -> Reals:
        terms = planes.reshape(len(y), -1)
        terms = in_strips((np.hstack([terms, -planes[:, 1]]) if self._is_complex else terms).T, TILE_WIDTH)
        strips = aligned_zeros((len(terms), self._components, TILE_WIDTH))
        quadratic_forms(
            terms, self._products, self._coefficients, aligned_zeros((FEATURE_CHUNK, TILE_WIDTH)), strips
        )
        distances = _joined(strips)[:, : len(y)]
        if self._mean_terms is not None:
            linear, constants = self._mean_terms
            distances += linear @ y.view(np.float32).T + constants
        return distances

    def infer(self, y: Channels, variances: Reals) -> Inference:
        planes = to_planes(y)
        distances = self._distances(y, planes)
        responsibilities, log_likelihood = normalise(np.subtract(self._log_scales, distances, order="C"))

        def mean() -> Channels:
            kept = pruned(responsibilities, distances, planes, variances, self._is_contraction)
            sources = planes.reshape(-1, self._filters.shape[2])
            strips = aligned_zeros((self._filters.shape[1], len(sources), TILE_WIDTH))
            apply_filters(sources, kept, self._filters, strips)
            sums = _joined(strips)[:, : self._outputs * (2 if self._is_complex else 1)]
            h = from_planes(sums.reshape(len(y), 2, self._outputs))
            return h if self._offsets is None else h + average(kept, self._offsets)

        return Inference(responsibilities, log_likelihood, mean)


def _joined(strips: Reals) -> Reals:
    """The inverse of `in_strips`, padding included."""
    return strips.transpose(1, 0, 2).reshape(strips.shape[1], -1)
