"""The mixture as an observation y = A h + n sees it, decomposed so that any noise level costs a rescaling."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from chanest.estimation.gmm.mixture import Mixture, adjoint, decompose
from chanest.estimation.threads import parallel_map
from chanest.types import Array, Channels, Reals

NEGLIGIBLE_EIGENVALUE = 1e-14


@dataclass(frozen=True, eq=False)
class ObservedMixture:
    """With A Cₖ Aᴴ = Vₖ diag(λₖ) Vₖᴴ, component k estimates μₖ + Cₖ Aᴴ Vₖ diag(1/(λₖ + σ²)) Vₖᴴ (y − A μₖ).

    Estimates are in the mixture's basis. So is y, if A is the identity.
    """

    mixture: Mixture
    eigenvalues: Reals
    """λ, (component, mode)."""
    eigenvectors: Array
    """V, (component, observation, mode)."""
    observed_means: Channels | None
    """A μ, (component, observation)."""
    cross_covariances: Array | None
    """C Aᴴ V, (component, dimension, mode). None for A = I, where it is V diag(λ)."""

    @classmethod
    def whole(cls, mixture: Mixture) -> Self:
        """For A = I and a mixture whose covariances are not diagonal."""
        assert mixture.eigenvectors is not None
        return cls(mixture, mixture.eigenvalues, mixture.eigenvectors, mixture.means, None)

    @classmethod
    def through(cls, mixture: Mixture, matrix: Channels) -> Self:
        """For `matrix` (observation, antenna), in the dataset's antenna order."""
        matrix = mixture.basis.forward(matrix.conj()).conj()
        cross = np.empty((mixture.components, *matrix.T.shape), np.complex128)

        def cross_covariance(k: int) -> None:
            if mixture.eigenvectors is None:
                cross[k] = mixture.eigenvalues[k, :, None] * adjoint(matrix)
            else:
                vectors = mixture.eigenvectors[k]
                cross[k] = (vectors * mixture.eigenvalues[k]) @ adjoint(matrix @ vectors)

        parallel_map(cross_covariance, range(mixture.components))
        eigenvalues, eigenvectors = decompose(matrix @ cross)
        for k, seen in enumerate(eigenvalues > NEGLIGIBLE_EIGENVALUE * eigenvalues[:, -1:]):
            cross[k] = cross[k] @ (eigenvectors[k] * seen)
        means = None if mixture.means is None else mixture.means @ matrix.T
        return cls(mixture, eigenvalues, eigenvectors, means, cross)

    @property
    def is_whole(self) -> bool:
        return self.cross_covariances is None

    @property
    def nbytes(self) -> int:
        return self.eigenvectors.nbytes + (
            0 if self.cross_covariances is None else self.cross_covariances.nbytes
        )

    def synthesis(self) -> Array:
        """C Aᴴ V."""
        if self.cross_covariances is None:
            return self.eigenvectors * self.eigenvalues[:, None, :]
        return self.cross_covariances


class ComponentErrors:
    """The error variance of each antenna's estimate if the component were known."""

    def __init__(self, observed: ObservedMixture) -> None:
        mixture = observed.mixture
        self.eigenvalues = observed.eigenvalues
        self.seen = np.empty((*observed.eigenvalues.shape, mixture.eigenvalues.shape[1]))
        """(component, mode, antenna): the power that a noiseless observation of the mode would explain."""
        self.unseen = np.zeros(mixture.eigenvalues.shape)
        for k, spectrum in enumerate(observed.eigenvalues):
            powers = np.abs(mixture.factor(k)) ** 2
            if observed.cross_covariances is None:
                self.seen[k] = powers
            else:
                explained = np.abs(mixture.basis.backward(observed.cross_covariances[k].T)) ** 2
                self.seen[k] = explained / np.where(spectrum > 0, spectrum, 1)[:, None]
                self.unseen[k] = np.maximum(powers.sum(axis=0) - self.seen[k].sum(axis=0), 0)
        self.nbytes = self.seen.nbytes

    def __call__(self, component: int, variances: Reals) -> Reals:
        """(len(variances), antenna)."""
        noisy_share = variances[:, None] / (self.eigenvalues[component] + variances[:, None])
        errors: Reals = self.unseen[component] + noisy_share @ self.seen[component]
        return errors
