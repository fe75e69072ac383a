"""From a link's evidence to its looks: its values along its own beams, from which its delays are learned."""

import math
from dataclasses import dataclass

from chanest.array_library import double, library_of, squared_magnitudes
from chanest.estimation.receiver.comb import Comb
from chanest.types import Channels, Mask, Reals

MOST_TIME_LOOKS = 2
"""Of a link's strongest directions over the symbols, so many give its looks."""
DIFFUSE_SHARE = 0.15
"""A white floor of up to this share of a look's power may be its own late paths. From twice that, the look is
taken for interference."""
FLOOR_SCATTER = 7.0
"""Over the root of the number of pilots: how far the logarithm of a measured floor may stray by chance."""
LOUD_SHARES = 0.6, 0.33
"""A floor counts as interference once it strays upward by this share of `FLOOR_SCATTER`. The first is for one
symbol, where the floor may be late paths, and the second for several. Missing a neighbour on two resource
blocks costs 7 dB, and a false alarm far less."""
SITE_PULL = 10.0
"""How strongly a faint link's beams lean toward its site's. It gains 0.7 dB on 4 PRBs at −10 dB."""
AMPLE_SNR = 5.0
"""Over the symbols, all beams of this SNR or more count alike. A flat channel's weaker beams hold its change,
so favouring the strongest would understate its speed."""
LEAN = 1.5
"""A look counts once its SNR passes so many times what the strongest direction of noise would show."""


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
class Looks:
    """Rows at the pilots whose summed outer products are a link's covariance plus white noise of variance 1.

    Attributes:
        values: (sample, look, tone).
        tapered: Their summed periodogram under a taper, which leaks little, (sample, delay).
        count: How many independent looks of equal weight they are worth, (sample, 1).
        focus: How much higher the SNR is in the link's best direction than in these rows, (sample, 1).
    """

    values: Channels
    tapered: Reals
    count: Reals
    focus: Reals


@dataclass(frozen=True, eq=False)
class Beams:
    """A link's directions over the antennas, weakest first.

    Attributes:
        rows: Each one, conjugated, (sample, beam, antenna).
        weights: What each counts for the link's Doppler spectra, (sample, beam). They sum to 1.
        count: How many independent looks they are worth there, (sample, 1).
        is_clear: Which of them stand out from the noise, (sample, beam).
    """

    rows: Channels
    weights: Reals
    count: Reals
    is_clear: Mask


def looks_of(white: Channels, first: FirstRound | None, site: Channels, comb: Comb) -> tuple[Beams, Looks]:
    """The link's beams, and its looks along them, from evidence in noise of unit variance.

    A look counts by the root of its SNR. The power that no look shows clearly is spread over the beams as
    the `site`'s covariance spreads it. So a large array sees paths that are faint in every one direction.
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
    over_time = xp.sqrt(snrs / (AMPLE_SNR + snrs)).sum(axis=2)
    count = double(windows / (weights.sum(axis=2) ** 2).sum(axis=1, keepdims=True))
    return Beams(beams, over_time / over_time.sum(axis=1, keepdims=True), count, is_clear), summary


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
