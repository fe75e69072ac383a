"""Splits each channel's band into uncorrelated frequency modes, under a covariance fitted to that channel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from chanest.estimation.gmm.mixture import Mixture, adjoint
from chanest.estimation.training import Indices
from chanest.estimation.wideband.adaptation import (
    MAX_ADAPTED_RANK,
    DelayGrid,
    Prior,
    blended,
    combine,
    strong_eigenmodes,
    strong_only,
)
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
LEAST_FITTED_NOISE = 1e-9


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
        trust = evidence.trust(powers)
        steps = adaptation * trust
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
                strays[rows] = trust[rows] * _stray_power(scatter, evidence, rows)
                stays = strays[rows] == 0
                ranks[rows[~stays]] = pilots
                rows, vectors, scatter = rows[stays], vectors[stays], scatter[stays]
                if len(rows) == 0:
                    continue
            prior = Prior(components[rows], powers[rows], strays[rows], spectra[rows, :rank])
            yield self._fit(rows, prior, vectors, scatter, evidence, steps[rows])

    def _fit(
        self,
        rows: Indices,
        prior: Prior,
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
            if adaptation.any():
                spectra = _raised_where_surprising(prior.spectra, vectors, evidence, rows)
            spectra = strong_only(spectra, weakest)
            synthesis = self.modes.synthesis[prior.components, : spectra.shape[1]].astype(vectors.dtype)
            return Modes(rows, spectra, vectors[:, : spectra.shape[1]], synthesis, variances)

        doubt = np.minimum(WEAKEST_FITTED_MODE / np.sqrt(evidence.looks[rows]), MOST_DOUBTED_MODE)
        chance = adaptation * doubt * noise
        weakest = np.maximum(weakest, chance)
        noise = np.maximum(noise, LEAST_FITTED_NOISE * np.maximum(evidence.totals[rows], prior.powers))
        if self.delays is not None:
            spectra, rotation, synthesis, total = self.delays.fit(
                prior, scatter, noise, weakest, adaptation, vectors.dtype
            )
            # Noise leaves its own peaks in a fitted profile, so weak modes come out too strong.
            excess = spectra * chance[:, None] / (spectra + chance[:, None] + 1e-300)
            total = total - explained_power(excess, synthesis)
            return Modes(rows, spectra - excess, combine(rotation, vectors), synthesis, total)
        fitted, rotation = strong_eigenmodes(blended(spectra, scatter, noise, adaptation), weakest)
        own = self.modes.synthesis[prior.components, :rank].astype(vectors.dtype)
        synthesis = combine(rotation, own)
        unexplained = np.maximum(variances - explained_power(spectra, own), 0)
        return Modes(
            rows,
            fitted,
            combine(rotation, vectors),
            synthesis,
            unexplained + explained_power(fitted, synthesis),
        )


def explained_power(powers: Reals, synthesis: Channels) -> Reals:
    """Σₘ powerₘ |sₘ|², (sample, subcarrier)."""
    explained: Reals = (powers[:, None] @ (synthesis.real**2 + synthesis.imag**2))[:, 0]
    return explained


def _raised_where_surprising(spectra: Reals, vectors: Channels, evidence: Evidence, rows: Indices) -> Reals:
    """For too many modes to fit a covariance: those far stronger than expected get their own power."""
    modes, noise = vectors.conj() @ evidence.beams[rows], evidence.noise[rows, None]
    measured = np.vecdot(modes, modes).real - noise
    bound = spectra + SURPRISE * (spectra + noise) / np.sqrt(evidence.looks[rows, None])
    return np.where(measured > bound, measured, spectra)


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
