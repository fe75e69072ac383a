"""Links between the base station and its terminals, and the geometry of their direct paths."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chanest.types import Array, Reals

AOD, ZOD, AOA, ZOA = range(4)
"""The order of the axis `angle`."""


@dataclass(frozen=True)
class PerLink:
    """A record whose arrays all end in the link axis."""

    def take(self, links: Array) -> Self:
        """The record of these links, which may repeat."""
        taken: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray):
                taken[field.name] = value.take(links, axis=-1)
            elif isinstance(value, PerLink):
                taken[field.name] = value.take(links)
        return replace(self, **taken)


@dataclass(frozen=True)
class Geometry(PerLink):
    position_m: Reals
    """(3, link): the terminal's x, y and height."""
    bs_height_m: float

    def __len__(self) -> int:
        return int(self.position_m.shape[1])

    @property
    def height_m(self) -> Reals:
        height_m: Reals = self.position_m[2]
        return height_m

    @property
    def ground_distance_m(self) -> Reals:
        distance_m: Reals = np.sqrt(self.position_m[0] ** 2 + self.position_m[1] ** 2)
        return distance_m

    @property
    def distance_m(self) -> Reals:
        return np.sqrt(self.ground_distance_m**2 + (self.bs_height_m - self.height_m) ** 2)

    @property
    def direct_angles_rad(self) -> Reals:
        """(angle, link)."""
        azimuth = np.arctan2(self.position_m[1], self.position_m[0])
        zenith = np.arctan2(self.ground_distance_m, self.height_m - self.bs_height_m)
        return np.stack([azimuth, zenith, azimuth + np.pi, np.pi - zenith])


@dataclass(frozen=True)
class Links(PerLink):
    """The state of each link: whether it has line of sight, and whether the terminal is indoors."""

    geometry: Geometry
    indoor: NDArray[np.bool_]
    los: NDArray[np.bool_]
    """Of an indoor terminal: whether its building is in line of sight."""
    penetration_db: Reals
    environment_height_m: Reals
    """The height of the reflecting ground, which sets the urban breakpoint distance."""


def unit_vectors(azimuth_rad: Reals, zenith_rad: Reals) -> Reals:
    """(3, ...): the directions' x, y and z."""
    across = np.sin(zenith_rad)
    return np.stack([across * np.cos(azimuth_rad), across * np.sin(azimuth_rad), np.cos(zenith_rad)])


def horizontal_vectors(azimuth_rad: Reals) -> Reals:
    """(3, ...): the same for directions along the ground."""
    return np.stack([np.cos(azimuth_rad), np.sin(azimuth_rad), np.zeros_like(azimuth_rad)])


def wrap_azimuth(azimuth_rad: Reals) -> Reals:
    wrapped_rad: Reals = azimuth_rad - 2 * np.pi * np.rint(azimuth_rad / (2 * np.pi))
    return wrapped_rad


def fold_zenith(zenith_rad: Reals) -> Reals:
    """Zeniths mirrored into 0 to π. As in the standard, the azimuth stays."""
    return np.abs(wrap_azimuth(zenith_rad))
