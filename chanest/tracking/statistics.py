"""The distributions of births, deaths and lifetimes, with 95 % intervals.

What the data cannot support is None.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.special import gammaincinv, log_ndtr, ndtr, ndtri, stdtrit

from chanest.types import Array, Reals

LEAST_LIFETIMES = 5
"""The fewest uncensored lifetimes that a fit needs."""
_CDF_POINTS = 200
_TAILS = np.array([0.025, 0.975])
_WIDEST_LOG = 7.0  # an interval that reaches over 1,000 times the estimate is open


@dataclass(frozen=True)
class Histogram:
    """The distribution of the number of births, or of deaths, in a snapshot."""

    mean: float
    snapshots: list[int]
    """How many snapshots had 0, 1, 2, ... of them."""
    polynomial: list[float] | None
    """The least-squares fit to those counts' shares, constant term first. Its degree is 2 or 3, and too low
    to pass through every point that was seen."""
    per_m: float | None = None
    per_m_ci: list[float] | None = None
    """Garwood's exact interval for a Poisson rate."""


@dataclass(frozen=True)
class LogNormal:
    """The natural logarithm of a lifetime is normal with mean `mu` and standard deviation `sigma`."""

    mu: float
    sigma: float
    median: float
    median_ci: list[float]
    """The median's confidence interval, from the profile likelihood."""

    def cdf(self, lifetimes: Reals) -> Reals:
        return np.asarray(ndtr((np.log(lifetimes) - self.mu) / self.sigma))


@dataclass(frozen=True)
class Lifetimes:
    median: float
    """The median of all lifetimes as they were seen, censored or not."""
    mean: float
    kaplan_meier_median: float | None
    kaplan_meier_median_ci: list[float | None]
    """Where the band about the CDF crosses ½ (Brookmeyer and Crowley). None is an open end."""
    log_normal: LogNormal | None
    cdf_lifetimes: list[float]
    cdf_probabilities: list[float]
    """Kaplan and Meier's estimate, which allows for censoring and so may end below 1."""
    cdf_lower: list[float]
    cdf_upper: list[float]


def histogram(counts: Array, length_m: float | None = None) -> Histogram:
    """`counts` is (snapshot,), and may be empty. `length_m` is the distance over which they were made."""
    snapshots = np.bincount(counts, minlength=2)
    shares, degree = snapshots / max(len(counts), 1), min(3, int(np.count_nonzero(snapshots)) - 2)
    polynomial = None
    if degree >= 2:
        polynomial = np.polynomial.polynomial.polyfit(np.arange(len(shares)), shares, degree).tolist()
    mean, total = float(np.arange(len(shares)) @ shares), int(counts.sum())
    if not length_m:
        return Histogram(mean, snapshots.tolist(), polynomial)
    interval = np.nan_to_num(gammaincinv([total, total + 1], _TAILS)) / length_m
    return Histogram(mean, snapshots.tolist(), polynomial, total / length_m, interval.tolist())


def lifetime_law(lifetimes: Reals, censored: Array) -> Lifetimes:
    """Both are (track,). A censored track lived at least as long as its entry."""
    values, which = np.unique(lifetimes, return_inverse=True)
    at_risk, deaths = np.cumsum(np.bincount(which)[::-1])[::-1], np.bincount(which, ~censored)
    survival = np.cumprod(1 - deaths / at_risk)
    lower, upper = 1 - _survival_band(survival, at_risk, deaths)

    def halfway(probabilities: Reals) -> float | None:
        return float(values[reached.argmax()]) if (reached := probabilities >= 0.5 - 1e-12).any() else None

    # So few tracks could all outlive the median by chance, which leaves its interval open below.
    shortest = None if 0.5 ** len(lifetimes) > _TAILS[0] else halfway(upper)
    kept = np.unique(np.linspace(0, len(values) - 1, _CDF_POINTS).round().astype(int))
    return Lifetimes(
        float(np.median(lifetimes)),
        float(np.mean(lifetimes)),
        halfway(1 - survival) if deaths.sum() >= LEAST_LIFETIMES else None,
        [shortest, halfway(lower)],
        fit_log_normal(lifetimes, censored),
        *(each[kept].tolist() for each in (values, 1 - survival, lower, upper)),
    )


def _survival_band(survival: Reals, at_risk: Array, deaths: Array) -> Reals:
    """(2, lifetime), the upper edge first: Greenwood's variance on the scale of log(−log survival).

    That has no width before the first death or after the last track, where the binomial bound stands in.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.sqrt(np.cumsum(deaths / (at_risk * (at_risk - deaths)))) / -np.log(survival)
        band = survival ** np.exp(ndtri(_TAILS)[:, None] * errors)
    band[1, survival == 1] = _TAILS[0] ** (1 / at_risk[survival == 1])
    if survival[-1] == 0:
        band[:, -1] = np.r_[1.0, band[0]][-2] * (1 - _TAILS[0] ** (1 / at_risk[-1])), 0
    return np.asarray(band)


def fit_log_normal(lifetimes: Reals, censored: Array) -> LogNormal | None:
    """The maximum-likelihood fit. None with too few complete lifetimes, or a median beyond every track."""
    complete, partial = np.log(lifetimes[~censored]), np.log(lifetimes[censored])
    if len(complete) < LEAST_LIFETIMES or np.ptp(complete) < 1e-3:
        return None

    def cost(log_sigma: float, mu: float) -> float:
        sigma = np.exp(log_sigma)
        densities = -0.5 * ((complete - mu) / sigma) ** 2 - log_sigma
        return float(-(densities.sum() + log_ndtr((mu - partial) / sigma).sum()))

    first, precision = [np.log(complete.std()), complete.mean()], {"xatol": 1e-7, "fatol": 1e-9}
    best = minimize(lambda both: cost(*both), first, method="Nelder-Mead", options=precision)
    log_sigma, mu = best.x
    # With no censoring, this drop in log-likelihood gives exactly Student's interval.
    freedom = len(complete) - 1
    drop = len(complete) / 2 * np.log1p(stdtrit(freedom, _TAILS[1]) ** 2 / freedom)

    def excess(other_mu: float) -> float:
        fitted = minimize_scalar(cost, bounds=(log_sigma - 3, log_sigma + 12), args=(other_mu,))
        return float(fitted.fun - best.fun - drop)

    ends = (mu - _WIDEST_LOG, mu + _WIDEST_LOG)
    if np.exp(mu) > lifetimes.max() or min(map(excess, ends)) < 0:
        return None
    interval = [float(np.exp(brentq(excess, mu, end))) for end in ends]
    return LogNormal(float(mu), float(np.exp(log_sigma)), float(np.exp(mu)), interval)
