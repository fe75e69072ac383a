"""Finds the smallest blocks of resource elements on which the layers' pilots can be told apart.

A layer that has an element to itself needs a block of one. Layers that share elements through a cover code
need as many as the code is long, over frequency, time or both. Least squares on a block gives one value of
each layer's channel, exactly if the channels are flat across it.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from chanest.errors import InvalidInputError
from chanest.types import Channels, Indices, Mask, Reals

BLOCK_SHAPES = sorted(itertools.product((1, 2, 4), (1, 2, 3, 4, 6, 8, 12, 16, 24)), key=np.prod)
"""(symbols, subcarriers), the smallest first."""
GOOD_CONDITION, WORST_CONDITION = 3.0, 30.0
"""Of a block's pilots. The first shape within the one is taken, or else the best within the other."""


@dataclass(frozen=True, eq=False)
class Despreader:
    """One layer's blocks.

    Attributes:
        matrix: Least-squares weights, (block, element). Elements are (pilot symbol, subcarrier), flattened.
        symbols: Each block's first symbol, as an index among the pilot symbols, (block,).
        subcarriers: The mean of each block's subcarriers, rounded down, (block,). It may carry no pilot.
    """

    matrix: scipy.sparse.csr_array
    symbols: Indices
    subcarriers: Indices

    def despread(self, y: Channels) -> Channels:
        """(sample, observation, block), from `y` (sample, observation, pilot symbol, subcarrier)."""
        values = y.reshape(-1, y[0, 0].size) @ self.matrix.T.astype(y.dtype)
        return np.ascontiguousarray(values).reshape(*y.shape[:2], -1)

    def noise(self, of_subcarriers: Reals) -> Reals:
        """The noise variance of each block's value."""
        return np.asarray(abs(self.matrix).power(2) @ np.resize(of_subcarriers, self.matrix.shape[1]))


def despreaders(pilots: Channels, symbols: Indices) -> list[Despreader]:
    """For `pilots` (layer, pilot symbol, subcarrier), which lie in these `symbols` of the slot."""
    parts, size = defaultdict(list), pilots.shape[2]
    for layers, own_symbols, subcarriers in _regions(pilots != 0):
        elements, inverses = _blocks(
            pilots[layers].reshape(len(layers), -1), own_symbols, subcarriers, size, layers, symbols
        )
        rows = np.repeat(np.arange(len(elements)), elements.shape[1])
        places = (elements // size).min(axis=1), (elements % size).sum(axis=1) // elements.shape[1]
        for layer, weights in zip(layers.tolist(), inverses.swapaxes(0, 1), strict=True):
            matrix = scipy.sparse.csr_array(
                (weights.ravel(), (rows, elements.ravel())), (len(elements), pilots[0].size)
            )
            parts[layer].append((matrix, *places))
    return [
        Despreader(
            scipy.sparse.vstack(matrices, format="csr"), np.concatenate(times), np.concatenate(frequencies)
        )
        for matrices, times, frequencies in (zip(*parts[layer], strict=True) for layer in range(len(pilots)))
    ]


def _regions(is_pilot: Mask) -> Iterator[tuple[Indices, Indices, Indices]]:
    """(layers, symbols, subcarriers) such that exactly these layers send on all of these elements."""
    layer_sets, set_of = np.unique(is_pilot.reshape(len(is_pilot), -1).T, axis=0, return_inverse=True)
    for index in np.flatnonzero(layer_sets.any(axis=1)):
        patterns, pattern_of = np.unique(
            set_of.reshape(is_pilot.shape[1:]) == index, axis=0, return_inverse=True
        )
        for pattern in np.flatnonzero(patterns.any(axis=1)):
            yield (
                np.flatnonzero(layer_sets[index]),
                np.flatnonzero(pattern_of == pattern),
                np.flatnonzero(patterns[pattern]),
            )


def _blocks(
    pilots: Channels,
    symbols: Indices,
    subcarriers: Indices,
    size: int,
    layers: Indices,
    slot_symbols: Indices,
) -> tuple[Indices, Channels]:
    """A region's blocks as (block, element), and the least-squares inverse of each, (block, layer, element).

    Args:
        pilots: Of the region's layers, (layer, element).
        symbols, subcarriers: The region.
        size: The band's subcarriers.
        layers, slot_symbols: To name them in a refusal.
    """
    best_condition, best = WORST_CONDITION, None
    for height, width in BLOCK_SHAPES:
        if height * width < len(layers) or height > len(symbols) or width > len(subcarriers):
            continue
        elements = (
            _runs(symbols, height)[:, None, :, None] * size + _runs(subcarriers, width)[None, :, None, :]
        )
        elements = elements.reshape(-1, height * width)
        codes = pilots.T[elements]  # (block, element, layer)
        values = np.linalg.svd(codes / np.linalg.norm(codes, axis=1, keepdims=True), compute_uv=False)
        if (condition := np.max(values[:, 0] / (values[:, -1] + 1e-30))) < best_condition:
            best_condition, best = condition, (elements, np.linalg.pinv(codes))
        if best_condition < GOOD_CONDITION:
            break
    if best is None:
        count = len(symbols) * len(subcarriers)
        cause = (
            f"they share only {count} element(s)"
            if count < len(layers)
            else "their pilots there are alike, or one is a sum of the others"
        )
        raise InvalidInputError(
            f"pilots cannot separate layers {', '.join(map(str, layers[:12]))} (counting from 0), which send "
            f"on the same elements from symbol {slot_symbols[symbols[0]]}, subcarrier {subcarriers[0]}: "
            f"{cause}. Give each layer elements of its own, or an orthogonal cover code.",
            fields=["pilots"],
        )
    return best


def _runs(indices: Indices, length: int) -> Indices:
    """`indices` cut into rows of `length`. Any left over are dropped."""
    return indices[: len(indices) // length * length].reshape(-1, length)
