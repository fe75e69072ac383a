"""The mixture's heavy operations as plain formulas in double precision, to read and to test against."""

from collections.abc import Callable

import numpy as np

from chanest.array_library import Library, squared_magnitudes
from chanest.cache import Cache
from chanest.estimation.mixture.backend import Backend, Filtered, Moments, Rows
from chanest.estimation.mixture.basis import Basis
from chanest.estimation.mixture.mixture import adjoint, compose
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.types import Channels, Reals


class ReferenceFilterBank:
    def __init__(self, observed: ObservedMixture) -> None:
        mixture, identity = observed.mixture, np.eye(observed.mixture.eigenvalues.shape[1])
        self.matrix = identity if observed.matrix is None else observed.matrix
        self.means = np.zeros(mixture.eigenvalues.shape) if observed.means is None else observed.means
        self.basis = observed.basis
        if observed.matrix is None:
            eigenvectors = identity if mixture.eigenvectors is None else mixture.eigenvectors
            self.covariances = compose(mixture.eigenvalues, eigenvectors)
        else:
            self.covariances = self.basis.covariances(mixture.antenna_covariances())

    def filter(self, y: Channels, noise_variance: float) -> Filtered:
        """The paper's equation 6, and the exponent and determinant of its equation 7."""
        a = self.matrix
        s = a @ self.covariances @ adjoint(a) + noise_variance * np.eye(len(a))
        centred = y.T - (self.means @ a.T)[:, :, None]  # (component, observation, vector)
        whitened = np.linalg.solve(s, centred)
        estimates = self.means[:, None] + (self.covariances @ adjoint(a) @ whitened).mT

        def weighted_estimate(weights: Reals, with_spread: bool) -> tuple[Channels, Reals | None]:
            mean = np.einsum("kn,kni->ni", weights, estimates)  # equation 4
            deviations = squared_magnitudes(self.basis.backward(estimates - mean))
            return mean, np.einsum("kn,kni->ni", weights, deviations) if with_spread else None

        return Filtered(
            y,
            variances=np.array([noise_variance]),
            distances=np.vecdot(centred.mT, whitened.mT).real,
            log_determinants=np.linalg.slogdet(s)[1][:, None],
            weighted_estimate=weighted_estimate,
        )

    def for_each_block(
        self, load: Callable[[Rows], Channels], noise_variance: Reals, use: Callable[[Rows, Filtered], None]
    ) -> None:
        for level in np.unique(noise_variance):
            rows = np.flatnonzero(noise_variance == level)
            use(rows, self.filter(load(rows).astype(np.complex128), level))


class ReferenceBackend(Backend):
    xp: Library = np
    scores_factors = False

    def __init__(self, cache: Cache) -> None:
        self.cache = cache

    def filter_bank(self, observed: ObservedMixture) -> ReferenceFilterBank:
        return ReferenceFilterBank(observed)

    def moments(self, z: Channels, responsibilities: Reals, basis: Basis, is_final: bool = True) -> Moments:
        z = z.astype(np.complex128)
        scatters = np.array([(shares * z.T) @ z.conj() for shares in responsibilities])
        if basis.is_diagonal:
            scatters = np.einsum("kii->ki", scatters)
        is_real = basis.is_real or basis.is_diagonal
        counts = responsibilities.sum(axis=1, dtype=np.float64)
        return Moments(counts, responsibilities @ z, scatters.real if is_real else scatters)
