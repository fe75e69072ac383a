"""The sums over samples from which the M-step makes a mixture."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from chanest.estimation.gmm.basis import Basis, FourierBasis
from chanest.estimation.threads import parallel_map
from chanest.types import Array, Channels, Reals

LEAST_RESPONSIBILITY = 1e-3
"""Smaller ones are left out of a covariance, which makes the M-step sparse."""


def scatter_matrix(z: Channels, is_real: bool, weights: Reals | None = None) -> Array:
    """Σₙ weightₙ zₙ zₙᴴ, or its real part, in double precision. One real symmetric product either way."""
    size = z.shape[1]
    planes = np.empty((len(z), 2, size))
    planes[:, 0], planes[:, 1] = z.real, z.imag
    if weights is not None:
        planes *= np.sqrt(weights, dtype=np.float64)[:, None, None]
    rows = planes.reshape(-1, size if is_real else 2 * size)
    gram: Array = rows.T @ rows
    if is_real:
        return gram
    return gram[:size, :size] + gram[size:, size:] + 1j * (gram[size:, :size] - gram[:size, size:])


@dataclass(frozen=True, eq=False)
class Moments:
    """Σ r, Σ r z and Σ r z zᴴ of each component, where r is its responsibility for the sample z."""

    counts: Reals
    sums: Channels
    scatters: Array
    """(component, dimension, dimension), or only the diagonals in the Fourier basis."""

    @classmethod
    def of(cls, z: Channels, responsibilities: Reals, basis: Basis) -> Self:
        """`z` is (sample, dimension) in `basis`, and `responsibilities` (component, sample)."""
        if isinstance(basis, FourierBasis):
            shares = responsibilities.astype(np.float64)
            parts = z.astype(np.complex128).view(np.float64)
            powers = (shares @ parts**2).reshape(len(shares), -1, 2).sum(axis=2)
            return cls(shares.sum(axis=1), (shares @ parts).view(np.complex128), powers)
        components, size = len(responsibilities), z.shape[1]
        counts, sums = np.empty(components), np.empty((components, size), np.complex128)
        scatters = np.empty((components, size, size), np.float64 if basis.is_real else np.complex128)

        def accumulate(k: int) -> None:
            rows = np.flatnonzero(responsibilities[k] > LEAST_RESPONSIBILITY)
            members, shares = z[rows], responsibilities[k, rows].astype(np.float64)
            counts[k] = shares.sum()
            sums[k] = (shares @ members.view(members.real.dtype)).view(np.complex128)
            scatters[k] = scatter_matrix(members, basis.is_real, shares)

        parallel_map(accumulate, range(components))
        return cls(counts, sums, scatters)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts, self.sums + other.sums, self.scatters + other.scatters)
