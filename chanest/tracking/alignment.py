"""Removes a sounder's clock error, which moves all delays of a snapshot alike.

Each snapshot is shifted along the delay axis until its paths best overlap those of the few snapshots before
it. Only paths of similar direction count as overlapping. Points are in spreads, with the delay first.
"""

from collections import deque

import numpy as np

from chanest.tracking.route import Route
from chanest.types import Progress, Reals, evenly

_PATHS = 40  # the strongest of a snapshot
_MEMORY = 4  # snapshots
_CANDIDATES = 24
_TRIALS = 30
_LEAST_COVER = 0.5
_ONE_CLUSTER = 4.0  # spreads, within which paths make no pattern
_LEAST_JITTER = 1.0  # spreads. Less does not break a track
_LEAST_STEP = 4.0  # spreads, and times the usual shift from one snapshot to the next
_STEP_COVER = 0.75  # of the usual cover: stricter than for jitter, since one pair of snapshots decides


def clock_offsets(route: Route, points: Reals, progress: Progress) -> Reals:
    """(snapshot,): by how many spreads the delays are late, about a mean of 0."""
    offsets, recent = np.zeros(len(route)), deque[Reals](maxlen=_MEMORY)
    for index in range(len(route)):
        cloud = _cloud(route, points, index)
        if recent:
            cloud[:, 1] -= offsets[index - 1]
            shift = _best_shift(cloud, np.concatenate(recent))[0]
            cloud[:, 1] -= shift
            offsets[index] = offsets[index - 1] + shift
        recent.append(cloud)
        progress(index / len(route))
    return np.asarray(offsets - offsets.mean())


def plain_offsets(route: Route, points: Reals, progress: Progress) -> Reals | None:
    """As `clock_offsets`, but None unless the clock clearly jitters or steps.

    That is clear if neighbouring snapshots show the same pattern of several clusters at shifted delays. A
    single cluster's jumps may be its own, and the tracks follow a steady drift anyway.
    """
    firsts = evenly(max(len(route) - 2, 0), _TRIALS)
    if len(firsts) < 5:
        return None
    earlier, covers = np.transpose([_shift_to_next(route, points, first) for first in firsts])
    later = np.array([_shift_to_next(route, points, first + 1)[0] for first in firsts])
    jumps = np.abs(later - earlier) / np.sqrt(6) * (covers > _LEAST_COVER)
    if np.median(jumps) > 0.67 * _LEAST_JITTER:  # 0.67 is the median of |N(0, 1)|
        return clock_offsets(route, points, progress)
    if (usual_cover := np.median(covers)) < _LEAST_COVER:
        return None
    least_shift = _LEAST_STEP * max(np.median(np.abs(earlier)), 1)
    offsets = np.r_[
        0, _steps(route, points, least_shift, max(_STEP_COVER * usual_cover, _LEAST_COVER)).cumsum()
    ]
    return offsets - offsets.mean() if offsets.any() else None


def _steps(route: Route, points: Reals, least: float, least_cover: float) -> Reals:
    """The rare shifts of over `least` between snapshots, as when a sounder synchronises anew, and else 0.

    They are sought where the mean delay changes most, but not across a gap in the route, where a shift may be
    motion. The result is (snapshot − 1,).
    """
    weights, starts = route.shares**0.25, route.starts[:-1]
    changes = np.abs(
        np.diff(np.add.reduceat(weights * points[:, 0], starts) / np.add.reduceat(weights, starts))
    )
    intervals = np.diff(route.clock())
    changes[intervals > 2 * np.median(intervals)] = 0
    steps, misses = np.zeros(len(changes)), 0
    for first in np.argsort(-changes, kind="stable"):
        if misses == _TRIALS or changes[first] < least / 2:
            break
        shift, cover = _shift_to_next(route, points, first)
        steps[first] = shift if abs(shift) > least and cover > least_cover else 0
        misses = 0 if steps[first] else misses + 1
    return steps


def _shift_to_next(route: Route, points: Reals, first: int) -> tuple[float, float]:
    """How late the next snapshot is, and how well it then overlaps this one, from 0 to 1.

    The overlap counts as 0 if the snapshot holds a single cluster.
    """
    one, two = _cloud(route, points, first), _cloud(route, points, first + 1)
    shift, cover = _best_shift(two, one)
    if np.linalg.norm(two[:, 1:].std(axis=0)) <= _ONE_CLUSTER:
        return shift, 0.0
    return shift, cover / np.sqrt(_best_shift(one, one)[1] * _best_shift(two, two)[1])


def _cloud(route: Route, points: Reals, index: int) -> Reals:
    """(path, 1 + coordinate): a weight, which rises slowly with power, and the point."""
    span = route.span(index)
    weights = route.shares[span][:_PATHS] ** 0.25
    return np.column_stack([weights / weights.sum(), points[span][:_PATHS]])


def _best_shift(cloud: Reals, reference: Reals) -> tuple[float, float]:
    """How late `cloud` is against `reference`, and how well they then overlap.

    Both come from the peak in the density of the delay differences between their paths.
    """
    apart = np.sum((cloud[:, None, 2:] - reference[:, 2:]) ** 2, axis=2)
    weights = (np.outer(cloud[:, 0], reference[:, 0]) * np.exp(-apart / 8)).ravel()
    alike = np.flatnonzero(weights > 1e-4 * np.outer(cloud[:, 0], reference[:, 0]).mean())
    if not len(alike):
        return 0.0, 0.0
    weights, lags = weights[alike], np.subtract.outer(cloud[:, 1], reference[:, 1]).ravel()[alike]
    shifts = lags[np.argsort(-weights, kind="stable")[:_CANDIDATES]]
    for _ in range(4):  # mean shift, at first from every candidate and then from the best
        kernels = weights * np.exp(-((lags - shifts[:, None]) ** 2) / 4)
        best = kernels[kernels.sum(axis=1).argmax()]
        shifts = np.array([best @ lags / best.sum()])
    return float(shifts[0]), float(best.sum())
