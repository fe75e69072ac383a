"""The paper's loop over snapshots: predict, cluster from the predictions, associate, update.

Every cluster gets a track here, even a lone path. `chanest.tracking.review` then drops those that were
chance.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from chanest.tracking import kalman
from chanest.tracking.kpower_means import cluster_by_separation, cluster_by_validity
from chanest.tracking.mcd import Space
from chanest.tracking.options import TrackingOptions
from chanest.types import Array, Reals

GATE = 4.0
"""Spreads between a track's prediction and a cluster, beyond which they are not the same."""
VARIANCE_RANGE = (1.0, 3.0**2)
"""A cluster's variance in any term, as a multiple of the route's typical one. One path has the least."""
_ESTABLISHED_HITS = 3
_MEMORY_PATHS = (5.0, 100.0)  # the weight of a track's remembered spread, at birth and at most
_DRIFT = 0.15  # spreads per √step by which a centroid wanders
_AGILITY = 0.15  # the part of its speed by which a centroid's rate changes per √step
_TURN = 1.0  # the same, at a corner
_FIRST_SPEED = 1.5  # of a new track, as a multiple of the route's


@dataclass(frozen=True)
class _Clusters:
    """The clusters of one snapshot."""

    counts: Reals
    shares: Reals
    centroids: Reals
    effective_counts: Reals
    """The number of equal paths whose mean would be as steady as the centroid."""
    scatters: Reals
    """Each cluster's variance times one less than its count of paths, (cluster, coordinate)."""


def unbiased(variances: Reals, concentrations: Reals) -> Reals:
    """Power-weighted variances, (cluster, term), corrected for the centroid having been fitted.

    `concentrations` are the sums of the squared weights. The correction is bounded, so that a cluster with
    one dominant path counts as narrow and does not spread over the weak paths around it.
    """
    return variances / np.maximum(1 - concentrations, 0.4)[:, None]


class OnlineTracker:
    """Tracks snapshots that are fed to it in order.

    Points are in spreads, and `speeds`, (term,), in spreads per step.
    """

    def __init__(self, space: Space, speeds: Reals, options: TrackingOptions) -> None:
        self._options = options
        self._same_term = np.equal.outer(space.term_of, space.term_of).astype(float)
        self._once_per_term = 1 / self._same_term.sum(axis=0)
        self._squared_speeds = speeds[space.term_of] ** 2
        axes = len(space.term_of)
        fields = [("state", float, (axes, 5)), ("variances", float, (axes,)), ("memory", float)]
        self._tracks = np.zeros(0, [*fields, ("share", float), ("id", int), ("hits", int), ("misses", int)])
        self._born = 0

    def advance(self, points: Reals, shares: Reals, step: float) -> Array:
        """(path,): the track of each path of a snapshot that comes `step` after the last."""
        tracks = self._tracks
        if self._options.kalman == "off":
            labels = cluster_by_validity(points, shares)
        else:
            kalman.predict(tracks["state"], step, self._noise())
            known = tracks["hits"] >= _ESTABLISHED_HITS
            seeds = tracks[known]
            positions = seeds["state"][..., kalman.POSITION]
            labels = cluster_by_separation(
                points, shares, positions, seeds["variances"], seeds["misses"] == 0
            )
        clusters = self._measure(points, shares, labels)
        rows, columns = self._associate(tracks, clusters, np.arange(len(clusters.counts)))
        if self._options.kalman == "scaled":
            rows, columns = self._follow_turns(clusters, step, rows, columns)
        tracks["misses"] += 1
        tracks[rows] = self._update(tracks[rows], clusters, columns)
        ids = np.full(len(clusters.counts), -1)
        ids[columns] = tracks["id"][rows]
        fresh = np.flatnonzero(ids < 0)
        born = self._start(clusters, fresh)
        ids[fresh] = born["id"]
        # A track may go unseen no longer than it was seen, so stray paths are soon forgotten.
        kept = tracks[tracks["misses"] <= np.minimum(tracks["hits"], self._options.max_gap)]
        self._tracks = np.empty(len(kept) + len(born), tracks.dtype)
        self._tracks[: len(kept)], self._tracks[len(kept) :] = kept, born
        return np.asarray(ids[labels])

    def _noise(self) -> kalman.Noise:
        if self._options.kalman == "identity":
            return kalman.Noise(position=1.0, rate=1.0)
        return kalman.Noise(position=_DRIFT**2, acceleration=_AGILITY**2 * self._pace(self._tracks))

    def _pace(self, tracks: Array) -> Reals:
        """(track, coordinate): the square of a track's speed, or of the route's if that is higher."""
        return np.asarray(
            np.maximum(tracks["state"][..., kalman.RATE] ** 2 @ self._same_term, self._squared_speeds)
        )

    def _measure(self, points: Reals, shares: Reals, labels: Array) -> _Clusters:
        members = (labels == np.arange(labels.max() + 1)[:, None]).astype(float)
        counts, totals = members.sum(axis=1), members @ shares
        weights = shares / totals[labels]
        members *= weights
        centroids, concentrations = members @ points, members @ weights
        variances = unbiased(members @ (points - centroids[labels]) ** 2 @ self._same_term, concentrations)
        return _Clusters(counts, totals, centroids, 1 / concentrations, variances * (counts - 1)[:, None])

    def _follow_turns(
        self, clusters: _Clusters, step: float, rows: Array, columns: Array
    ) -> tuple[Array, Array]:
        """Also pair the tracks and clusters that would fit if the terminal had just turned a corner."""
        lost = (self._tracks["misses"] <= 1) & (self._tracks["hits"] >= _ESTABLISHED_HITS)
        free = np.ones(len(clusters.counts), bool)
        lost[rows] = free[columns] = False
        if not (lost.any() and free.any()):
            return rows, columns
        turned = self._tracks[lost]
        kalman.doubt_rates(turned["state"], min(step, 2.0), _TURN**2 * self._pace(turned))
        found, found_columns = self._associate(turned, clusters, np.flatnonzero(free))
        found_rows = np.flatnonzero(lost)[found]
        self._tracks[found_rows] = turned[found]
        return np.concatenate([rows, found_rows]), np.concatenate([columns, found_columns])

    def _associate(self, tracks: Array, clusters: _Clusters, free: Array) -> tuple[Array, Array]:
        """Pairs of track and `free` cluster: the optimal assignment among those within the gate."""
        # A centroid is steadier than a path, but still jumps when its cluster merges or splits. A track that
        # went unseen has less excuse, so that a death here and a birth close by stay two tracks.
        jumps = np.where(tracks["misses"] > 0, 0.15, 0.5)[:, None]
        parts = jumps + (1 - jumps) / clusters.effective_counts[free]
        variances = tracks["variances"][:, None] * parts[..., None]
        if self._options.kalman == "scaled":
            # Bounded, or after a long gap in the snapshots any cluster would fit any track.
            doubt = np.minimum(
                tracks["state"][..., kalman.POSITION_VARIANCE], 4 + GATE**2 * self._pace(tracks)
            )
            variances = variances + doubt[:, None]
        elif self._options.kalman == "off":
            variances = variances + self._squared_speeds
        offsets = clusters.centroids[free] - tracks["state"][:, None, :, kalman.POSITION]
        distances = np.sum(offsets**2 / variances, axis=2)
        # Where clusters merge or split, a track stays with its power, and an established one comes first.
        costs = distances + np.log(variances) @ self._once_per_term
        costs += 2 * np.minimum(np.abs(np.log(clusters.shares[free] / tracks["share"][:, None])), 8)
        costs += (np.minimum(tracks["misses"], 2) + 6 / tracks["hits"])[:, None]
        likeness = np.where(distances < GATE**2, np.exp(-costs / 4), 0.0)
        rows, columns = linear_sum_assignment(likeness, maximize=True)
        gated = likeness[rows, columns] > 0
        return rows[gated], free[columns[gated]]

    def _update(self, tracks: Array, clusters: _Clusters, columns: Array) -> Array:
        centroids, freedom = clusters.centroids[columns], clusters.counts[columns] - 1
        if self._options.kalman == "scaled":
            noise = tracks["variances"] / clusters.effective_counts[columns, None]
            tracks["state"] = kalman.update(tracks["state"], centroids, noise)
        elif self._options.kalman == "identity":
            tracks["state"] = kalman.update(tracks["state"], centroids, 1.0)
        else:
            tracks["state"][..., kalman.POSITION] = centroids
        self._learn_spreads(tracks, clusters.scatters[columns], freedom)
        tracks["share"] += 0.5 * (clusters.shares[columns] - tracks["share"])
        tracks["hits"] += 1
        tracks["misses"] = 0
        return tracks

    def _start(self, clusters: _Clusters, columns: Array) -> Array:
        tracks = np.zeros(len(columns), self._tracks.dtype)
        tracks["variances"], tracks["memory"] = 1.0, _MEMORY_PATHS[0]
        self._learn_spreads(tracks, clusters.scatters[columns], clusters.counts[columns] - 1)
        if self._options.kalman == "identity":
            tracks["state"] = kalman.start(clusters.centroids[columns], 1.0, 1.0)
        else:
            noise = tracks["variances"] / clusters.effective_counts[columns, None]
            speeds = _FIRST_SPEED**2 * self._squared_speeds
            tracks["state"] = kalman.start(clusters.centroids[columns], noise, speeds)
        tracks["share"], tracks["hits"] = clusters.shares[columns], 1
        tracks["id"] = self._born + np.arange(len(columns))
        self._born += len(columns)
        return tracks

    @staticmethod
    def _learn_spreads(tracks: Array, scatters: Reals, freedom: Reals) -> None:
        memory = tracks["memory"] + freedom
        variances = (tracks["memory"][:, None] * tracks["variances"] + scatters) / memory[:, None]
        tracks["variances"] = np.minimum(np.maximum(variances, VARIANCE_RANGE[0]), VARIANCE_RANGE[1])
        tracks["memory"] = np.minimum(memory, _MEMORY_PATHS[1])
