"""The parts of a `BandPrior` that only static, measured links have. They hold at the site's own timing."""

import math
from dataclasses import replace

import numpy as np

from chanest.array_library import library_of, like, moved_to, squared_magnitudes
from chanest.estimation.observation import Observation
from chanest.estimation.options import Estimate
from chanest.estimation.receiver.looks import DIFFUSE_SHARE
from chanest.estimation.wideband.prior import BandPrior
from chanest.estimation.wideband.timing import timing_ramps
from chanest.metrics import sample_powers
from chanest.types import Channels

MOST_UNDERSTATED = 2.0
"""A floor within 3 dB of the stated noise is that noise, stated too low."""
LEAST_TRACELESS_VALUES = 2000
"""Fewer could hide a faint link by chance."""
TRACELESS_SHARE = 0.92
"""Of a white y, the receiver takes at least this share for noise. Of links at −10 dB SNR it takes less."""
LEAST_MODES = 4
"""The part around a mean is taken to spread over so many dimensions, of which the mean is one."""
GAIN_NATS = 6.0
"""A mean keeps its trained gain unless another is this much likelier."""


def fitted_mean(prior: BandPrior, power: float, observation: Observation) -> Channels:
    """The prior's mean at each link's timing and complex gain, (sample, antenna, 1, subcarrier).

    The gain stays as it was trained, unless it differs by more than the rest of y could make it seem.
    """
    assert prior.mean is not None
    timed = prior.mean[:, None] * timing_ramps(observation, prior.mean[None])
    seen = observation.seen(timed)[..., observation.subcarriers.pilots]
    own = sample_powers(seen) + 1e-300
    gains = (observation.y * seen.conj()).mean(axis=(1, 2, 3)) / own
    scatter = (
        np.nan_to_num(observation.noise_variance) / seen[0].size + power * prior.centred_power / LEAST_MODES
    )
    gains = np.where(squared_magnitudes(gains - power**0.5) * own > GAIN_NATS * scatter, gains, power**0.5)
    return np.asarray(gains[:, None, None, None] * timed, observation.y.dtype)


def with_white_part(estimate: Estimate, observation: Observation, prior: BandPrior, power: float) -> Estimate:
    """Passes on the part of the white floor that is channel, and not noise, in values of one channel.

    That is what exceeds the stated noise, as far as the site has a white part. In a snapshot it may also be
    diffuse paths, far below the link or all that there is, since no second symbol tells them from
    interference. In unknown noise it is all of a batch that shows no trace of any path, though it is no
    louder than the site's channels. Only the pilots show such a part, so elsewhere it is all error.
    """
    xp, y, errors = library_of(observation.y), observation.y, estimate.error_variance
    floor, powers, stated = xp.asarray(estimate.noise_variance), sample_powers(y), observation.noise_variance
    if observation.is_noise_known:
        white = xp.minimum(floor - stated, 2 * prior.white_power * prior.centred_power * powers)
        if y.shape[2] == 1:
            # The chance that the floor is diffuse paths falls to zero at three times their usual share.
            chance = (1.5 - floor / (2 * DIFFUSE_SHARE * powers + 1e-9 * floor + 1e-300)).clip(0, 1)
            chance = xp.where(sample_powers(estimate.h) < DIFFUSE_SHARE / 2 * floor, 1, chance)
            white = xp.maximum(white, chance * (floor > MOST_UNDERSTATED * stated) * (floor - stated))
    else:
        is_judged = prior.frequency is not None and math.prod(y.shape) > LEAST_TRACELESS_VALUES
        white = floor * (is_judged and TRACELESS_SHARE * powers.mean() < floor.mean() < 3 * power)
        estimate = replace(estimate, unexplained_share=1.0) if bool(white.any()) else estimate
    if not bool((white > 0).any()):
        return estimate
    white = like(xp.maximum(white, 0), y.real)[:, None, None, None]
    gains = white / like(floor, y.real)[:, None, None, None]
    on_pilots = (
        ...,
        moved_to(xp, observation.symbols.pilots[:, None]),
        moved_to(xp, observation.subcarriers.pilots),
    )
    estimate.h[on_pilots] += gains * (y - estimate.h[on_pilots])
    if errors is not None:
        at_pilots = (1 - gains) ** 2 * errors[on_pilots] + (1 - gains * observation.is_noise_known) * white
        errors += white
        errors[on_pilots] = at_pilots
    return estimate
