"""Block-Toeplitz covariances, C = Qᴴ diag(c) Q with c ≥ 0 the powers of plane waves on a fine grid."""

import math
from functools import cached_property

import numpy as np
import scipy.fft
import scipy.sparse

from chanest.estimation.mixture.basis import Basis, MirrorBasis
from chanest.estimation.mixture.mixture import decompose
from chanest.estimation.mixture.structures.structure import Covariances, Structure
from chanest.geometry import ArrayLayout
from chanest.threads import parallel_map, row_blocks
from chanest.types import Array, Reals

FITTING_STEPS = 3
"""More would spend the fit on the weakest directions, which noise hides, and estimate slightly worse."""
NOISY_FITTING_STEPS = 10
"""Noise in the samples holds each step's ratio nearer 1."""
LOADING = 1e-8
"""Keeps the inverses finite when the data have low rank."""


class DirectionGrid:
    """Maps between powers c (component, direction) and real covariances in the mirror basis.

    Both ways pass through the covariance's lags by FFT, so Q is never formed. A flat c = 1 is the identity.
    """

    def __init__(self, layout: ArrayLayout, oversampling: int) -> None:
        self.shape = tuple(size * oversampling if size > 1 else 1 for size in layout.shape)
        self.antennas, self.directions = layout.antennas, math.prod(self.shape)
        places = np.unravel_index(np.arange(self.antennas), layout.shape)
        lags = np.ravel_multi_index([np.subtract.outer(place, place) for place in places], self.shape, "wrap")
        entries_from_lags = scipy.sparse.csr_array(
            (np.ones(lags.size), (np.arange(lags.size), lags.ravel())), shape=(lags.size, self.directions)
        )
        unitary = scipy.sparse.csr_array(
            MirrorBasis(ArrayLayout(1, self.antennas)).forward(np.eye(self.antennas) + 0j).T
        )
        from_lags = scipy.sparse.kron(unitary, unitary.conj(), format="csr") @ entries_from_lags
        self._from_lags = scipy.sparse.hstack([from_lags.real, -from_lags.imag], format="csr")
        self._from_lags.eliminate_zeros()
        self._to_lags = self._from_lags.T

    def covariances(self, powers: Reals) -> Reals:
        lags = scipy.fft.ifftn(powers.reshape(-1, *self.shape), axes=(1, 2, 3)).reshape(len(powers), -1)
        entries = self._from_lags @ np.vstack([lags.real.T, lags.imag.T])
        return np.ascontiguousarray(entries.T).reshape(-1, self.antennas, self.antennas)

    def beam_powers(self, matrices: Reals) -> Reals:
        """aᴴ M a / ‖a‖² for the plane wave a of each direction."""
        parts = (self._to_lags @ matrices.reshape(len(matrices), -1).T).T
        lag_sums = parts[:, : self.directions] + 1j * parts[:, self.directions :]
        powers: Reals = scipy.fft.fftn(lag_sums.reshape(-1, *self.shape), axes=(1, 2, 3)).real / self.antennas
        return powers.reshape(len(matrices), -1)


class Toeplitz(Structure):
    name = "toeplitz"

    @cached_property
    def grid(self) -> DirectionGrid:
        return DirectionGrid(self.layout, self.oversampling)

    def bases(self, forward_backward: bool | None) -> tuple[Basis, ...]:
        return (MirrorBasis(self.layout),)

    def fit(self, sample_covariances: Array, noise_variance: float, floors: Reals) -> Covariances:
        """Steps c ← c ⊙ diag(QPSPQᴴ) / diag(QPQᴴ), with P = (C + σ²I)⁻¹, from the periodogram of S.

        The likelihood's gradient is zero where that ratio is 1, and the step keeps c positive. The steps trim
        a peak's skirts sooner than they raise its top, so the power lost on the way goes back to the peaks.
        """
        grid, identity = self.grid, np.eye(self.layout.antennas)

        def fit_some(block: slice) -> Reals:
            samples = sample_covariances[block] + LOADING * identity
            powers: Reals = np.maximum(
                grid.beam_powers(samples) - noise_variance, noise_variance / 20 + LOADING
            )
            for _ in range(NOISY_FITTING_STEPS if noise_variance > 0 else FITTING_STEPS):
                precisions = np.linalg.inv(grid.covariances(powers + (noise_variance + LOADING)))
                seen, expected = (
                    grid.beam_powers(precisions @ samples @ precisions),
                    grid.beam_powers(precisions),
                )
                powers *= np.clip(seen / expected, 1e-3, 1e3)
            lost = np.einsum("kii->k", samples) / len(identity) - noise_variance - powers.mean(axis=1)
            peaks = (powers / powers.max(axis=1, keepdims=True)) ** 3
            powers += (np.maximum(lost, 0) / peaks.mean(axis=1))[:, None] * peaks
            return powers

        blocks = row_blocks(len(sample_covariances), max(1, 1024 // len(identity)))
        return self.from_powers(np.concatenate(parallel_map(fit_some, blocks)) + floors[:, None])

    def from_powers(self, powers: Reals) -> Covariances:
        """The covariances of these `powers` c, (component, direction)."""
        return Covariances(*decompose(self.grid.covariances(powers)), powers)
