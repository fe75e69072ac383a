"""A mixture's components at every SNR of a fixed grid, so that summing over the SNR takes no inverse."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from chanest.array_library import library_of, moved_to
from chanest.estimation.mixture.error_variance import powers_by_mode
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.types import Indices, Reals

LOWEST_SNR_DB, SNR_STEP_DB, LEVELS = -27.0, 3.0, 32
SNRS_DB = LOWEST_SNR_DB + SNR_STEP_DB * np.arange(LEVELS)
"""The levels of ρ, the power of the part that the site explains over that of the rest."""
SNRS = 10 ** (SNRS_DB / 10)


def level_of(snrs: Reals) -> Indices:
    """The index of the level of ρ that is nearest to each of `snrs`."""
    xp = library_of(snrs)
    steps = xp.round(xp.log(snrs / SNRS[0] + 1e-9) / math.log(SNRS[1] / SNRS[0]))
    return moved_to(xp, xp.minimum(xp.maximum(steps, 0), LEVELS - 1), xp.int64)


@dataclass(frozen=True, eq=False)
class LevelTables:
    """For the covariances ρ A Cₖ Aᴴ + I, whose eigenvalues are ρλ + 1. All are in single precision.

    Attributes:
        precisions: 1 / (ρλ + 1), (component, mode, level).
        log_weights: log wₖ − Σ log(ρλ + 1), (component, level).
        errors: The error variance of each component's LMMSE estimate, (component, level, antenna).
    """

    precisions: Reals
    log_weights: Reals
    errors: Reals

    @classmethod
    def of(cls, observed: ObservedMixture) -> Self:
        totals = observed.eigenvalues[:, :, None] * SNRS + 1
        explained, unobserved = powers_by_mode(observed)
        errors = (SNRS / totals).mT @ explained + SNRS[:, None] * unobserved[:, None]
        log_weights = np.log(observed.mixture.weights)[:, None] - np.log(totals).sum(axis=1)
        return cls(*(np.ascontiguousarray(each, np.float32) for each in (1 / totals, log_weights, errors)))

    @property
    def nbytes(self) -> int:
        return self.precisions.nbytes + self.errors.nbytes
