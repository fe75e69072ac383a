"""The noise level of narrowband vectors, where the receiver was not told it.

Under the site's prior, each vector shows a white floor. That is noise, or a part of the channel that the site
does not explain, and one vector cannot tell which. A batch can: noise is as strong in every vector, and
channels are not. A floor that the batch does not confirm as noise is passed on, which gives least squares.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from chanest.errors import InvalidInputError
from chanest.estimation.observation import Observation
from chanest.estimation.vectors.noise_bound import NoiseBound, noise_bound
from chanest.estimation.vectors.posterior import LEAST_NOISE, UNEXPLAINED_ODDS, VectorPrior
from chanest.estimation.vectors.snr_prior import batch_prior
from chanest.estimation.vectors.sums import Beliefs
from chanest.estimation.vectors.tables import LEVELS
from chanest.metrics import sample_powers
from chanest.types import Channels, Reals, evenly

MOST_VECTORS, LEAST_VALUES = 256, 4
LEAST_POWER = 1e-200
"""A weaker y counts as zeros."""
FADING = 0.8
"""The standard deviation of the logarithm of a foreign channel's floor, from vector to vector."""
CHANNEL_SHARES = np.array([0, 0.15, 0.3, 0.6, 1])
"""The shares of the floor that may be channel. From 0.6 up, filtering it away does more harm than good."""
MOST_RISK = 0.01
WHITE_SHARE = 0.75
"""A floor over this share of y's power leaves too little to show that a channel lies above it."""
RICH_SHARE = 0.45
"""The least share of a richly scattered channel that looks like a steady floor."""
MOST_HIDDEN = 3.5
"""At a low SNR, a broad component hides part of each vector's floor, by up to this factor. The batch's weak
modes then show the level. Without them, a batch at 0 dB comes back as y, and loses 7 dB."""
REFINING_STEP, MOST_REFINEMENTS = 0.2, 5
"""The step is in the logarithm of the level. Unrefined, that is 1.5 dB off on four antennas."""
MUCH_LESS = 1 / 8
"""Of the noise. Without the check against it, four antennas at 30 dB SNR lose up to 15 dB."""
GAP = 1.5
"""Floors that lie further apart than this, in their logarithm, belong to different noise levels."""


class NoiseLevels(NamedTuple):
    """`confirmed` holds up to two levels, the commoner first. `likeliest` is given even if none is."""

    confirmed: list[float]
    likeliest: float


def find_noise(observation: Observation, prior: VectorPrior, trained_power: float) -> NoiseLevels:
    """For vectors on the host. Those of zeros are taken as padding."""
    if observation.measured_noise is not None:
        return NoiseLevels([observation.measured_noise], observation.measured_noise)
    y = _measurable(observation.vectors, prior)
    powers, count = sample_powers(y), len(y)
    never = np.full((1, LEVELS), -1e30, np.float32)  # no level of pure noise, so that every floor is free
    beliefs = Beliefs(
        never, np.zeros(count, np.intp), np.ones(count, np.float32), np.zeros(count, np.float32), 0
    )
    amplitudes = np.sqrt(1e-2 * LEAST_NOISE * powers)[:, None]
    posterior = prior.posterior((y / amplitudes).astype(np.complex64), beliefs, passes_rest=False)
    means, variances = posterior.log_floor
    floors = means + np.log(amplitudes[:, 0] ** 2)

    order = np.argsort(floors)
    groups = sorted(np.split(order, np.flatnonzero(np.diff(floors[order]) > GAP) + 1), key=len, reverse=True)
    confirmed, levels = [], []
    for rows in groups[:2]:
        level, is_noise = _steady_level(floors[rows], variances[rows])
        level = _refined(level, y[rows], prior) if is_noise else level
        if min(y[rows].shape) > 1 and (bound := noise_bound(y[rows])):
            level, is_noise = _with_bound(level, is_noise, bound, powers[rows].mean(), trained_power)
        # A richer site gives a steady floor too. That is likelier if all of y has the trained power.
        power = powers[rows].mean()
        is_noise &= not (level > RICH_SHARE * power and abs(np.log(power / trained_power)) < 0.4)
        is_noise = is_noise and _is_needed(level, y[rows], prior)
        fitted = observation.seen(posterior.h[rows]) * amplitudes[rows]
        levels.append(float(level))
        confirmed += levels[-1:] if is_noise and not _is_phase_noise(y[rows], fitted) else []
    return NoiseLevels(confirmed, (confirmed or levels)[0])


def require_measurable(values: int, power: float, is_site_white: bool = False) -> None:
    """Refuse to find the noise in so many `values` of y, of which the strongest sample has this `power`."""
    if power <= LEAST_POWER:
        raise InvalidInputError(
            "The noise level cannot be estimated from y, which is all zeros. Give noise_variance or snr_db.",
            fields=["noise_variance"],
        )
    if values < LEAST_VALUES or is_site_white:
        raise InvalidInputError(
            f"The noise level cannot be estimated from y: in its {values:,} value(s), noise looks the same "
            "to this model as a stronger channel. Give noise_variance or snr_db, or send more antennas.",
            fields=["noise_variance"],
        )


def _measurable(y: Channels, prior: VectorPrior) -> Channels:
    """Some of the vectors that are not zero, in double precision."""
    powers = sample_powers(y)
    filled = np.flatnonzero(powers > LEAST_POWER)
    eigenvalues, weights = prior.observed.eigenvalues, prior.observed.mixture.weights
    weakest = weights @ (eigenvalues.min(axis=1) / (eigenvalues.mean(axis=1) + 1e-300))
    require_measurable(len(filled) * y.shape[1], powers.max(), is_site_white=weakest > 0.5)
    return y[filled[evenly(len(filled), MOST_VECTORS)]].astype(np.complex128)


def _steady_level(floors: Reals, variances: Reals) -> tuple[float, bool]:
    """The common level of these logarithms, and whether they scatter so little that it must be noise."""
    totals = variances + (FADING * CHANNEL_SHARES[:, None]) ** 2
    precisions = (1 / totals).sum(axis=1)
    centres = (floors / totals).sum(axis=1) / precisions
    # Student's law of four degrees, so that a few foreign vectors do not decide for the batch.
    misfits = 5 * np.log1p((floors - centres[:, None]) ** 2 / (4 * totals)) + np.log(totals)
    posterior = softmax(-(misfits.sum(axis=1) + np.log(precisions)) / 2)
    return float(np.exp(centres[0])), bool(posterior[CHANNEL_SHARES > 0.5].sum() < MOST_RISK)


def _refined(level: float, y: Channels, prior: VectorPrior) -> float:
    """The likeliest σ² near `level`, by parabolas through the batch's likelihood at three levels."""
    for _ in range(MOST_REFINEMENTS):
        levels = level * np.exp(REFINING_STEP * np.arange(-1, 2))
        low, middle, high = _log_likelihoods(levels, y, prior).mean(axis=1)
        steps = (high - low) / max(2 * (2 * middle - low - high), 1e-9)
        level *= float(np.exp(REFINING_STEP * np.clip(steps, -2, 2)))
        if abs(steps) < 2:
            break
    return level


def _is_needed(level: float, y: Channels, prior: VectorPrior) -> bool:
    """Whether much less noise explains y clearly worse. On few antennas, a rich site has its own floor."""
    gains = np.subtract(*_log_likelihoods(level * np.array([1, MUCH_LESS]), y, prior))
    return bool(gains.mean() > 2 * gains.std() / len(y) ** 0.5)


def _log_likelihoods(levels: Reals, y: Channels, prior: VectorPrior) -> Reals:
    """Of each vector at each level of noise, (level, vector).

    Its gain is summed out. Fitting that would take some of the noise, and much of it on few antennas.
    """
    (count, size), ones = y.shape, np.ones(len(levels) * len(y), np.float32)
    log_priors = np.vstack([batch_prior(sample_powers(y) / each, size) for each in levels])
    beliefs = Beliefs(log_priors, np.arange(len(levels)).repeat(count), ones, 0 * ones, UNEXPLAINED_ODDS)
    scaled = np.vstack([y / each**0.5 for each in levels]).astype(np.complex64)
    found = prior.posterior(scaled, beliefs, passes_rest=False).log_likelihood
    return found.reshape(-1, count) - size * np.log(levels)[:, None]  # type: ignore[no-any-return]


def _with_bound(
    level: float, is_noise: bool, bound: NoiseBound, power: float, trained_power: float
) -> tuple[float, bool]:
    """The site's verdict, checked by the eigenvalues of the batch, which know no site."""
    # Over about 5 dB SNR the weak modes hold some channel too, so a confirmed level is the better one.
    least = max(level, is_noise * power / 4)
    if bound.is_floor and least < bound.variance < min(WHITE_SHARE * power, MOST_HIDDEN * level):
        return bound.variance, is_noise or _steady_level(*bound.log_floors)[1]
    # A floor over the bound is a foreign channel that does not fade.
    if bound.variance < level * np.exp(-0.2 - 3 * bound.standard_error):
        is_noise = bound.is_floor
    is_white_channel = WHITE_SHARE * power < level and power < min(1.03 * bound.variance, 3 * trained_power)
    return min(bound.variance * np.exp(2 * bound.standard_error), level), is_noise and not is_white_channel


def _is_phase_noise(y: Channels, fitted: Channels) -> bool:
    """Whether (P_Q − P_I) / (P_Q + P_I) of the residual, along the phase of ĥ, is large. Noise gives 0."""
    residual = (y - fitted) * np.exp(-1j * np.angle(fitted))
    along, across = np.mean(residual.real**2), np.mean(residual.imag**2)
    return bool(across - along > (0.4 + y.size**-0.5) * (across + along))
