"""The laws of births, deaths and lifetimes."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtr

from chanest.types import Array, Reals

_CDF_POINTS = 200


@dataclass(frozen=True)
class Histogram:
    """Of the births, or the deaths, in one snapshot."""

    mean: float
    snapshots: list[int]
    """How many snapshots had 0, 1, 2, ... of them."""
    polynomial: list[float]
    """The least-squares fit to those counts' shares, of degree up to 3, constant term first."""


@dataclass(frozen=True)
class LogNormal:
    """The natural logarithm of a lifetime is normal with mean `mu` and standard deviation `sigma`."""

    mu: float
    sigma: float
    median: float

    def cdf(self, lifetimes: Reals) -> Reals:
        return np.asarray(ndtr((np.log(lifetimes) - self.mu) / self.sigma))


@dataclass(frozen=True)
class Lifetimes:
    median: float
    """Of all tracks as they were seen, censored or not."""
    mean: float
    log_normal: LogNormal | None
    cdf_lifetimes: list[float]
    cdf_probabilities: list[float]
    """Kaplan and Meier's estimate, which allows for censoring and so may end below 1."""


def histogram(counts: Array) -> Histogram:
    """`counts` is (snapshot,), and may be empty."""
    snapshots = np.bincount(counts, minlength=2)
    shares = snapshots / max(len(counts), 1)
    polynomial = np.polynomial.polynomial.polyfit(np.arange(len(shares)), shares, min(3, len(shares) - 1))
    return Histogram(float(np.arange(len(shares)) @ shares), snapshots.tolist(), polynomial.tolist())


def lifetime_law(lifetimes: Reals, censored: Array) -> Lifetimes:
    """Both are (track,). A censored track lived at least as long as its entry."""
    values, which = np.unique(lifetimes, return_inverse=True)
    at_risk = np.cumsum(np.bincount(which)[::-1])[::-1]
    probabilities = 1 - np.cumprod(1 - np.bincount(which, ~censored) / at_risk)
    kept = np.unique(np.linspace(0, len(values) - 1, _CDF_POINTS).round().astype(int))
    return Lifetimes(
        float(np.median(lifetimes)),
        float(np.mean(lifetimes)),
        fit_log_normal(lifetimes, censored),
        values[kept].tolist(),
        probabilities[kept].tolist(),
    )


def fit_log_normal(lifetimes: Reals, censored: Array) -> LogNormal | None:
    """The maximum-likelihood fit, or None without two different complete lifetimes."""
    complete, partial = np.log(lifetimes[~censored]), np.log(lifetimes[censored])
    if not len(complete) or np.ptp(complete) < 1e-3:
        return None

    def cost(parameters: Reals) -> float:
        mu, log_sigma = parameters
        sigma = np.exp(log_sigma)
        densities = -0.5 * ((complete - mu) / sigma) ** 2 - log_sigma
        return float(-(densities.sum() + log_ndtr((mu - partial) / sigma).sum()) / len(lifetimes))

    first = [complete.mean(), np.log(complete.std())]
    mu, log_sigma = minimize(cost, first, method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-12}).x
    return LogNormal(float(mu), float(np.exp(log_sigma)), float(np.exp(mu)))
