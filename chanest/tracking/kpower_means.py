"""K-power means on one snapshot, and the two ways to choose K.

Points are (path, coordinate), scaled so that a typical cluster has a spread of 1 in each term of the MCD.
Weights are the paths' powers. The loops are compiled, and written out since that compiles fastest.
"""

import numpy as np

from chanest.compiled import compiled
from chanest.types import Array, Reals

MAX_ITERATIONS = 100
_MAX_NEW_CLUSTERS, _MAX_PAIRS = 1000, 2**24  # the second, of paths and clusters, bounds time and memory
REACH = 5.0
"""A path this many spreads from every centroid starts a cluster."""
SEPARATION = 3.0
"""Two large clusters stay apart from this distance on, in spreads. The halves of one normal cluster are 2.65
apart."""
LEEWAY = 1.4
"""The most by which a variance may exceed the expected one, so that wide clusters cannot swallow the rest."""
_DOUBT_NEW, _DOUBT_KNOWN = 2.0, 0.4  # standard errors added to it: fewer where tracks foresaw both clusters
_PRIOR_PATHS = 5.0  # the expected spread counts as much as this many paths
_TIE = 1 + 1e-9  # so that rounding never decides between paths placed symmetrically


@compiled(inline="always")
def _squared_distance(points: Reals, row: int, others: Reals, other: int) -> float:
    total = 0.0
    for axis in range(points.shape[1]):
        total += (points[row, axis] - others[other, axis]) ** 2
    return total


@compiled
def k_power_means(points: Reals, weights: Reals, centroids: Reals, alive: Array, labels: Array) -> None:
    """Give each path to the nearest centroid and move that to its paths' centre of power, until none moves.

    Updates `centroids` and `labels` in place, and clears `alive` for a cluster that is left without paths.
    """
    power = np.zeros(len(centroids))
    for iteration in range(MAX_ITERATIONS):
        moved = iteration == 0
        for path in range(len(points)):
            nearest, least = -1, np.inf
            for cluster in range(len(centroids)):
                if alive[cluster]:
                    distance = _squared_distance(points, path, centroids, cluster)
                    if distance * _TIE < least:
                        nearest, least = cluster, distance
            moved |= nearest != labels[path]
            labels[path] = nearest
        if not moved:
            return
        for cluster in range(len(centroids)):
            power[cluster] = 0.0
        for path in range(len(points)):
            cluster = labels[path]
            power[cluster] += weights[path]
            part = weights[path] / power[cluster]
            for axis in range(points.shape[1]):
                centroids[cluster, axis] += part * (points[path, axis] - centroids[cluster, axis])
        for cluster in range(len(centroids)):
            alive[cluster] = power[cluster] > 0


@compiled
def _add_centroids(points: Reals, weights: Reals, centroids: Reals, variances: Reals, count: int) -> int:
    """Start clusters at the paths with the largest power × distance, until all are in reach.

    Returns the count.
    """
    distances = np.full(len(points), np.inf)
    measured = 0
    while count < len(centroids):
        chosen, largest = -1, 0.0
        for path in range(len(points)):
            for cluster in range(measured, count):
                distance = 0.0
                for axis in range(points.shape[1]):
                    distance += (points[path, axis] - centroids[cluster, axis]) ** 2 / variances[
                        cluster, axis
                    ]
                distances[path] = min(distances[path], distance)
            pull = weights[path] * np.sqrt(distances[path])
            if distances[path] > REACH**2 and pull > largest * _TIE:
                chosen, largest = path, pull
        if chosen < 0:
            break
        for axis in range(points.shape[1]):
            centroids[count, axis] = points[chosen, axis]
        measured, count = count, count + 1
    return count


@compiled
def _moments(points: Reals, labels: Array, clusters: int) -> tuple[Reals, Reals, Reals]:
    """Each cluster's path count, mean and scatter matrix. Powers play no part: they would hide weak paths."""
    axes = points.shape[1]
    counts, means, scatters = np.zeros(clusters), np.zeros((clusters, axes)), np.zeros((clusters, axes, axes))
    step = np.zeros(axes)
    for path in range(len(points)):
        cluster = labels[path]
        counts[cluster] += 1
        for axis in range(axes):
            step[axis] = points[path, axis] - means[cluster, axis]
            means[cluster, axis] += step[axis] / counts[cluster]
        for axis in range(axes):
            for other in range(axes):
                scatters[cluster, axis, other] += step[axis] * (points[path, other] - means[cluster, other])
    return counts, means, scatters


@compiled
def _separation(
    counts: Reals, means: Reals, scatters: Reals, variances: Reals, one: int, two: int, doubt: float
) -> float:
    """The distance between two clusters in spreads, divided by the distance that they need to stay apart."""
    distance = _squared_distance(means, one, means, two)
    paths = counts[one] + counts[two]
    expected = scatter = 0.0
    for axis in range(means.shape[1]):
        along = means[one, axis] - means[two, axis]
        expected += (
            along**2 * (counts[one] * variances[one, axis] + counts[two] * variances[two, axis]) / paths
        )
        if paths > 2:
            for other in range(means.shape[1]):
                both = scatters[one, axis, other] + scatters[two, axis, other]
                scatter += along * both * (means[one, other] - means[two, other])
    variance = (scatter + _PRIOR_PATHS * expected) / (paths - 2 + _PRIOR_PATHS)
    spreads = distance / np.sqrt(min(variance, LEEWAY * expected) + 1e-300)
    return float(spreads / (SEPARATION + doubt * np.sqrt(1 / counts[one] + 1 / counts[two])))


@compiled
def _merge(points: Reals, variances: Reals, known: Array, labels: Array) -> bool:
    """Join clusters that are not separate, closest pairs first. Returns whether any were."""
    clusters = len(variances)
    partners, separations = np.zeros(clusters, np.int64), np.zeros(clusters)
    merged, again = False, True
    while again:
        counts, means, scatters = _moments(points, labels, clusters)
        for one in range(clusters):
            partners[one], separations[one] = one, 1.0
        for one in range(clusters):
            for two in range(one if counts[one] else 0):
                if counts[two] and _squared_distance(means, one, means, two) < (5 * REACH) ** 2:
                    doubt = _DOUBT_KNOWN if known[one] and known[two] else _DOUBT_NEW
                    separation = _separation(counts, means, scatters, variances, one, two, doubt)
                    if separation * _TIE < separations[one]:
                        partners[one], separations[one] = two, separation
                    if separation * _TIE < separations[two]:
                        partners[two], separations[two] = one, separation
        again = False
        for path in range(len(points)):
            one, two = labels[path], partners[labels[path]]
            if partners[two] == one and (counts[two], one) > (counts[one], two):
                labels[path] = two
                merged = again = True
    return merged


@compiled
def _split(points: Reals, variances: Reals, labels: Array, cluster: int, spare: int) -> bool:
    """Halve a cluster, and if the halves are separate, give one the label `spare`."""
    members, size = np.zeros(len(points), np.int64), 0
    for path in range(len(points)):
        if labels[path] == cluster:
            members[size] = path
            size += 1
    if size < 4:
        return False
    own, halves = np.zeros((size, points.shape[1])), np.zeros(size, np.int64)
    for member in range(size):
        for axis in range(points.shape[1]):
            own[member, axis] = points[members[member], axis]
    # Start from a cut across the longest axis, which power iteration finds.
    counts, means, scatters = _moments(own, halves, 1)
    ends, expected = np.zeros((2, points.shape[1])), np.zeros((2, points.shape[1]))
    for axis in range(points.shape[1]):
        ends[0, axis] = own[0, axis] - means[0, axis]
        expected[0, axis] = expected[1, axis] = min(variances[cluster, axis], LEEWAY)
    for _ in range(8):
        length = 1e-300
        for axis in range(points.shape[1]):
            ends[1, axis] = 0.0
            for other in range(points.shape[1]):
                ends[1, axis] += scatters[0, axis, other] * ends[0, other]
            length += ends[1, axis] ** 2
        for axis in range(points.shape[1]):
            ends[0, axis] = ends[1, axis] / np.sqrt(length)
    for axis in range(points.shape[1]):
        ends[0, axis], ends[1, axis] = means[0, axis] + ends[0, axis], means[0, axis] - ends[0, axis]
    k_power_means(own, np.full(size, 1.0), ends, np.full(2, True), halves)
    counts, means, scatters = _moments(own, halves, 2)
    if min(counts[0], counts[1]) < 2:
        return False
    if _separation(counts, means, scatters, expected, halves[0], 1 - halves[0], _DOUBT_NEW) <= 1:
        return False
    for member in range(size):
        if halves[member]:
            labels[members[member]] = spare
    return True


def cluster_by_separation(
    points: Reals, weights: Reals, seeds: Reals, variances: Reals, known: Array
) -> Array:
    """(path,) labels from 0, with as many clusters as are separate. A stray path is a cluster of its own.

    `seeds` and their expected `variances` are (seed, coordinate), and there may be none. `known` marks the
    seeds of established tracks.
    """
    room = len(seeds) + min(len(points), _MAX_NEW_CLUSTERS, _MAX_PAIRS // len(points) + 1)
    centroids, expected = np.zeros((room, points.shape[1])), np.ones((room, points.shape[1]))
    foreseen, labels = np.zeros(room, bool), np.zeros(len(points), np.int64)
    centroids[: len(seeds)], expected[: len(seeds)], foreseen[: len(seeds)] = seeds, variances, known
    count = _add_centroids(points, weights, centroids, expected, len(seeds))
    k_power_means(points, weights, centroids[:count], np.ones(count, bool), labels)
    _merge(points, expected[:count], foreseen[:count], labels)
    for cluster in np.flatnonzero(np.bincount(labels) >= 4).tolist():
        if count < room and _split(points, expected, labels, cluster, count):
            count += 1
    return np.asarray((np.cumsum(np.bincount(labels) > 0) - 1)[labels])


def cluster_by_validity(points: Reals, weights: Reals, max_clusters: int = 10) -> Array:
    """(path,) labels from 0, with K from 2 to `max_clusters` chosen by validity indices.

    Among the K whose Davies-Bouldin index is within twice the least, the largest Calinski-Harabasz index
    wins. Each K starts from the centroids of the last, and the path with the largest power × distance.
    """
    labels, centroids = np.zeros(len(points), np.int64), points[:1].copy()
    total = np.sum((points - weights @ points / weights.sum()) ** 2, axis=1) @ weights
    distances = np.linalg.norm(points - centroids, axis=1)
    candidates = []
    for count in range(2, min(max_clusters, len(points) - 1) + 1):
        centroids = np.vstack([centroids, points[np.argmax(weights * distances)]])
        alive = np.ones(count, bool)
        k_power_means(points, weights, centroids, alive, labels)
        distances = np.linalg.norm(points - centroids[labels], axis=1)
        if not alive.all():
            break
        within = max(weights @ distances**2, 1e-300)
        radii = np.bincount(labels, weights * distances) / np.bincount(labels, weights)
        gaps = np.linalg.norm(centroids[:, None] - centroids, axis=2) + np.diag(np.full(count, np.inf))
        davies_bouldin = np.mean(np.max((radii[:, None] + radii) / gaps, axis=1))
        calinski_harabasz = (total - within) / (count - 1) / within * (len(points) - count)
        candidates.append((davies_bouldin, calinski_harabasz, labels.copy()))
    if not candidates:
        return np.zeros(len(points), np.int64)
    least = min(candidate[0] for candidate in candidates)
    return max((each for each in candidates if each[0] <= 2 * least), key=lambda each: each[1])[2]
