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

    Attributes:
        h: The part of the channel that the site explains, (vector, antenna), in the mixture's basis.
        figures: (7, vector): log p(y) + N log π; the probabilities of the other noise level and of an
            unexplained part; the latter's log s and (log s)², each times its probability; log ρ; and the
            spread Σₖ p(k | y) ‖ĥₖ − ĥ‖².
        errors: The components' own error variances for s = 1, (vector, antenna).
        responsibilities: p(k | y), (vector, component).
    """

    h: Channels
    figures: Reals
    errors: Reals
    responsibilities: Reals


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
        log_floors = xp.log(xp.maximum(distances / size, 1))
        in_noise = self._log_weights + beliefs.log_priors[beliefs.rows].T
        scores = stacked(
            [
                in_noise - distances,
                in_noise
                - distances / beliefs.other_noise
                + (beliefs.other_odds - size * xp.log(beliefs.other_noise)),
                self._log_weights
                + beliefs.unexplained_odds
                - xp.minimum(distances, size)
                - size * log_floors,
            ]
        )
        peak = xp.amax(scores, axis=(0, 1, 2))
        shares = xp.exp(xp.maximum(scores - peak, LOWEST_EXPONENT))
        total = shares.sum(axis=(0, 1, 2))
        shares /= total
        weights = shares.sum(axis=0)  # p(k, ρ | y)
        responsibilities = weights.sum(axis=1)

        filtered = z * (self._precisions @ (weights * self._snrs[:, None]))
        parts = self._eigenvalues * filtered if self._synthesis is None else times(self._synthesis, filtered)
        h = parts.sum(axis=0)  # each part is p(k | y) ĥₖ
        spread, errors = 0 * total, xp.empty((len(y), 0), xp.float32)
        if with_errors:
            deviations = squared_magnitudes(parts - responsibilities[:, None] * h).sum(axis=1)
            spread = (deviations / responsibilities).sum(axis=0)
            errors = weights.reshape(-1, len(y)).T @ self._errors
        figures = [
            peak + xp.log(total),
            shares[1].sum(axis=(0, 1)),
            shares[2].sum(axis=(0, 1)),
            (shares[2] * log_floors).sum(axis=(0, 1)),
            (shares[2] * log_floors**2).sum(axis=(0, 1)),
            xp.log(self._snrs) @ weights.sum(axis=0),
            spread,
        ]
        return Sums(h.T, stacked(figures), errors, responsibilities.T)
