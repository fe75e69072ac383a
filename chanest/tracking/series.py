"""Statistics of a value along a route, which allow for neighbouring snapshots being correlated.

Intervals are 95 % confidence intervals.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.special import chdtri, ndtri, stdtrit

from chanest.types import Reals

_TAIL = 0.975
LEAST_FOR_MEAN, LEAST_FOR_DEVIATION, LEAST_FOR_CORRELATION = 3, 8, 12
"""The fewest snapshots for a mean, and the fewest independent ones for a standard deviation and for a
correlation. A decorrelation distance needs as many as a correlation."""


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Series:
    values: Reals
    """(snapshot,), and NaN where a snapshot has none."""

    @cached_property
    def _known(self) -> Reals:
        return self.values[np.isfinite(self.values)]

    @cached_property
    def _autocorrelation(self) -> Reals:
        """(lag,), up to the first that is not positive."""
        centred = np.nan_to_num(self.values - self._known.mean())
        sums = scipy.fft.irfft(np.abs(scipy.fft.rfft(centred, 2 * len(centred))) ** 2)[: len(centred)]
        return np.asarray(sums[: np.argmax(sums <= 0) + 1] / sums[0] if sums[0] > 0 else np.array([1.0, 0.0]))

    @cached_property
    def independent(self) -> float:
        """The number of independent snapshots that would determine the mean as well.

        Subtracting the route's own mean lowers the measured autocorrelation, which would raise this count by
        about 1.5. That is taken off.
        """
        if len(self._known) < 2:
            return len(self._known)
        return float(max(len(self._known) / (2 * self._autocorrelation[:-1].sum() - 1) - 1.5, 1.5))

    def mean(self, least: float = -math.inf) -> Estimate | None:
        """Its interval starts no lower than the `least` that a value can be."""
        if len(self._known) < LEAST_FOR_MEAN:
            return None
        freedom = max(self.independent - 1, 1)
        mean, half = self._known.mean(), stdtrit(freedom, _TAIL) * self._known.std() / math.sqrt(freedom)
        return Estimate(float(mean), float(max(mean - half, least)), float(mean + half))

    def deviation(self) -> Estimate | None:
        if self.independent < LEAST_FOR_DEVIATION or not np.ptp(self._known):
            return None
        freedom = self.independent - 1
        deviation = self._known.std() * math.sqrt(self.independent / freedom)
        low, high = deviation * np.sqrt(freedom / chdtri(freedom, np.array([1 - _TAIL, _TAIL])))
        return Estimate(float(deviation), float(low), float(high))

    def correlation(self, other: "Series") -> Estimate | None:
        """The correlation coefficient with `other`, with the interval from Fisher's z-transform."""
        both = np.isfinite(self.values + other.values)
        count = min(self.independent, other.independent, both.sum())
        if count < LEAST_FOR_CORRELATION or not np.ptp(self.values[both]) * np.ptp(other.values[both]):
            return None
        middle = np.arctanh(np.clip(np.corrcoef(self.values[both], other.values[both])[0, 1], -0.999, 0.999))
        return Estimate(
            *np.tanh(middle + np.array([0, -1, 1]) * ndtri(_TAIL) / math.sqrt(count - 3)).tolist()
        )

    def decorrelation_steps(self) -> Estimate | None:
        """The lag at which the autocorrelation falls to 1/e. None if it does so within one step."""
        if self.independent < LEAST_FOR_CORRELATION or self._autocorrelation[1] < 1 / math.e:
            return None
        after = int(np.argmax(self._autocorrelation < 1 / math.e))
        steps = float(np.interp(1 / math.e, self._autocorrelation[[after, after - 1]], [after, after - 1]))
        # Bartlett's variance of an exponential autocorrelation at that lag, over its slope there.
        factor = math.exp(ndtri(_TAIL) * math.e * math.sqrt((1 - 3 / math.e**2) * steps / len(self._known)))
        return Estimate(steps, steps / factor, steps * factor)


def line_through(places: Reals, values: Reals) -> tuple[Estimate, Estimate, Series]:
    """The least-squares intercept and slope, and what they leave. Both arrays are (snapshot,) and finite."""
    slope, intercept = np.polyfit(places, values, 1)
    left = Series(values - intercept - slope * places)
    freedom = max(left.independent - 2, 1)
    half = stdtrit(freedom, _TAIL) * left.values.std() / math.sqrt(freedom) / places.std()
    sides = half * np.array([0, -1, 1])
    intercepts, slopes = intercept + sides * np.sqrt(np.mean(places**2)), slope + sides
    return Estimate(*intercepts.tolist()), Estimate(*slopes.tolist()), left
