"""A second look at the tracks, with the whole route in view.

One snapshot says little about whether a few paths are a cluster, a stray or the fringe of another cluster. A
track's whole life says much more. Points are in typical spreads, as in the online pass.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.special import gammaln

from chanest.tracking.kpower_means import LEEWAY, SEPARATION
from chanest.tracking.labelled import Sightings, renumber, sum_by
from chanest.tracking.mcd import Space
from chanest.tracking.online import GATE, VARIANCE_RANGE, unbiased
from chanest.tracking.route import Route
from chanest.types import Array, Reals

_SMOOTHING = 4  # snapshots to each side
_TAIL_FREEDOM = 8.0  # of Student's law, which the paths of a cluster are taken to follow
_FRINGE = 7.0  # spreads, beyond which no path joins a cluster
_LEAST_VARIANCE = 0.4**2
_DOMINANT_SHARE = 0.3


@dataclass(frozen=True)
class _Courses:
    """Where each track is expected in every snapshot of its life, by snapshot."""

    tracks: Array
    snapshots: Array
    centres: Reals
    counts: Reals
    variances: Reals
    """(track, coordinate): in the term of each coordinate."""


def review(route: Route, space: Space, points: Reals, tracks: Array) -> Array:
    """(path,): `tracks` without those that were chance or part of another, and −1 for stray paths."""
    snapshots = route.snapshot_indices()
    tracks, stray_density = _drop_chance(route, space, points, tracks)
    for _ in range(2):
        if tracks.max() < 0:
            break
        tracks = _trim_ends(route, tracks, snapshots)
        courses = _courses(route, space, points, tracks)
        joined = _join(courses, tracks)
        if not np.array_equal(joined, tracks):
            courses = _courses(route, space, points, joined)
        tracks = _reassign(route, space, points, joined, courses, stray_density)
    return renumber(tracks)


def _drop_chance(route: Route, space: Space, points: Reals, tracks: Array) -> tuple[Array, float]:
    """Keep the tracks that gather more paths than strays would by chance, and those that dominate a snapshot.

    Also returns the strays per snapshot and unit volume. At first every path is taken for a stray.
    """
    sightings = Sightings.of(tracks, route.snapshot_indices())
    firsts, lasts = sightings.bounds()
    lives = sightings.snapshots[lasts] - sightings.snapshots[firsts] + 1
    paths = np.bincount(tracks)
    further = np.maximum(paths - 1, 1e-9)  # the first path only sets the place
    peaks = np.maximum.reduceat(sightings.total(route.shares), firsts)
    dimensions = len(space.terms)
    gate_volume = np.exp(dimensions / 2 * np.log(np.pi * GATE**2) - gammaln(dimensions / 2 + 1))
    widths = np.sqrt(12 * space.sum_terms(points.var(axis=0)))
    volume = max(np.prod(np.maximum(widths, GATE)), gate_volume)
    kept = peaks >= _DOMINANT_SHARE
    for _ in range(20):
        density = (paths[~kept].sum() + 1) / len(route) / volume
        expected = 3 * density * gate_volume * lives  # a gate that follows strays sweeps more than its volume
        # Chernoff's bound on the Poisson tail, against the number of tracks that had the chance.
        surprise = further * np.log(further / expected) - further + expected
        kept |= (paths >= 3) & (further > expected) & (surprise > np.log(len(paths)) + 3)
    if route.shares[kept[tracks]].sum() < len(route) / 2:
        # Nothing lasts, as with independent snapshots of few paths. Power is then the only evidence.
        kept |= peaks >= 0.01
    # Where all paths lie close together, the supposed strays are the clusters' own tails.
    density *= volume / max(np.prod(np.maximum(widths, 3 * _FRINGE)), volume)
    return renumber(np.where(kept[tracks], tracks, -1)), float(density)


def _trim_ends(route: Route, tracks: Array, snapshots: Array) -> Array:
    """Cut off the strays that a track met just before its cluster was born, or just after it died."""
    sightings = Sightings.of(tracks, snapshots)
    counts, shares = sightings.counts(), sightings.total(route.shares)
    kept = np.zeros(len(sightings), bool)
    for first, last in zip(*sightings.bounds(), strict=True):
        life = slice(first, last + 1)
        usual = counts[life] @ counts[life] / counts[life].sum()
        solid = np.flatnonzero((counts[life] > usual / 5) | (shares[life] > shares[life].mean() / 2))
        kept[first + solid[0] : first + solid[-1] + 1] = True
    trimmed = tracks.copy()
    trimmed[sightings.members[~kept[sightings.of_member]]] = -1
    return trimmed


def _courses(route: Route, space: Space, points: Reals, tracks: Array) -> _Courses:
    """Fit a line to each track's paths around every snapshot of its life, gaps included."""
    sightings = Sightings.of(tracks, route.snapshot_indices())
    firsts, lasts = sightings.bounds()
    lives = sightings.snapshots[lasts] - sightings.snapshots[firsts] + 1
    shifts = np.cumsum(lives) - lives - sightings.snapshots[firsts]
    owners, snapshots = (
        np.repeat(np.arange(len(lives)), lives),
        np.arange(lives.sum()) - np.repeat(shifts, lives),
    )
    seen = sightings.snapshots + shifts[sightings.tracks]
    counts, means = np.zeros(len(owners)), np.zeros((len(owners), points.shape[1]))
    counts[seen], means[seen] = sightings.counts(), sightings.mean(points, np.ones(len(points)))

    clock = route.clock()[snapshots]
    moments, sums = np.zeros((3, len(owners))), np.zeros((2, *means.shape))
    windows = np.zeros(len(owners))
    for shift in range(-_SMOOTHING, _SMOOTHING + 1):
        near = np.clip(np.arange(len(owners)) + shift, 0, len(owners) - 1)
        window = ((owners[near] == owners) & (snapshots[near] == snapshots + shift)) * (
            _SMOOTHING + 1.0 - abs(shift)
        )
        terms = window * counts[near] * (clock[near] - clock) ** np.arange(3)[:, None]
        moments, sums, windows = moments + terms, sums + terms[:2, :, None] * means[near], windows + window
    moments[2] += 0.1 * moments[0]  # holds the slope at 0 where one sighting is all there is
    found = moments[0] > 0
    determinant = np.where(found, moments[0] * moments[2] - moments[1] ** 2, 1.0)
    centres = (moments[2, :, None] * sums[0] - moments[1, :, None] * sums[1]) / determinant[:, None]

    scatters = space.sum_terms(sum_by(sightings.tracks, sightings.scatter(points, centres[seen])))
    variances = (scatters + 10) / (np.bincount(tracks[sightings.members])[:, None] + 10)
    centroids, freedoms = sightings.mean(points, route.shares), counts[seen, None] - 1
    weighted = space.sum_terms(unbiased(*sightings.power_variances(points, route.shares, centroids)))
    weighted = sum_by(sightings.tracks, freedoms * weighted) / (sum_by(sightings.tracks, freedoms) + 1)
    variances = np.clip(variances, _LEAST_VARIANCE, LEEWAY * np.clip(weighted, *VARIANCE_RANGE))[
        :, space.term_of
    ]
    order = np.flatnonzero(found)[np.argsort(snapshots[found], kind="stable")]
    return _Courses(owners[order], snapshots[order], centres[order], (moments[0] / windows)[order], variances)


def _join(courses: _Courses, tracks: Array) -> Array:
    """Make a track part of a larger one from which it is not separate over the time that they share."""
    sizes = np.bincount(tracks[tracks >= 0])
    ranks = np.argsort(np.argsort(sizes, kind="stable"))
    sums = []
    for shift in range(1, np.bincount(courses.snapshots).max()):
        one = np.flatnonzero(courses.snapshots[shift:] == courses.snapshots[:-shift])
        two = one + shift
        guest, host = np.where(
            ranks[courses.tracks[one]] < ranks[courses.tracks[two]], [one, two], [two, one]
        )
        part = (courses.counts[guest] / (courses.counts[guest] + courses.counts[host]))[:, None]
        variances = (
            part * courses.variances[courses.tracks[guest]]
            + (1 - part) * courses.variances[courses.tracks[host]]
        )
        distances = np.sqrt(np.sum((courses.centres[guest] - courses.centres[host]) ** 2 / variances, axis=1))
        keys, pair = np.unique(courses.tracks[guest] * len(sizes) + courses.tracks[host], return_inverse=True)
        weights = courses.counts[guest]
        sums.append(np.c_[keys, np.bincount(pair, weights), np.bincount(pair, weights * distances)])
    if not sums:
        return tracks
    table = np.concatenate(sums)
    keys, pair = np.unique(table[:, 0].astype(int), return_inverse=True)
    weights, distances = sum_by(pair, table[:, 1:]).T
    guests, hosts = np.divmod(keys, len(sizes))
    # A small track needs more room, since the fringe of a cluster now and then looks like one.
    separations = distances / weights / (SEPARATION + 5 / np.sqrt(sizes[guests]))
    targets = np.arange(len(sizes))
    for index in np.argsort(-separations, kind="stable")[np.count_nonzero(separations >= 1) :]:
        targets[guests[index]] = hosts[index]
    for track in np.argsort(-ranks):
        targets[track] = targets[targets[track]]
    return renumber(np.r_[targets, -1][tracks])


def _reassign(
    route: Route, space: Space, points: Reals, tracks: Array, courses: _Courses, stray_density: float
) -> Array:
    """Give each path to the track under which it is likeliest, or to none if a stray is likelier."""
    dimensions = len(space.terms)
    exponent = (_TAIL_FREEDOM + dimensions) / 2
    log_peak = gammaln(exponent) - gammaln(_TAIL_FREEDOM / 2) - dimensions / 2 * np.log(_TAIL_FREEDOM * np.pi)
    log_volumes = np.log(courses.variances[:, np.unique(space.term_of, return_index=True)[1]]).sum(axis=1) / 2
    heights = np.exp(
        (np.log(courses.counts / stray_density) + log_peak - log_volumes[courses.tracks]) / exponent
    )
    starts = np.searchsorted(courses.snapshots, np.arange(len(route) + 1))
    chosen = np.full(len(points), -1)
    _likeliest(
        points, route.starts, starts, courses.centres, 1 / courses.variances[courses.tracks], heights, chosen
    )
    # A path that holds most of its cluster's power is that cluster, as a direct path is, and stays.
    sightings = Sightings.of(tracks, route.snapshot_indices())
    parts = route.shares[sightings.members] / sightings.total(route.shares)[sightings.of_member]
    staying = sightings.members[(parts > 0.5) & (route.shares[sightings.members] > 0.1)]
    assigned = np.r_[courses.tracks, -1][chosen]
    assigned[staying] = tracks[staying]
    return renumber(assigned)


@njit(cache=True, nogil=True)
def _likeliest(
    points: Reals,
    path_starts: Array,
    starts: Array,
    centres: Reals,
    precisions: Reals,
    heights: Reals,
    chosen: Array,
) -> None:
    """Fill `chosen` with the course of the largest height / (1 + distance² / ν), where that is over 1."""
    for snapshot in range(len(starts) - 1):
        for path in range(path_starts[snapshot], path_starts[snapshot + 1]):
            largest = 1.0
            for course in range(starts[snapshot], starts[snapshot + 1]):
                distance = 0.0
                for axis in range(points.shape[1]):
                    distance += (points[path, axis] - centres[course, axis]) ** 2 * precisions[course, axis]
                likelihood = heights[course] / (1 + distance / _TAIL_FREEDOM)
                if distance < _FRINGE**2 and likelihood > largest:
                    chosen[path], largest = course, likelihood
