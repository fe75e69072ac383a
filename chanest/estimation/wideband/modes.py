"""Splits each channel's band into uncorrelated frequency modes, under a covariance fitted to that channel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from chanest.estimation.gmm.mixture import Mixture, adjoint
from chanest.estimation.training import Indices
from chanest.estimation.wideband.axes import AxisModes
from chanest.estimation.wideband.evidence import Evidence
from chanest.types import Array, Channels, Reals

WEAKEST_MODE = 3e-3
"""Relative to the noise. A weaker mode would get a gain of about this, and is left out."""
WEAKEST_STARTING_MODE = 0.03
"""The same for the modes from which a fit starts. What this misses, `SURPRISE` finds."""
WEAKEST_FITTED_MODE = 1.5
"""In standard errors of a measured power. A weaker one was fitted to noise."""
MOST_DOUBTED_MODE = 0.35
"""Relative to the noise. It bounds the above for small arrays, whose standard errors are large."""
SURPRISE = 3.0
"""Standard errors of power outside a component's modes, beyond which a channel is given all of them."""
RANK_STEP = 4
MAX_ADAPTED_RANK = 256
DELAYS_PER_MODE = 4.5
PROFILE_STEPS = 3
PROFILE_STEP_EXPONENT = 1.75
MOST_BLEND = 0.95
LEAST_FITTED_NOISE = 1e-9
MAX_SINGLE_PRECISION_RANGE = 1e6


@dataclass(frozen=True, eq=False)
class Modes:
    """Of the channels `rows` of a block: mode m is xₘ = uₘᴴ y, and the band is Σₘ sₘ xₘ."""

    rows: Indices
    powers: Reals
    """(sample, mode). Zero for a mode that is left out."""
    vectors: Channels
    """u, (sample, mode, pilot)."""
    synthesis: Channels
    """s, (sample, mode, subcarrier)."""
    variances: Reals
    """(sample, subcarrier): the whole power, of which the modes may explain only a part."""


class PilotView:
    """A frequency mixture as these ascending `pilots` see it."""

    def __init__(self, mixture: Mixture, pilots: Indices) -> None:
        self.modes = AxisModes.at(mixture, pilots)
        self.delays = None if mixture.direction_powers is None else DelayGrid(mixture, self.modes, pilots)
        self.nbytes = self.modes.nbytes + (0 if self.delays is None else self.delays.nbytes)

    def split(
        self, evidence: Evidence, components: Indices, powers: Reals, adaptation: float
    ) -> Iterator[Modes]:
        """Channels that need about as many modes come together. `adaptation` runs from 0, none, to 1."""
        spectra = self.modes.eigenvalues[components] * powers[:, None]
        pilots = spectra.shape[1]
        steps = adaptation * evidence.trust(powers)
        weakest = np.maximum(WEAKEST_MODE, steps * WEAKEST_STARTING_MODE) * evidence.noise
        needed = np.maximum((spectra > weakest[:, None]).sum(axis=1), 1)
        needed[needed > MAX_ADAPTED_RANK] = pilots
        ranks = np.minimum(-(-needed // RANK_STEP) * RANK_STEP, pilots)
        strays = np.zeros(len(ranks))
        for rank in sorted({*ranks.tolist(), pilots}):
            rows = np.flatnonzero(ranks == rank)
            if len(rows) == 0:
                continue
            vectors = self.modes.vectors[components[rows], :rank].astype(evidence.beams.dtype)
            scatter = None
            if adaptation > 0 and rank <= MAX_ADAPTED_RANK:
                scatter = _scatter(vectors.conj() @ evidence.beams[rows], self.modes.is_real)
            if scatter is not None and rank < pilots:
                strays[rows] = _stray_power(scatter, evidence, rows)
                stays = strays[rows] == 0
                ranks[rows[~stays]] = pilots
                rows, vectors, scatter = rows[stays], vectors[stays], scatter[stays]
                if len(rows) == 0:
                    continue
            prior = _Prior(components[rows], powers[rows], strays[rows], spectra[rows, :rank])
            yield self._fit(rows, prior, vectors, scatter, evidence, steps[rows])

    def _fit(
        self,
        rows: Indices,
        prior: "_Prior",
        vectors: Channels,
        scatter: Array | None,
        evidence: Evidence,
        adaptation: Reals,
    ) -> Modes:
        noise, rank = evidence.noise[rows], vectors.shape[1]
        spectra: Reals = prior.spectra + prior.strays[:, None]
        weakest = WEAKEST_MODE * noise
        variances = self.modes.variances[prior.components] * prior.powers[:, None] + prior.strays[:, None]
        if scatter is None:
            spectra = _strong(spectra, weakest)
            synthesis = self.modes.synthesis[prior.components, : spectra.shape[1]].astype(vectors.dtype)
            return Modes(rows, spectra, vectors[:, : spectra.shape[1]], synthesis, variances)

        doubt = np.minimum(WEAKEST_FITTED_MODE / np.sqrt(evidence.looks[rows]), MOST_DOUBTED_MODE)
        weakest = np.maximum(weakest, adaptation * doubt * noise)
        noise = np.maximum(noise, LEAST_FITTED_NOISE * np.maximum(evidence.totals[rows], prior.powers))
        if self.delays is not None:
            spectra, rotation, synthesis, total = self.delays.fit(
                prior, scatter, noise, weakest, adaptation, vectors.dtype
            )
            return Modes(rows, spectra, _times(rotation, vectors), synthesis, total)
        fitted, rotation = _eigenmodes(_blend(spectra, scatter, noise, adaptation), weakest)
        own = self.modes.synthesis[prior.components, :rank].astype(vectors.dtype)
        synthesis = _times(rotation, own)
        unexplained = np.maximum(variances - explained_power(spectra, own), 0)
        return Modes(
            rows,
            fitted,
            _times(rotation, vectors),
            synthesis,
            unexplained + explained_power(fitted, synthesis),
        )


@dataclass(frozen=True, eq=False)
class _Prior:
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
        self, prior: _Prior, scatter: Array, noise: Reals, weakest: Reals, adaptation: Reals, dtype: np.dtype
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
        spectra, rotation = _eigenmodes(adjoint(atoms) @ weighted, weakest)
        inverses = np.divide(1, spectra, out=np.zeros_like(spectra), where=spectra > 0)
        waves = self._single_waves if dtype == np.complex64 else self._waves
        synthesis = _times(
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


def explained_power(powers: Reals, synthesis: Channels) -> Reals:
    """Σₘ powerₘ |sₘ|², (sample, subcarrier)."""
    explained: Reals = (powers[:, None] @ (synthesis.real**2 + synthesis.imag**2))[:, 0]
    return explained


def _blend(spectra: Reals, scatter: Array, noise: Reals, adaptation: Reals) -> Array:
    """The diagonal prior covariance, moved toward the second moment of the modes given the observation."""
    gains, share = spectra / (spectra + noise[:, None]), MOST_BLEND * adaptation[:, None]
    diagonal = share * gains * noise[:, None] + (1 - share) * spectra
    blend: Array = (share * gains)[:, :, None] * scatter * gains[:, None, :]
    return blend + diagonal[:, :, None] * np.eye(spectra.shape[1])


def _stray_power(scatter: Array, evidence: Evidence, rows: Indices) -> Reals:
    """The power per mode outside those of `scatter`, or zero where noise can explain it."""
    pilots = evidence.beams.shape[1]
    others, noise, total = pilots - scatter.shape[1], evidence.noise[rows], pilots * evidence.totals[rows]
    excess = (total - np.trace(scatter, axis1=1, axis2=2).real) / others - noise
    rounding = 30 * np.finfo(evidence.beams.dtype).eps * total / others
    return np.where(excess > SURPRISE * noise / np.sqrt(others * evidence.looks[rows]) + rounding, excess, 0)


def _scatter(modes: Channels, is_real: bool) -> Array:
    """Z Zᴴ or its real part, in double precision, where it stays positive."""
    rows = modes.view(modes.real.dtype).astype(np.float64) if is_real else modes.astype(np.complex128)
    return rows @ adjoint(rows)


def _eigenmodes(covariances: Array, weakest: Reals) -> tuple[Reals, Array]:
    """Falling eigenvalues above `weakest`, and their eigenvectors as rows."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariances)
    spectra = _strong(eigenvalues[:, ::-1], np.maximum(weakest, 1e-12 * eigenvalues[:, -1]))
    return spectra, np.ascontiguousarray(eigenvectors.mT[:, ::-1][:, : spectra.shape[1]])


def _strong(spectra: Reals, weakest: Reals) -> Reals:
    """Falling `spectra` with the weak set to zero, cut after the last mode that any channel keeps."""
    is_strong = spectra > weakest[:, None]
    return np.where(is_strong, spectra, 0)[:, : max(int(is_strong.any(axis=0).sum()), 1)]


def _column_products(left: Array, right: Array) -> Reals:
    """Re Σ conj(left) · right down each column."""
    products: Reals = np.einsum("nmd,nmd->nd", left.conj(), right).real
    return products


def _times(matrices: Array, rows: Channels) -> Channels:
    """matrices @ rows in the precision of `rows`, at half the work if the matrices are real."""
    if np.iscomplexobj(matrices):
        return matrices.astype(rows.dtype) @ rows
    real = rows.real.dtype
    return (matrices.astype(real) @ np.ascontiguousarray(rows).view(real)).view(rows.dtype)


def _real_if(is_real: bool, values: Channels) -> Array:
    return values.real if is_real else values
