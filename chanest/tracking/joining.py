"""Joins tracks that are parts of one cluster, side by side or one after the other.

A *valley* is a dip in the density of paths midway between two tracks, which shows that they are two clusters.
"""

from collections.abc import Iterator

import numpy as np

from chanest.tracking.courses import Courses
from chanest.tracking.kpower_means import SEPARATION
from chanest.tracking.labelled import renumber, sum_by
from chanest.types import Array, Mask, Reals

_DOUBTFUL = 1.35
"""Up to this multiple of the needed separation, two tracks must also have a valley between them."""
_VALLEY = 0.75
_CLOUD_PATHS, _CLOUD_SEPARATION = 3, 0.7
"""For tracks with this many paths in a snapshot, a clear valley keeps them apart down to this share of the
needed separation."""
_SIGNIFICANCE = 3.5  # standard errors
_SAME_PLACE = 2.0  # spreads


def join_tracks(
    courses: Courses, points: Reals, snapshots: Array, tracks: Array, *, heed_valleys: bool = False
) -> Array:
    """Make a track part of a larger one from which it is not separate over the time that they share.

    `points` are (path, coordinate), and `snapshots` and `tracks` (path,). With `heed_valleys`, a clear
    valley between two tracks counts for more than their distance.
    """
    sizes = np.bincount(tracks[tracks >= 0])
    ranks = np.argsort(np.argsort(sizes, kind="stable"))
    if not (sums := list(_pair_sums(courses, ranks))):
        return tracks
    table = np.concatenate(sums)
    keys, pair = np.unique(table[:, 0].astype(int), return_inverse=True)
    weights, distances, parts = sum_by(pair, table[:, 1:]).T
    guests, hosts = np.divmod(keys, len(sizes))
    # A short track needs more room, and so does a thin one: a cluster's tail lies further out than its half.
    needed = SEPARATION + 5 / np.sqrt(sizes[guests]) + 8 * np.maximum(0.5 - parts / weights, 0) ** 2
    separations = distances / weights / needed

    paths_of, courses_of = by_track(tracks), by_track(courses.tracks)
    targets = np.arange(len(sizes))
    for index in np.argsort(-separations, kind="stable")[np.count_nonzero(separations >= _DOUBTFUL) :]:
        guest, host = guests[index], hosts[index]
        is_cloud = heed_valleys and sizes[guest] >= _CLOUD_PATHS * len(courses_of[guest])
        if separations[index] >= (_CLOUD_SEPARATION if is_cloud else 1):
            paths = np.r_[paths_of[guest], paths_of[host]]
            peaks, midway = _valley(
                courses, courses_of[guest], courses_of[host], points[paths], snapshots[paths]
            )
            if is_clear_valley(peaks, midway) or (
                separations[index] >= 1 and midway <= max(_VALLEY * peaks, 10)
            ):
                continue
        targets[guest] = host
    for track in np.argsort(-ranks):
        targets[track] = targets[targets[track]]
    return renumber(np.r_[targets, -1][tracks])


def _pair_sums(courses: Courses, ranks: Array) -> Iterator[Reals]:
    """Yield a row for each pair of tracks that share snapshots.

    It holds the pair's key, the smaller track's count of paths, and two sums weighted by that count: of the
    distance between the tracks, and of the smaller one's share of their paths.
    """
    for shift in range(1, np.bincount(courses.snapshots).max()):
        one = np.flatnonzero(courses.snapshots[shift:] == courses.snapshots[:-shift])
        two = one + shift
        guest, host = np.where(
            ranks[courses.tracks[one]] < ranks[courses.tracks[two]], [one, two], [two, one]
        )
        guest_tracks, host_tracks = courses.tracks[guest], courses.tracks[host]
        part = (courses.counts[guest] / (courses.counts[guest] + courses.counts[host]))[:, None]
        variances = part * courses.variances[guest_tracks] + (1 - part) * courses.variances[host_tracks]
        distances = np.sqrt(np.sum((courses.centres[guest] - courses.centres[host]) ** 2 / variances, axis=1))
        keys, pair = np.unique(guest_tracks * len(ranks) + host_tracks, return_inverse=True)
        yield np.c_[
            keys, sum_by(pair, courses.counts[guest, None] * np.c_[np.ones(len(pair)), distances, part])
        ]


def by_track(tracks: Array) -> list[Array]:
    """For each track, the indices that hold it, ascending."""
    return np.split(np.argsort(tracks, kind="stable"), np.cumsum(np.bincount(tracks + 1))[:-1])[1:]


def is_clear_valley(peaks: Reals | float, midway: Array | int, significance: float = _SIGNIFICANCE) -> Mask:
    """Whether the count `midway` is significantly below `peaks`, the geometric mean of the end counts."""
    return np.asarray(
        peaks - midway > np.maximum((1 - _VALLEY) * peaks, significance * np.sqrt(peaks / 2 + midway + 1))
    )


def _valley(
    courses: Courses, guest: Array, host: Array, points: Reals, snapshots: Array
) -> tuple[float, int]:
    """How many paths lie about two tracks' centres, as a geometric mean, and how many midway.

    The halves of an evenly filled cluster are 3.5 spreads apart, so distance alone would part them.
    """
    shared, own, other = np.intersect1d(
        courses.snapshots[guest], courses.snapshots[host], return_indices=True
    )
    inside = np.isin(snapshots, shared)
    when = np.searchsorted(shared, snapshots[inside])
    starts = courses.centres[host[other]][when]
    lines = courses.centres[guest[own]][when] - starts
    places = np.sum((points[inside] - starts) * lines, axis=1) / (np.sum(lines**2, axis=1) + 1e-12)
    at_host, midway, at_guest = (np.count_nonzero(np.abs(places - middle) < 0.2) for middle in (0, 0.5, 1))
    return float(np.sqrt(at_host * at_guest)), int(midway)


def link_tracks(courses: Courses, tracks: Array, max_gap: int) -> Array:
    """Let a track continue as another that begins where it ends, within `max_gap` snapshots."""
    own = by_track(courses.tracks)
    lasts = np.array([course[-1] for course in own])
    firsts = np.array([course[0] for course in own])
    by_end = np.argsort(courses.snapshots[lasts], kind="stable")
    ends, targets, is_free = courses.snapshots[lasts[by_end]], np.arange(len(own)), np.ones(len(own), bool)
    for track in np.argsort(courses.snapshots[firsts], kind="stable"):
        start = courses.snapshots[firsts[track]]
        ended = by_end[slice(*np.searchsorted(ends, [start - max_gap - 1, start]))]
        ended = ended[is_free[ended]]
        distances = np.linalg.norm(courses.centres[lasts[ended]] - courses.centres[firsts[track]], axis=1)
        if len(ended) and distances.min() < _SAME_PLACE:
            earlier = ended[distances.argmin()]
            targets[track], is_free[earlier] = targets[earlier], False
    return renumber(np.r_[targets, -1][tracks])
