"""The timing offset of links whose prior is tied to the site's own timing."""

import numpy as np
import scipy.fft

from chanest.array_library import softmax, squared_magnitudes
from chanest.estimation.observation import Observation
from chanest.geometry import steering
from chanest.metrics import sample_powers
from chanest.types import Channels, Reals

OVERSAMPLING = 16
"""Offsets on the grid for each that the pilots resolve."""
ON_TIME = 0.9
"""The prior probability that a lone link keeps the site's timing."""
SHARED, SHARING_STEPS = 0.9, 4
"""The share of a link's prior that a large batch gives. At −10 dB, a link cannot show its timing alone."""


def timing_ramps(observation: Observation, patterns: Channels) -> Channels:
    """Each link's likeliest offset as a phase ramp over the band, (sample, 1, 1, subcarrier).

    A link is taken for a sum of the `patterns` (pattern, antenna, subcarrier), with gains of equal power.
    """
    band = observation.subcarriers
    stride = max(int(np.gcd.reduce(np.diff(band.pilots))), 1)
    scores = _log_likelihoods(observation, patterns, stride)
    samples, points = scores.shape
    alone = (1 - ON_TIME) / points + ON_TIME * (np.arange(points) == 0)
    # Empirical Bayes: each link's prior leans toward the posteriors of the others.
    posterior = softmax(scores)
    for _ in range(SHARING_STEPS):
        others = SHARED * np.maximum(posterior.sum(axis=0) - posterior, 0) / samples
        posterior = softmax(scores + np.log(others + (1 - others.sum(axis=1, keepdims=True)) * alone))
    best = posterior.argmax(axis=1)
    before, peak, after = np.take_along_axis(scores, (best[:, None] + [-1, 0, 1]) % points, axis=1).T
    # A parabola refines the offset, as far as the link's own evidence is sharper than the grid.
    between = np.clip((after - before) / (2 * np.maximum(2 * peak - before - after, 0) + 2), -0.5, 0.5)
    cycles = ((best + between) / points + 0.5) % 1 - 0.5
    return steering(np.arange(band.size), cycles / stride).astype(observation.y.dtype)[:, None, None]


def _log_likelihoods(observation: Observation, patterns: Channels, stride: int) -> Reals:
    """Of the offsets on a grid over one alias period, by FFT, (sample, offset)."""
    y, pilots = observation.y, observation.subcarriers.pilots
    seen = observation.seen(patterns)[..., pilots]
    _, values, modes = np.linalg.svd(seen.reshape(len(seen), -1), full_matrices=False)
    # fmax passes over a noise level that is unknown.
    noise = np.fmax(observation.noise_variance, 1e-3 * sample_powers(y)) + 1e-300
    snrs = (sample_powers(y) / noise)[:, None] * values**2 * (seen[0].size / (values**2).sum())
    products = np.zeros((*y.shape[::2], len(modes), np.ptp(pilots) // stride + 1), complex)
    products[..., (pilots - pilots[0]) // stride] = np.einsum(
        "satf,maf->stmf", y, modes.reshape(-1, *seen.shape[1:]).conj()
    )
    powers = squared_magnitudes(scipy.fft.fft(products, OVERSAMPLING * products.shape[3]))
    return np.asarray(np.einsum("stmd,sm->sd", powers, snrs / (1 + snrs) / noise[:, None]))
