"""Each track's smooth course and spread, from all its paths, earlier and later."""

from dataclasses import dataclass

import numpy as np

from chanest.tracking.kpower_means import LEEWAY
from chanest.tracking.labelled import Sightings, sum_by
from chanest.tracking.mcd import Space
from chanest.tracking.online import VARIANCE_RANGE, unbiased
from chanest.tracking.route import Route
from chanest.types import Array, Reals

_SMOOTHING = 4  # snapshots to each side
_LEAST_VARIANCE = 0.4**2
_LEAST_FADING_DB = 2.0


@dataclass(frozen=True)
class Courses:
    """Where each track is expected in every snapshot of its life, by snapshot."""

    tracks: Array
    snapshots: Array
    centres: Reals
    counts: Reals
    variances: Reals
    """The variance of each track's paths, (track, coordinate). The coordinates of one term of the MCD share a
    value."""
    levels_db: Reals
    """The usual share of the snapshot's power in one of the track's paths."""
    fading_db: float
    """The standard deviation of the paths' powers about `levels_db`."""


def fit_courses(route: Route, space: Space, points: Reals, tracks: Array) -> Courses:
    """Fit a line to each track's paths around every snapshot of its life, gaps included."""
    sightings = Sightings.of(tracks, route.snapshot_indices())
    firsts, lasts = sightings.bounds()
    lives = sightings.snapshots[lasts] - sightings.snapshots[firsts] + 1
    shifts = np.cumsum(lives) - lives - sightings.snapshots[firsts]
    owners, snapshots = (
        np.repeat(np.arange(len(lives)), lives),
        np.arange(lives.sum()) - np.repeat(shifts, lives),
    )
    seen = sightings.snapshots + shifts[sightings.tracks]
    levels_db = 10 * np.log10(route.shares)
    counts, means = np.zeros(len(owners)), np.zeros((len(owners), points.shape[1] + 1))
    counts[seen] = sightings.counts()
    means[seen] = np.c_[
        sightings.mean(points, np.ones(len(points))), sightings.total(levels_db) / counts[seen]
    ]

    clock = route.clock()[snapshots]
    moments, sums = np.zeros((3, len(owners))), np.zeros((2, *means.shape))
    windows = np.zeros(len(owners))
    for shift in range(-_SMOOTHING, _SMOOTHING + 1):
        near = np.clip(np.arange(len(owners)) + shift, 0, len(owners) - 1)
        window = ((owners[near] == owners) & (snapshots[near] == snapshots + shift)) * (
            _SMOOTHING + 1.0 - abs(shift)
        )
        terms = window * counts[near] * (clock[near] - clock) ** np.arange(3)[:, None]
        moments, sums, windows = moments + terms, sums + terms[:2, :, None] * means[near], windows + window
    moments[2] += 0.1 * moments[0]  # holds the slope at 0 where one sighting is all there is
    found = moments[0] > 0
    determinant = np.where(found, moments[0] * moments[2] - moments[1] ** 2, 1.0)
    centres = (moments[2, :, None] * sums[0] - moments[1, :, None] * sums[1]) / determinant[:, None]
    centres, usual_db = centres[:, :-1], centres[:, -1]
    fading_db = np.std(levels_db[sightings.members] - usual_db[seen][sightings.of_member])

    scatters = space.sum_terms(sum_by(sightings.tracks, sightings.scatter(points, centres[seen])))
    variances = (scatters + 10) / (np.bincount(tracks[sightings.members])[:, None] + 10)
    centroids, freedoms = sightings.mean(points, route.shares), counts[seen, None] - 1
    weighted = space.sum_terms(unbiased(*sightings.power_variances(points, route.shares, centroids)))
    weighted = sum_by(sightings.tracks, freedoms * weighted) / (sum_by(sightings.tracks, freedoms) + 1)
    variances = np.clip(variances, _LEAST_VARIANCE, LEEWAY * np.clip(weighted, *VARIANCE_RANGE))[
        :, space.term_of
    ]
    order = np.flatnonzero(found)[np.argsort(snapshots[found], kind="stable")]
    return Courses(
        owners[order],
        snapshots[order],
        centres[order],
        (moments[0] / windows)[order],
        variances,
        usual_db[order],
        max(float(fading_db), _LEAST_FADING_DB),
    )
