"""How well tracks agree with known clusters. Only the paths that have a true cluster count."""

from dataclasses import dataclass

import numpy as np

from chanest.tracking.labelled import Sightings
from chanest.tracking.tracker import Tracking
from chanest.types import Array, Reals


@dataclass(frozen=True)
class Scores:
    rand_index: float
    """The adjusted Rand index of each snapshot, averaged. The paths without a track count as one group."""
    switches_per_cluster: float
    """Changes in the track that holds most of a true cluster's paths, over the number of true clusters."""
    true_clusters: int
    median_lifetime_snapshots: float
    true_median_lifetime_snapshots: float


def score_tracks(tracking: Tracking) -> Scores | None:
    """The scores, or None where the path set names no true cluster."""
    route = tracking.route
    if not route.has("true_cluster") or (truth := route.per_path("true_cluster")).max() < 0:
        return None
    snapshots, known = route.snapshot_indices(), truth >= 0
    truth[known] = np.unique(truth[known], return_inverse=True)[1]
    found = tracking.tracks + 1
    true = Sightings.of(truth, snapshots)
    own = Sightings.of(np.where(known, found, -1), snapshots)
    both = Sightings.of(np.where(known, truth * (found.max() + 1) + found, -1), snapshots)

    def pairs(sightings: Sightings) -> Reals:
        counts = sightings.counts()
        return np.bincount(sightings.snapshots, counts * (counts - 1) / 2, len(route)).astype(float)

    paths = np.bincount(snapshots[known], minlength=len(route))
    chance = pairs(true) * pairs(own) / np.maximum(paths * (paths - 1) / 2, 1)
    room = (pairs(true) + pairs(own)) / 2 - chance
    rand_indices = np.divide(pairs(both) - chance, room, out=np.ones(len(route)), where=room > 0)

    clusters, tracks = np.divmod(both.tracks, found.max() + 1)
    order = np.lexsort((-both.counts(), both.snapshots, clusters))
    leading = order[np.diff(clusters[order] * len(route) + both.snapshots[order], prepend=-1) > 0]
    switches = np.count_nonzero((np.diff(tracks[leading]) != 0) & (np.diff(clusters[leading]) == 0))

    numbers = route.per_snapshot("snapshot")
    return Scores(
        rand_index=float(rand_indices[paths > 0].mean()),
        switches_per_cluster=float(switches / (truth.max() + 1)),
        true_clusters=int(truth.max() + 1),
        median_lifetime_snapshots=_median_lifetime(Sightings.of(tracking.tracks, snapshots), numbers),
        true_median_lifetime_snapshots=_median_lifetime(true, numbers),
    )


def _median_lifetime(sightings: Sightings, numbers: Array) -> float:
    firsts, lasts = sightings.bounds()
    return float(np.median(numbers[sightings.snapshots[lasts]] - numbers[sightings.snapshots[firsts]] + 1))
