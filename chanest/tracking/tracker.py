"""Cluster tracking from end to end: K-power means with a Kalman filter, after Wang, Zhang and Yu (2019).

1. Each term of the `mcd` is divided by the clusters' spread in it (`calibration`, reported as `mcd_scales`):
   at least 1 ns and 1°, or three times that for a ray tracer's dozen paths. Unlike in the paper's section
   2.1.1, one scale holds for the route, and centroids average unit vectors. Values on even search `grids` of
   up to 50 ns or 15° are scattered over their cells.
2. `kpower_means` starts from the predicted centroids. A path over 5 spreads from all of them starts a
   cluster, and clusters merge or split at about 3 spreads.
3. A constant-velocity `kalman` filter (section 2.1.2) steps by distance, time or snapshot number. Clusters
   go to tracks by gated optimal assignment (`online`).
4. A `review` of the whole route drops chance tracks, joins parts, and splits a track where some 500 paths
   show a valley. Each path goes to the likeliest track by place and power.

`faint` paths take no part in these steps unless they have company. With `kalman="off"`, the Davies-Bouldin
and Calinski-Harabasz indices choose 2 to 10 clusters in each snapshot, and there is no review.
"""

from dataclasses import dataclass

import numpy as np

from chanest.paths import PathSet
from chanest.tracking.alignment import clock_offsets, plain_offsets
from chanest.tracking.calibration import Scales, calibrate
from chanest.tracking.faint import WEAK_DB, is_below, sorted_out, tracks_of_faint
from chanest.tracking.mcd import Space, embed
from chanest.tracking.online import OnlineTracker
from chanest.tracking.options import TrackingOptions
from chanest.tracking.review import review
from chanest.tracking.route import Route
from chanest.types import Array, Mask, Progress, Reals, ignore_progress, progress_within


@dataclass(frozen=True)
class Tracking:
    route: Route
    tracks: Array
    """(path,): the track of each of the route's paths, numbered by birth. −1 is a stray path."""
    scales: dict[str, float]
    """The unit of each term of the MCD, by field name."""
    delay_offsets_s: Reals | None = None
    """(snapshot,): the clock errors that were taken out of the route's delays, if any."""

    def assignments(self) -> Array:
        """(row,): the track of each row of the path set as it was given. Strays and padding have −1."""
        tracks = np.full(len(self.route.paths), -1)
        tracks[self.route.rows] = self.tracks
        return tracks


def track_clusters(
    paths: PathSet, options: TrackingOptions | None = None, progress: Progress = ignore_progress
) -> Tracking:
    """Find the clusters of every snapshot and follow them along the route. Nothing in it is random."""
    options = options or TrackingOptions()
    route, offsets_s = Route.of(paths), None
    space, points = embed(route)
    scales, takes_part = _calibrated(route, space, points, options)
    if find_offsets := {"on": clock_offsets, "auto": plain_offsets}.get(options.align_delays):
        scaled = points[takes_part] / scales.spreads[space.term_of]
        if (
            offsets := find_offsets(route.only(takes_part), scaled, progress_within(progress, 0, 0.2))
        ) is not None:
            offsets_s = offsets * scales.spreads[0]
            points[:, 0] -= offsets_s[route.snapshot_indices()]
            scales, takes_part = _calibrated(route, space, points, options)
            route, progress = route.earlier_by(offsets_s), progress_within(progress, 0.2, 1)
    points /= scales.spreads[space.term_of]
    tracks = np.full(len(points), -1)
    tracks[takes_part] = _follow(route.only(takes_part), space, points[takes_part], scales, options, progress)
    if not takes_part.all():
        tracks[~takes_part] = tracks_of_faint(route, points, tracks, takes_part)
    progress(1.0)
    return Tracking(route, tracks, dict(zip(space.terms, scales.spreads.tolist(), strict=True)), offsets_s)


def _calibrated(route: Route, space: Space, points: Reals, options: TrackingOptions) -> tuple[Scales, Mask]:
    """The route's scales, and which of its paths, (path,), take part in tracking."""
    strong = ~is_below(route, WEAK_DB)
    scales = calibrate(route.only(strong), space, points[strong], options)
    teaches, takes_part = sorted_out(route, space, points / scales.spreads[space.term_of])
    if teaches[~strong].any():
        scales = calibrate(route.only(teaches), space, points[teaches], options)
    return scales, takes_part


def _follow(
    route: Route, space: Space, points: Reals, scales: Scales, options: TrackingOptions, progress: Progress
) -> Array:
    """(path,): the tracks of `points`, which are in spreads."""
    tracker = OnlineTracker(space, scales.speeds, options)
    tracks = np.empty(len(points), np.int64)
    for index, step in enumerate(np.diff(route.clock(), prepend=0.0).tolist()):
        span = route.span(index)
        tracks[span] = tracker.advance(points[span], route.shares[span], step)
        progress(0.85 * (index + 1) / len(route))
    return tracks if options.kalman == "off" else review(route, space, points, tracks, options.max_gap)
