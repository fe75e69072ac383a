"""The paper's estimator: the conditional mean of h under a Gaussian mixture, given y = A h + n.

With Sₖ = A Cₖ Aᴴ + σ²I, and the paper's numbers:

    ĥ            = Σₖ p(k | y) ĥₖ                                           (4)
    p(k | y)     = wₖ N(y; Aμₖ, Sₖ) / Σᵢ wᵢ N(y; Aμᵢ, Sᵢ)                    (5)
    ĥₖ           = μₖ + Cₖ Aᴴ Sₖ⁻¹ (y − Aμₖ)                                 (6)
    N(y; m, S)   = exp(−(y − m)ᴴ S⁻¹ (y − m)) / (πᴺ det S)                   (7)

A back end does the linear algebra of 6 and 7. `backends/reference.py` has it as plain formulas.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from chanest.array_library import (
    LOWEST_EXPONENT,
    library_of,
    like,
    moved_to,
    put,
    scaled,
)
from chanest.estimation.mixture.backend import Backend, Filtered, Rows
from chanest.estimation.mixture.error_variance import ComponentErrors
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.estimation.observation import ObservationMatrix
from chanest.types import Channels, Reals

LEAST_VARIANCE = 1e-13
"""Of any mode, noise included, relative to the signal: a singular component would have no density."""


def responsibilities_of(filtered: Filtered, log_weights: Reals) -> tuple[Reals, Reals]:
    """p(k | y) as (component, vector), and log p(y): equations 5 and 7. `log_weights` is a column."""
    xp, log_determinants = library_of(filtered.distances), filtered.log_determinants
    log_scales = like(like(log_weights, log_determinants) - log_determinants, filtered.distances)
    log_joint = log_scales - filtered.distances
    peak = xp.amax(log_joint, axis=0)
    log_joint -= peak
    shares = xp.exp(xp.maximum(log_joint, LOWEST_EXPONENT, out=log_joint), out=log_joint)
    total = shares.sum(axis=0)
    shares *= 1 / total
    return shares, peak + xp.log(total) - filtered.y.shape[1] * math.log(math.pi)


class Posterior(NamedTuple):
    """Of each vector. What was not asked for is None.

    `distance` is the posterior mean of (y − Aμₖ)ᴴ Sₖ⁻¹ (y − Aμₖ), which is near N if the mixture holds.
    """

    h: Channels
    log_likelihood: Reals
    error_variance: Reals | None
    responsibilities: Reals | None
    distance: Reals


class ConditionalMean:
    """The estimator of `mixture`, seen through `matrix`. Make one for each request.

    It answers where y lies. If the back end computes elsewhere, y goes there block by block.
    """

    def __init__(self, mixture: Mixture, backend: Backend, matrix: ObservationMatrix | None = None) -> None:
        self._mixture, self._backend = mixture, backend
        self.observed = ObservedMixture.whole(mixture)
        if matrix is not None:
            self.observed = backend.cache.get(
                (mixture, matrix.key), partial(ObservedMixture.through, mixture, matrix)
            )
        self._filters = backend.filter_bank(self.observed)
        self._log_weights = moved_to(backend.xp, np.log(mixture.weights[:, None]))

    def __call__(
        self, y: Channels, power: Reals, relative_noise: Reals, include: tuple[str, ...] = ()
    ) -> Posterior:
        """For `y` (vector, observation), the mixture scaled by `power`, and σ² = power · relative_noise."""
        xp, mixture, basis, backend = library_of(y), self._mixture, self.observed.basis, self._backend
        y, amplitude = xp.ascontiguousarray(y), like(xp.sqrt(power), y)
        noise = xp.maximum(relative_noise, max(LEAST_VARIANCE - self.observed.least_eigenvalue, 1e-30))
        h = xp.empty((len(y), mixture.eigenvalues.shape[1]), y.dtype)
        log_likelihood, distance = xp.empty(len(y)), xp.empty(len(y))
        errors = xp.empty(h.shape, amplitude.dtype) if "error_variance" in include else None
        shares = None
        if "responsibilities" in include:
            shares = xp.empty((len(y), mixture.components), amplitude.dtype)
        if errors is not None:
            build = partial(ComponentErrors, self.observed, backend.xp)
            within = backend.cache.get(("errors", self.observed.key), build)

        def load(rows: Rows) -> Channels:
            if self.observed.matrix is None:
                return backend.into_basis(basis, y, rows, amplitude)
            return moved_to(backend.xp, scaled(y[rows], 1 / amplitude[rows, None]))

        def estimate_block(rows: Rows, filtered: Filtered) -> None:
            responsibilities, log_density = responsibilities_of(filtered, self._log_weights)
            mean, spread = filtered.weighted_estimate(responsibilities, errors is not None)  # 4 and 6
            backend.out_of_basis(basis, mean, rows, amplitude, h)
            put(log_likelihood, rows, log_density)
            put(distance, rows, (responsibilities * filtered.distances).sum(axis=0))
            if errors is not None and spread is not None:
                spread += like(within.expected(responsibilities, filtered.variances), spread)
                put(errors, rows, like(spread, errors) * amplitude[rows, None] ** 2)
            if shares is not None:
                put(shares, rows, responsibilities.T)

        self._filters.for_each_block(load, noise, estimate_block)
        return Posterior(h, log_likelihood - y.shape[1] * xp.log(power), errors, shares, distance)
