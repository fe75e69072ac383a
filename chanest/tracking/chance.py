"""Tests which tracks gather more paths, or hold them more steadily, than stray paths would by chance."""

import numpy as np
from scipy.special import gammaln

from chanest.tracking.labelled import Sightings
from chanest.tracking.mcd import Space
from chanest.tracking.online import GATE, VARIANCE_RANGE
from chanest.tracking.route import Route
from chanest.types import Mask, Reals

_LEAST_RADIUS = 0.5
_LIKE_POWER_DB = 10.0  # strays that are weaker than a track's paths by more than this cannot mimic it


def ball_volume(dimensions: int, radii: Reals | float) -> Reals:
    return np.asarray(np.exp(dimensions / 2 * np.log(np.pi * np.square(radii)) - gammaln(dimensions / 2 + 1)))


def stray_volume(space: Space, points: Reals, least_width: float = GATE) -> float:
    """The volume of a box that evenly spread points would fill, if they had the variance of `points`."""
    widths = np.sqrt(12 * space.sum_terms(points.var(axis=0)))
    return float(np.maximum(np.prod(np.maximum(widths, least_width)), ball_volume(len(space.terms), GATE)))


def beyond_chance(
    route: Route, space: Space, points: Reals, sightings: Sightings, sure: Mask
) -> tuple[Mask, float]:
    """Which tracks are `sure` or too unlikely to be chance, (track,), and the mean strays in a snapshot.

    At first every track that could be a cluster is taken for one, and only the other paths for strays. A
    route with few paths and no strays then loses no track, however short it is.
    """
    firsts, lasts = sightings.bounds()
    lives = sightings.snapshots[lasts] - sightings.snapshots[firsts] + 1
    paths = np.add.reduceat(sightings.counts(), firsts)
    further = np.maximum([paths - 1, lasts - firsts], 1e-9)  # the first path only sets the place
    swept = lives * _swept_volumes(route, space, points, sightings) / stray_volume(space, points) / len(route)
    flickering = paths < 0.8 * lives  # kept or not, these must not make the strays look rarer
    levels_db = np.add.reduceat(sightings.total(10 * np.log10(route.shares)), firsts) / paths
    order = np.argsort(-levels_db, kind="stable")
    alike = np.searchsorted(-levels_db[order], _LIKE_POWER_DB - levels_db, side="right") - 1
    kept = sure | (paths >= np.clip(len(route), 2, 3))
    while True:
        strays = np.cumsum((paths * (~kept | flickering))[order])
        expected = (strays[alike] + 0.1) * swept
        # Chernoff's bound on the Poisson tail, against the number of tracks that had the chance.
        surprise = further * np.log(further / expected) - further + expected
        is_chance = kept & ~sure & ((further <= expected) | (surprise <= np.log(len(paths)) + 3)).all(axis=0)
        if not is_chance.any():
            return kept, float(strays[-1] + 1) / len(route)
        kept &= ~is_chance


def _swept_volumes(route: Route, space: Space, points: Reals, sightings: Sightings) -> Reals:
    """The volumes, (2, track), in which a stray would pass for a track's path, or for its centroid."""
    firsts = sightings.bounds()[0]
    freedoms = np.add.reduceat(sightings.counts() - 1, firsts)
    centres = sightings.mean(points, np.ones(len(points)))
    scatters = space.sum_terms(np.add.reduceat(sightings.scatter(points, centres), firsts))
    variances = np.clip((scatters + 3) / (freedoms + 3)[:, None], *VARIANCE_RANGE)
    centroids = sightings.mean(points, route.shares)
    steps = np.linalg.norm(np.diff(centroids, axis=0, prepend=centroids[:1]), axis=1)
    steps[firsts] = 0
    radii = np.maximum(2 * np.maximum.reduceat(steps, firsts), _LEAST_RADIUS)
    gates = ball_volume(len(space.terms), GATE) * np.sqrt(np.prod(variances, axis=1))
    # A gate that follows strays sweeps more than its volume, and more still once it has widened on them.
    return np.asarray(3 * np.stack([gates, ball_volume(len(space.terms), radii)]))
