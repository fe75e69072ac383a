"""The first assignment of samples to components."""

import numpy as np

from chanest.array_library import library_of, like, on_host, squared_magnitudes
from chanest.types import Channels, Reals

SAMPLES_PER_SEED = 64
CANDIDATES = 6
ROUNDS = 4


def first_responsibilities(z: Channels, components: int, zero_mean: bool, rng: np.random.Generator) -> Reals:
    """Hard assignments, (component, sample), from a few rounds of K-means on the first of the samples.

    With zero means a sample's phase says nothing, so the centres are directions and the nearest is the one
    with the largest |uᴴz|. Plain K-means would cluster the phase.
    """
    if components == 1:
        return np.ones((1, len(z)), np.float32)
    points = on_host(z[: min(SAMPLES_PER_SEED * max(components, 32), max(2**13, 8 * components))])
    if zero_mean:
        points = _unit(points)
    centres = _spread_centres(points, components, zero_mean, rng)
    for _ in range(ROUNDS):
        members = _members(points, centres, zero_mean)
        counts = members.sum(axis=1, keepdims=True)
        if zero_mean:  # a step of the power method toward the members' strongest direction
            moved = _unit((members * (centres @ points.conj().T)) @ points)
        else:
            moved = members @ points / np.maximum(counts, 1)
        centres = np.where(counts > 0, moved, centres)
    return _members(z, like(centres, z), zero_mean)


def _spread_centres(points: Channels, count: int, zero_mean: bool, rng: np.random.Generator) -> Channels:
    """Greedy K-means++: of a few points drawn by their distance from the centres, the one that helps most."""
    energies = np.vecdot(points, points).real
    chosen, nearest = [], np.full(len(points), 4 * energies.max() + 1, np.float64)
    for _ in range(count):
        candidates = rng.choice(len(points), CANDIDATES, p=nearest / nearest.sum())
        distances = np.clip(energies - _closeness(points, points[candidates], zero_mean), 1e-12, nearest)
        best = distances.sum(axis=1).argmin()
        chosen.append(candidates[best])
        nearest = distances[best]
    return points[chosen]


def _unit(vectors: Channels) -> Channels:
    units: Channels = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-20))
    return units


def _closeness(points: Channels, centres: Channels, zero_mean: bool) -> Reals:
    """(centre, point): the point's energy less its squared distance from the centre, or from its line."""
    products = centres.conj() @ points.T
    if zero_mean:
        return squared_magnitudes(products)
    closeness: Reals = 2 * products.real - library_of(centres).vecdot(centres, centres).real[:, None]
    return closeness


def _members(points: Channels, centres: Channels, zero_mean: bool) -> Reals:
    xp = library_of(points)
    members: Reals = xp.zeros((len(centres), len(points)), xp.float32)
    for start in range(0, len(points), 4096):
        nearest = _closeness(points[start : start + 4096], centres, zero_mean).argmax(axis=0)
        members[nearest, start + xp.arange(len(nearest))] = 1
    return members
