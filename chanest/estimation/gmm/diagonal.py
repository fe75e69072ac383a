"""The posterior for diagonal covariances and A = I, where a filter is a gain on each coefficient."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chanest.estimation.gmm.mixture import Mixture
from chanest.estimation.gmm.posterior import Inference, LogScales, average, complex_like, normalise
from chanest.types import Array, Channels, Reals


class DiagonalPosterior:
    def __init__(self, mixture: Mixture, dtype: DTypeLike) -> None:
        self._eigenvalues: Reals = mixture.eigenvalues.astype(dtype)
        self._means = complex_like(mixture.means, dtype)
        self._log_scales = LogScales(mixture.weights, mixture.eigenvalues)
        self.nbytes = 5 * self._eigenvalues.nbytes

    def energies(self, z: Channels) -> Reals:
        """|z − μₖ|², (component, sample, mode), with a single component if the means are zero."""
        centred = z[None] if self._means is None else z - self._means[:, None]
        energies: Reals = centred.real**2 + centred.imag**2
        return energies

    def _precisions(self, variances: Reals) -> Reals:
        """(component, 1 or sample, mode)."""
        totals: Reals = self._eigenvalues[:, None] + variances.astype(self._eigenvalues.dtype)[:, None]
        return 1 / totals

    def distances(self, z: Channels, variances: Reals) -> Reals:
        """Σᵢ |zᵢ − μₖᵢ|² / (λₖᵢ + σ²)."""
        return self._distances(z, self._precisions(variances))

    def _distances(self, z: Channels, precisions: Reals) -> Reals:
        if precisions.shape[1] > 1:
            return np.asarray(np.vecdot(precisions, self.energies(z)))
        distances: Reals = precisions[:, 0] @ (z.real**2 + z.imag**2).T
        if self._means is not None:
            pulls, dtype = precisions[:, 0] * self._means, precisions.dtype
            distances += np.vecdot(self._means, pulls).real[:, None] - 2 * pulls.view(dtype) @ z.view(dtype).T
        return distances

    def infer(self, z: Channels, variances: Reals) -> Inference:
        means, precisions = self._means, self._precisions(variances)
        gains, distances = self._eigenvalues[:, None] * precisions, self._distances(z, precisions)
        log_joint = np.subtract(self._log_scales(variances, gains.dtype), distances, out=distances)
        responsibilities, log_likelihood = normalise(log_joint)

        def expected(values: Array) -> Array:
            """Of (component, 1 or sample, mode) values."""
            if values.shape[1] == 1:
                return average(responsibilities, values[:, 0])
            averages: Array = np.einsum("kn,kni->ni", responsibilities, values)
            return averages

        def mean() -> Channels:
            h: Channels = z * expected(gains)
            return h if means is None else h + expected((1 - gains) * means[:, None])

        def component_means(components: NDArray[np.intp], rows: NDArray[np.intp]) -> Channels:
            centres = 0 if means is None else means[components]
            h: Channels = centres + gains[components, rows if len(variances) > 1 else 0] * (z[rows] - centres)
            return h

        return Inference(responsibilities, log_likelihood, mean, component_means)
