"""Sums a vector's posterior over the components k, the SNRs ρ and the levels s of its white floor.

    y ~ N(0, s · (ρ A Cₖ Aᴴ + I))

In Cₖ's eigenvectors, y is projected once, and d = Σ |z|² / (ρλ + 1) gives the likelihood of every s. The
floor is one of two levels of pure noise, 1 and the caller's `other_noise`. Or the site leaves part of the
channel unexplained, and then s takes its likeliest value, d / N, of which 1 is noise.

`DenseSums` is the formula, for NumPy and torch alike. `compiled` computes the same on a processor.
"""

from typing import NamedTuple

import numpy as np

from chanest.array_library import (
    LOWEST_EXPONENT,
    Library,
    moved_to,
    single,
    squared_magnitudes,
    stacked,
    times,
)
from chanest.estimation.mixture.mixture import adjoint
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.estimation.vectors.tables import SNRS, LevelTables
from chanest.types import Array, Channels, Indices, Reals


class Beliefs(NamedTuple):
    """What is assumed of each vector before it is seen. All are in single precision.

    Attributes:
        log_priors: Of the levels of ρ, (row, level).
        rows: Each vector's row of those.
        other_noise: A second level that its noise may have, at least 1, (vector,).
        other_odds: The logarithm of that level's prior odds against 1, (vector,).
        unexplained_odds: Likewise of an unexplained part, at each level of ρ.
    """

    log_priors: Reals
    rows: Indices
    other_noise: Reals
    other_odds: Reals
    unexplained_odds: float

    def of(self, vectors: slice | Indices) -> "Beliefs":
        rows, noise, odds = self.rows[vectors], self.other_noise[vectors], self.other_odds[vectors]
        return Beliefs(self.log_priors, rows, noise, odds, self.unexplained_odds)


class Sums(NamedTuple):
    """Posterior means. What was not asked for is empty.

    Under a floor s with an unexplained part, the share 1 − 1/s of y is passed on as it is, and the rest is
    filtered. Pairs are of the filtered and the passed part, each summed with its share of the posterior.

    Attributes:
        h: What the site explains of the channel, (vector, 2, antenna), in the mixture's basis. The two are
            scaled to weights that sum to 1.
        errors: The components' own error variances, likewise, but not scaled.
        figures: A row of `Figures` for each vector.
        responsibilities: p(k | y), (vector, component).
    """

    h: Channels
    errors: Reals
    figures: Reals
    responsibilities: Reals


class Figures(NamedTuple):
    """Each is (vector,).

    Attributes:
        log_likelihood: log p(y) + N log π.
        other: The probability of the other noise level.
        unexplained: That of an unexplained part.
        passed, white, squared_floor, cubed_floor: 1 − 1/s, s − 1, s² and s³, summed over the
            posterior where there is such a part.
        log_snr: The mean of log ρ.
        spread: Σₖ p(k | y) ‖ĥₖ − ĥ‖², of the filtered part.
    """

    log_likelihood: Reals
    other: Reals
    unexplained: Reals
    passed: Reals
    white: Reals
    squared_floor: Reals
    cubed_floor: Reals
    log_snr: Reals
    spread: Reals


class DenseSums:
    """Holds `observed` and its `tables` where `xp` computes."""

    def __init__(self, observed: ObservedMixture, tables: LevelTables, xp: Library) -> None:
        def held(values: Array) -> Array:
            return moved_to(xp, single(np.ascontiguousarray(values)))

        self._xp, self._snrs = xp, held(SNRS)
        self._precisions, self._log_weights = held(tables.precisions), held(tables.log_weights[:, :, None])
        self._errors = held(tables.errors.reshape(-1, tables.errors.shape[2]))
        self._analysis = self._synthesis = None
        self._eigenvalues = held(observed.eigenvalues[:, :, None])
        if observed.eigenvectors is not None:
            self._analysis, self._synthesis = held(adjoint(observed.eigenvectors)), held(observed.synthesis())
        self.nbytes = tables.nbytes + (0 if self._analysis is None else 2 * self._analysis.nbytes)

    def __call__(self, y: Channels, beliefs: Beliefs, with_errors: bool) -> Sums:
        """For `y` (vector, observation) in the mixture's basis, in noise of unit variance or more."""
        xp, size = self._xp, y.shape[1]
        z = y.T[None] if self._analysis is None else times(self._analysis, y.T)  # (component, mode, vector)
        distances = self._precisions.mT @ squared_magnitudes(z)  # (component, level, vector)
        floors = xp.maximum(distances / size, 1)
        log_floors, odds = xp.log(floors), beliefs.other_odds
        in_noise = self._log_weights + (beliefs.log_priors[beliefs.rows].T - xp.maximum(odds, 0))
        scores = stacked(
            [
                in_noise - distances,
                in_noise - distances / beliefs.other_noise + (odds - size * xp.log(beliefs.other_noise)),
                self._log_weights + beliefs.unexplained_odds - xp.minimum(distances, size) - size * log_floors,
            ]
        )
        peak = xp.amax(scores, axis=(0, 1, 2))
        shares = xp.exp(xp.maximum(scores - peak, LOWEST_EXPONENT))
        total = shares.sum(axis=(0, 1, 2))
        plain, other, foreign = shares / total
        weights = plain + other + foreign  # p(k, ρ | y)
        passed, white = foreign - foreign / floors, foreign * (floors - 1)

        h, spread = self._mean(z, weights - passed, with_errors)
        errors = xp.empty((len(y), 2, 0), xp.float32)
        if with_errors:
            scales = weights - passed + other * (beliefs.other_noise - 1), white + passed
            errors = xp.stack([each.reshape(-1, len(y)).T @ self._errors for each in scales], axis=1)
        summed = other, foreign, passed, white, foreign * floors**2, foreign * floors**3
        log_snr = xp.log(self._snrs) @ weights.sum(axis=0)
        figures = [peak + xp.log(total), *(each.sum(axis=(0, 1)) for each in summed), log_snr, spread]
        both = xp.stack([h, self._mean(z, passed + 1e-30, False)[0]], axis=1)
        return Sums(both, errors, stacked(figures).T, weights.sum(axis=1).T)

    def _mean(self, z: Channels, weights: Reals, with_spread: bool) -> tuple[Channels, Reals]:
        """Of the estimates ĥₖ(ρ) with these `weights` (component, level, vector), and their spread over k."""
        mass = weights.sum(axis=1)
        filtered, total = z * (self._precisions @ (weights * self._snrs[:, None])), mass.sum(axis=0)
        parts = self._eigenvalues * filtered if self._synthesis is None else times(self._synthesis, filtered)
        h = parts.sum(axis=0) / total
        if not with_spread:
            return h.T, 0 * total
        return h.T, (squared_magnitudes(parts - mass[:, None] * h).sum(axis=1) / (mass + 1e-30)).sum(axis=0)
