"""A path set arranged by snapshot, in an order that does not depend on how the file was written."""

from dataclasses import dataclass, replace

import numpy as np

from chanest.errors import InvalidInputError
from chanest.paths import ANGLE_FIELDS, PathSet, has_field, is_path
from chanest.types import Array, Mask, Reals

_WEAKEST_DB = -300.0
"""Paths further than this below a snapshot's strongest count as this weak, so that their weight cannot
underflow."""


@dataclass(frozen=True)
class Route:
    """The snapshots that hold a path, ascending, and within each its paths, strongest first."""

    paths: PathSet
    """The path set as it was given, with its padding."""
    rows: Array
    """(path,): where each path is in `paths`."""
    starts: Array
    """(snapshot + 1,): the paths of snapshot i are `starts[i]:starts[i + 1]`."""
    shares: Reals
    """(path,): the part of its snapshot's power that each path holds."""
    power_db: Reals
    """(snapshot,): the sum over paths."""

    @classmethod
    def of(cls, paths: PathSet) -> "Route":
        rows = np.flatnonzero(is_path(paths))
        if not len(rows):
            raise InvalidInputError("The path set holds no path, only padding. Check its powers and delays.")
        rows = rows[np.argsort(paths["snapshot"][rows], kind="stable")]
        starts = np.r_[0, np.flatnonzero(np.diff(paths["snapshot"][rows])) + 1, len(rows)]
        shares, power_db = np.empty(len(rows)), np.empty(len(starts) - 1)
        # Azimuths break ties last, since their order changes when the site is rotated.
        ties = [name for name in (*ANGLE_FIELDS[::2], *ANGLE_FIELDS[1::2]) if has_field(paths, name)]
        records = np.asarray(paths)
        for index, span in enumerate(map(slice, starts[:-1], starts[1:])):
            snapshot = records[rows[span]]
            levels_db = snapshot["power_db"]
            order = np.lexsort([*(snapshot[name] for name in ties), snapshot["delay_s"], -levels_db])
            powers = 10 ** (np.maximum(levels_db[order] - levels_db[order[0]], _WEAKEST_DB) / 10)
            rows[span], shares[span] = rows[span][order], powers / powers.sum()
            power_db[index] = levels_db[order[0]] + 10 * np.log10(powers.sum())
        return cls(paths, rows, starts, shares, power_db)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def earlier_by(self, offsets_s: Reals) -> "Route":
        """The same route with `offsets_s`, (snapshot,), taken from its delays."""
        paths = np.array(self.paths)
        paths["delay_s"][self.rows] -= offsets_s[self.snapshot_indices()]
        return replace(self, paths=paths)

    def only(self, kept: Mask) -> "Route":
        """The route of the paths that are `kept`, (path,), among which is the strongest of each snapshot."""
        starts = np.r_[0, np.cumsum(kept)][self.starts]
        totals = np.add.reduceat(self.shares[kept], starts[:-1])
        shares = self.shares[kept] / np.repeat(totals, np.diff(starts))
        return Route(self.paths, self.rows[kept], starts, shares, self.power_db + 10 * np.log10(totals))

    def has(self, field: str) -> bool:
        return has_field(self.paths, field)

    def span(self, index: int) -> slice:
        """The paths of the `index`th snapshot."""
        return slice(self.starts[index], self.starts[index + 1])

    def per_path(self, field: str) -> Array:
        return np.asarray(self.paths[field][self.rows])

    def per_snapshot(self, field: str) -> Array:
        return np.asarray(self.paths[field][self.rows[self.starts[:-1]]])

    def snapshot_indices(self) -> Array:
        """(path,): the index, counted from 0 without gaps, of each path's snapshot."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def clock(self) -> Reals:
        """(snapshot,): how far the route has come, in typical steps.

        It follows distance or time where one of them rises all along, and else the snapshot numbers.
        """
        for field in ("distance_m", "time_s", "snapshot"):
            if self.has(field) and np.all((steps := np.diff(self.per_snapshot(field))) > 0):
                break
        return np.asarray(np.r_[0.0, np.cumsum(steps / np.median(steps))] if len(steps) else np.zeros(1))
