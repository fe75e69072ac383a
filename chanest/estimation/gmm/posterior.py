"""Three ways to evaluate p(k | y) and E[h | y] on one block of samples, each the quickest somewhere.

Blocks are (sample, observation) and normalised. Everything about components is (component, sample).
`variances` holds one σ², or one for each sample.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chanest.estimation.gmm import kernels
from chanest.estimation.gmm.mixture import Mixture, adjoint, compose
from chanest.estimation.gmm.observed import ObservedMixture
from chanest.estimation.gmm.planes import apply, from_planes, operator, to_planes
from chanest.types import Array, Channels, Reals

PRUNING_TOLERANCE = 5e-4
"""The most that leaving out unlikely components changes an estimate, relative to its norm."""
UNBOUNDED_PRUNING_BUDGET = 5e-6
"""The responsibility left out where means or an observation matrix void the bound above."""
LOWEST_EXPONENT = -40.0  # well clear of denormal numbers, which are slow


@dataclass(frozen=True, eq=False)
class Inference:
    responsibilities: Reals
    log_likelihood: Reals
    mean: Callable[[], Channels]
    """E[h | y] in the mixture's basis."""
    component_mean: Callable[[int, NDArray[np.intp]], Channels]
    """E[h | y, k] for a component and some of the samples."""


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


def _filter(
    planes: Reals,
    variances: Reals,
    distances: Reals,
    log_scales: Reals,
    sources: Reals,
    filters: Reals,
    offsets: Channels | None,
    is_contraction: bool,
) -> Inference:
    """The inference whose component k estimates filterₖ(source) + offsetₖ.

    With A = I and zero means, every filter W has 0 ≼ W ≼ I. Then dropping responsibility δ moves ĥ by at
    most δ‖y‖, and ‖ĥ‖ ≥ yᴴĥ/‖y‖ = ‖y‖ − σ² E[distance]/‖y‖. That gives each sample its budget for δ.
    """
    responsibilities, log_likelihood = normalise(log_scales - distances)

    def mean() -> Channels:
        if is_contraction:
            energy = np.einsum("npi,npi->n", planes, planes) + np.finfo(planes.dtype).tiny
            removed = variances * np.einsum("kn,kn->n", responsibilities, distances)
            budgets = PRUNING_TOLERANCE * np.maximum(1 - removed / energy, 0)
        else:
            budgets = np.full(len(planes), UNBOUNDED_PRUNING_BUDGET)
        kept = np.empty_like(responsibilities)
        kernels.prune(responsibilities, budgets.astype(planes.dtype), kept)
        width = filters.shape[2] * 2 * sources.shape[3] // filters.shape[1]
        out = np.zeros((len(planes), width), planes.dtype)
        kernels.mix_filters(sources, kept, filters, out)
        h = from_planes(out.reshape(len(planes), 2, -1))
        if offsets is not None:
            h += (kept.T @ offsets.view(kept.dtype)).view(h.dtype)
        return h

    def component_mean(component: int, rows: NDArray[np.intp]) -> Channels:
        h = from_planes(apply(filters[component], sources[rows, :, min(component, sources.shape[2] - 1)]))
        return h if offsets is None else h + offsets[component]

    return Inference(responsibilities, log_likelihood, mean, component_mean)


def _as_complex(values: Array | None, dtype: DTypeLike) -> Channels | None:
    return None if values is None else np.ascontiguousarray(values, np.result_type(dtype, np.complex64))


class EigenPosterior:
    """Projects y on every component's eigenvectors. Nothing depends on σ², and rounding errors stay small."""

    def __init__(self, observed: ObservedMixture, dtype: DTypeLike) -> None:
        self._eigenvalues = observed.eigenvalues.astype(dtype)
        self._log_scales = LogScales(observed.mixture.weights, observed.eigenvalues)
        analysis = adjoint(observed.eigenvectors)
        self._analysis = operator(analysis.reshape(-1, analysis.shape[2]), dtype)
        self._synthesis = operator(observed.synthesis(), dtype)
        self._means = _as_complex(observed.mixture.means, dtype)
        self._mean_modes = None
        if observed.observed_means is not None:
            mean_modes = (analysis @ observed.observed_means[:, :, None])[:, :, 0]
            self._mean_modes = np.array([mean_modes.real, mean_modes.imag], dtype)
        self._is_contraction = observed.is_whole and self._means is None
        self.nbytes = self._analysis.nbytes + self._synthesis.nbytes

    def _modes(self, planes: Reals) -> Reals:
        modes = apply(self._analysis, planes).reshape(len(planes), 2, *self._eigenvalues.shape)
        if self._mean_modes is not None:
            modes -= self._mean_modes
        return modes

    def energies(self, y: Channels) -> Reals:
        """|Vₖᴴ(y − Aμₖ)|², (component, sample, mode)."""
        modes = self._modes(to_planes(y))
        np.square(modes, out=modes)
        energies: Reals = (modes[:, 0] + modes[:, 1]).transpose(1, 0, 2)
        return energies

    def _weigh(self, modes: Reals, variances: Reals) -> Reals:
        distances = np.empty((len(self._eigenvalues), len(modes)), modes.dtype)
        kernels.weigh_modes(modes, self._eigenvalues, np.full(len(modes), variances, modes.dtype), distances)
        return distances

    def distances(self, y: Channels, variances: Reals) -> Reals:
        """(y − Aμₖ)ᴴ (A Cₖ Aᴴ + σ²I)⁻¹ (y − Aμₖ)."""
        return self._weigh(self._modes(to_planes(y)), variances)

    def infer(self, y: Channels, variances: Reals) -> Inference:
        planes = to_planes(y)
        modes = self._modes(planes)
        distances = self._weigh(modes, variances)
        scales = self._log_scales(variances, planes.dtype)
        return _filter(
            planes, variances, distances, scales, modes, self._synthesis, self._means, self._is_contraction
        )


@cache
def _feature_products(size: int, is_complex: bool) -> NDArray[np.int32]:
    """The features Re(ȳᵢyⱼ) for i ≤ j, then Im(ȳᵢyⱼ) for i < j, as products of the terms [Re y, Im y, −Im y]."""
    i, j = np.triu_indices(size)
    products = [np.stack([i, j, size + i, size + j], axis=1)]
    if is_complex:
        i, j = np.triu_indices(size, 1)
        products.append(np.stack([i, size + j, 2 * size + i, j], axis=1))
    return np.concatenate(products).astype(np.int32)


class PreparedPosterior:
    """Precisions and filters prepared for one σ², in single precision.

    yᴴPy is linear in the products ȳᵢyⱼ, so one real GEMM scores all components, at a quarter of the work
    of projecting. The sum cancels heavily at high SNR, which limits where this may be used.
    """

    def __init__(self, observed: ObservedMixture, variance: float, with_filters: bool = True) -> None:
        size = observed.eigenvalues.shape[1]
        vectors, inverses = observed.eigenvectors, 1 / (observed.eigenvalues + variance)
        precisions = compose(inverses, vectors)
        is_complex = np.iscomplexobj(precisions)
        self._products = _feature_products(size, is_complex)
        i, j = np.triu_indices(size)
        upper = precisions[:, i, j] * np.where(i == j, 1, 2)
        coefficients = np.hstack([upper.real, -upper.imag[:, i < j]]) if is_complex else upper
        self._coefficients = np.ascontiguousarray(coefficients.T, np.float32)
        self._log_scales = LogScales(observed.mixture.weights, observed.eigenvalues)(
            np.array([variance]), "f"
        )

        if not with_filters:
            filters = precisions[:, :0]
        elif observed.is_whole:
            filters = np.eye(size) - variance * precisions
        else:
            filters = (observed.synthesis() * inverses[:, None, :]) @ adjoint(vectors)
        self._filters = operator(filters, np.float32)
        self._offsets, self._linear = None, None
        if (means := observed.observed_means) is not None:
            pulls = (precisions @ means[:, :, None])[:, :, 0]
            self._linear = np.hstack([-2 * pulls.real, -2 * pulls.imag]).astype(np.float32)
            self._constants = np.vecdot(means, pulls).real[:, None].astype(np.float32)
            if with_filters:
                offsets = observed.mixture.means - (filters @ means[:, :, None])[:, :, 0]
                self._offsets = _as_complex(offsets, np.float32)
        self._is_contraction = observed.is_whole and means is None
        self.nbytes = self._coefficients.nbytes + self._filters.nbytes

    def distances(self, y: Channels, variances: Reals) -> Reals:
        size = y.shape[1]
        terms = np.empty((3 * size, len(y)), np.float32)
        terms[:size], terms[size : 2 * size] = y.real.T, y.imag.T
        if len(self._products) == size * size:
            np.negative(terms[size : 2 * size], out=terms[2 * size :])
        if self._linear is None:
            distances = np.zeros((len(self._filters), len(y)), np.float32)
        else:
            distances = self._linear @ terms[: 2 * size] + self._constants
        kernels.quadratic_forms(terms, self._products, self._coefficients, distances)
        return distances

    def infer(self, y: Channels, variances: Reals) -> Inference:
        planes = to_planes(y)
        return _filter(
            planes,
            variances,
            self.distances(y, variances),
            self._log_scales,
            planes[:, :, None],
            self._filters,
            self._offsets,
            self._is_contraction,
        )


class DiagonalPosterior:
    """For diagonal covariances and A = I, where a filter is a gain on each coefficient."""

    def __init__(self, mixture: Mixture, dtype: DTypeLike) -> None:
        self._eigenvalues = mixture.eigenvalues.astype(dtype)
        self._means = _as_complex(mixture.means, dtype)
        self._log_scales = LogScales(mixture.weights, mixture.eigenvalues)
        self.nbytes = 5 * self._eigenvalues.nbytes

    def energies(self, z: Channels) -> Reals:
        """|z − μₖ|², (component, sample, mode), with a single component if the means are zero."""
        centred = z[None] if self._means is None else z - self._means[:, None]
        energies: Reals = centred.real**2 + centred.imag**2
        return energies

    def _precisions(self, variances: Reals) -> Reals:
        """(component, 1 or sample, mode)."""
        return 1 / (self._eigenvalues[:, None] + variances.astype(self._eigenvalues.dtype)[:, None])

    def distances(self, z: Channels, variances: Reals) -> Reals:
        precisions, dtype = self._precisions(variances), self._eigenvalues.dtype
        if len(variances) > 1:
            return np.vecdot(precisions, self.energies(z))  # type: ignore[no-any-return]
        distances: Reals = precisions[:, 0] @ (z.real**2 + z.imag**2).T
        if self._means is not None:
            pulls = precisions[:, 0] * self._means
            distances += np.vecdot(self._means, pulls).real[:, None] - 2 * pulls.view(dtype) @ z.view(dtype).T
        return distances

    def infer(self, z: Channels, variances: Reals) -> Inference:
        means, dtype = self._means, self._eigenvalues.dtype
        noise, precisions = variances.astype(dtype)[:, None], self._precisions(variances)
        shares, log_likelihood = normalise(self._log_scales(variances, dtype) - self.distances(z, variances))

        def average(values: Array) -> Array:
            """Of (component, 1 or sample, mode) values, under the responsibilities."""
            if values.shape[1] == 1:
                return (shares.T @ values[:, 0].view(dtype)).view(values.dtype)
            return np.einsum("kn,kni->ni", shares, values)  # type: ignore[no-any-return]

        def mean() -> Channels:
            h: Channels = z * average(self._eigenvalues[:, None] * precisions)
            return h if means is None else h + average(noise * precisions * means[:, None])

        def component_mean(component: int, rows: NDArray[np.intp]) -> Channels:
            gains = self._eigenvalues[component] * precisions[component, rows if len(variances) > 1 else 0]
            centre = 0 if means is None else means[component]
            h: Channels = centre + gains * (z[rows] - centre)
            return h

        return Inference(shares, log_likelihood, mean, component_mean)
