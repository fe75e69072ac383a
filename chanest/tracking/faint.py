"""Keeps paths with next to no power from changing the tracks.

An extractor that is asked for 100 paths gives 100, and the weakest are noise. So a weak path needs company:
more neighbours of its kind than chance would give, as the paths of a weak cluster have. Without it, a faint
path is set aside, and so are weak ones if they are many. A path that was set aside joins a finished track if
it lies in it, at a power that the track has.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import gammainc
from scipy.stats import false_discovery_control

from chanest.tracking.chance import ball_volume, stray_volume
from chanest.tracking.labelled import Sightings
from chanest.tracking.mcd import Space
from chanest.tracking.route import Route
from chanest.types import Array, Mask, Reals

WEAK_DB, _FAINT_DB = -20.0, -35.0
"""How far below the snapshot's strongest path a path counts as weak, and as faint."""
_HARMLESS_SHARES = (0.05, 0.4)
"""Up to these shares of weak paths without company, they are still used to learn the spreads, and to
track."""
_RADII = np.array([1.0, 2.0, 4.0, 8.0])  # spreads, from a path that stands still to a wide or fast cluster
_WINDOW = 3  # snapshots to each side
_NEIGHBOURS = 24
_UNEVENNESS = 2.0  # how much denser than on average strays may be in one place
_CHANCE = 0.02  # the share of strays among the paths that have company (Benjamini and Hochberg)
_REACH, _FADING_DB = 6.0, 20.0  # how far from a track, in spreads, and below its weakest path one may join


def sorted_out(route: Route, space: Space, points: Reals) -> tuple[Mask, Mask]:
    """Which paths to learn the spreads from, and which to track, each (path,). `points` are in spreads."""
    weak, faint = is_below(route, WEAK_DB), is_below(route, _FAINT_DB)
    kept, snapshots = ~weak, route.snapshot_indices()
    for kind, peers in ((weak & ~faint, ~faint), (faint, np.ones_like(faint))):
        if kind.any():
            kept[kind] = _has_company(
                space, points[kind], snapshots[kind], stray_volume(space, points[peers])
            )
    lone_share = np.mean(~kept[~faint])
    teaches, takes_part = (kept | (~faint & (lone_share < most)) for most in _HARMLESS_SHARES)
    return teaches, takes_part


def is_below(route: Route, level_db: float) -> Mask:
    """Whether each path is below `level_db` relative to its snapshot's strongest, (path,)."""
    return route.shares < 10 ** (level_db / 10) * route.shares[route.starts[:-1]][route.snapshot_indices()]


def _has_company(space: Space, own: Reals, snapshots: Array, volume: float) -> Mask:
    """Whether each of the points `own` has more neighbours among them than strays in `volume` would have."""
    length = int(snapshots[-1]) + 1
    by_snapshot = np.r_[0, np.cumsum(np.bincount(snapshots, minlength=length))]
    nearby = np.diff(by_snapshot[np.clip(snapshots[:, None] + [-_WINDOW, _WINDOW + 1], 0, length)])
    counts = np.zeros((len(own), len(_RADII)))
    # Each run of snapshots is searched against itself and the windows on its two sides.
    for first in range(0, length, _WINDOW):
        low, start, stop, high = by_snapshot[np.clip(first + _WINDOW * np.arange(-1, 3), 0, length)]
        if stop > start:
            tree = KDTree(own[low:high])
            distances, which = tree.query(
                own[start:stop], np.arange(1, _NEIGHBOURS) + 1, distance_upper_bound=_RADII[-1]
            )
            apart = np.abs(snapshots[np.minimum(low + which, high - 1)] - snapshots[start:stop, None])
            counts[start:stop] = np.sum(
                (distances[..., None] < _RADII) & (apart <= _WINDOW)[..., None], axis=1
            )
    shares = _UNEVENNESS * ball_volume(len(space.terms), _RADII) / volume
    chances = np.where(counts > 0, gammainc(np.maximum(counts, 1), (nearby - 1) * shares), 1)
    return np.asarray(false_discovery_control(np.minimum(len(_RADII) * chances.min(axis=1), 1)) < _CHANCE)


def tracks_of_faint(route: Route, points: Reals, tracks: Array, took_part: Mask) -> Array:
    """The track that each path which was set aside joins, or −1.

    `points` and `tracks` are those of all paths.
    """
    snapshots, levels_db = route.snapshot_indices(), 10 * np.log10(route.shares)
    sightings, aside = Sightings.of(tracks, snapshots), np.flatnonzero(~took_part)
    centres = sightings.mean(points, np.ones(len(points)))
    weakest_db = np.full(len(sightings), np.inf)
    np.minimum.at(weakest_db, sightings.of_member, levels_db[sightings.members])
    # The snapshot is one more coordinate, on which neighbours lie beyond reach.
    tree = KDTree(np.c_[centres, 2 * _REACH * sightings.snapshots])
    distances, nearest = tree.query(
        np.c_[points[aside], 2 * _REACH * snapshots[aside]], distance_upper_bound=_REACH
    )
    nearest = np.minimum(nearest, len(sightings) - 1)
    joins = np.isfinite(distances) & (levels_db[aside] > weakest_db[nearest] - _FADING_DB)
    return np.where(joins, sightings.tracks[nearest], -1)
