"""What training slots add to a fit: snapshots to learn space and frequency from, and a prior over time."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from chanest.estimation.baselines.windows import WIDEST_PRIOR, WINDOW, window_starts
from chanest.estimation.fitting.gaps import on_whole_band
from chanest.estimation.receiver.doppler import SPREADS, usual_spread_weights
from chanest.estimation.wideband.prior import BandPrior
from chanest.types import Channels, Indices, Progress, evenly

WANTED_SNAPSHOTS, MAX_SNAPSHOT_ENTRIES = 1024, 2**25
MAX_SLOTS, MAX_VECTORS = 2048, 512
"""The prior over time is learned from so many slots, and so many of each one's antennas times subcarriers."""
USUAL_SHARE = 0.02
"""Of the usual prior, which is kept for speeds that training never saw."""


def snapshots_of(channels: Channels, subcarrier_places: Indices | None = None) -> Channels:
    """(sample, antenna[, subcarrier]): `channels` themselves, unless they have symbols or a very wide band.

    Then each sample gives one symbol of one window, or several if the samples are few. With
    `subcarrier_places`, the snapshots are of the whole band in rising order.
    """
    if subcarrier_places is not None:
        channels = on_whole_band(_some_windows(channels, channels.shape[-1]), subcarrier_places)
    size = channels.shape[-1]
    if channels.ndim == 2 or (channels.ndim == 3 and size <= WIDEST_PRIOR):
        return channels
    return _some_windows(channels, size if size <= WIDEST_PRIOR else WINDOW)


def _some_windows(channels: Channels, width: int) -> Channels:
    slots = channels if channels.ndim == 4 else channels[:, :, None]
    samples, antennas, symbols, size = slots.shape
    starts, most = window_starts(size, width), max(MAX_SNAPSHOT_ENTRIES // (antennas * width), 64)
    each = min(math.ceil(min(WANTED_SNAPSHOTS, most) / samples), len(starts) * min(symbols, 4))
    places = [
        (sample, (sample + index * symbols // each) % symbols, starts[(sample + index) % len(starts)])
        for sample in evenly(samples, max(most // each, 1)).tolist()
        for index in range(each)
    ]
    return np.array([slots[sample, :, symbol, start : start + width] for sample, symbol, start in places])


def with_time(prior: BandPrior, slots: Channels, noise_variance: float, progress: Progress) -> BandPrior:
    """With the weights of the Doppler spreads, and the sample covariance over symbols at unit power.

    Args:
        prior: Learned from snapshots.
        slots: (sample, antenna, symbol, subcarrier).
        noise_variance: Of white noise in them.
        progress: Told the share that was read.
    """
    samples, antennas, symbols, size = slots.shape
    subcarriers, chosen = evenly(size, max(MAX_VECTORS // antennas, 1)), evenly(samples, MAX_SLOTS)
    pooled, spreads = np.zeros((symbols, symbols), np.complex128), []
    for done, sample in enumerate(chosen if symbols > 1 else ()):
        vectors = slots[sample][:, :, subcarriers].swapaxes(0, 1).reshape(symbols, -1).astype(np.complex128)
        covariance = vectors @ vectors.conj().T / vectors.shape[1] - noise_variance * np.eye(symbols)
        if (power := np.trace(covariance).real / symbols) > 0.1 * noise_variance:  # never so for NaN
            pooled += covariance / power
            spreads.append(_doppler_spread(covariance))
        progress(done / len(chosen))
    if not spreads:
        return prior
    steps = np.interp(np.log(spreads), np.log(SPREADS), range(len(SPREADS)))
    weights = softmax(-((steps[:, None] - np.arange(len(SPREADS))) ** 2), axis=1).mean(axis=0)
    weights = (1 - USUAL_SHARE) * weights + USUAL_SHARE * usual_spread_weights()
    return replace(prior, doppler_weights=weights, pooled_time=pooled / len(spreads))


def _doppler_spread(covariance: Channels) -> float:
    """The s for which exp(−2π² s² lag²) is the slot's correlation, at the lag where that falls to 0.8."""
    powers = covariance.diagonal().real
    for lag in range(1, len(covariance)):
        correlation = 2 * np.trace(covariance, lag).real / (powers[lag:].sum() + powers[:-lag].sum())
        if correlation < 0.8:
            break
    return float(np.sqrt(-np.log(np.clip(correlation, 0.03, 1 - 1e-12)) / 2) / (np.pi * lag))
