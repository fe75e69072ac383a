"""A link's delay profile, and the frequency modes that follow from it.

1. The profile starts as the posterior mean over a few decaying shapes and every shift of each. The shift is
   the timing offset. Delays that stand out in the periodogram are added, wherever they lie.
2. Sparse Bayesian steps sharpen it. They work in the few dimensions that the profile's range of delays spans,
   where, for pilots that are symmetric about their centre, every matrix is real.
3. The eigenvectors of its covariance at the pilots are the modes. The same profile carries each of them to
   the subcarriers between and beyond.
"""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.special

from chanest.array_library import (
    Library,
    double,
    library_of,
    moved_to,
    on_host,
    phasors,
    real_parts,
    single,
    softmax,
    squared_magnitudes,
    times,
)
from chanest.cache import Cache
from chanest.estimation.mixture.basis import MirrorBasis
from chanest.estimation.receiver.spectrum import covariances, refined
from chanest.geometry import ArrayLayout, steering
from chanest.types import Channels, Indices, Reals

OVERSAMPLING = 3
SHAPES = 8
EARLY_SHARE = 0.3
"""Of the pilots' alias period, the share that lies before a link's mean delay. Profiles decay late."""
STEPS, SPARSITY = 3, 2.0
WEAKEST_MODE = 0.2
"""Relative to the noise. A weaker mode would get a gain of about this, and is left out."""
RANGE_LEVEL = 0.1
RANGE_MARGIN = 0.5
STRAY_NATS = 8.0
TAPER = 7.0
WIDTH_STEP = 1.2


class Comb:
    """The subcarriers `tones` of a window of `width`, which are symmetric about their centre.

    Its grid of delays covers one period of the finest comb that holds them.
    """

    def __init__(self, tones: Indices, width: int, xp: Library) -> None:
        self.tones, self.width, self.xp = tones, width, xp
        self.stride = max(int(np.gcd.reduce(np.diff(tones))), 1)
        steps = (tones - tones[0]) // self.stride
        self.span = int(steps[-1]) + 1
        self.points = scipy.fft.next_fast_len(OVERSAMPLING * self.span)
        self.fewest_points = scipy.fft.next_fast_len(self.span)
        self._steps = None if self.span == len(tones) else moved_to(xp, steps)
        taper = np.kaiser(self.span + 2, TAPER)[1 + steps]
        self.taper = moved_to(xp, single(taper / np.sqrt(np.mean(taper**2))))
        self.distances = moved_to(xp, np.arange(width) - (tones[0] + tones[-1]) / 2)
        self.indices = moved_to(xp, tones)

        grid = scipy.fft.fftfreq(self.points)
        decays = np.geomspace(min(0.03 / self.span, 0.01), 0.3, SHAPES)[:, None]
        shapes = np.exp(-(grid % 1) / decays) + np.exp(-8 * (-grid % 1) / decays) * (grid != 0)
        shapes = scipy.fft.rfft(shapes / shapes.sum(axis=1, keepdims=True))
        kernel = squared_magnitudes(scipy.fft.fft(np.bincount(steps), self.points)) / len(tones)
        blurred = scipy.fft.irfft(shapes * scipy.fft.rfft(kernel), self.points).clip(0)
        self.shapes, self.blurred_shapes = moved_to(xp, shapes), moved_to(xp, blurred)
        self.decays, self.turns = moved_to(xp, decays[:, 0]), moved_to(xp, np.exp(2j * np.pi * grid))
        self.nbytes = 3 * shapes.nbytes

    def periodogram(self, values: Channels, points: int | None = None) -> Reals:
        """Of `values` (..., tone), at `points` delays. White noise of unit variance gives 1 on average."""
        if self._steps is not None:
            filled = self.xp.zeros((*values.shape[:-1], self.span), values.dtype)
            filled[..., self._steps] = values
            values = filled
        points = points or self.points
        fft = scipy.fft if self.xp is np else self.xp.fft
        return squared_magnitudes(fft.ifft(values, points)) * (points**2 / len(self.tones))

    def floor(self, powers: Reals, averaged: int) -> Reals:
        """The white floor under periodograms (..., delay), each a mean of so many: from the lower quartile."""
        quartile: Reals = self.xp.sort(powers)[..., powers.shape[-1] // 4] / _lower_quartile(averaged)
        return quartile


@cache
def _lower_quartile(averaged: int) -> float:
    return float(scipy.special.gammaincinv(averaged, 0.25) / averaged)


class Subspace:
    """What the waves of `count` neighbouring delays around zero span at the pilots of `comb`.

    Attributes:
        basis: Orthonormal, (dimension, tone).
        waves: The delays' waves in that basis, where they are real, (dimension, delay).
        in_band: The same waves on every subcarrier, (delay, subcarrier).
    """

    def __init__(self, comb: Comb, count: int) -> None:
        delays = (np.arange(count) - (count - 1) / 2) / (comb.points * comb.stride)
        mirror, distances = MirrorBasis(ArrayLayout(1, len(comb.tones))), on_host(comb.distances)
        at_pilots = mirror.forward(steering(distances[comb.tones], -delays)).real  # (delay, tone)
        # A few of the waves span them all, and one product with all makes that basis accurate.
        rank = min(math.ceil(count * comb.span / comb.points + 1.5 * math.log(count) + 4), *at_pilots.shape)
        probes = np.random.default_rng(0).standard_normal((rank, count))
        basis = np.linalg.qr((probes @ at_pilots).T)[0]
        self.basis = moved_to(comb.xp, single(mirror.backward(basis.T + 0j)))
        self.waves = moved_to(comb.xp, np.ascontiguousarray((at_pilots @ basis).T))
        self.in_band = moved_to(comb.xp, steering(distances, -delays, single_precision=True))
        self.identity = comb.xp.eye(rank)
        self.nbytes = self.basis.nbytes + self.waves.nbytes + self.in_band.nbytes


class Looks(NamedTuple):
    """Rows at the pilots whose summed outer products are a link's covariance plus white noise of variance 1.

    Attributes:
        values: (sample, look, tone).
        tapered: Their summed periodogram under a taper, which leaks little, (sample, delay).
        count: How many independent looks of equal weight they are worth, (sample, 1).
    """

    values: Channels
    tapered: Reals
    count: Reals


@dataclass(frozen=True, eq=False)
class FrequencyModes:
    """Each link's modes, weakest first. Links that have fewer than the others start with modes of no power.

    Attributes:
        shares: Of the link's power at the pilots, (sample, mode).
        in_band: Each mode on every subcarrier, (sample, mode, subcarrier). Orthonormal at the pilots.
        missed: The share of the power that no mode carries, (sample, subcarrier).
        mean_delay, delay_spread: Of the profile, (sample,).
    """

    shares: Reals
    in_band: Channels
    missed: Reals
    mean_delay: Reals
    delay_spread: Reals


def frequency_modes(
    looks: Looks, comb: Comb, period: float, is_shared: bool, site_delay: float, cache: Cache
) -> FrequencyModes:
    """Fit each link's delay profile.

    Args:
        looks: Of the links.
        comb: Their pilots.
        period: Delays that differ by this much look alike at the pilots.
        is_shared: Whether other layers lie at those distances, so that each must keep to its own range.
        site_delay: Where the site's links usually have their mean delay.
        cache: For the subspaces.
    """
    xp, scale = comb.xp, comb.points * comb.stride
    length = min(max(round(period * scale), 1), comb.points)
    steps = xp.arange(length)
    is_allowed = xp.ones(comb.points)
    if is_shared:
        earliest = round(site_delay * scale - EARLY_SHARE * length)
        is_allowed = 1.0 * ((xp.arange(comb.points) - earliest) % comb.points < length)
    profiles, decays = _starting_profiles(looks, comb, is_allowed)
    if not is_shared:  # one period around the link's own delay, of which the alias nearest the site's counts
        centres = xp.angle((profiles + 0j) @ comb.turns) * (comb.points / (2 * np.pi)) - site_delay * scale
        centres = (centres + 0.5 * length) % length - 0.5 * length + site_delay * scale
        earliest = xp.asarray(xp.round(centres - EARLY_SHARE * length), xp.int64)[:, None]
    places = xp.broadcast_to(earliest + steps, (len(profiles), length))
    profiles = xp.take_along_axis(profiles, places % comb.points, 1)

    first, end = _range(
        profiles, xp.take_along_axis(looks.tapered, places % comb.points, 1), looks.count, comb
    )
    ladder = np.ceil(np.log(on_host(end - first) + 2 * OVERSAMPLING) / math.log(WIDTH_STEP))
    counts = np.minimum(np.ceil(WIDTH_STEP**ladder), length).astype(int)
    parts = []
    for count in np.unique(counts).tolist():
        rows = moved_to(xp, np.flatnonzero(counts == count))
        starts = xp.minimum(xp.maximum((first[rows] + end[rows] - count) // 2, 0), length - count)
        chosen = starts[:, None] + steps[:count]
        subspace = cache.get(("subspace", comb, count), partial(Subspace, comb, count))
        own = looks.values[rows], looks.count[rows], profiles[rows[:, None], chosen]
        parts.append((rows, _modes(*own, double(places[rows[:, None], chosen]) / scale, comb, subspace)))
    modes = _joined(parts, len(profiles))
    # A profile that outlasts the period is folded back, and between the pilots that part is wrong.
    folded = xp.exp(-(1 - EARLY_SHARE) * length / comb.points / decays)
    off_comb = (xp.arange(comb.width) - int(comb.tones[0])) % comb.stride > 0
    modes.missed[:] += single(2 * folded[:, None] * off_comb)
    return modes


def _starting_profiles(looks: Looks, comb: Comb, is_allowed: Reals) -> tuple[Reals, Reals]:
    """(sample, delay), and the mean decay of their shapes. The likelihood is Whittle's, for all shifts by FFT."""
    xp, tones, points = comb.xp, len(comb.tones), comb.points
    fft = scipy.fft if xp is np else xp.fft
    excess = (comb.periodogram(looks.values).sum(axis=1) - 1) * is_allowed
    power = xp.maximum(excess.mean(axis=1, keepdims=True), (tones * looks.count) ** -0.5)
    expected = power[:, :, None] * comb.blurred_shapes + 1
    fits = fft.irfft(fft.rfft(1 / expected).conj() * fft.rfft(excess + 1)[:, None], points)
    scores = -(looks.count * tones / points)[:, :, None] * (
        fits + xp.log(expected).sum(axis=2, keepdims=True)
    )
    scores += 1e30 * (is_allowed - 1)
    posterior = softmax(scores.reshape(len(scores), -1)).reshape(scores.shape)
    profiles = power * fft.irfft((fft.rfft(posterior) * comb.shapes).sum(axis=1), points)

    strays = xp.maximum(looks.tapered - _threshold(looks.count), 0) / points
    profiles = xp.maximum(xp.maximum(profiles, strays), 1e-4 * xp.minimum(power, 30) / points)
    return profiles * is_allowed, posterior.sum(axis=2) @ comb.decays


def _range(profiles: Reals, tapered: Reals, count: Reals, comb: Comb) -> tuple[Indices, Indices]:
    """The first delay that each link needs, and the one after its last.

    A shape decays for ever, so it counts only as far from its peak as the periodogram still shows power.
    """
    xp, steps = comb.xp, comb.xp.arange(profiles.shape[1])
    peak = profiles.argmax(axis=1)[:, None]
    sums = (xp.minimum(tapered, 1e3) - 1 - RANGE_MARGIN * count**-0.5).cumsum(axis=1)
    low, high = (
        xp.where(steps <= peak, sums, 1e30).argmin(axis=1),
        xp.where(steps >= peak, sums, -1e30).argmax(axis=1),
    )
    is_shown = (steps >= low[:, None] - OVERSAMPLING) & (steps <= high[:, None] + OVERSAMPLING)
    is_expected = profiles * (comb.points * len(comb.tones) / comb.span) >= RANGE_LEVEL
    is_needed = (is_shown & is_expected) | (tapered > _threshold(count)) | (steps == peak)
    return xp.amin(xp.where(is_needed, steps, len(steps)), axis=1), xp.amax(is_needed * steps, axis=1) + 1


def _threshold(count: Reals) -> Reals:
    """Noise alone lifts a mean of `count` periodograms over this with a probability near exp(−STRAY_NATS)."""
    return 1 + (2 * STRAY_NATS / count) ** 0.5 + 0.8 * STRAY_NATS / count


def _modes(
    looks: Channels, count: Reals, profiles: Reals, delays: Reals, comb: Comb, subspace: Subspace
) -> FrequencyModes:
    """For links whose `profiles` lie at these `delays`, (sample, delay), which `subspace` spans once centred."""
    xp, waves = comb.xp, subspace.waves
    turns = phasors(-delays.mean(axis=1, keepdims=True) * comb.distances)[:, None]
    centred = (looks * turns[..., comb.indices].conj()) @ subspace.basis.conj().T
    parts = double(real_parts(centred.mT))  # the real and the imaginary part are two looks
    profiles = refined(profiles, waves, subspace.identity, parts @ parts.mT, count, STEPS, SPARSITY)

    powers, rotation = xp.linalg.eigh(covariances(profiles, waves))
    is_kept = powers >= xp.minimum(powers[:, -1:], WEAKEST_MODE)
    rank = int(is_kept.sum(axis=1).max())
    powers, rotation, is_kept = powers[:, -rank:], rotation[:, :, -rank:], is_kept[:, -rank:]
    weights = (rotation.mT @ waves) * profiles[:, None] * (is_kept / xp.maximum(powers, 1e-30))[:, :, None]
    in_band = times(single(weights), subspace.in_band) * turns
    total = profiles.sum(axis=1, keepdims=True)
    shares = is_kept * powers / (total * len(comb.tones))
    carried = (single(shares * len(comb.tones))[:, None] @ squared_magnitudes(in_band))[:, 0]
    mean = (profiles * delays).sum(axis=1, keepdims=True) / total
    spread = ((profiles * (delays - mean) ** 2).sum(axis=1, keepdims=True) / total) ** 0.5
    return FrequencyModes(shares, in_band, xp.maximum(1 - carried - 1e-6, 0), mean[:, 0], spread[:, 0])


def _joined(parts: list[tuple[Indices, FrequencyModes]], samples: int) -> FrequencyModes:
    """The modes of groups of rows as one batch, padded with zeros to the largest number of modes."""
    if len(parts) == 1:
        return parts[0][1]
    xp, widest = library_of(parts[0][0]), max((modes for _, modes in parts), key=lambda m: m.shares.shape[1])
    joined = {name: xp.zeros((samples, *each.shape[1:]), each.dtype) for name, each in vars(widest).items()}
    for rows, modes in parts:
        for name, values in vars(modes).items():
            joined[name][(rows, slice(-values.shape[1], None)) if values.ndim > 1 else rows] = values
    return FrequencyModes(**joined)
