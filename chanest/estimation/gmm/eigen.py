"""The posterior by projection on every component's eigenvectors.

Nothing in it depends on σ², and its rounding errors stay small at any SNR.
"""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chanest.estimation.gmm import kernels
from chanest.estimation.gmm.mixture import adjoint
from chanest.estimation.gmm.observed import ObservedMixture
from chanest.estimation.gmm.planes import apply, from_planes, operator, to_planes
from chanest.estimation.gmm.posterior import Inference, LogScales, average, complex_like, normalise, pruned
from chanest.types import Channels, Reals

MAX_BLOCK_MODES = 2**23


def block_rows(components: int, size: int, wanted: int) -> int:
    """The rows of a block, fewer than `wanted` where their projections would take much memory."""
    return min(wanted, MAX_BLOCK_MODES // (components * size) + 1)


class EigenPosterior:
    def __init__(self, observed: ObservedMixture, dtype: DTypeLike, with_filters: bool = True) -> None:
        self._eigenvalues = observed.eigenvalues.astype(dtype)
        self._size = observed.mixture.eigenvalues.shape[1]
        self._log_scales = LogScales(observed.mixture.weights, observed.eigenvalues)
        analysis = adjoint(observed.eigenvectors)
        self._analysis = operator(analysis.reshape(-1, analysis.shape[2]), dtype)
        self._synthesis = operator(observed.synthesis(), dtype) if with_filters else np.empty(0)
        self._means = complex_like(observed.mixture.means, dtype)
        self._mean_modes = None
        if observed.observed_means is not None:
            mean_modes = (analysis @ observed.observed_means[:, :, None])[:, :, 0]
            self._mean_modes = np.array([mean_modes.real, mean_modes.imag], dtype)
        self._is_contraction = observed.is_whole and self._means is None
        self.nbytes = self._analysis.nbytes + self._synthesis.nbytes

    def _modes(self, planes: Reals) -> Reals:
        """Vₖᴴ(y − Aμₖ), (sample, 2, component, mode)."""
        modes = apply(self._analysis, planes).reshape(len(planes), 2, *self._eigenvalues.shape)
        if self._mean_modes is not None:
            modes -= self._mean_modes
        return modes

    def _weigh(self, modes: Reals, variances: Reals) -> Reals:
        distances = np.empty((len(self._eigenvalues), len(modes)), modes.dtype)
        kernels.weigh_modes(modes, self._eigenvalues, np.full(len(modes), variances, modes.dtype), distances)
        return distances

    def energies(self, y: Channels) -> Reals:
        """|Vₖᴴ(y − Aμₖ)|², (component, sample, mode)."""
        modes = self._modes(to_planes(y))
        np.square(modes, out=modes)
        energies: Reals = (modes[:, 0] + modes[:, 1]).transpose(1, 0, 2)
        return energies

    def distances(self, y: Channels, variances: Reals) -> Reals:
        """(y − Aμₖ)ᴴ (A Cₖ Aᴴ + σ²I)⁻¹ (y − Aμₖ)."""
        return self._weigh(self._modes(to_planes(y)), variances)

    def infer(self, y: Channels, variances: Reals) -> Inference:
        planes = to_planes(y)
        modes = self._modes(planes)
        distances = self._weigh(modes, variances)
        responsibilities, log_likelihood = normalise(self._log_scales(variances, planes.dtype) - distances)

        def mean() -> Channels:
            kept = pruned(responsibilities, distances, planes, variances, self._is_contraction)
            sums = np.zeros((len(y), 2, self._size), planes.dtype)
            kernels.mix_filters(modes, kept, self._synthesis, sums.reshape(len(y), -1))
            return (
                from_planes(sums) if self._means is None else from_planes(sums) + average(kept, self._means)
            )

        def component_means(components: NDArray[np.intp], rows: NDArray[np.intp]) -> Channels:
            sources = modes[rows, :, components]
            filtered = np.empty((len(rows), 2, self._size), planes.dtype)
            ends = np.cumsum(np.bincount(components)).tolist()
            for component, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
                if end > start:
                    filtered[start:end] = apply(self._synthesis[component], sources[start:end])
            return (
                from_planes(filtered)
                if self._means is None
                else from_planes(filtered) + self._means[components]
            )

        return Inference(responsibilities, log_likelihood, mean, component_means)
