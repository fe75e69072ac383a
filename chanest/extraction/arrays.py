"""The array at one end of the link: its axes, and the direction, gain and polarisation that they imply."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from chanest.extraction.axes import OVERSAMPLING, Axis, Uniform
from chanest.geometry import steering
from chanest.simulation.tables import COMMON
from chanest.types import Channels, Reals

_SECTOR = COMMON["sector_element"]
_FLAT_WAVELENGTHS = 0.01  # elements this close to a line or a plane lie on it
_STEP_CELLS = 1e-6


def unit_vectors(azimuth_rad: Reals, elevation_rad: Reals) -> Reals:
    """The unit vectors (x, y, z) of directions, (..., 3)."""
    level = np.cos(elevation_rad)
    return np.stack([level * np.cos(azimuth_rad), level * np.sin(azimuth_rad), np.sin(elevation_rad)], -1)


def angles_of(directions: Reals) -> Reals:
    """(path, 2): the azimuth and elevation of unit vectors, (path, 3)."""
    x, y, z = directions.T
    return np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])


def sector_gain(azimuth_rad: Reals, elevation_rad: Reals) -> Reals:
    """The amplitude gain of TR 38.901's element, at angles from its boresight."""
    squares = ((azimuth_rad + np.pi) % (2 * np.pi) - np.pi) ** 2 + elevation_rad**2
    loss_db = np.minimum(12 * squares / np.radians(_SECTOR["beamwidth_deg"]) ** 2, _SECTOR["floor_db"])
    return np.asarray(10 ** ((_SECTOR["gain_dbi"] - loss_db) / 20))


@dataclass(frozen=True, eq=False)
class PlanarArray:
    """A uniform planar array. Seen from behind, row 0 is on top and column 0 is on the right."""

    rows: int
    columns: int
    row_spacing_wavelengths: float
    column_spacing_wavelengths: float
    sector: bool
    bearing_rad: float
    tilt_rad: float
    half_view_rad: ClassVar[float] = np.pi / 2
    fields: ClassVar[int] = 1

    @property
    def elements(self) -> int:
        return self.rows * self.columns

    @property
    def axes(self) -> list[Axis]:
        return [Uniform(size) for size in (self.rows, self.columns) if size > 1]

    @property
    def measures(self) -> tuple[bool, bool]:
        """Whether it measures the azimuth, and the elevation."""
        return self.columns > 1, self.rows > 1

    @property
    def radius_wavelengths(self) -> float:
        return float(np.hypot(*self._cells_per_sine)) / 2 * (self.elements > 1)

    @property
    def _frame(self) -> Reals:
        """(3, 3): the array's ahead, left and up, in global coordinates."""
        azimuths_rad = self.bearing_rad + np.array([0, np.pi / 2, 0])
        return unit_vectors(azimuths_rad, np.array([-self.tilt_rad, 0, np.pi / 2 - self.tilt_rad]))

    @property
    def _cells_per_sine(self) -> tuple[float, float]:
        """Cells per unit of direction sine, upward and to the left.

        The first is negative, as rows count down.
        """
        return -self.rows * self.row_spacing_wavelengths, self.columns * self.column_spacing_wavelengths

    def angles(self, cells: Reals) -> Reals:
        """Azimuth and elevation in front of the array, (path, 2).

        With one row, the elevation is taken as 0.
        """
        sines = np.zeros((len(cells), 2))
        sines[:, [self.rows > 1, self.columns > 1]] = cells
        up, left = (sines / self._cells_per_sine).T
        ahead = np.sqrt(np.maximum(1 - up**2 - left**2, 0))
        if self.rows == 1:
            return np.column_stack([self.bearing_rad + np.arctan2(left, ahead), up])
        return angles_of(np.column_stack([ahead, left, up]) @ self._frame)

    def cells(self, angles_rad: Reals) -> Reals:
        """The inverse of `angles`."""
        _, left, up = self._frame @ unit_vectors(*angles_rad.T).T
        return np.asarray(
            (np.column_stack([up, left]) * self._cells_per_sine)[:, [self.rows > 1, self.columns > 1]]
        )

    def pattern(self, angles_rad: Reals) -> tuple[Reals, Reals]:
        """The elements' gain toward each path, and the angle by which the tilt turns their field.

        That angle is ψ of TR 38.901, equation 7.1-15. A single element measures no direction, so it gets 1
        and 0.
        """
        if self.elements == 1:
            return np.ones(len(angles_rad)), np.zeros(len(angles_rad))
        azimuth, elevation = angles_rad.T
        local = angles_of(unit_vectors(azimuth, elevation) @ self._frame.T)
        sine, cosine, off = np.sin(self.tilt_rad), np.cos(self.tilt_rad), azimuth - self.bearing_rad
        turn_rad = np.arctan2(
            sine * np.sin(off), cosine * np.cos(elevation) - sine * np.sin(elevation) * np.cos(off)
        )
        return sector_gain(*local.T) if self.sector else np.ones(len(local)), turn_rad


@dataclass(frozen=True, eq=False)
class ElementArray:
    """Upright elements at any positions, such as round a cylinder. The whole array is one `Axis`.

    Its parameters are the azimuth and the elevation. Elements on a line measure only one of them.
    """

    positions_wavelengths: Reals
    """(element, 3), about their middle."""
    bearings_rad: Reals | None
    """(element,): where each sector element faces. None for isotropic ones."""
    bearing_rad: float
    """The azimuth that counts as in front, where two directions give the same response."""
    half_view_rad: ClassVar[float] = np.pi
    fields: ClassVar[int] = 1

    @property
    def elements(self) -> int:
        return len(self.positions_wavelengths)

    size = elements

    @property
    def axes(self) -> list[Axis]:
        return [self]

    @cached_property
    def _span(self) -> Reals:
        """(1 to 3, 3): orthonormal directions in which the array has an extent."""
        directions = np.linalg.eigh(self.positions_wavelengths.T @ self.positions_wavelengths)[1].T[::-1]
        extents = np.ptp(self.positions_wavelengths @ directions.T, axis=0)
        return directions[: max(np.count_nonzero(extents > _FLAT_WAVELENGTHS), 1)]

    @cached_property
    def measures(self) -> tuple[bool, bool]:
        is_upright = bool(abs(self._span[0, 2]) > 0.99)
        return (True, True) if len(self._span) > 1 else (not is_upright, is_upright)

    @cached_property
    def _mirror(self) -> Reals | None:
        """The normal of a plane whose two sides the array cannot tell apart.

        It points to the front, or else up.
        """
        if len(self._span) == 3 or not self.measures[0]:
            return None
        normal = np.cross(self._span[0], self._span[1] if len(self._span) == 2 else [0, 0, 1])
        normal /= np.linalg.norm(normal)
        if self.bearings_rad is not None and np.ptp(self.bearings_rad) > 0 and abs(normal[2]) < 0.99:
            return None
        ahead = normal @ unit_vectors(np.array(self.bearing_rad + 1e-3), np.array(1e-3))
        return np.asarray(np.copysign(1, ahead) * normal)

    @cached_property
    def cells_per_rad(self) -> float:
        """The aperture in wavelengths.

        It is at least 1.5, since a sector element's pattern resolves that much.
        """
        return max(2 * self.radius_wavelengths, 1.5)

    @property
    def radius_wavelengths(self) -> float:
        return float(np.linalg.norm(self.positions_wavelengths, axis=1).max())

    @cached_property
    def grid(self) -> Reals:
        """Directions half a cell apart. None is on the horizon, where a flat array has no slope."""
        step_rad = 1 / (OVERSAMPLING * self.cells_per_rad)
        rings = 2 * int(np.ceil(np.pi / 2 / step_rad)) if self.measures[1] else 1
        points = []
        for elevation in (np.arange(rings) + 0.5) * np.pi / rings - np.pi / 2:
            count = int(np.ceil(2 * np.pi * np.cos(elevation) / step_rad)) if self.measures[0] else 1
            points += [(self.bearing_rad + 2 * np.pi * index / count, elevation) for index in range(count)]
        angles_rad = np.array(points)
        if self._mirror is not None:
            angles_rad = angles_rad[unit_vectors(*angles_rad.T) @ self._mirror > 1e-9]
        return self.cells(angles_rad)

    def cells(self, angles_rad: Reals) -> Reals:
        return np.asarray(angles_rad[:, list(self.measures)] * self.cells_per_rad)

    def angles(self, cells: Reals) -> Reals:
        angles_rad = np.tile([self.bearing_rad, 0.0], (len(cells), 1))
        angles_rad[:, list(self.measures)] = cells / self.cells_per_rad
        return angles_rad

    def responses(self, cells: Reals, stretch: float = 1.0) -> Channels:
        """The responses and their derivatives, by finite differences since a sector pattern has corners."""
        steps = _STEP_CELLS * np.eye(1 + cells.shape[1], cells.shape[1], -1)
        azimuth, elevation = self.angles((cells + steps[:, None]).reshape(-1, cells.shape[1])).T
        waves = steering(stretch * self.positions_wavelengths, unit_vectors(azimuth, elevation))
        if self.bearings_rad is not None:
            waves *= sector_gain(azimuth[:, None] - self.bearings_rad, elevation[:, None])
        waves = waves.reshape(len(steps), len(cells), self.size)
        waves[1:] = (waves[1:] - waves[0]) / _STEP_CELLS
        return waves

    def unambiguous(self, cells: Reals) -> Reals:
        directions = unit_vectors(*self.angles(cells).T)
        if self._mirror is not None:
            directions -= 2 * np.minimum(directions @ self._mirror, 0)[:, None] * self._mirror
        return self.cells(angles_of(directions))

    def pattern(self, angles_rad: Reals) -> tuple[Reals, Reals]:
        """The gains are in `responses`, and upright elements do not turn the field."""
        return np.ones(len(angles_rad)), np.zeros(len(angles_rad))
