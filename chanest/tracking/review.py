"""A second look at the tracks, with the whole route in view.

One snapshot says little about whether a few paths are a cluster, a stray or the fringe of another cluster. A
track's whole life says much more. Points are in typical spreads, as in the online pass.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import gammaln

from chanest.compiled import compiled
from chanest.tracking.chance import beyond_chance, stray_volume
from chanest.tracking.courses import Courses, fit_courses
from chanest.tracking.joining import join_tracks, link_tracks
from chanest.tracking.labelled import Sightings, renumber
from chanest.tracking.mcd import Space
from chanest.tracking.route import Route
from chanest.tracking.splitting import split_tracks
from chanest.types import Array, Reals

_TAIL_FREEDOM = 8.0  # of Student's law, which the paths of a cluster are taken to follow
_FRINGE = 7.0  # spreads, beyond which no path joins a cluster
_DOMINANT_SHARE = 0.3
_TURNS = 3  # of splitting, each of which can halve a track
_POWER_EVIDENCE = 3.0  # nats: the most that a path's power counts against a track


def review(route: Route, space: Space, points: Reals, tracks: Array, max_gap: int) -> Array:
    """(path,): `tracks` without those that were chance or part of another, and −1 for stray paths."""
    snapshots = route.snapshot_indices()
    sightings = Sightings.of(tracks, snapshots)
    peaks = np.maximum.reduceat(sightings.total(route.shares), sightings.bounds()[0])
    kept, strays = beyond_chance(route, space, points, sightings, peaks >= _DOMINANT_SHARE)
    # Where all paths lie close together, the supposed strays are the clusters' own tails.
    stray_density = strays / stray_volume(space, points, 3 * _FRINGE)
    if route.shares[kept[tracks]].sum() < len(route) / 2:
        # Nothing lasts, as with independent snapshots of few paths. Power is then the only evidence.
        return renumber(np.where((kept | (peaks >= min(0.01, peaks.max())))[tracks], tracks, -1))
    tracks = renumber(np.where(kept[tracks], tracks, -1))

    def mend(tracks: Array, step: Callable[[Courses, Reals, Array, Array], Array]) -> Array:
        tracks = _trim_ends(route, tracks, snapshots)
        courses = fit_courses(route, space, points, tracks)
        if not np.array_equal(mended := step(courses, points, snapshots, tracks), tracks):
            courses = fit_courses(route, space, points, mended)
        return _reassign(route, space, points, mended, courses, stray_density)

    tracks = mend(tracks, join_tracks)
    for _ in range(_TURNS):
        before = tracks.max()
        tracks = mend(tracks, split_tracks)
        was_split = tracks.max() > before
        tracks = mend(tracks, partial(join_tracks, heed_valleys=True))
        if not was_split:
            break
        tracks = link_tracks(fit_courses(route, space, points, tracks), tracks, max_gap)
    return renumber(tracks)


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


def _reassign(
    route: Route, space: Space, points: Reals, tracks: Array, courses: Courses, stray_density: float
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
    precisions = 1 / courses.variances[courses.tracks]
    _likeliest(
        points,
        route.starts,
        starts,
        courses.centres,
        precisions,
        heights,
        exponent,
        10 * np.log10(route.shares),
        courses.levels_db,
        courses.fading_db,
        chosen,
    )
    # A path that holds most of its cluster's power is that cluster, as a direct path is, and stays.
    sightings = Sightings.of(tracks, route.snapshot_indices())
    parts = route.shares[sightings.members] / sightings.total(route.shares)[sightings.of_member]
    staying = sightings.members[(parts > 0.5) & (route.shares[sightings.members] > 0.1)]
    assigned = np.r_[courses.tracks, -1][chosen]
    assigned[staying] = tracks[staying]
    return renumber(assigned) if assigned.max() >= 0 else tracks


@compiled
def _likeliest(
    points: Reals,
    path_starts: Array,
    starts: Array,
    centres: Reals,
    precisions: Reals,
    heights: Reals,
    exponent: float,
    levels_db: Reals,
    usual_db: Reals,
    fading_db: float,
    chosen: Array,
) -> None:
    """Fill `chosen` with each path's likeliest track, among those with height / (1 + distance² / ν) > 1.

    The path's power also counts in the choice, since neighbouring clusters often differ in power.
    """
    for snapshot in range(len(starts) - 1):
        for path in range(path_starts[snapshot], path_starts[snapshot + 1]):
            largest = -np.inf
            for course in range(starts[snapshot], starts[snapshot + 1]):
                distance = 0.0
                for axis in range(points.shape[1]):
                    distance += (points[path, axis] - centres[course, axis]) ** 2 * precisions[course, axis]
                likelihood = heights[course] / (1 + distance / _TAIL_FREEDOM)
                if distance < _FRINGE**2 and likelihood > 1:
                    surprise = min(
                        ((levels_db[path] - usual_db[course]) / fading_db) ** 2 / 2, _POWER_EVIDENCE
                    )
                    score = exponent * np.log(likelihood) - surprise
                    if score > largest:
                        chosen[path], largest = course, score
