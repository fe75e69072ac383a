"""The eigenmodes of covariances along one axis, antennas or subcarriers, as an observation sees them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from chanest.cache import Cache
from chanest.estimation.mixture.basis import Basis, MirrorBasis
from chanest.estimation.mixture.mixture import Mixture, adjoint, decompose
from chanest.estimation.observation import ObservationMatrix, Sampling
from chanest.geometry import ArrayLayout
from chanest.types import Channels, Reals

NEGLIGIBLE_EIGENVALUE = 1e-13


@dataclass(frozen=True, eq=False)
class AxisModes:
    """With A Cₖ Aᴴ = Σₘ λₘ uₘ uₘᴴ, a noiseless y gives E[h | y, k] = Σₘ sₘ · uₘᴴ y. λ falls."""

    eigenvalues: Reals
    """λ, (component, mode)."""
    vectors: Channels
    """u, (component, mode, observation)."""
    synthesis: Channels
    """s = C Aᴴ u / λ, (component, mode, position)."""
    variances: Reals
    """The diagonal of C, (component, position)."""
    is_real: bool
    """Whether every u is its own mirrored conjugate, so that products of such vectors are real."""

    @classmethod
    def through(cls, mixture: Mixture, matrix: ObservationMatrix | None = None) -> Self:
        """For A = `matrix`. None is the identity."""
        if matrix is not None:
            a = matrix.values
            parts = (
                (a @ c @ adjoint(a), c @ adjoint(a), c.diagonal()) for c in mixture.antenna_covariances()
            )
            return cls._decomposed(parts, Basis(ArrayLayout(1, len(a))))
        assert mixture.eigenvectors is not None
        eigenvalues = mixture.eigenvalues[:, ::-1]
        vectors = mixture.basis.backward(mixture.eigenvectors.mT[:, ::-1].astype(np.complex128, order="C"))
        variances = np.einsum("km,kmi->ki", eigenvalues, np.abs(vectors) ** 2)
        return cls(eigenvalues, vectors, vectors, variances, mixture.basis.is_real)

    @classmethod
    def at(cls, mixture: Mixture, sampling: Sampling) -> Self:
        """For an observation of these weighted positions."""
        if sampling.is_whole and sampling.weights is None:
            return cls.through(mixture)
        return cls.of_covariances(
            mixture.antenna_covariances(), sampling, mixture.direction_powers is not None
        )

    @classmethod
    def cached_at(cls, mixture: Mixture, sampling: Sampling, cache: Cache) -> Self:
        return cache.get(("modes", mixture, sampling.key), lambda: cls.at(mixture, sampling))

    @classmethod
    def of_covariances(cls, covariances: Channels, sampling: Sampling, is_toeplitz: bool) -> Self:
        """As `at`, for `covariances` (component, position, position)."""
        pilots, weights = sampling.pilots, sampling.amplitudes
        # Only a Toeplitz covariance keeps its mirror symmetry about any centre.
        stays_real = is_toeplitz and sampling.weights is None and np.ptp(pilots + pilots[::-1]) == 0
        crosses = ((c[:, pilots] * weights, c.diagonal()) for c in covariances)
        parts = ((weights[:, None] * cross[pilots], cross, diagonal) for cross, diagonal in crosses)
        return cls._decomposed(parts, (MirrorBasis if stays_real else Basis)(ArrayLayout(1, len(pilots))))

    @classmethod
    def _decomposed(cls, components: Iterable[tuple[Channels, Channels, Channels]], basis: Basis) -> Self:
        """From each component's A C Aᴴ, C Aᴴ and diagonal of C."""
        parts = []
        for observed, cross, diagonal in components:
            covariance = basis.covariances(observed[None])
            (spectrum,), (columns,) = decompose(covariance)
            spectrum, modes = spectrum[::-1], basis.backward(columns.T[::-1].astype(np.complex128, order="C"))
            is_seen = spectrum > NEGLIGIBLE_EIGENVALUE * spectrum[0]
            inverses = np.divide(1, spectrum, out=np.zeros_like(spectrum), where=is_seen)
            parts.append((spectrum, modes, (modes * inverses[:, None]) @ cross.T, diagonal.real.copy()))
        eigenvalues, vectors, synthesis, variances = (np.array(part) for part in zip(*parts, strict=True))
        return cls(eigenvalues, vectors, synthesis, variances, basis.is_real)

    @property
    def nbytes(self) -> int:
        return self.vectors.nbytes + (0 if self.synthesis is self.vectors else self.synthesis.nbytes)
