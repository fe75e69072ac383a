"""Splits a track that holds two clusters.

The twenty paths of one snapshot cannot show that two clusters lie 3.5 spreads apart. The offsets of a few
hundred paths from the track's course can, since their histogram has a valley between the clusters.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chanest.tracking.courses import Courses
from chanest.tracking.joining import by_track, is_clear_valley
from chanest.types import Array, Mask, Reals

_POOLED_PATHS = 500
_LEAST_PATHS = 6  # in a snapshot: fewer are single rays, each of which is a peak of its own
_WINDOW = 0.6  # standard deviations of the offsets, within which paths are counted
_BINS, _BINS_IN_WINDOW = 80, 4
_LEAST_PART = 0.15
_LEAST_DISTANCE = 1.5
"""The least distance between the two halves, in the route's spreads. Clusters that were not parted have
widened those spreads: two that are 3.6 of their own spreads apart in delay measure only 1.65."""
_SIGNIFICANCE = 4.2
"""How many standard errors deep a valley must be. The deepest of some 20 places is taken, so this is more
than the 3.5 for one given place. With 3.5, a single cluster on a coarse grid splits by chance."""


def split_tracks(courses: Courses, points: Reals, snapshots: Array, tracks: Array) -> Array:
    """(path,): `tracks`, with a new number for one half of each stretch that has two peaks.

    `points` are (path, coordinate), and `snapshots` and `tracks` (path,).
    """
    parted, newest = tracks.copy(), int(tracks.max())
    for paths, course in zip(by_track(tracks), by_track(courses.tracks), strict=True):
        if len(paths) < _LEAST_PATHS * len(course):
            continue
        when = np.searchsorted(courses.snapshots[course], snapshots[paths])
        offsets = points[paths] - courses.centres[course[when]]
        cuts = np.searchsorted(when, when[:: -(-len(paths) // max(len(paths) // _POOLED_PATHS, 1))])
        outward = None  # from the track to the half that has left it
        for stretch in map(slice, cuts, [*cuts[1:], len(paths)]):
            if (half := _second_peak(offsets[stretch])) is None:
                outward = None
                continue
            own = points[paths[stretch]]
            line = offsets[stretch][half].mean(axis=0) - offsets[stretch][~half].mean(axis=0)
            if outward is None:
                newest += 1
                # The track stays with the half that is nearer to where it was.
                before = points[paths[max(stretch.start - 50, 0) : stretch.start or 50]].mean(axis=0)
                outward = own[:100].mean(axis=0) - before
            half, outward = (half, line) if line @ outward > 0 else (~half, -line)
            parted[paths[stretch][half]] = newest
    return parted


def _second_peak(offsets: Reals) -> Mask | None:
    """(path,): one side of the deepest valley among `offsets`, (path, coordinate), if there is one."""
    if len(offsets) < _POOLED_PATHS / 5:
        return None
    offsets = offsets - offsets.mean(axis=0)
    places = _promising_lines(offsets) @ offsets.T
    widths = np.minimum(_WINDOW * places.std(axis=1, keepdims=True) + 1e-9, 1.3) / _BINS_IN_WINDOW
    bins = (np.floor(places / widths).astype(int) + _BINS // 2).clip(0, _BINS - 1)
    counts = np.array([np.bincount(each, minlength=_BINS) for each in bins])
    counts = sliding_window_view(counts, _BINS_IN_WINDOW, axis=1).sum(axis=2)
    left, right = (
        np.maximum.accumulate(counts, axis=1),
        np.maximum.accumulate(counts[:, ::-1], axis=1)[:, ::-1],
    )
    peaks = np.minimum(np.sqrt(left * right), 1.3 * np.minimum(left, right))
    depths = (peaks - counts) * is_clear_valley(peaks, counts, _SIGNIFICANCE)
    line, window = np.unravel_index(depths.argmax(), depths.shape)
    side = bins[line] >= window + _BINS_IN_WINDOW // 2
    if depths[line, window] <= 0 or abs(side.mean() - 0.5) > 0.5 - _LEAST_PART:
        return None
    return side if places[line, side].mean() - places[line, ~side].mean() > _LEAST_DISTANCE else None


def _promising_lines(offsets: Reals) -> Reals:
    """(line, coordinate): unit vectors along which centred `offsets` may have several peaks.

    They start as the longest axis and the two of least kurtosis, and two-means then turns them.
    """
    covariance = offsets.T @ offsets / len(offsets) + 0.2 * np.eye(offsets.shape[1])
    variances, axes = np.linalg.eigh(covariance)
    whitening = axes / np.sqrt(variances)
    white = offsets @ whitening
    squares = np.vecdot(white, white)
    cumulants = (white.T * (squares - squares.mean())) @ white / len(white)
    cumulants -= 2 * np.linalg.matrix_power(white.T @ white / len(white), 2)
    lines = np.vstack([np.eye(len(axes))[-1], np.linalg.eigh(cumulants)[1].T[:2]])
    for _ in range(4):
        lines = np.sign(lines @ white.T) @ white
    lines = np.vstack([axes[:, -1], lines @ whitening.T])
    lines *= np.copysign(1, lines @ offsets[0])[:, None]  # so that turning the site changes nothing
    return np.asarray(lines / (np.linalg.norm(lines, axis=1, keepdims=True) + 1e-12))
