"""Fits a frequency covariance to one channel's evidence, starting from its component's."""

from dataclasses import dataclass

import numpy as np

from chanest.estimation.gmm.mixture import Mixture, adjoint
from chanest.estimation.training import Indices
from chanest.estimation.wideband.axes import AxisModes
from chanest.types import Array, Channels, Reals

MAX_ADAPTED_RANK = 256
"""The cost grows with the cube of the modes. A channel that needs more keeps its component's modes."""
DELAYS_PER_MODE = 4.5
PROFILE_STEPS = 4
PROFILE_STEP_EXPONENT = 1.5
MOST_BLEND = 0.95
MAX_SINGLE_PRECISION_RANGE = 1e6


@dataclass(frozen=True, eq=False)
class Prior:
    """Each channel starts from power · (its component's covariance) + stray · I."""

    components: Indices
    powers: Reals
    strays: Reals
    spectra: Reals
    """(sample, mode), without the stray power."""


class DelayGrid:
    """Toeplitz covariances, C = Σ p_d w_d w_dᴴ, with w_d the response of delay d on an oversampled grid."""

    def __init__(self, mixture: Mixture, modes: AxisModes, pilots: Indices) -> None:
        assert mixture.direction_powers is not None
        subcarriers, delays = mixture.eigenvalues.shape[1], mixture.direction_powers.shape[1]
        offsets = np.arange(subcarriers) - (pilots[0] + pilots[-1]) / 2
        self._waves = np.exp(2j * np.pi * np.outer(np.arange(delays) / delays, offsets)) / delays**0.5
        self._order = np.argsort(-mixture.direction_powers, axis=1, kind="stable")
        self._profiles = np.take_along_axis(mixture.direction_powers, self._order, axis=1)
        self._single_waves = self._waves.astype(np.complex64)
        self._aliases = subcarriers / len(pilots)
        conjugates = self._waves[:, pilots].conj()
        self._atoms = np.array(
            [
                _real_if(modes.is_real, conjugates[order] @ vectors[:MAX_ADAPTED_RANK].T)
                for order, vectors in zip(self._order, modes.vectors, strict=True)
            ]
        )
        """w_dᴴ uₘ, (component, delay, mode), each component's likeliest delays first."""
        self.nbytes = self._atoms.nbytes + self._waves.nbytes + self._single_waves.nbytes

    def fit(
        self, prior: Prior, scatter: Array, noise: Reals, weakest: Reals, adaptation: Reals, dtype: np.dtype
    ) -> tuple[Reals, Array, Channels, Reals]:
        """Fit each channel's delay profile, and decompose its covariance.

        Returns the new modes' powers, their coordinates in the old modes, their synthesis, and the power of
        a subcarrier.
        """
        rank = scatter.shape[1]
        count = int(DELAYS_PER_MODE * rank * self._aliases)
        atoms = self._atoms[prior.components, :count, :rank]
        whole = self._profiles[prior.components] * prior.powers[:, None] + prior.strays[:, None]
        profiles = _likelier_profiles(atoms, whole[:, :count], scatter, noise, adaptation)
        weighted = atoms * profiles[:, :, None]
        spectra, rotation = strong_eigenmodes(adjoint(atoms) @ weighted, weakest)
        inverses = np.divide(1, spectra, out=np.zeros_like(spectra), where=spectra > 0)
        waves = self._single_waves if dtype == np.complex64 else self._waves
        synthesis = combine(
            (rotation * inverses[:, :, None]) @ weighted.mT, waves[self._order[prior.components, :count]]
        )
        total = profiles.sum(axis=1) + whole[:, count:].sum(axis=1)
        return spectra, rotation, synthesis, total[:, None] / whole.shape[1]


def _likelier_profiles(
    atoms: Array, profiles: Reals, scatter: Array, noise: Reals, adaptation: Reals
) -> Reals:
    """Steps p ← p ⊙ (wᴴPSPw / wᴴPw)^γ, with P = (C + σ²I)⁻¹, toward the p that makes S = `scatter` likeliest.

    Stopping after a few keeps some of the prior, and does better than converging.
    """
    profiles, scatter = profiles / noise[:, None], scatter / noise[:, None, None]
    if max(np.abs(scatter).max(), profiles.max()) < MAX_SINGLE_PRECISION_RANGE:
        single = np.complex64 if np.iscomplexobj(atoms) else np.float32
        atoms, scatter, profiles = atoms.astype(single), scatter.astype(single), profiles.astype(np.float32)
    transposed, identity = np.ascontiguousarray(adjoint(atoms)), np.eye(atoms.shape[2])
    exponents = (PROFILE_STEP_EXPONENT * adaptation[:, None]).astype(profiles.dtype)
    for _ in range(PROFILE_STEPS):
        precisions = np.linalg.inv((transposed * profiles[:, None]) @ atoms + identity).astype(atoms.dtype)
        whitened = precisions @ transposed
        seen, expected = (
            _column_products(whitened, scatter @ whitened),
            _column_products(transposed, whitened),
        )
        profiles *= np.clip(seen / (expected + 1e-30), 1e-2, 1e2) ** exponents
    return profiles * noise[:, None]


def blended(spectra: Reals, scatter: Array, noise: Reals, adaptation: Reals) -> Array:
    """The diagonal prior covariance, moved toward the second moment of the modes given the observation."""
    gains, share = spectra / (spectra + noise[:, None]), MOST_BLEND * adaptation[:, None]
    diagonal = share * gains * noise[:, None] + (1 - share) * spectra
    blend: Array = (share * gains)[:, :, None] * scatter * gains[:, None, :]
    return blend + diagonal[:, :, None] * np.eye(spectra.shape[1])


def strong_eigenmodes(covariances: Array, weakest: Reals) -> tuple[Reals, Array]:
    """Falling eigenvalues above `weakest`, and their eigenvectors as rows."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariances)
    spectra = strong_only(eigenvalues[:, ::-1], np.maximum(weakest, 1e-12 * eigenvalues[:, -1]))
    return spectra, np.ascontiguousarray(eigenvectors.mT[:, ::-1][:, : spectra.shape[1]])


def strong_only(spectra: Reals, weakest: Reals) -> Reals:
    """`spectra` with the weak set to zero, cut after the last mode that any channel keeps."""
    is_strong = spectra > weakest[:, None]
    return np.where(is_strong, spectra, 0)[:, : np.flatnonzero(is_strong.any(axis=0)).max(initial=0) + 1]


def _column_products(left: Array, right: Array) -> Reals:
    """Re Σ conj(left) · right down each column."""
    products: Reals = np.einsum("nmd,nmd->nd", left.conj(), right).real
    return products


def combine(matrices: Array, rows: Channels) -> Channels:
    """matrices @ rows in the precision of `rows`, at half the work if the matrices are real."""
    if np.iscomplexobj(matrices):
        return matrices.astype(rows.dtype) @ rows
    real = rows.real.dtype
    return (matrices.astype(real) @ np.ascontiguousarray(rows).view(real)).view(rows.dtype)


def _real_if(is_real: bool, values: Channels) -> Array:
    return values.real if is_real else values
