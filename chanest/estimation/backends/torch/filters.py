"""Filters for full covariances, as a few large matrix products over all components.

No unlikely component is left out. Real matrices stay real, at half the work.
"""

from typing import Any

import torch

from chanest.array_library import like, moved_to, squared_magnitudes
from chanest.estimation.mixture.backend import Filtered, LogDeterminants
from chanest.estimation.mixture.error_variance import spread_of_components
from chanest.estimation.mixture.mixture import adjoint
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.torch_library import Tensor, TorchLibrary


class FullFilters:
    """Holds `observed` on the device of `xp`, in the precision of the real `dtype`."""

    def __init__(self, observed: ObservedMixture, xp: TorchLibrary, dtype: Any) -> None:
        assert observed.eigenvectors is not None
        self._basis, self._eigenvalues = observed.basis, moved_to(xp, observed.eigenvalues, dtype)
        self._determinants = determinants_of(observed, xp)
        template, analysis = xp.empty(0, dtype), adjoint(observed.eigenvectors)
        self._analysis: Tensor = like(analysis, template)
        """Vᴴ, (component, mode, observation)."""
        self._synthesis: Tensor = like(observed.synthesis(), template)
        """C Aᴴ V, (component, dimension, mode)."""
        self._means: Tensor = None
        if observed.means is not None and observed.observed_means is not None:
            self._means = like(observed.means[:, :, None], template)
            self._mean_modes = like(analysis @ observed.observed_means[:, :, None], template)
        self.nbytes = self._analysis.nbytes + self._synthesis.nbytes

    def by_modes(self, y: Tensor, variances: Tensor) -> Filtered:
        """Projects on every component's eigenvectors, which suits any mix of σ² and stays precise."""
        modes = self._modes(y)
        whitened = modes * self._precisions(variances)
        distances = torch.view_as_real(modes).mul_(torch.view_as_real(whitened)).sum(dim=1).sum(dim=2)

        def weighted_estimate(weights: Tensor, with_spread: bool) -> tuple[Tensor, Tensor]:
            return self._weighted_estimate(whitened, weights, with_spread)

        return Filtered(y, variances, distances, self._determinants(variances), weighted_estimate)

    def by_products(self, y: Tensor, variance: Tensor) -> Filtered:
        """For one σ², at half the work and a quarter of the memory traffic.

        yᴴPy is linear in yyᴴ, so one real product scores all components. The filters are then averaged for
        each vector, and only that average is applied.
        """
        precisions = self._precisions(variance)
        whitening = precisions * self._analysis
        inverses = self._analysis.mH.resolve_conj() @ whitening  # MPS ignores a lazy conjugate in a batch
        left = right = torch.view_as_real(y)  # (vector, observation, 2)
        coefficients = inverses
        if inverses.is_complex():  # a Hermitian matrix is told by the sum of its real and imaginary parts
            left, coefficients = torch.view_as_real(y * (1 - 1j)), inverses.real + inverses.imag
        distances = coefficients.flatten(1) @ (left @ right.mT).flatten(1).T
        if self._means is not None:  # the distance gains −2 Re μᴴPy + μᴴPμ
            pulls = _times(whitening.mH.resolve_conj(), self._mean_modes)[:, :, 0]
            distances += (precisions * squared_magnitudes(self._mean_modes)).sum(dim=1)
            distances -= 2 * torch.view_as_real(pulls).flatten(1) @ right.flatten(1).T

        def weighted_estimate(weights: Tensor, with_spread: bool) -> tuple[Tensor, Tensor]:
            if with_spread:
                return self._weighted_estimate(self._modes(y).mul_(precisions), weights, with_spread)
            h = _times(_average(weights, self._synthesis @ whitening), y[:, :, None])
            if self._means is not None:
                h += _average(weights, self._means - _times(self._synthesis, precisions * self._mean_modes))
            return h[:, :, 0], None

        return Filtered(y, variance, distances, self._determinants(variance), weighted_estimate)

    def _precisions(self, variances: Tensor) -> Tensor:
        """1 / (λ + σ²), (component, mode, vector or 1)."""
        return 1 / (self._eigenvalues[:, :, None] + like(variances, self._analysis))

    def _modes(self, y: Tensor) -> Tensor:
        """Vₖᴴ(y − Aμₖ), (component, mode, vector)."""
        modes = _times(self._analysis.flatten(0, 1), y.T).view(*self._eigenvalues.shape, len(y))
        return modes if self._means is None else modes.sub_(self._mean_modes)

    def _weighted_estimate(
        self, whitened: Tensor, weights: Tensor, with_spread: bool
    ) -> tuple[Tensor, Tensor]:
        estimates = _times(self._synthesis, whitened)  # ĥₖ, (component, dimension, vector)
        if self._means is not None:
            estimates += self._means
        h = (estimates * weights[:, None]).sum(dim=0).T.contiguous()
        if not with_spread:
            return h, None
        return h, spread_of_components(lambda k, rows: estimates[k, :, rows], weights, h, self._basis)


def determinants_of(observed: ObservedMixture, xp: TorchLibrary) -> LogDeterminants:
    eigenvalues = moved_to(xp, observed.eigenvalues)

    def determinants(variances: Tensor) -> Tensor:
        return (eigenvalues[:, None] + variances[:, None]).log().sum(dim=2)

    return determinants


def _times(matrices: Tensor, columns: Tensor) -> Tensor:
    """Real or complex `matrices` times complex `columns`."""
    if matrices.is_complex():
        return matrices @ columns
    parts = torch.view_as_real(columns).flatten(-2)
    return torch.view_as_complex((matrices @ parts).unflatten(-1, (-1, 2)))


def _average(weights: Tensor, matrices: Tensor) -> Tensor:
    """Of each component's real or complex matrix, for each vector, by one real product."""
    parts = matrices.flatten(1).view(weights.dtype)
    return (weights.T @ parts).view(matrices.dtype).unflatten(1, matrices.shape[1:])
