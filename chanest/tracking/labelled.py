"""Sums over the paths that share a label, which the steps after the online pass are built on."""

from dataclasses import dataclass

import numpy as np

from chanest.types import Array, Reals


def sum_by(labels: Array, values: Reals, length: int = 0) -> Reals:
    """(label, column): the sums of `values`, (item, column), over the items of each label."""
    return np.column_stack([np.bincount(labels, column, length) for column in values.T]).astype(float)


@dataclass(frozen=True)
class Sightings:
    """One entry for each track in each snapshot where it holds a path, by track and then by snapshot."""

    tracks: Array
    snapshots: Array
    """Indices into the route."""
    members: Array
    """The paths that have a track."""
    of_member: Array
    """(member,): the sighting that each belongs to."""

    @classmethod
    def of(cls, tracks: Array, snapshots: Array) -> "Sightings":
        """Both arrays are (path,). A track of −1 is none."""
        members = np.flatnonzero(tracks >= 0)
        length = int(snapshots.max()) + 1
        keys, of_member = np.unique(tracks[members] * length + snapshots[members], return_inverse=True)
        return cls(keys // length, keys % length, members, of_member)

    def __len__(self) -> int:
        return len(self.tracks)

    def counts(self) -> Array:
        return np.bincount(self.of_member, minlength=len(self))

    def total(self, values: Reals) -> Reals:
        """(sighting,): the sum of `values`, (path,)."""
        return np.bincount(self.of_member, values[self.members], len(self)).astype(float)

    def mean(self, points: Reals, weights: Reals) -> Reals:
        """(sighting, coordinate): the weighted mean of `points`, (path, coordinate)."""
        sums = np.column_stack([self.total(weights * column) for column in points.T])
        return sums / self.total(weights)[:, None]

    def power_variances(self, points: Reals, shares: Reals, centroids: Reals) -> tuple[Reals, Reals]:
        """Power-weighted variances, (sighting, coordinate), and the sums of the squared weights."""
        totals = self.total(shares)
        return self.scatter(points, centroids, shares) / totals[:, None], self.total(shares**2) / totals**2

    def scatter(self, points: Reals, centres: Reals, weights: Reals | None = None) -> Reals:
        """(sighting, coordinate): summed squares about each sighting's centre."""
        factors = 1.0 if weights is None else weights[self.members]
        squares = (
            factors * (column[self.members] - centre[self.of_member]) ** 2
            for column, centre in zip(points.T, centres.T, strict=True)
        )
        return np.column_stack([np.bincount(self.of_member, each, len(self)) for each in squares]).astype(
            float
        )

    def bounds(self) -> tuple[Array, Array]:
        """The first and the last sighting of each track that has any."""
        changes = np.flatnonzero(np.diff(self.tracks, prepend=-1, append=-1))
        return changes[:-1], changes[1:] - 1


def renumber(tracks: Array) -> Array:
    """The same tracks, numbered from 0 in order of first appearance. −1 stays."""
    members = np.flatnonzero(tracks >= 0)
    firsts = np.full(tracks.max() + 1, len(tracks))
    np.minimum.at(firsts, tracks[members], members)
    return np.asarray(np.r_[np.argsort(np.argsort(firsts, kind="stable")), -1][tracks])
