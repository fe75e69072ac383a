"""How wide and how fast a route's clusters are, learned from a sample of the route.

These two scales are all that the tracker needs to know about a site. They hold for the whole route.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from chanest.tracking.grids import grid_step
from chanest.tracking.labelled import Sightings
from chanest.tracking.mcd import Space, paper_scales
from chanest.tracking.online import OnlineTracker, unbiased
from chanest.tracking.options import TrackingOptions
from chanest.tracking.route import Route
from chanest.types import Array, Reals, evenly

# Delay in seconds and angle in degrees.
_NARROWEST = (1e-9, 1.0)
_WIDEST = (150e-9, 30.0)
_WIDEST_DIFFUSE = (150e-9, 45.0)  # paths from all around have a spread of 57°
_UNMEASURED = (4e-9, 4.0)
_TRIAL_SPEED = (3e-9, 3.0)  # per step
_SLOWEST = 0.05  # spreads per step
_TRIALS, _TRIAL_WINDOWS, _TRIAL_LENGTH = 6, 8, 16
_NEIGHBOUR_SPREADS = 1.5
_CELL_SPREADS = 0.4  # the least spread, in steps of a grid
_PAIRS = 20_000
_FEW_PATHS = 24  # in a snapshot. With more, trial tracks measure the spreads well
_LASTING = 0.3  # a path's step over the distance to its neighbour. Paths that come afresh have about 1
_CLUMPED = 0.4  # that distance over its value by chance. Clusters of two or three paths have about 0.1


@dataclass(frozen=True)
class Scales:
    spreads: Reals
    """(term,): the unit of each term of the MCD, in seconds or radians."""
    speeds: Reals
    """(term,): how far centroids move in a typical step, in those units."""


def calibrate(route: Route, space: Space, points: Reals, options: TrackingOptions) -> Scales:
    # A dozen ray-traced paths cannot show how narrow clusters are: each would end up as its own.
    sparsity = np.clip(48 / np.median(np.diff(route.starts)), 1, 3)
    resolution = _CELL_SPREADS * np.array([grid_step(route, field) for field in space.terms])
    bounds = np.maximum(sparsity * space.by_term(*_NARROWEST), resolution), space.by_term(*_WIDEST)
    fallback = np.maximum(space.by_term(*_UNMEASURED), resolution)
    if (jitter := _jitter_of_lone_paths(route, space, points, bounds[0])) is not None:
        spreads = np.maximum(fallback, jitter)
        speeds = _measure_trial(route, space, points, spreads)[1]
    else:
        spreads, speeds = _of_clusters(route, space, points, bounds, fallback)
    if options.delay_weight is not None:
        weights = paper_scales(space, route, options.delay_weight)
        spreads = weights * np.max(spreads / weights)
    return Scales(spreads, np.maximum(speeds / spreads, _SLOWEST))


def _jitter_of_lone_paths(route: Route, space: Space, points: Reals, narrowest: Reals) -> Reals | None:
    """How far paths move between snapshots, (term,), if most are clusters of one path. Otherwise None.

    Such a path is far nearer to itself in the next snapshot than to any other path. Nor does it have nearer
    neighbours than it would if delays and angles were paired at random. No cluster then has a spread to
    measure, so this jitter takes its place.
    """
    if np.median(np.diff(route.starts)) > _FEW_PATHS:
        return None
    rng, steps, ratios, gaps = np.random.default_rng(0), [], [], []
    for index in evenly(len(route) - 1, 20):
        now, following = points[route.span(index)], points[route.span(index + 1)]
        if len(now) < 2:
            continue
        units = np.maximum(np.sqrt(space.sum_terms(now.var(axis=0))), narrowest)[space.term_of]
        moved, successors = KDTree(following / units).query(now / units)
        orders = rng.permuted(np.tile(np.arange(len(now)), (4, len(space.terms), 1)), axis=2)
        clouds = [now, *(np.take_along_axis(now, order[space.term_of].T, axis=0) for order in orders)]
        own, *paired = (KDTree(cloud / units).query(cloud / units, [2])[0][:, 0] for cloud in clouds)
        steps.append(space.sum_terms((following[successors] - now) ** 2))
        ratios.append(moved / (own + 1e-9))
        gaps.append(own / (np.median(paired) + 1e-9))
    if (
        not steps
        or np.median(np.concatenate(ratios)) > _LASTING
        or np.median(np.concatenate(gaps)) < _CLUMPED
    ):
        return None
    return np.asarray(np.sqrt(np.median(np.concatenate(steps), axis=0)))


def _of_clusters(
    route: Route, space: Space, points: Reals, bounds: tuple[Reals, Reals], fallback: Reals
) -> tuple[Reals, Reals]:
    """Each (term,): the spreads and speeds, guessed from pairs of paths and measured on trial tracks."""
    spreads = _spreads_of_pairs(route, space, points, bounds)
    # Too narrow a guess would leave every path alone, and the trials with no cluster to measure.
    loneliness = _neighbour_distance(route, points, spreads[space.term_of]) / _NEIGHBOUR_SPREADS
    spreads = np.clip(spreads * max(loneliness, 1.0), *bounds)
    for _ in range(_TRIALS):
        measured, speeds, clusters = _measure_trial(route, space, points, spreads)
        tried, spreads = spreads, np.clip(measured, *bounds)
        if np.abs(np.log(spreads / tried)).max() < 0.2:
            break
    is_diffuse = _is_diffuse(route, points / spreads[space.term_of])
    widest = space.by_term(*_WIDEST_DIFFUSE) if is_diffuse else bounds[1]
    if measured[0] > widest[0] or (clusters < 2.5 and np.any(measured > widest)):
        # The paths form clouds wider than any cluster: each is then best taken for a reflection of its own.
        spreads = np.minimum(spreads, fallback)
        speeds = _measure_trial(route, space, points, spreads)[1]
    elif measured[0] < bounds[0][0] / 2:
        spreads[0] = fallback[0]  # a channel model's taps, whose rays share one delay
    return spreads, speeds


def _spreads_of_pairs(route: Route, space: Space, points: Reals, bounds: tuple[Reals, Reals]) -> Reals:
    """(term,): the spreads within clusters, found without clustering.

    The difference of two paths of a snapshot is narrow if they share a cluster and else wide, so a mixture of
    zero-mean normal laws is fitted to such differences, and its narrow part read off.
    """
    rng = np.random.default_rng(0)
    snapshots = rng.integers(len(route), size=_PAIRS)
    one, two = rng.integers(route.starts[snapshots], route.starts[snapshots + 1], (2, _PAIRS))
    squares = space.sum_terms((points[one] - points[two])[one != two] ** 2) / 2 + (bounds[0] / 2) ** 2
    if not len(squares):  # one path a snapshot, whose jitter stands in for a spread
        steps = space.sum_terms(np.diff(points, axis=0, prepend=points[:1]) ** 2)
        return np.asarray(np.clip(np.sqrt(np.median(steps, axis=0)), *bounds))
    variances = np.stack([*np.quantile(squares, [0.05, 0.3], axis=0), squares.mean(axis=0)])
    weights = np.array([0.1, 0.3, 0.6])
    for _ in range(30):
        scores = (
            np.log(weights)[:, None]
            - (1 / variances @ squares.T + np.log(variances).sum(axis=1)[:, None]) / 2
        )
        parts = np.exp(scores - scores.max(axis=0)) + 1e-12
        parts /= parts.sum(axis=0)
        weights, variances = parts.mean(axis=1), parts @ squares / parts.sum(axis=1)[:, None]
    return np.asarray(np.clip(np.sqrt(variances[0]), *bounds))


def _neighbour_distance(route: Route, points: Reals, units: Reals) -> float:
    """The distance, in `units`, within which a third of the strong paths have another of their snapshot."""
    samples = [
        points[route.span(index)] / units
        for index in np.unique(np.linspace(0, len(route) - 1, 20).astype(int))
    ]
    distances = [
        KDTree(sample).query(sample[: max(len(sample) // 3, 12)], [2])[0]
        for sample in samples
        if len(sample) > 1
    ]
    return float(np.quantile(np.concatenate(distances), 1 / 3)) if distances else 0.0


def _is_diffuse(route: Route, points: Reals) -> bool:
    """Whether the paths are new in each snapshot. A lasting one is nearest to itself in the next snapshot."""
    lasting = []
    for index in np.unique(np.linspace(0, len(route) - 1, 20).astype(int))[:-1]:
        now, following = points[route.span(index)], points[route.span(index + 1)]
        strong = now[:12]
        lasting += list(KDTree(following).query(strong)[0] < KDTree(now).query(strong, [2])[0][:, 0])
    return bool(lasting and np.mean(lasting) < 0.7)  # a half by chance


def _measure_trial(route: Route, space: Space, points: Reals, spreads: Reals) -> tuple[Reals, Reals, float]:
    """Track some short stretches with `spreads`, and measure the result in seconds and radians.

    Returns the spreads, the speeds, and the number of equal clusters that the paths of a snapshot amount to.
    """
    first_speeds = np.maximum(space.by_term(*_TRIAL_SPEED), spreads)
    clock = route.clock()
    windows = min(_TRIAL_WINDOWS, -(-len(route) // _TRIAL_LENGTH))
    variances, trusts, speeds, powers, clusters = [], [], [], [], []
    for first in np.linspace(0, max(len(route) - _TRIAL_LENGTH, 0), windows).astype(int):
        indices = np.arange(first, min(first + _TRIAL_LENGTH, len(route)))
        tracker = OnlineTracker(space, first_speeds / spreads, TrackingOptions(max_gap=1))
        scaled = [points[route.span(index)] / spreads[space.term_of] for index in indices]
        shares = [route.shares[route.span(index)] for index in indices]
        steps = np.diff(clock[indices], prepend=clock[first])
        tracks = np.concatenate(list(map(tracker.advance, scaled, shares, steps)))
        sightings = Sightings.of(tracks, np.repeat(indices, list(map(len, shares))))
        window_points, window_shares = np.concatenate(scaled), np.concatenate(shares)
        centroids, totals = sightings.mean(window_points, window_shares), sightings.total(window_shares)
        variances.append(
            space.sum_terms(unbiased(*sightings.power_variances(window_points, window_shares, centroids)))
        )
        counts = sightings.counts()
        # Paths over 10 dB below the mean count for less, as clumps of noise are wide and can be many.
        strengths = np.clip(10 * totals / counts * len(tracks) / len(indices), 0.05, 1)
        trusts.append(np.sqrt(counts - 1) * strengths)
        clusters.append(sum(len(each) ** 2 for each in shares) / np.sum(counts**2))
        for start, end in zip(*sightings.bounds(), strict=True):
            if end - start + 1 >= min(6, max(len(route), 2)):
                life = slice(start, end + 1)
                slopes = np.polyfit(clock[sightings.snapshots[life]] - clock[first], centroids[life], 1)[0]
                speeds.append(np.sqrt(space.sum_terms(slopes**2)))
                powers.append(np.sqrt(totals[life].sum()) * strengths[life].mean())
    weights = np.r_[np.concatenate(trusts), 1.0]
    widths = np.concatenate([*variances, np.ones((1, len(space.terms)))])
    # Clusters that the trial failed to part are far wider than the rest, and must not widen the next trial.
    widths = np.minimum(widths, _quantile(widths, weights, 0.8))
    measured = 1.07 * np.sqrt(weights @ widths / weights.sum())  # the factor makes up for that cut
    fastest = spreads * _quantile(np.array(speeds), np.array(powers), 0.9) if speeds else first_speeds
    return spreads * measured, fastest, float(np.mean(clusters))


def _quantile(values: Array, weights: Reals, level: float) -> Reals:
    return np.asarray(np.quantile(values, level, axis=0, weights=weights, method="inverted_cdf"))
