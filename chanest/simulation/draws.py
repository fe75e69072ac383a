"""Where the model's random numbers come from: a fresh draw for each link, or a field over the ground.

Every method gives an array (*shape, link). `name` tells fields apart, and `distance_m` is how far apart two
links are when their correlation has fallen to 1/e.
"""

import math
import zlib
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from chanest.types import Array, Reals

LEVELS = 2**16
_WAVES = 128
_HIGHEST_WAVENUMBER = 300
"""Keeps a field smooth over a hundredth of its correlation distance."""
_FLOOR_SHIFT_M = 1e5
_TINY = 1e-16


class Draws(Protocol):
    def normal(self, name: str, distance_m: float, *shape: int) -> Reals:
        """Standard normal."""

    def uniform(self, name: str, distance_m: float, *shape: int) -> Reals:
        """Uniform on (0, 1]."""

    def levels(self, name: str, distance_m: float, *shape: int) -> NDArray[np.uint16]:
        """Uniform integers below `LEVELS`: enough for a ray's phase, at a quarter of the random bits."""

    def of_links(self, links: Array, name: str, floor: Array | int = 0) -> "Draws":
        """The draws of some links. Those of another `name` or on another `floor` are unrelated."""

    def of_clusters(self, order: Array) -> "Draws":
        """Draws whose axis before the link lists clusters in `order`, (cluster, link)."""


def random_stream(seed: int, *key: int) -> np.random.Generator:
    """One of a seed's independent streams."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


@dataclass(frozen=True)
class IndependentDraws:
    stream: np.random.Generator
    links: int

    def normal(self, name: str, distance_m: float, *shape: int) -> Reals:
        return self.stream.standard_normal((*shape, self.links))

    def uniform(self, name: str, distance_m: float, *shape: int) -> Reals:
        return 1 - self.stream.random((*shape, self.links))

    def levels(self, name: str, distance_m: float, *shape: int) -> NDArray[np.uint16]:
        size = math.prod(shape) * self.links
        words = self.stream.bit_generator.random_raw(-(-size // 4))
        return words.view(np.uint16)[:size].reshape(*shape, self.links)

    def of_links(self, links: Array, name: str, floor: Array | int = 0) -> Draws:
        return replace(self, links=len(links))

    def of_clusters(self, order: Array) -> Draws:
        return self


@dataclass(frozen=True)
class SpatialDraws:
    """Fields with correlation exp(−Δ / distance), as sums of plane waves with random phases.

    A value depends only on the seed, the name and `ground_m`, (2, link), so links at one place are alike
    in whichever block they are computed.
    """

    seed: int
    ground_m: Reals
    prefix: str = ""
    cluster_order: Array | None = None

    def normal(self, name: str, distance_m: float, *shape: int) -> Reals:
        wave_vectors, weights = _plane_waves(self.seed, self.prefix + name, math.prod(shape))
        phases = wave_vectors @ self.ground_m / distance_m
        values: Reals = (weights @ np.concatenate([np.cos(phases), np.sin(phases)])).reshape(*shape, -1)
        if self.cluster_order is None:
            return values
        return np.take_along_axis(values, np.broadcast_to(self.cluster_order, values.shape), axis=-2)

    def uniform(self, name: str, distance_m: float, *shape: int) -> Reals:
        values: Reals = np.maximum(ndtr(self.normal(name, distance_m, *shape)), _TINY)
        return values

    def levels(self, name: str, distance_m: float, *shape: int) -> NDArray[np.uint16]:
        return np.minimum(self.uniform(name, distance_m, *shape) * LEVELS, LEVELS - 1).astype(np.uint16)

    def of_links(self, links: Array, name: str, floor: Array | int = 0) -> Draws:
        # Each floor reads the fields at a place of its own, far beyond any correlation distance.
        ground_m = self.ground_m[:, links] + _FLOOR_SHIFT_M * floor
        return replace(self, ground_m=ground_m, prefix=f"{self.prefix}{name}/")

    def of_clusters(self, order: Array) -> Draws:
        return replace(self, cluster_order=order)


@lru_cache(maxsize=64)
def _plane_waves(seed: int, name: str, fields: int) -> tuple[Reals, Reals]:
    """Wave vectors (wave, 2) for unit distance, and each field's weights of their cosines and sines.

    The spectrum of exp(−Δ) in the plane holds the share 1 − 1/√(1 + k²) of its power below wavenumber k.
    Each wave stands for a ring of it. The outer rings hold less power, or their few waves would show as a
    regular ripple. The golden angle spreads the directions.
    """
    stream = random_stream(seed, zlib.crc32(name.encode()), fields)
    edges = np.linspace(0, 1, _WAVES + 1) ** 2  # of the rings, as the share of the power beyond them
    wavenumbers = np.minimum(np.sqrt((2 / (edges[:-1] + edges[1:])) ** 2 - 1), _HIGHEST_WAVENUMBER)
    amplitudes = np.sqrt(2 * np.diff(edges))
    directions = stream.uniform(0, 2 * np.pi) + np.arange(_WAVES) * np.pi * (3 - math.sqrt(5))
    phases = stream.uniform(0, 2 * np.pi, (fields, _WAVES))
    return (
        wavenumbers[:, None] * np.stack([np.cos(directions), np.sin(directions)], axis=1),
        np.concatenate([amplitudes * np.cos(phases), amplitudes * np.sin(phases)], axis=1),
    )
