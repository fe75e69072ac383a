"""How well a site explains wideband observations as they are, for the mismatch check.

Nothing is adapted but each link's power, and that only as far as the training channels' powers varied. A
model file keeps the quantiles of this score, so it must stay the same function.
"""

import numpy as np

from chanest.array_library import squared_magnitudes
from chanest.estimation.mixture.axis_modes import AxisModes
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.mixture.conditional_mean import ConditionalMean
from chanest.estimation.observation import Observation
from chanest.estimation.wideband.prior import BandPrior
from chanest.metrics import sample_powers
from chanest.threads import parallel_map, row_blocks
from chanest.types import Channels, Indices, Reals

WEAKEST_MODE = 3e-3
"""Relative to the noise. Weaker frequency modes are scored as noise."""


def link_log_likelihood(prior: BandPrior, power: float, backend: Backend, observation: Observation) -> Reals:
    """log p(y / √power, component) of each sample, under its likeliest frequency component.

    A very wide band is scored by its first window.
    """
    assert prior.frequency is not None and prior.pooled_space is not None
    observation, weights = observation.window(0, prior.subcarriers), prior.frequency.weights
    modes = AxisModes.cached_at(prior.frequency, observation.subcarriers, backend.cache)
    beams, space = AxisModes.through(prior.pooled_space), ConditionalMean(prior.space, backend)
    fixed = 0 if prior.mean is None else prior.mean[:, observation.subcarriers.pilots]

    def score_block(rows: slice) -> Reals:
        y = (observation.y[rows, :, 0] * power**-0.5 - fixed) * prior.centred_power**-0.5
        noise = observation.noise_variance[rows] / (power * prior.centred_power)
        gains = _relative_powers(y, np.maximum(noise + prior.white_power, 1e-6), beams, prior.power_spread)
        y, noise = y * gains[:, None, None] ** -0.5, np.maximum(noise / gains + prior.white_power, 1e-6)
        components = _likeliest_components(y, noise, beams, modes, weights)
        powers = modes.eigenvalues[components]
        link_of, mode_of = np.nonzero(powers >= np.minimum(WEAKEST_MODE * noise, powers[:, 0])[:, None])
        vectors = (modes.vectors[components].conj() @ y.mT)[link_of, mode_of]
        own, own_noise = powers[link_of, mode_of] + 1e-30, noise[link_of]
        # Each mode's density replaces the one that it would have as noise alone.
        added = space(vectors, own, own_noise / own).log_likelihood - _as_noise(vectors, own_noise)
        scores = _as_noise(y, noise) + np.bincount(link_of, added, len(y)) + np.log(weights[components])
        return np.asarray(scores - y[0].size * np.log(gains * prior.centred_power))

    size = observation.y.shape[3]
    blocks = row_blocks(len(observation.y), max(2**19 // (size * max(size, observation.y.shape[1])), 1))
    return np.concatenate(parallel_map(score_block, blocks))


def _as_noise(values: Channels, noise: Reals) -> Reals:
    """The log-likelihood of each row of `values`, if it is white noise."""
    return np.asarray(-values[0].size * (sample_powers(values) / noise + np.log(np.pi * noise)))


def _in_beams(y: Channels, noise: Reals, beams: AxisModes) -> tuple[Channels, Reals, Reals]:
    """Each link along the site's beams, weighted by their SNR: the values, their noise, and their looks."""
    powers = beams.eigenvalues[0] + 1e-6
    weights = powers / (powers + np.minimum(3 * noise, 0.5)[:, None])
    weights /= (weights @ powers)[:, None]
    total = weights.sum(axis=1)
    return (
        (beams.vectors[0].conj() @ y) * weights[:, :, None] ** 0.5,
        noise * total,
        total**2 / np.vecdot(weights, weights),
    )


def _relative_powers(y: Channels, noise: Reals, beams: AxisModes, spread: float) -> Reals:
    """The LMMSE estimate of each link's power, whose prior has mean 1 and the standard deviation `spread`."""
    values, noise, looks = _in_beams(y, noise, beams)
    measured, variance = sample_powers(values) * values.shape[1] - noise, noise**2 / (looks * y.shape[2])
    shrinkage = variance / (spread**2 + variance)
    return np.asarray(np.maximum((1 - shrinkage) * measured + shrinkage, spread * np.sqrt(shrinkage) / 2))


def _likeliest_components(
    y: Channels, noise: Reals, beams: AxisModes, modes: AxisModes, weights: Reals
) -> Indices:
    values, noise, looks = _in_beams(y, noise, beams)
    scores = []
    for weight, spectrum, vectors in zip(weights, modes.eigenvalues, modes.vectors, strict=True):
        totals = spectrum + np.maximum(noise, 1e-4)[:, None]
        powers = squared_magnitudes(values @ vectors.conj().T).sum(axis=1)
        scores.append(np.log(weight) - looks * (powers / totals + np.log(totals)).sum(axis=1))
    return np.asarray(np.argmax(scores, axis=0))
