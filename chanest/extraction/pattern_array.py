"""An array that is known by its measured pattern, as one axis of a sounder."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from chanest.errors import InvalidInputError
from chanest.extraction.axes import OVERSAMPLING, Axis
from chanest.patterns import Pattern
from chanest.types import Channels, Reals

_DEAF_DB = 30.0  # no path is sought where the array's gain is this far below its best
_SURVEY_STEP_RAD = np.radians(7.3)
_ALIKE = 0.995  # the squared correlation from which two responses are the same
_LEAST_CELLS_PER_RAD = 1.0


@dataclass(frozen=True, eq=False)
class PatternArray:
    """A measured array. Its parameters are the azimuth and the elevation, or the one that it can measure."""

    measured: Pattern
    bearing_rad: float

    @property
    def elements(self) -> int:
        return self.measured.antennas

    size = elements

    @property
    def fields(self) -> int:
        return self.measured.fields

    @property
    def axes(self) -> list[Axis]:
        return [self]

    @property
    def half_view_rad(self) -> float:
        return float(min(np.abs(self._bounds_rad[:, 0]).max(), np.pi))

    @cached_property
    def _heard_rad(self) -> Reals:
        """A sample of the directions, (direction, 2), in which the gain is within `_DEAF_DB` of its peak."""
        return self._not_deaf(_mesh(self.measured.bounds_rad, np.full(2, _SURVEY_STEP_RAD)))

    def _not_deaf(self, angles_rad: Reals) -> Reals:
        best = np.sum(np.abs(self.measured.response) ** 2, axis=(0, 3)).max()
        gains = np.sum(np.abs(self.measured.at(angles_rad)) ** 2, axis=(0, 2))
        if not (is_heard := gains > best * 10 ** (-_DEAF_DB / 10)).any():
            raise InvalidInputError(
                "The pattern is nearly 0 in all directions but a few. Check its response."
            )
        return np.asarray(angles_rad[is_heard])

    def _stacked(self, angles_rad: Reals, derivative: tuple[int, int] = (0, 0)) -> Channels:
        """The response with its fields side by side, (direction, field × antenna)."""
        return np.concatenate(self.measured.at(angles_rad, derivative), axis=1)

    @cached_property
    def _slopes(self) -> Channels:
        """The response's derivatives by azimuth and elevation, (2, direction, entry).

        The part along the response itself is removed, since a path's weight takes that up.
        """
        values = self._stacked(self._heard_rad)
        norms = np.linalg.norm(values, axis=1, keepdims=True)
        slopes = np.stack([self._stacked(self._heard_rad, order) for order in ((1, 0), (0, 1))]) / norms
        return np.asarray(slopes - np.vecdot(values, slopes)[..., None] * values / norms**2)

    @cached_property
    def _cells_per_rad(self) -> Reals:
        """Cells per radian of azimuth and of elevation.

        A cell is the angle over which the response changes as much as a uniform array's does over one of its
        cells.
        """
        return np.asarray(np.quantile(np.linalg.norm(self._slopes, axis=2), 0.9, axis=1) * 3**0.5 / np.pi)

    @cached_property
    def measures(self) -> tuple[bool, bool]:
        """Whether it measures the azimuth, and the elevation.

        A row of antennas cannot tell a change of one from a change of the other, and then gives the azimuth
        alone.
        """
        has_azimuth, has_elevation = (self._cells_per_rad > 0.02).tolist()
        if has_azimuth and has_elevation:
            energies = np.prod(np.sum(np.abs(self._slopes) ** 2, axis=2), axis=0)
            return True, bool(np.median(np.vecdot(*self._slopes).real ** 2 / (energies + 1e-30)) < _ALIKE)
        if not (has_azimuth or has_elevation):
            raise InvalidInputError(
                "The pattern's antennas all change alike with direction, so it gives none."
            )
        return has_azimuth, has_elevation

    @cached_property
    def _bounds_rad(self) -> Reals:
        """The pattern's bounds. Where two mirrored halves have the same response, only one half is kept."""
        bounds = self.measured.bounds_rad.copy()
        for angle, plane_rad, half_rad in ((0, np.pi / 2, np.pi / 2), (0, 0, np.pi / 2), (1, 0, np.pi / 4)):
            images = self._heard_rad.copy()
            images[:, angle] = 2 * plane_rad - images[:, angle]
            if (both := self.measured.covers(images)).mean() < 0.2 or not self.measures[angle]:
                continue
            own, other = self._stacked(self._heard_rad[both]), self._stacked(images[both])
            gains = np.vecdot(own, own).real
            alike = np.abs(np.vecdot(own, other)) ** 2 / (gains * np.vecdot(other, other).real + 1e-300)
            if np.quantile(alike, 0.2) > _ALIKE:
                # The front, the left or the upper side stays, unless the other has plainly more gain.
                side = -1 if plane_rad else 1
                is_kept = side * np.sin(self._heard_rad[both, angle] - plane_rad) > 0
                side *= 1 if gains[is_kept].sum() > 0.8 * gains[~is_kept].sum() else -1
                kept = plane_rad + side * half_rad + np.array([-half_rad, half_rad])
                is_circle = angle == 0 and np.ptp(bounds[:, 0]) > 2 * np.pi - 1e-9
                bounds[:, angle] = kept if is_circle else kept.clip(*bounds[:, angle])
        fixed = ~np.array(self.measures)
        bounds[:, fixed] = np.zeros(2).clip(*bounds)[fixed]
        return bounds

    @cached_property
    def _scales(self) -> Reals:
        return np.maximum(self._cells_per_rad, _LEAST_CELLS_PER_RAD)

    @cached_property
    def grid(self) -> Reals:
        return self._cells(self._not_deaf(_mesh(self._bounds_rad, 1 / (OVERSAMPLING * self._scales))))

    def _cells(self, local_rad: Reals) -> Reals:
        return np.asarray((local_rad * self._scales)[:, list(self.measures)])

    def _local(self, cells: Reals) -> Reals:
        local_rad = np.tile(self._bounds_rad[0], (len(cells), 1))
        local_rad[:, list(self.measures)] = cells / self._scales[list(self.measures)]
        return local_rad

    def cells(self, angles_rad: Reals) -> Reals:
        return self._cells(angles_rad - [self.bearing_rad, 0])

    def angles(self, cells: Reals) -> Reals:
        return np.asarray(self._local(cells) + np.array([self.bearing_rad, 0]))

    def responses(self, cells: Reals, stretch: float = 1.0) -> Channels:
        """A pattern is measured at one frequency, and does not follow `stretch`."""
        local_rad = self._local(cells)
        slopes = [
            self.measured.at(local_rad, (1 - angle, angle)) / self._scales[angle]
            for angle in (0, 1)
            if self.measures[angle]
        ]
        return np.stack([self.measured.at(local_rad), *slopes]).reshape(1 + len(slopes), -1, self.size)

    def unambiguous(self, cells: Reals) -> Reals:
        local_rad = self._local(cells)
        local_rad[:, 0] -= (
            2 * np.pi * np.rint((local_rad[:, 0] - self._bounds_rad[:, 0].mean()) / (2 * np.pi))
        )
        return self._cells(local_rad.clip(*self._bounds_rad))

    def pattern(self, angles_rad: Reals) -> tuple[Reals, Reals]:
        """The gains and the fields are in `responses`."""
        return np.ones(len(angles_rad)), np.zeros(len(angles_rad))


def _mesh(bounds_rad: Reals, steps_rad: Reals) -> Reals:
    """(direction, 2): the middles of even tiles within `bounds_rad`, at most `steps_rad` apart."""
    counts = np.maximum(np.ceil(np.ptp(bounds_rad, axis=0) / steps_rad), 1).astype(int)
    places = (np.indices(counts.tolist()).reshape(2, -1).T + 0.5) / counts
    return np.asarray(bounds_rad[0] + places * np.ptp(bounds_rad, axis=0))
