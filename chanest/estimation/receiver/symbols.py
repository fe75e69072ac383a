"""NR's constellations, and a detector that gives each element's symbols as means, covariances and LLRs.

The detector is expectation propagation (Céspedes and others, 2014). It alternates between the linear MMSE
estimate of all layers and each layer's own constellation. For one layer, its first step is exact.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from chanest.array_library import LOWEST_EXPONENT, library_of, like, single, squared_magnitudes, stacked
from chanest.estimation.receiver.noise import Noise
from chanest.types import Channels, Reals

BITS = {"qpsk": 2, "16qam": 4, "64qam": 6, "256qam": 8}
STEPS, DAMPING = 2, 0.3
"""Of expectation propagation for several layers, after the linear estimate, and the share of its last prior
that each step keeps. Without the steps, the data gain 6 dB less on Sionna Bench's task at 0 dB."""
FLATTEST, SHARPEST = 0.3, 0.03
"""Bounds on a symbol's prior precision, and on its posterior variance over that of its noise."""


@cache
def _amplitudes(name: str) -> Reals:
    """Of the real or the imaginary part, by the index of its bits, as TS 38.211 §5.1 nests them."""
    bits = BITS[name] // 2
    signs = 1.0 - 2 * (np.arange(2**bits)[:, None] >> np.arange(bits)[::-1] & 1)
    amplitudes = signs[:, -1]
    for depth in range(1, bits):
        amplitudes = signs[:, -1 - depth] * (2**depth - amplitudes)
    return np.asarray(amplitudes / np.sqrt(2 * np.mean(amplitudes**2)))


def constellation(name: str) -> Channels:
    """The points of `name` at unit mean power. An index holds the bits, the first one highest."""
    bits = np.arange(2 ** BITS[name])[:, None] >> np.arange(BITS[name])[::-1] & 1
    places = 2 ** np.arange(BITS[name] // 2)[::-1]
    return np.asarray(
        _amplitudes(name)[bits[:, ::2] @ places] + 1j * _amplitudes(name)[bits[:, 1::2] @ places]
    )


class Equalised(NamedTuple):
    """Each layer's symbol as z = x + noise of this variance, (sample, layer, symbol, subcarrier)."""

    z: Channels
    variance: Reals


class Detection(NamedTuple):
    """`mean` is shaped like `equalised`, and `covariance` has a second layer axis."""

    equalised: Equalised
    mean: Channels
    covariance: Channels


def _scores(z: Channels, variance: Reals, name: str) -> Reals:
    """The log-likelihood of each amplitude, (amplitude, real or imaginary part, ...)."""
    amplitudes = like(_amplitudes(name), variance).reshape(-1, *[1] * (z.ndim + 1))
    return (stacked([z.real, z.imag]) - amplitudes) ** 2 * (-1 / variance)


def _log_sum(scores: Reals) -> tuple[Reals, Reals]:
    """log Σ exp(scores) over the first axis, and each term's share."""
    xp = library_of(scores)
    peak = xp.amax(scores, axis=0)
    shares = xp.exp(xp.maximum(scores - peak, LOWEST_EXPONENT))
    total = shares.sum(axis=0)
    return peak + xp.log(total), shares / total


def log_likelihoods(z: Channels, variance: Reals, name: str) -> Reals:
    """log p(z) + log π, if z is a point of `name` in noise of this `variance`."""
    own = _log_sum(_scores(z, variance, name))[0].sum(axis=0)
    return own - library_of(z).log(variance * 2 ** BITS[name])  # type: ignore[no-any-return]


def _soft_symbols(equalised: Equalised, names: tuple[str, ...]) -> tuple[Channels, Reals]:
    """The posterior mean and variance of each symbol."""
    xp, (z, variance) = library_of(equalised.z), equalised
    means, spreads = xp.empty(z.shape, z.dtype), xp.empty(z.shape, variance.dtype)
    for layer, name in enumerate(names):
        shares = _log_sum(_scores(z[:, layer], variance[:, layer], name))[1]
        moments = like(_amplitudes(name) ** [[1], [2]], shares) @ shares.reshape(len(shares), -1)
        first, second = moments.reshape(2, *shares.shape[1:])
        means[:, layer], spreads[:, layer] = first[0] + 1j * first[1], (second - first**2).sum(axis=0)
    return means, xp.maximum(spreads, SHARPEST * xp.minimum(variance, 1))


def llrs(equalised: Equalised, names: tuple[str, ...]) -> Reals:
    """log P(1) / P(0), (sample, layer, symbol, subcarrier, bit). Layers of fewer bits end in zeros."""
    xp, (z, variance) = library_of(equalised.z), equalised
    ratios = xp.zeros((*z.shape, max(BITS[name] for name in names)), xp.float32)
    for layer, name in enumerate(names):
        scores = _scores(z[:, layer], variance[:, layer], name)
        for bit in range(BITS[name] // 2):
            by_value = xp.moveaxis(scores.reshape(2**bit, 2, -1, *scores.shape[1:]), 2, 1)
            zero, one = _log_sum(by_value.reshape(-1, 2, *scores.shape[1:]))[0]
            ratios[:, layer, ..., 2 * bit : 2 * bit + 2] = xp.moveaxis(one - zero, 0, -1)
    return ratios  # type: ignore[no-any-return]


class Detector:
    """For y = Σₗ hₗ xₗ + n, with `y` (sample, antenna, symbol, subcarrier) and a layer axis in `h`.

    The noise is white over the antennas, with these `precisions` (sample, symbol, subcarrier).
    """

    def __init__(self, y: Channels, h: Channels, precisions: Reals) -> None:
        xp, matched = library_of(y), h.conj() * precisions[:, None, None]
        self._target = (matched * y[:, None]).sum(axis=2)
        self._gram = xp.stack(
            [(matched * h[:, layer, None]).sum(axis=2) for layer in range(h.shape[1])], axis=2
        )

    def _linear(self, mean: Channels, variance: Reals) -> tuple[Equalised, Channels, Reals]:
        """Under Gaussian priors: what the others and y say of each layer, and the posterior's covariance."""
        xp, layers = library_of(mean), mean.shape[1]
        inverse = xp.copy(self._gram)
        for layer in range(layers):
            inverse[:, layer, layer] += 1 / variance[:, layer]
        for layer in range(layers):  # Gauss and Jordan's elimination, on all elements at once
            pivot = 1 / xp.maximum(inverse[:, layer, layer].real, 1 / variance[:, layer])[:, None]
            row, column = inverse[:, layer] * pivot, xp.copy(inverse[:, :, layer])
            inverse -= column[:, :, None] * row[:, None]
            inverse[:, layer], inverse[:, :, layer] = row, -column * pivot
            inverse[:, layer, layer] = pivot[:, 0]
        own = xp.maximum(xp.einsum("slltf->sltf", inverse).real, 1e-12)
        left = self._target - (self._gram * mean[:, None]).sum(axis=2)
        seen = xp.maximum((inverse * self._gram.swapaxes(1, 2)).real.sum(axis=2), 1e-6)  # 1 − own / variance
        return Equalised(mean + (inverse * left[:, None]).sum(axis=2) / seen, own / seen), inverse, own

    def equalised(self) -> Equalised:
        """By the linear MMSE filter, without its bias."""
        return self._linear(0 * self._target, 1 + 0 * self._target.real)[0]

    def detected(self, names: tuple[str, ...]) -> Detection:
        """For layers of these modulations."""
        xp, mean, variance = library_of(self._target), 0 * self._target, 1 + 0 * self._target.real
        for steps_left in range(STEPS * (len(names) > 1), -1, -1):
            equalised, covariance, own = self._linear(mean, variance)
            soft, spread = _soft_symbols(equalised, names)
            if steps_left:
                # Each prior moves toward the Gaussian that would give these moments, or the flattest allowed.
                spread = xp.minimum(spread, 1 / (1 / equalised.variance + FLATTEST))
                matching = 1 / spread - 1 / equalised.variance
                pull = soft / spread - equalised.z / equalised.variance
                precision = DAMPING / variance + (1 - DAMPING) * matching
                mean, variance = (DAMPING * mean / variance + (1 - DAMPING) * pull) / precision, 1 / precision
        ratios = xp.sqrt(spread / own)
        return Detection(equalised, soft, covariance * (ratios[:, :, None] * ratios[:, None]))


def detector_in(noise: Noise, y: Channels, h: Channels, errors: Reals | float) -> Detector:
    """A detector that rejects the interference, and counts the estimate's `errors` as further noise.

    `errors` is the error variance summed over the layers and averaged over the antennas.
    """
    xp = library_of(y)
    if not noise.is_white:
        y, h = (
            noise.whitened(y),
            xp.stack([noise.whitened(h[:, layer]) for layer in range(h.shape[1])], axis=1),
        )
    level = noise.level[:, None, None]
    errors = errors if noise.of_symbols is None else errors * noise.of_symbols[:, :, None]
    return Detector(y, h, 1 / (level + level * noise.precisions(y.shape[3])[:, None] * errors))


def doubts(h: Channels, covariance: Channels) -> Channels:
    """Σₖ hₖ Cov(xₖ, xₗ) for each layer l, shaped like `h`."""
    parts = [(h * covariance[:, :, layer, None]).sum(axis=1) for layer in range(h.shape[1])]
    return library_of(h).stack(parts, axis=1)  # type: ignore[no-any-return]


def llrs_with_known_channel(
    y: Channels, h: Channels, noise_covariance: Channels, modulation: tuple[str, ...]
) -> Reals:
    """The LLRs of our detector for any `h` that is taken as true, such as a baseline's estimate.

    Args:
        y: (sample, antenna, symbol, subcarrier).
        h: (sample, layer, antenna, symbol, subcarrier).
        noise_covariance: (sample, block of 12 subcarriers, antenna, antenna).
        modulation: One for all layers, or one for each.
    """
    xp, names = library_of(y), modulation * h.shape[1] if len(modulation) == 1 else modulation
    scale = squared_magnitudes(y).mean(axis=(1, 2, 3), keepdims=True) + 1e-37
    whitening = single(xp.linalg.inv(xp.linalg.cholesky(noise_covariance / scale + 0j)))
    noise = Noise(xp.ones(len(y), xp.float32), None, whitening)
    detector = detector_in(noise, single(y * scale**-0.5), single(h * scale[:, None] ** -0.5), 0.0)
    return llrs(detector.detected(names).equalised, names)
