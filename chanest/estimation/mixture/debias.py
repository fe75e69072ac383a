"""Undoes the spread that a finite sample gives to a covariance's eigenvalues."""

import numpy as np

from chanest.types import Reals

MIN_RANK = 8
"""Fewer eigenvalues say too little about their density."""


def debias(eigenvalues: Reals, samples: float) -> Reals:
    """The power to expect along each eigenvector of a sample covariance, given its ascending eigenvalues.

    Large eigenvalues of a sample covariance are too large and small ones too small. This is the
    quadratic-inverse shrinkage of Ledoit and Wolf (2022), from a kernel estimate of the spectrum's Stieltjes
    transform. It keeps the trace.
    """
    size, total = len(eigenvalues), eigenvalues.sum()
    rank = int(min(size, samples))
    if rank < MIN_RANK or total <= 0:
        return eigenvalues
    ratio = size / samples
    inverses = 1 / np.maximum(eigenvalues[-rank:], 1e-12 * total)
    bandwidth = (min(ratio, 1 / ratio) ** 2 / size) ** 0.35
    poles = inverses[:, None]
    transform = (poles / (poles * (1 - 1j * bandwidth) - inverses)).mean(axis=0)
    if rank == size:
        shrunk = 1 / (inverses * np.abs(1 - ratio + ratio * transform) ** 2)
    else:
        unseen = 1 / ((size / rank - 1) * inverses.mean())
        seen = 1 / (inverses * np.abs(transform) ** 2)
        shrunk = np.maximum(np.concatenate([eigenvalues[:-rank], seen]), unseen)
    debiased: Reals = shrunk * (total / shrunk.sum())
    return debiased
