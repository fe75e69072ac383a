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
    is_complex,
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
from chanest.estimation.mixture.basis import Basis, MirrorBasis
from chanest.estimation.receiver.spectrum import covariances, factor_of, refined
from chanest.geometry import ArrayLayout, steering
from chanest.types import Channels, Indices, Mask, Reals

OVERSAMPLING = 3
EXTRA_POINTS = 32
SHAPES = 8
FOLDED = 0.5
EXTRAPOLATION = 1.2
CLEAR_ERRORS = 12.0
HIDDEN = 1.0
SITE_WEIGHT, GENERIC_TIMING, SITE_TIMING, LATE_SHARE = 0.9, 0.008, 0.05, 0.1
USUAL_DECAY = 0.015
EARLY_SHARE = 0.3
"""Of the pilots' alias period, the share that lies before a link's mean delay. Profiles decay late."""
STEPS, SPARSITY = 4, 2.0
WEAKEST_MODE = 0.2
"""Relative to the noise. A weaker mode would get a gain of about this, and is left out."""
RANGE_LEVEL = 0.1
RANGE_MARGIN = 0.5
STRAY_NATS = 8.0
TAPER = 7.0
WIDTH_STEP = 1.2


class Comb:
    """The subcarriers `tones` of a window of `width`.

    Its grid of delays covers one period of the finest comb that holds them.
    """

    def __init__(self, tones: Indices, width: int, xp: Library) -> None:
        self.tones, self.width, self.xp = tones, width, xp
        self.stride = max(int(np.gcd.reduce(np.diff(tones))), 1)
        self.steps = steps = (tones - tones[0]) // self.stride
        self.span = int(steps[-1]) + 1
        # To reach beyond its pilots, a profile needs a finer grid than they resolve.
        self.points = scipy.fft.next_fast_len(
            OVERSAMPLING * max(min(width // self.stride, 3 * self.span), self.span) + EXTRA_POINTS
        )
        self.fewest_points = scipy.fft.next_fast_len(self.span)
        self._steps = None if self.span == len(tones) else moved_to(xp, steps)
        taper = np.kaiser(self.span + 2, TAPER)[1 + steps]
        self.taper = moved_to(xp, single(taper / np.sqrt(np.mean(taper**2))))
        self.distances = moved_to(xp, np.arange(width) - (tones[0] + tones[-1]) / 2)
        self.indices = moved_to(xp, tones)
        beyond = np.maximum(tones[0] - np.arange(width), np.arange(width) - tones[-1]) - self.stride
        self.caution = moved_to(
            xp, single(1 + EXTRAPOLATION * np.clip(10 * beyond / (self.span * self.stride), 0, 1))
        )
        self.turns = moved_to(xp, np.exp(2j * np.pi * np.arange(self.points) / self.points))
        self.nbytes = 4 * self.turns.nbytes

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


@dataclass(frozen=True, eq=False)
class SiteDelays:
    """What a site knows of its links' delays.

    Attributes:
        mean: Their mean delay.
        delays, powers: Its delay profiles on a grid, (delay,) and (profile, delay). None if it has none.
        weights: How common each profile is.
    """

    mean: float = 0.0
    delays: Reals | None = None
    powers: Reals | None = None
    weights: Reals | None = None


class Shapes:
    """The profiles from which a link's own starts, on the grid of `comb`: decaying ones, and the site's.

    Attributes:
        transforms: Their Fourier transforms, (shape, frequency).
        blurred: Their expected periodograms, (shape, delay).
        log_priors: Of each shape at each shift. Most links come within a small offset of their usual timing.
    """

    def __init__(self, comb: Comb, site: SiteDelays) -> None:
        grid, scale = scipy.fft.fftfreq(comb.points), comb.points * comb.stride
        decays = np.geomspace(min(0.03 / comb.span, 0.002), 0.3, SHAPES)
        shapes = np.exp(-(grid % 1) / decays[:, None]) + np.exp(-8 * (-grid % 1) / decays[:, None]) * (
            grid != 0
        )
        weights, widths = (
            1 / (1 + (decays / comb.stride / USUAL_DECAY) ** 2),
            np.full(SHAPES, GENERIC_TIMING * comb.stride),
        )
        weights /= weights.sum()
        if site.delays is not None and site.powers is not None and site.weights is not None:
            below, part = np.divmod(site.delays * scale, 1)
            places = np.r_[below, below + 1].astype(int) % comb.points
            own = [
                np.bincount(places, np.r_[(1 - part) * each, part * each], comb.points)
                for each in site.powers
            ]
            shapes, weights = (
                np.vstack([shapes, own]),
                np.r_[(1 - SITE_WEIGHT) * weights, SITE_WEIGHT * site.weights],
            )
            widths = np.r_[widths, np.full(len(own), SITE_TIMING / comb.span)]
        shifts = 1 / (1 + (grid / widths[:, None]) ** 2)
        shifts = (1 - LATE_SHARE) * shifts / shifts.sum(axis=1, keepdims=True) + LATE_SHARE / comb.points
        transforms = scipy.fft.rfft(shapes / shapes.sum(axis=1, keepdims=True))
        kernel = squared_magnitudes(scipy.fft.fft(np.bincount(comb.steps), comb.points)) / len(comb.tones)
        blurred = scipy.fft.irfft(transforms * scipy.fft.rfft(kernel), comb.points).clip(0)
        self.transforms, self.blurred, self.log_priors = (
            moved_to(comb.xp, each) for each in (transforms, blurred, np.log(weights[:, None] * shifts))
        )
        tapered = squared_magnitudes(scipy.fft.fft(np.bincount(comb.steps, on_host(comb.taper)), comb.points))
        self.taper_transform = moved_to(comb.xp, scipy.fft.rfft(tapered / len(comb.tones)))
        self.nbytes = 3 * blurred.nbytes


class Subspace:
    """What the waves of `count` neighbouring delays around zero span at the pilots of `comb`.

    Attributes:
        basis: Orthonormal, (dimension, tone).
        waves: The delays' waves in that basis, real if the tones are symmetric, (dimension, delay).
        in_band: The same waves on every subcarrier, (delay, subcarrier).
    """

    def __init__(self, comb: Comb, count: int) -> None:
        delays = (np.arange(count) - (count - 1) / 2) / (comb.points * comb.stride)
        is_symmetric, distances = np.ptp(comb.tones + comb.tones[::-1]) == 0, on_host(comb.distances)
        mirror = (MirrorBasis if is_symmetric else Basis)(ArrayLayout(1, len(comb.tones)))
        at_pilots = mirror.forward(steering(distances[comb.tones], -delays))  # (delay, tone)
        at_pilots = at_pilots.real if is_symmetric else at_pilots
        # A few of the waves span them all, and one product with all makes that basis accurate.
        rank = min(math.ceil(count * comb.span / comb.points + 1.5 * math.log(count) + 4), *at_pilots.shape)
        probes = np.random.default_rng(0).standard_normal((rank, count))
        basis = np.linalg.qr((probes @ at_pilots).T)[0]
        self.basis = moved_to(comb.xp, single(mirror.backward(basis.T + 0j)))
        self.waves = moved_to(comb.xp, np.ascontiguousarray((at_pilots @ basis.conj()).T))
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
    looks: Looks, comb: Comb, period: float, is_shared: bool, site: SiteDelays, cache: Cache
) -> FrequencyModes:
    """Fit each link's delay profile.

    Args:
        looks: Of the links.
        comb: Their pilots.
        period: Delays that differ by this much look alike at the pilots.
        is_shared: Whether other layers lie at those distances, so that each must keep to its own range.
        site: The prior.
        cache: For the shapes and the subspaces.
    """
    xp, scale = comb.xp, comb.points * comb.stride
    length = min(max(round(period * scale), 1), comb.points)
    steps, shapes = xp.arange(length), cache.get(("shapes", comb, site), partial(Shapes, comb, site))
    is_allowed = xp.ones(comb.points)
    if is_shared:
        earliest = round(site.mean * scale - EARLY_SHARE * length)
        is_allowed = 1.0 * ((xp.arange(comb.points) - earliest) % comb.points < length)
    smooth, strays = _starting_profiles(looks, comb, shapes, is_allowed)
    if not is_shared:
        earliest = _period_starts(smooth, comb, site.mean * scale)[:, None]
    places = xp.broadcast_to(earliest + steps, (len(smooth), length))
    smooth, strays, tapered = (
        xp.take_along_axis(each, places % comb.points, 1) for each in (smooth, strays, looks.tapered)
    )
    # From a low floor, paths that nothing foresaw can grow.
    floors = 1e-4 * xp.minimum(smooth.sum(axis=1, keepdims=True), 30) / comb.points + 1e-30
    profiles = xp.maximum(xp.maximum(smooth, strays), floors)

    first, end = _range(profiles, strays > 0, tapered, looks.count, comb)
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
    # A profile that still has power at the period's ends is folded back, and between the pilots that is wrong.
    folded = FOLDED * profiles[:, -(-7 * length // 8) - 1 :].sum(axis=1) / profiles.sum(axis=1)
    off_comb = (xp.arange(comb.width) - int(comb.tones[0])) % comb.stride > 0
    modes.missed[:] += single(2 * folded[:, None] * off_comb)
    return modes


def _starting_profiles(looks: Looks, comb: Comb, shapes: Shapes, is_allowed: Reals) -> tuple[Reals, Reals]:
    """The posterior mean, and the power at stray delays that it does not foresee, (sample, delay). The likelihood is Whittle's, for all shifts by FFT."""
    xp, tones, points = comb.xp, len(comb.tones), comb.points
    fft = scipy.fft if xp is np else xp.fft
    excess = (comb.periodogram(looks.values).sum(axis=1) - 1) * is_allowed
    power = xp.maximum(excess.mean(axis=1, keepdims=True), (tones * looks.count) ** -0.5)
    expected = power[:, :, None] * shapes.blurred + 1
    fits = fft.irfft(fft.rfft(1 / expected).conj() * fft.rfft(excess + 1)[:, None], points)
    scores = -(looks.count * tones / points)[:, :, None] * (
        fits + xp.log(expected).sum(axis=2, keepdims=True)
    )
    scores += shapes.log_priors + 1e30 * (is_allowed - 1)
    posterior = softmax(scores.reshape(len(scores), -1)).reshape(scores.shape)
    transform = power * (fft.rfft(posterior) * shapes.transforms).sum(axis=1)
    smooth, foreseen = fft.irfft(transform, points), fft.irfft(transform * shapes.taper_transform, points)

    strays = xp.maximum(looks.tapered - _threshold(looks.count) * (1 + xp.maximum(foreseen, 0)), 0) / points
    return xp.maximum(smooth, 0), strays


def _period_starts(profiles: Reals, comb: Comb, site_delay: float) -> Indices:
    """Where each link's alias period begins, in points of the grid.

    It is cut where the profile is weakest. Of the periods that this leaves, the one nearest the site's counts.
    """
    xp, points = comb.xp, comb.points
    centres = xp.angle((profiles + 0j) @ comb.turns) * (points / (2 * np.pi)) - site_delay
    centres = xp.asarray(xp.round((centres + 0.5 * points) % points - 0.5 * points + site_delay), xp.int64)
    before = xp.arange(points // 2 + 1)[points // 16 :]
    levels = xp.take_along_axis(profiles, (centres[:, None] - before) % points, 1)
    ties = 1e-7 * xp.amax(profiles, axis=1, keepdims=True) * abs(before / points - EARLY_SHARE)
    return centres - before[(levels + ties).argmin(axis=1)]  # type: ignore[no-any-return]


def _range(
    profiles: Reals, is_stray: Mask, tapered: Reals, count: Reals, comb: Comb
) -> tuple[Indices, Indices]:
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
    is_needed = (is_shown & is_expected) | is_stray | (steps == peak)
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
    # For real waves, the real and the imaginary part are two looks.
    parts = double(centred.mT if is_complex(waves) else real_parts(centred.mT))
    clearness = count * len(comb.tones) * profiles.sum(axis=1, keepdims=True) ** 2 / CLEAR_ERRORS**2
    start, parts = profiles, parts if parts.shape[2] <= len(waves) else factor_of(parts @ parts.conj().mT)
    profiles = refined(
        start, waves, subspace.identity, parts, count * clearness / (1 + clearness), STEPS, SPARSITY
    )

    powers, rotation = xp.linalg.eigh(covariances(profiles, waves))
    is_kept = powers >= xp.minimum(powers[:, -1:], WEAKEST_MODE)
    rank = int(is_kept.sum(axis=1).max())
    powers, rotation, is_kept = powers[:, -rank:], rotation[:, :, -rank:], is_kept[:, -rank:]
    weights = (
        (rotation.mT @ waves.conj()) * profiles[:, None] * (is_kept / xp.maximum(powers, 1e-30))[:, :, None]
    )
    in_band = times(single(weights), subspace.in_band) * turns
    total = profiles.sum(axis=1, keepdims=True)
    # Where many modes only just stand over the noise, as many more lie just under it.
    hidden = HIDDEN * (is_kept * powers / (1 + powers) ** 2).sum(axis=1, keepdims=True) / len(comb.tones)
    shares = is_kept * powers / (total * len(comb.tones))
    carried = (single(shares * len(comb.tones))[:, None] @ squared_magnitudes(in_band))[:, 0]
    mean = (profiles * delays).sum(axis=1, keepdims=True) / total
    spread = ((profiles * (delays - mean) ** 2).sum(axis=1, keepdims=True) / total) ** 0.5
    return FrequencyModes(
        shares, in_band, xp.maximum(1 - carried - 1e-6, 0) + single(hidden / total), mean[:, 0], spread[:, 0]
    )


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
