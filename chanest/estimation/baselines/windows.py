"""Lets a baseline cover a band wider than its prior with overlapping windows, at a linear cost."""

import itertools
from dataclasses import replace

import numpy as np

from chanest.estimation.estimator import Estimator
from chanest.estimation.observation import Observation, Sampling
from chanest.estimation.options import Estimate

WIDEST_PRIOR, WINDOW = 1024, 624
"""A band of over 1,024 subcarriers is learned in windows of 52 resource blocks."""
OVERLAP = 48
"""Estimates are worst at a window's edges, and each window leaves half of this to its neighbour."""


def window_starts(size: int, width: int) -> list[int]:
    """All but the last are whole resource blocks apart, so that the windows of a comb share their filters."""
    return [*range(0, size - width, max(width - OVERLAP, 1)), size - width]


class Windowed(Estimator):
    """`estimator` on each window of `width` subcarriers. A window without a pilot is all error.

    A narrower request is placed in one window, at its `first_subcarrier` if it fits there.
    """

    def __init__(self, estimator: Estimator, antennas: int, width: int) -> None:
        self._estimator, self._antennas, self._width = estimator, antennas, width
        self.extras = estimator.extras

    def estimate(self, observation: Observation) -> Estimate:
        y, band = observation.y, observation.subcarriers
        if band.size <= self._width:
            first = min(observation.numerology.first_subcarrier, self._width - band.size)
            placed = Sampling(band.pilots + first, self._width, band.weights)
            part, own = (
                self._estimator.estimate(replace(observation, subcarriers=placed)),
                slice(first, first + band.size),
            )
            return Estimate(
                part.h[..., own], None, None if part.error_variance is None else part.error_variance[..., own]
            )
        h = np.zeros((len(y), self._antennas, observation.symbols.size, band.size), y.dtype)
        errors = None
        if "error_variance" in observation.include:
            errors = np.empty_like(h.real)
            errors[:] = np.mean(np.abs(y) ** 2, axis=(1, 2, 3), keepdims=True)
        starts = window_starts(band.size, self._width)
        borders = [
            0,
            *((start + self._width + later) // 2 for start, later in itertools.pairwise(starts)),
            band.size,
        ]
        for start, (low, high) in zip(starts, itertools.pairwise(borders), strict=True):
            if not ((band.pilots >= start) & (band.pilots < start + self._width)).any():
                continue
            part = self._estimator.estimate(observation.window(start, self._width))
            h[..., low:high] = part.h[..., low - start : high - start]
            if errors is not None and part.error_variance is not None:
                errors[..., low:high] = part.error_variance[..., low - start : high - start]
        return Estimate(h, None, errors)
