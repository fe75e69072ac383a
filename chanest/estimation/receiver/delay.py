"""A link's delay profile, and the frequency modes that follow from it.

1. The profile starts as `profiles` has it.
2. Sparse Bayesian steps sharpen it. They work in the few dimensions that the profile's range of delays spans,
   where, for pilots that are symmetric about their centre, every matrix is real.
3. The eigenvectors of its covariance at the pilots are the modes. The same profile carries each of them to
   the subcarriers between and beyond.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from chanest.array_library import (
    double,
    is_complex,
    library_of,
    moved_to,
    on_host,
    phasors,
    real_parts,
    single,
    squared_magnitudes,
    times,
)
from chanest.cache import Cache
from chanest.estimation.receiver.comb import OVERSAMPLING, Comb, Subspace
from chanest.estimation.receiver.looks import Looks
from chanest.estimation.receiver.profiles import Shapes, SiteDelays, starting_profiles
from chanest.estimation.receiver.spectrum import covariances, factor_of, refined
from chanest.types import Channels, Indices, Mask, Reals

EARLY_SHARE = 0.3
"""Of the pilots' alias period, the share that lies before a link's mean delay. Profiles decay late."""
STEPS, SPARSITY = 4, 2.0
"""Of `spectrum.refined`. Two steps lose 0.3 dB on Sionna Bench's task, and one step 1.5 dB on 4 PRBs."""
CLEAR_ERRORS = 12.0
"""A link whose power is so many standard errors takes half of each step, and a fainter one less. That gains
up to 1.2 dB on a few resource blocks at −10 dB."""
WEAKEST_MODE = 0.2
"""Relative to the noise along the link's best beam. A weaker mode is left out, which costs nothing."""
RANGE_LEVEL, RANGE_MARGIN = 0.1, 0.35
"""A link's range of delays ends where its profile falls this far under the noise, or its periodogram no
longer exceeds the noise by this share. That halves the work at a high SNR."""
WIDTH_STEP = 1.2
"""Ranges are rounded up to powers of this, so that links share their subspaces and are solved together."""
FOLDED = 0.3
"""The power beyond the alias period, relative to that in its last eighth."""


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
    smooth, strays = starting_profiles(looks, comb, shapes, is_allowed)
    if not is_shared:
        earliest = _period_starts(smooth, comb, site)[:, None]
    places = xp.broadcast_to(earliest + steps, (len(smooth), length))
    smooth, strays, tapered = (
        xp.take_along_axis(each, places % comb.points, 1) for each in (smooth, strays, looks.tapered)
    )
    # From a low floor, paths that nothing foresaw can grow.
    floors = 1e-4 * xp.minimum(smooth.sum(axis=1, keepdims=True), 30) / comb.points + 1e-30
    profiles = xp.maximum(xp.maximum(smooth, strays), floors)

    first, end = _range(profiles, strays > 0, tapered, comb)
    ladder = np.ceil(np.log(on_host(end - first) + 2 * OVERSAMPLING) / math.log(WIDTH_STEP))
    counts = np.minimum(np.ceil(WIDTH_STEP**ladder), length).astype(int)
    parts = []
    for count in np.unique(counts).tolist():
        rows = moved_to(xp, np.flatnonzero(counts == count))
        starts = xp.minimum(xp.maximum((first[rows] + end[rows] - count) // 2, 0), length - count)
        chosen = starts[:, None] + steps[:count]
        subspace = cache.get(("subspace", comb, count), partial(Subspace, comb, count))
        own = looks.values[rows], looks.count[rows], looks.focus[rows], profiles[rows[:, None], chosen]
        parts.append((rows, _modes(*own, double(places[rows[:, None], chosen]) / scale, comb, subspace)))
    modes = _joined(parts, len(profiles))
    # A profile with power at the period's ends is folded back, and between the pilots that is wrong.
    folded = FOLDED * profiles[:, -(-7 * length // 8) - 1 :].sum(axis=1) / profiles.sum(axis=1)
    off_comb = (xp.arange(comb.width) - int(comb.tones[0])) % comb.stride > 0
    modes.missed[:] += single(2 * folded[:, None] * off_comb)
    return modes


def _period_starts(profiles: Reals, comb: Comb, site: SiteDelays) -> Indices:
    """Where each link's alias period begins, in points of the grid.

    It is cut where the profile is weakest. Of the periods that remain, the one nearest a usual timing counts.
    """
    xp, points, period = comb.xp, comb.points, 1 / comb.stride
    delays = xp.angle((profiles + 0j) @ comb.turns) * (period / (2 * np.pi))
    own, other = (
        delays + period * xp.round((usual - delays) / period) for usual in (site.mean, site.on_time)
    )
    delays = xp.where(site.strays(other, period) < site.strays(own, period), other, own)
    centres = xp.asarray(xp.round(delays * (points / period)), xp.int64)
    before = xp.arange(points // 2 + 1)[points // 16 :]
    levels = xp.take_along_axis(profiles, (centres[:, None] - before) % points, 1)
    ties = 1e-7 * xp.amax(profiles, axis=1, keepdims=True) * abs(before / points - EARLY_SHARE)
    return centres - before[(levels + ties).argmin(axis=1)]  # type: ignore[no-any-return]


def _range(profiles: Reals, is_stray: Mask, tapered: Reals, comb: Comb) -> tuple[Indices, Indices]:
    """The first delay that each link needs, and the one after its last.

    A shape decays for ever, so it counts only as far from its peak as the periodogram still shows power.
    """
    xp, steps = comb.xp, comb.xp.arange(profiles.shape[1])
    peak = profiles.argmax(axis=1)[:, None]
    sums = (xp.minimum(tapered, 1e3) - 1 - RANGE_MARGIN).cumsum(axis=1)
    low, high = (
        xp.where(steps <= peak, sums, 1e30).argmin(axis=1),
        xp.where(steps >= peak, sums, -1e30).argmax(axis=1),
    )
    is_shown = (steps >= low[:, None] - OVERSAMPLING) & (steps <= high[:, None] + OVERSAMPLING)
    is_expected = profiles * (comb.points * len(comb.tones) / comb.span) >= RANGE_LEVEL
    is_needed = (is_shown & is_expected) | is_stray | (steps == peak)
    return xp.amin(xp.where(is_needed, steps, len(steps)), axis=1), xp.amax(is_needed * steps, axis=1) + 1


def _modes(
    looks: Channels,
    count: Reals,
    focus: Reals,
    profiles: Reals,
    delays: Reals,
    comb: Comb,
    subspace: Subspace,
) -> FrequencyModes:
    """For `profiles` at these `delays`, (sample, delay), which `subspace` spans once centred."""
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
    is_kept = powers >= xp.minimum(powers[:, -1:], WEAKEST_MODE / focus)
    rank = int(is_kept.sum(axis=1).max())
    powers, rotation, is_kept = powers[:, -rank:], rotation[:, :, -rank:], is_kept[:, -rank:]
    weights = (
        (rotation.mT @ waves.conj()) * profiles[:, None] * (is_kept / xp.maximum(powers, 1e-30))[:, :, None]
    )
    in_band = times(single(weights), subspace.in_band) * turns
    total = profiles.sum(axis=1, keepdims=True)
    # Where many modes only just stand over the noise, as many more lie just under it.
    hidden = (is_kept * powers / (1 + focus * powers) ** 2).sum(axis=1, keepdims=True) / len(comb.tones)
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
