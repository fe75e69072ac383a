"""The first assignment of samples to components."""

import numpy as np

from chanest.types import Channels, Reals

SAMPLES_PER_SEED = 64
ROUNDS = 4


def first_responsibilities(z: Channels, components: int, zero_mean: bool, rng: np.random.Generator) -> Reals:
    """Hard assignments, (component, sample), from a few rounds of K-means on the first of the samples.

    With zero means a sample's phase says nothing, so the centres are directions and the nearest is the one
    with the largest |uᴴz|. Plain K-means would cluster the phase.
    """
    if components == 1:
        return np.ones((1, len(z)), np.float32)
    points = z[: SAMPLES_PER_SEED * max(components, 32)]
    if zero_mean:
        points = _unit(points)
    centres = points[rng.choice(len(points), components, replace=len(points) < components)]
    for _ in range(ROUNDS):
        members, products = _assign(points, centres, zero_mean)
        counts = members.sum(axis=1, keepdims=True)
        moved = (
            _unit((members * products.conj()) @ points)
            if zero_mean
            else members @ points / np.maximum(counts, 1)
        )
        centres = np.where(counts > 0, moved, centres)
    return _assign(z, centres, zero_mean)[0]


def _unit(vectors: Channels) -> Channels:
    units: Channels = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-20))
    return units


def _assign(points: Channels, centres: Channels, zero_mean: bool) -> tuple[Reals, Channels]:
    products = centres.conj() @ points.T
    closeness = (
        np.abs(products) if zero_mean else 2 * products.real - np.vecdot(centres, centres).real[:, None]
    )
    return (closeness.argmax(axis=0) == np.arange(len(centres))[:, None]).astype(np.float32), products
