"""One layer's channel as a sum over modes: H = Σₘⱼ xₘⱼ ⊗ vₘⱼ ⊗ uₘ, over antennas, symbols and subcarriers.

The uₘ are the link's frequency modes, and the vₘⱼ the time modes of each. Projected on them, the evidence
gives each vector of antennas xₘⱼ in white noise of unit variance. Nothing larger than one axis's covariance
is ever formed. A wide band is cut into windows, which share their modes and have vectors of their own.

Coefficients are (sample, frequency mode, time mode, antenna, window).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from chanest.array_library import double, library_of, single, squared_magnitudes
from chanest.cache import Cache
from chanest.estimation.receiver.comb import Comb
from chanest.estimation.receiver.delay import FrequencyModes, frequency_modes
from chanest.estimation.receiver.doppler import TimeModes
from chanest.estimation.receiver.plan import LinkGrid
from chanest.estimation.receiver.profiles import Looks, SiteDelays
from chanest.types import Channels, Mask, Reals

MOST_TIME_LOOKS = 2
"""Of a link's strongest directions over the symbols, so many give its looks."""
MOST_BEAMS = 16
"""A link on more antennas is taken to lie in so many directions at most, when the noise is measured."""
DIFFUSE_SHARE = 0.15
"""A white floor of up to this share of a look's power may be its own late paths. From twice that, the look is
taken for interference."""
FLOOR_SCATTER = 7.0
"""Over the root of the number of pilots: how far the logarithm of a measured floor may stray by chance."""
LOUD_SHARES = 0.6, 0.33
"""A floor counts as interference from this share of that: with one symbol, where it may be late paths, and
with several. Missing a neighbour on two resource blocks costs 7 dB, and a false alarm far less."""
SITE_PULL = 10.0
"""How strongly a faint link's beams lean toward its site's. It gains 0.7 dB on 4 PRBs at −10 dB."""
LEAN = 1.5
"""A look counts once its SNR passes so many times what the strongest direction of noise would show."""


@dataclass(frozen=True, eq=False)
class SitePrior:
    """What a site says of its links, in the units of the request: their delays, and their speeds."""

    delays: SiteDelays
    spread_weights: Reals
    covariance: Channels


@dataclass(frozen=True, eq=False)
class FirstRound:
    """While the noise's colour is unknown, each direction's own is measured by its floor over the delays.

    Attributes:
        least_noise: How low it may be, relative to the level that the round assumes, (sample,).
        own_share: A floor of up to this share of the link's power may be the link itself.
    """

    least_noise: Reals
    own_share: float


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
        beams, weights, is_clear, looks = _looks(
            evidence * roots[:, None, :, None, None], first, prior.covariance, grid.comb
        )
        in_band = frequency_modes(looks, grid.comb, grid.period, grid.is_shared, prior.delays, cache)

        at_pilots = in_band.in_band[..., grid.comb.indices].conj()
        values = at_pilots @ evidence.reshape(samples, -1, tones).mT
        values = values.reshape(samples, -1, antennas, symbols, windows).swapaxes(2, 3)
        energies = (squared_magnitudes(values).mean(axis=(3, 4)) * precisions[:, None]).sum(axis=2)
        # The link's power is measured in its modes, each weighted as its Wiener filter would.
        total = (energies - symbols * (in_band.shares > 0)).sum(axis=1, keepdims=True)
        total = xp.maximum(total, 0.3 * (symbols / (antennas * windows)) ** 0.5)
        powers = in_band.shares * total / (in_band.shares.sum(axis=1) * precisions.sum(axis=1))[:, None]

        in_beams = double((beams * xp.sqrt(weights)[:, :, None])[:, None, None] @ values).reshape(
            *values.shape[:3], -1
        )
        count = double(windows / (weights**2).sum(axis=1, keepdims=True))
        scatters = in_beams @ in_beams.conj().mT / windows
        in_time = grid.symbols.modes(
            scatters, count, powers, precisions, prior.spread_weights, first is not None
        )
        if antennas > MOST_BEAMS:  # the strongest of many directions may be noise alone
            beams = (beams * is_clear[:, :, None])[:, -MOST_BEAMS:]
        link = cls(grid, precisions, in_band, in_time, powers, beams)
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


def _summed(coefficients: Channels, over_time: Channels, over_band: Channels) -> Channels:
    samples, modes, _, antennas, windows = coefficients.shape
    courses = over_time.mT @ coefficients.reshape(*coefficients.shape[:3], -1)
    courses = (
        courses.reshape(samples, modes, -1, antennas, windows).swapaxes(2, 3).reshape(samples, modes, -1)
    )
    return (courses.mT @ over_band).reshape(samples, antennas, -1, windows, over_band.shape[2])


def _looks(
    white: Channels, first: FirstRound | None, site: Channels, comb: Comb
) -> tuple[Channels, Reals, Mask, Looks]:
    """The link's beams, and its looks along them, from evidence in noise of unit variance.

    A look counts by the root of its SNR. The power that no look shows clearly is spread over the beams as
    the `site`'s covariance spreads it. So a large array sees paths that are faint in every one direction.

    Returns:
        The beams, (sample, beam, antenna), their weights, which sum to 1, which of them stand out from the
        noise, and the looks.
    """
    xp, (samples, antennas, symbols, windows, tones) = library_of(white), white.shape
    rows = white.reshape(samples, antennas, -1)
    beams = strongest(rows @ rows.conj().mT + SITE_PULL * rows.shape[2] ** 0.5 * site, antennas)
    looks: Channels = (beams @ rows).reshape(samples, antennas, symbols, -1)
    if symbols > 1:
        looks = strongest((looks @ looks.conj().mT).sum(axis=1), MOST_TIME_LOOKS)[:, None] @ looks

    energies = squared_magnitudes(looks).mean(axis=3)  # (sample, beam, direction over time)
    looks = looks.reshape(*energies.shape, windows, tones)
    tapered = comb.periodogram(looks * comb.taper).mean(axis=3)
    # The strongest of several directions holds more noise than its share (Marchenko and Pastur).
    aspect = (antennas + symbols - 2) / (windows * tones * symbols)
    lean, floors = LEAN * aspect**0.5 + aspect, xp.ones((samples, 1, 1), xp.float32)
    if first is not None:
        floors = _floors(tapered[:, :, 0], energies[:, :, 0], lean, first, comb, white.shape)
    excess = energies / floors - 1
    snrs = xp.maximum(excess - lean, 0)
    is_clear = (snrs.sum(axis=2) > 0) | (xp.arange(antennas) == antennas - 1)
    hidden = xp.maximum((excess - snrs).sum(axis=(1, 2)), (antennas / (windows * tones)) ** 0.5)
    snrs[:, :, -1] += hidden[:, None] * (((beams @ site) * beams.conj()).real.sum(axis=2) / antennas + 1e-6)
    weights = xp.sqrt(snrs) / xp.sqrt(snrs).sum(axis=(1, 2), keepdims=True)
    scales = (weights / floors).reshape(samples, 1, -1)
    summary = Looks(
        (looks * xp.sqrt(weights / floors / windows)[..., None, None]).reshape(samples, -1, tones),
        tapered=double((scales @ tapered.reshape(samples, scales.shape[2], -1))[:, 0]),
        count=double(windows / (weights**2).sum(axis=(1, 2)))[:, None],
        focus=double(xp.amax(snrs, axis=(1, 2)) / (weights * snrs).sum(axis=(1, 2)))[:, None],
    )
    return beams, weights.sum(axis=2), is_clear, summary


def _floors(
    tapered: Reals, energies: Reals, lean: float, first: FirstRound, comb: Comb, shape: tuple[int, ...]
) -> Reals:
    """The noise along each beam, (sample, beam, 1), from the periodogram and the energy of its weakest look.

    Paths last from symbol to symbol, and leave that look to the interference. If one beam clearly holds some,
    every beam that is not clearly quieter is taken to hold as much.
    """
    xp, (*_, symbols, windows, tones) = library_of(tapered), shape
    scatter = FLOOR_SCATTER / (windows * tones) ** 0.5
    floors = xp.maximum(comb.floor(tapered, windows), first.least_noise[:, None])
    paths, chance = first.own_share * energies, (1 + lean) * math.exp(scatter * LOUD_SHARES[symbols > 1])
    is_interference = (floors > 2 * paths) & (floors > chance)
    floors = xp.where(
        is_interference, xp.maximum(floors, energies), xp.maximum(floors - paths, xp.minimum(floors, 1))
    )
    loudest = xp.amax(floors, axis=1, keepdims=True)
    loudest = xp.where(loudest > chance, loudest, 1)
    return xp.where(xp.log(floors / loudest) < -scatter, floors, loudest)[:, :, None]  # type: ignore[no-any-return]


def strongest(grams: Channels, most: int) -> Channels:
    """The conjugated eigenvectors of the `most` largest eigenvalues, as rows."""
    vectors: Channels = library_of(grams).linalg.eigh(grams)[1][..., -most:].conj().mT
    return vectors
