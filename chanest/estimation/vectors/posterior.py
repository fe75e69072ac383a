"""The posterior of a vector of antennas under the prior g · ((1 − τ) Cₖ + τ I).

Each component Cₖ of the site's mixture gives a shape. The gain g, and the share τ that the site does not
explain, are summed out with the component k (see `sums`). A channel from elsewhere has τ near 1, and is then
passed on as it was observed. The error variance is the law of total variance over all three.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from chanest.array_library import (
    Library,
    library_of,
    like,
    row_energies,
    scaled,
    single,
    squared_magnitudes,
)
from chanest.estimation.backends.cpu import CpuBackend
from chanest.estimation.mixture.backend import Backend, Filtered, Rows
from chanest.estimation.mixture.conditional_mean import ConditionalMean, Posterior
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.mixture.observed import ObservedMixture, with_gain_undone
from chanest.estimation.observation import ObservationMatrix
from chanest.estimation.vectors.compiled import LEAST_SHARE, CompiledSums
from chanest.estimation.vectors.sums import Beliefs, DenseSums, Figures, Sums
from chanest.estimation.vectors.tables import SNRS, LevelTables, level_of
from chanest.threads import parallel_map, row_blocks
from chanest.types import Channels, Mask, Reals

LEAST_NOISE = 1e-6
"""Relative to the channel's power. The prior is not trusted 60 dB down, where single precision ends too."""
UNEXPLAINED_ODDS = -9.0
"""The prior log-odds that the site leaves a part of a channel unexplained, at each SNR of the rest."""
SHORTLIST_NATS = 5.0
"""In a large batch, all components are first scored at one SNR. Those further behind are ruled out."""
SHORTLIST_PRODUCTS = 2**23
"""A batch is that large if projecting it on every component would take more multiplications than this."""
MOST_FIRST_SNR = 500.0
"""At a higher one, the quickest scores would lose their precision."""
BLOCK_CELLS, DEVICE_BLOCK_CELLS = 2**14, 2**22
"""Pairs of a vector and a component in one block."""


@dataclass(frozen=True, eq=False)
class VectorPosterior:
    """Of each vector, in units of its lower noise level. What was not asked for is None.

    Attributes:
        h: The channel, (vector, antenna).
        log_likelihood: log p(y).
        other_share: The probability that the noise had its other level.
        unexplained: The probability that the site leaves a part unexplained.
        log_floor: If it does, the mean and the variance of log s, where s is that part and the noise.
        log_snr: The mean of log ρ.
        responsibilities: p(k | y), (vector, component).
        error_variance: E[|h − ĥ|² | y], (vector, antenna).
    """

    h: Channels
    log_likelihood: Reals
    other_share: Reals
    unexplained: Reals
    log_floor: tuple[Reals, Reals]
    log_snr: Reals
    responsibilities: Reals
    error_variance: Reals | None


def shapes_of(mixture: Mixture) -> Mixture:
    """The components at unit power, with their means taken into the covariances."""
    mixture = mixture.without_means()
    return mixture.scaled(1 / np.maximum(mixture.eigenvalues.mean(axis=1), 1e-30))


class VectorPrior:
    """The prior of the components `shapes`, for observations y = A h + n with A = `matrix`."""

    def __init__(self, shapes: Mixture, backend: Backend, matrix: ObservationMatrix | None = None) -> None:
        self._backend, self._matrix, cache = backend, matrix, backend.cache
        self.observed = ObservedMixture.whole(shapes)
        if matrix is not None:
            shapes = with_gain_undone(shapes, matrix, cache)
            self.observed = cache.get((shapes, matrix.key), partial(ObservedMixture.through, shapes, matrix))

    def _prepared(self, xp: Library) -> CompiledSums | DenseSums:
        tables = LevelTables.of(self.observed)
        return CompiledSums(self.observed, tables) if xp is np else DenseSums(self.observed, tables, xp)

    def at_one_snr(self, y: Channels, snrs: Reals, noise: Reals, include: tuple[str, ...]) -> Posterior:
        """The paper's estimator, with each vector's ρ and σ² taken as known and nothing left unexplained."""
        denoise = ConditionalMean(self.observed.mixture, self._backend, self._matrix)
        return denoise(y, snrs * noise, 1 / snrs, include)

    def posterior(
        self, y: Channels, beliefs: Beliefs, with_errors: bool = False, passes_rest: bool = True
    ) -> VectorPosterior:
        """For `y` (vector, observation) in single precision, scaled to its lower noise level.

        Unless it `passes_rest`, ĥ is only the part that the site explains.
        """
        xp, size = library_of(y), self.observed.eigenvalues.shape[1]
        h, sums = self._summed(y, beliefs, with_errors)
        figures, errors = Figures(*sums.figures.T), None
        if with_errors:
            own = xp.broadcast_to(sums.errors[:, 0], h.shape)
            # The spread between the components is laid over the antennas as their own errors are.
            errors = own * (1 + figures.spread[:, None] / (own.sum(axis=1, keepdims=True) + 1e-30))
        if len(rows := xp.flatnonzero(figures.passed > LEAST_SHARE)):
            passed, chance, white = (
                each[rows, None] for each in (figures.passed, figures.unexplained, figures.white)
            )
            whole = self.observed.basis.backward(sums.h[rows, 1])
            unseen: Reals | float = 0.0
            if passes_rest:
                whole, unseen = self._with_rest(y[rows], whole, white / chance)
            if errors is not None:
                doubt = (
                    xp.maximum(1 / chance - 1, 0)
                    * passed**2
                    * squared_magnitudes(whole - h[rows]).mean(axis=1, keepdims=True)
                )
                errors[rows] += (1 - unseen) * passed + unseen * (sums.errors[rows, 1] + white) + doubt
            h[rows] += passed * (whole - h[rows])
        # Floors far under a broad component's weakest mode are all alike, so each counts by its size.
        floor = figures.squared_floor / (figures.white + figures.unexplained)
        variance = xp.log(xp.maximum(figures.cubed_floor / figures.squared_floor / floor, 1))
        return VectorPosterior(
            h,
            figures.log_likelihood - size * math.log(math.pi),
            figures.other,
            figures.unexplained,
            (xp.maximum(xp.log(floor) - xp.minimum(1.5 * variance, 1), 0), variance + 1 / size),
            figures.log_snr,
            sums.responsibilities,
            errors,
        )

    def _with_rest(self, y: Channels, h: Channels, white: Reals) -> tuple[Channels, Reals | float]:
        """`h` plus all of y − Aĥ, as far as A shows a white part of this power, and the share that it hides.

        That is exact if the rows of A are orthonormal.
        """
        if self._matrix is None:
            return y, 0.0
        a, left, values, right = (like(each, y) for each in (self._matrix.values, *self._matrix.svd))
        gains = (white + 1) * values / (white * values**2 + 1)
        unseen = library_of(y).maximum(1 - (gains * values) @ squared_magnitudes(right), 0)
        return h + (gains * ((y - h @ a.T) @ left.conj())) @ right.conj(), unseen

    def _summed(self, y: Channels, beliefs: Beliefs, with_errors: bool) -> tuple[Channels, Sums]:
        """With the filtered part in the dataset's antenna order."""
        xp, observed = library_of(y), self.observed
        backend = self._backend if xp is self._backend.xp else CpuBackend(self._backend.cache)
        sums = backend.cache.get(("sums", observed.key, xp), partial(self._prepared, xp))
        components, size = observed.eigenvalues.shape
        is_turned, ones = observed.matrix is None, xp.ones(len(y), xp.float32)
        h = xp.empty((len(y), observed.mixture.eigenvalues.shape[1]), xp.complex64)
        parts: list[tuple[Rows, Sums]] = []

        def load(rows: Rows, amplitudes: Reals = ones) -> Channels:
            if is_turned:
                return backend.into_basis(observed.basis, y, rows, amplitudes)
            return scaled(y[rows], 1 / amplitudes[rows, None])

        def add(rows: Rows, part: Sums) -> None:
            backend.out_of_basis(observed.basis, xp.ascontiguousarray(part.h[:, 0]), rows, ones, h)
            parts.append((rows, part))

        def of_shortlist(rows: Rows, filtered: Filtered) -> None:
            assert isinstance(sums, CompiledSums)
            z = scaled(single(filtered.y), amplitudes[rows, None])
            add(rows, sums(z, beliefs.of(rows), with_errors, self._shortlist(filtered)))

        def of_all(rows: slice) -> None:
            z, own = load(rows), beliefs.of(rows)
            if isinstance(sums, DenseSums):
                return add(rows, sums(z, own, with_errors))
            return add(rows, sums(z, own, with_errors, np.ones((len(z), components), bool)))

        if xp is not np:
            for rows in row_blocks(len(y), max(DEVICE_BLOCK_CELLS // components // -(-size // 64), 1)):
                of_all(rows)
        elif len(y) * components * size**2 > SHORTLIST_PRODUCTS and components > 1:
            snrs, amplitudes = _first_snrs(y, beliefs)
            backend.filter_bank(observed).for_each_block(
                partial(load, amplitudes=amplitudes), 1 / snrs, of_shortlist
            )
        else:
            parallel_map(of_all, row_blocks(len(y), max(BLOCK_CELLS // components, 1)))
        if len(parts) == 1 and isinstance(parts[0][0], slice):
            return h, parts[0][1]
        whole = Sums(*(xp.empty((len(y), *each.shape[1:]), each.dtype) for each in parts[0][1]))
        for members, part in parts:
            for target, values in zip(whole, part, strict=True):
                target[members] = values
        return h, whole

    def _shortlist(self, filtered: Filtered) -> Mask:
        """(vector, component), from the distances at one SNR, with each vector's scale left free."""
        size = filtered.y.shape[1]
        costs = single(filtered.log_determinants - np.log(self.observed.mixture.weights)[:, None])
        misfits = size * np.log(single(filtered.distances).clip(1e-30)) + costs
        return np.ascontiguousarray((misfits <= misfits.min(axis=0) + SHORTLIST_NATS).T)


def _first_snrs(y: Channels, beliefs: Beliefs) -> tuple[Reals, Reals]:
    """The level of ρ nearest to each vector's excess power, or the least measurable, and its amplitude."""
    noise = np.where(beliefs.other_odds >= 0, beliefs.other_noise, 1)
    excess = np.maximum(row_energies(y) / y.shape[1] / noise - 1, y.shape[1] ** -0.5)
    snrs = SNRS[level_of(np.minimum(excess, MOST_FIRST_SNR))]
    return snrs, single(np.sqrt(excess * noise))
