"""A bound on σ² that assumes no site: the weakest part of y is at least as strong as the noise."""

from typing import NamedTuple

import numpy as np

from chanest.types import Channels, Reals

MAX_GRAM_SIZE = 256
MIN_VALUES = 24
"""Fewer bound nothing."""


class NoiseBound(NamedTuple):
    variance: float
    standard_error: float
    """Of log(variance)."""
    is_floor: bool
    """Whether so many dimensions are equally weak that they must be noise, and the bound is σ² itself."""
    log_floors: tuple[Reals, Reals]
    """The logarithm of each row's power in those dimensions, and its variance if they hold noise alone."""


def noise_bound(rows: Channels) -> NoiseBound | None:
    """From the smallest eigenvalues of Yᴴ Y, as many as lie within Marchenko and Pastur's range for noise."""
    tall = (rows if len(rows) > rows.shape[1] else rows.T)[:, :MAX_GRAM_SIZE].astype(np.complex128)
    eigenvalues, vectors = np.linalg.eigh(tall.conj().T @ tall)
    eigenvalues = np.maximum(eigenvalues, 0)
    # For each number of them: the size of Y without the directions of the larger ones.
    columns = np.arange(1, len(eigenvalues) + 1)
    lengths = len(tall) - len(eigenvalues) + columns
    variances = np.cumsum(eigenvalues) / (columns * lengths)
    last = np.flatnonzero(eigenvalues <= variances * (columns**0.5 + lengths**0.5) ** 2)[-1]
    if (values := columns[last] * lengths[last]) < MIN_VALUES:
        return None
    variance = float(max(variances[last], 1e-15 * variances[-1]))
    weak = np.abs(tall @ vectors[:, : last + 1] @ vectors[:, : last + 1].conj().T) ** 2
    powers = weak.mean(axis=1 if len(rows) > rows.shape[1] else 0) + 1e-300
    log_floors = np.log(powers), np.full(len(powers), len(powers) / values)
    is_floor = bool(columns[last] >= max(3, len(eigenvalues) / 2))
    return NoiseBound(variance, float(values**-0.5), is_floor, log_floors)
