"""One layer's channel as a sum over modes: H = Σₘⱼ xₘⱼ ⊗ vₘⱼ ⊗ uₘ, over antennas, symbols and subcarriers.

The uₘ are the link's frequency modes, and the vₘⱼ the time modes of each. Projected on them, the evidence
gives each vector of antennas xₘⱼ in white noise of unit variance. Nothing larger than one axis's covariance
is ever formed. A wide band is cut into windows, which share their modes and have vectors of their own.

Coefficients are (sample, frequency mode, time mode, antenna, window).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from chanest.array_library import double, library_of, single, squared_magnitudes
from chanest.cache import Cache
from chanest.estimation.receiver.delay import FrequencyModes, frequency_modes
from chanest.estimation.receiver.doppler import TimeModes
from chanest.estimation.receiver.looks import FirstRound, looks_of
from chanest.estimation.receiver.plan import LinkGrid
from chanest.estimation.receiver.profiles import SiteDelays
from chanest.types import Channels, Mask, Reals

DOUBTED_ERRORS, LEAST_ERRORS = 4.0, 0.7
"""A link keeps half of its measured power if that is the first of these times its standard error, and never
less than the second. Taking the measurement as it is costs a faint link on few pilots up to 1.4 dB."""
MOST_BEAMS = 16
"""A link on more antennas is taken to lie in so many directions at most, when the noise is measured."""


@dataclass(frozen=True, eq=False)
class SitePrior:
    """What a site says of its links, in the units of the request: their delays, and their speeds."""

    delays: SiteDelays
    spread_weights: Reals
    covariance: Channels


@dataclass(frozen=True, eq=False)
class Link:
    """The modes of each sample's link, for evidence on `grid` with these `precisions` (sample, symbol)."""

    grid: LinkGrid
    precisions: Reals
    in_band: FrequencyModes
    in_time: TimeModes
    powers: Reals
    """Of each frequency mode on one antenna, (sample, mode)."""
    beams: Channels
    """The link's strongest directions, conjugated, of which some may be zero, (sample, beam, antenna)."""

    @classmethod
    def fit(
        cls,
        evidence: Channels,
        precisions: Reals,
        first: FirstRound | None,
        grid: LinkGrid,
        prior: SitePrior,
        cache: Cache,
    ) -> tuple[Self, Channels]:
        """The link that explains `evidence` (sample, antenna, symbol, window, tone), and its projection."""
        xp, (samples, antennas, symbols, windows, tones) = library_of(evidence), evidence.shape
        roots = single(xp.sqrt(precisions))
        period = grid.period if first is None else grid.first_period
        first = first if grid.has_floor else None  # its looks would measure their noise by that floor
        beams, looks = looks_of(evidence * roots[:, None, :, None, None], first, prior.covariance, grid.comb)
        in_band = frequency_modes(looks, grid.comb, period, grid.is_shared, prior.delays, cache)

        at_pilots = in_band.in_band[..., grid.comb.indices].conj()
        values = at_pilots @ evidence.reshape(samples, -1, tones).mT
        values = values.reshape(samples, -1, antennas, symbols, windows).swapaxes(2, 3)
        energies = (squared_magnitudes(values).mean(axis=(3, 4)) * precisions[:, None]).sum(axis=2)
        total = _total_snr(energies, in_band.shares > 0, symbols, antennas * windows)
        powers = in_band.shares * total / (in_band.shares.sum(axis=1) * precisions.sum(axis=1))[:, None]

        in_beams = (beams.rows * xp.sqrt(beams.weights)[:, :, None])[:, None, None] @ values
        in_beams = double(in_beams).reshape(*values.shape[:3], -1)
        scatters = in_beams @ in_beams.conj().mT / windows
        in_time = grid.symbols.modes(scatters, beams.count, powers, precisions, prior.spread_weights)
        directions = beams.rows
        if antennas > MOST_BEAMS:  # the strongest of many directions may be noise alone
            directions = (directions * beams.is_clear[:, :, None])[:, -MOST_BEAMS:]
        link = cls(grid, precisions, in_band, in_time, powers, directions)
        return link, link._in_time(values * single(precisions)[:, None, :, None, None])

    @property
    def snrs(self) -> Reals:
        """The prior variance of the coefficients, with axes for their antennas and windows."""
        return self.in_time.snrs[..., None, None]

    @cached_property
    def _observed(self) -> tuple[Channels, Channels]:
        """The time modes and the frequency modes where the evidence lies."""
        grid = self.grid
        return self.in_time.in_slot[..., grid.symbols.indices], self.in_band.in_band[..., grid.comb.indices]

    @property
    def symbol_shares(self) -> Reals:
        """How each coefficient draws on the observed symbols, (sample, frequency mode, time mode, symbol)."""
        return squared_magnitudes(self._observed[0]) * single(self.precisions)[:, None, None]

    def project(self, values: Channels) -> Channels:
        """The adjoint of `at_pilots`: coefficients from `values` (sample, antenna, symbol, window, tone)."""
        modes = self._observed[1].conj() @ values.reshape(len(values), -1, values.shape[4]).mT
        return self._in_time(modes.reshape(*modes.shape[:2], *values.shape[1:4]).swapaxes(2, 3))

    def _in_time(self, values: Channels) -> Channels:
        """From (sample, frequency mode, symbol, antenna, window)."""
        projected = self._observed[0].conj() @ values.reshape(*values.shape[:3], -1)
        return projected.reshape(*projected.shape[:3], *values.shape[3:])

    def at_pilots(self, coefficients: Channels) -> Channels:
        """The channel where the evidence lies, (sample, antenna, symbol, window, tone)."""
        return _summed(coefficients, *self._observed)

    def everywhere(self, coefficients: Channels) -> Channels:
        """The channel on the whole slot, (sample, antenna, symbol, window, subcarrier)."""
        return _summed(coefficients, self.in_time.in_slot, self.in_band.in_band)

    def errors(self, variances: Reals) -> Reals:
        """The same for the coefficients' error `variances`, plus the power that no mode carries."""
        xp = library_of(variances)
        samples, modes, _, antennas, windows = variances.shape
        over_time = squared_magnitudes(self.in_time.in_slot).mT @ variances.reshape(*variances.shape[:3], -1)
        over_time += self.in_time.missed[..., None]
        power = single(self.powers.sum(axis=1) / len(self.grid.comb.tones))[:, None, None, None]
        factors = xp.concatenate([over_time, xp.broadcast_to(power, over_time[:, :1].shape)], axis=1)
        shapes = [squared_magnitudes(self.in_band.in_band), self.in_band.missed[:, None]]
        factors = factors.reshape(samples, modes + 1, -1, antennas, windows).swapaxes(2, 3)
        errors = factors.reshape(samples, modes + 1, -1).mT @ (
            xp.concatenate(shapes, axis=1) * self.grid.comb.caution
        )
        return errors.reshape(samples, antennas, -1, windows, errors.shape[2])  # type: ignore[no-any-return]


def _total_snr(energies: Reals, is_mode: Mask, symbols: int, looks: int) -> Reals:
    """A link's power over the noise, summed over its modes and its symbols, (sample, 1).

    Each mode's `energies` (sample, mode) are summed over the symbols, and are a mean over so many `looks`.
    """
    xp, values = library_of(energies), double(symbols * is_mode.sum(axis=1, keepdims=True))
    error = (values / looks) ** 0.5
    excess = xp.maximum(energies.sum(axis=1, keepdims=True) - values, 0) / error
    return error * xp.maximum(excess**5 / (excess**4 + DOUBTED_ERRORS**4), LEAST_ERRORS)  # type: ignore[no-any-return]


def _summed(coefficients: Channels, over_time: Channels, over_band: Channels) -> Channels:
    samples, modes, _, antennas, windows = coefficients.shape
    courses = over_time.mT @ coefficients.reshape(*coefficients.shape[:3], -1)
    courses = (
        courses.reshape(samples, modes, -1, antennas, windows).swapaxes(2, 3).reshape(samples, modes, -1)
    )
    return (courses.mT @ over_band).reshape(samples, antennas, -1, windows, over_band.shape[2])
