"""A short smoother, as production receivers have it. It needs no training and no noise level."""

import numpy as np
from scipy.ndimage import convolve1d

from chanest.estimation.baselines.least_squares import LeastSquares
from chanest.estimation.estimator import Estimator, interpolate
from chanest.estimation.observation import Observation, Sampling
from chanest.estimation.options import Estimate
from chanest.types import Channels

WIDTH = 36
"""Subcarriers under the window: three resource blocks."""


class Smoother(Estimator):
    """Takes out the mean delay, and averages the least-squares values under a Hann window along the band.

    Each precoding bundle is smoothed alone. Pilot symbols are joined by straight lines.
    """

    def estimate(self, observation: Observation) -> Estimate:
        plain, band, symbols = observation.unweighted()[0], observation.subcarriers, observation.symbols
        pilots, (samples, _, rows, count) = band.pilots, plain.y.shape
        at_pilots = LeastSquares().estimate_vectors(plain.by_element()).h.reshape(samples, rows, count, -1)
        values = np.moveaxis(at_pilots, 3, 1)
        steps = np.diff(pilots)
        stride = int(steps.min(initial=band.size))
        lag = (values[..., 1:] * values[..., :-1].conj())[..., steps == stride].sum(axis=(1, 2, 3))
        ramp = np.exp(1j * np.angle(lag)[:, None, None, None] / stride * np.arange(band.size)).astype(
            values.dtype
        )
        values = values * ramp[..., pilots].conj()
        h = np.zeros((*values.shape[:3], band.size), values.dtype)
        bundle = observation.numerology.bundle_subcarriers or band.size
        for start in range(0, band.size, bundle):
            if (is_inside := (pilots >= start) & (pilots < start + bundle)).any():
                own = Sampling(pilots[is_inside] - start, min(bundle, band.size - start))
                h[..., start : start + bundle] = _smoothed(values[..., is_inside], own)
        return Estimate(interpolate(h * ramp, symbols, axis=2))


def _smoothed(values: Channels, band: Sampling) -> Channels:
    window, weights = np.hanning(WIDTH + 1), np.isin(np.arange(band.size), band.pilots).astype(float)
    filled = np.zeros((*values.shape[:3], band.size), values.dtype)
    filled[..., band.pilots] = values
    totals = convolve1d(weights, window, mode="constant")
    near = np.flatnonzero(totals > 0.5)
    means = convolve1d(filled, window, mode="constant")[..., near] / totals[near].astype(values.real.dtype)
    return interpolate(means, Sampling(near, band.size), axis=3)
