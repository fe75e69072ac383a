"""A small static link as one vector over its antennas and subcarriers, blended with the receiver's estimate.

A mixture of such vectors knows the site's own links far better than the receiver can learn them from one
snapshot. It is wrong for a *stranger*, a link from another place or another radio, which shows itself by
fitting only the mixture's weak modes, at a gain far above its own power.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from chanest.array_library import squared_magnitudes
from chanest.estimation.estimator import Estimator
from chanest.estimation.observation import Observation
from chanest.estimation.options import Estimate
from chanest.estimation.vectors.estimator import AdaptiveMixture
from chanest.estimation.wideband.prior import BandPrior
from chanest.estimation.wideband.timing import timing_ramps
from chanest.metrics import sample_powers
from chanest.types import Array, Reals

SHARPNESS, LEAD = 6, 4.0
"""Two estimates count by the first of these powers of their precision. With 2, measured Wi-Fi loses up to
1.4 dB. The receiver fits its prior to the link, and so must promise the second times less error, unless the
link is a stranger. That gains 1.6 dB on Wi-Fi at −10 dB."""
TIMING_MODES = 24
"""So many of the joint covariance's modes tell a link's timing."""


def with_whole_vector(
    first: Estimate,
    observation: Observation,
    whole: AdaptiveMixture,
    prior: BandPrior,
    without_ripple: Estimator | None,
) -> Estimate:
    """The receiver's estimate `first`, blended with that of the `whole` mixture by their predicted errors.

    A stranger may not have passed the site's filter, so it is also estimated `without_ripple`.
    """
    second, strangeness = _as_one_vector(first, observation, whole, prior)
    assert first.error_variance is not None and second.error_variance is not None
    if without_ripple is not None and len(rows := np.flatnonzero(strangeness > LEAD)):
        other = without_ripple.estimate(observation[rows])
        assert other.error_variance is not None
        is_better = (_mean(other.error_variance) < _mean(first.error_variance[rows])).ravel()
        first.h[rows[is_better]] = other.h[is_better]
        first.error_variance[rows[is_better]] = other.error_variance[is_better]

    unobserved = 1 - len(observation.subcarriers.pilots) / observation.subcarriers.size
    # The receiver cannot foresee the site's white part between its pilots.
    promised = _mean(first.error_variance) + unobserved * prior.white_power * _mean(
        squared_magnitudes(first.h)
    )
    weight = expit(SHARPNESS * np.log(_mean(second.error_variance) * strangeness / (LEAD * promised)))
    return replace(
        first,
        h=weight * first.h + (1 - weight) * second.h,
        error_variance=weight * first.error_variance + (1 - weight) * second.error_variance,
        unexplained_share=second.unexplained_share,
    )


def _as_one_vector(
    first: Estimate, observation: Observation, whole: AdaptiveMixture, prior: BandPrior
) -> tuple[Estimate, Reals]:
    """At each link's own timing, and the factor by which the gain that it needs exceeds its power."""
    assert prior.joint is not None
    shape = first.h.shape
    if not observation.is_noise_known:
        floor, white = np.asarray(first.noise_variance), prior.white_power * sample_powers(observation.y)
        observation = replace(observation, noise_variance=np.maximum(floor - white, floor / 2))
    ramps = timing_ramps(observation, prior.joint.factor(0)[-TIMING_MODES:].reshape(-1, shape[1], shape[3]))
    on_time = replace(observation, y=observation.y * ramps[..., observation.subcarriers.pilots].conj())
    found = whole.posterior(replace(on_time, include=("error_variance",)).as_one_vector())
    assert found.error_variance is not None
    h, errors = found.h.reshape(shape) * ramps, found.error_variance.reshape(shape)
    strangeness = found.explained_power[:, None, None, None] / _mean(squared_magnitudes(h) + errors)
    share = float(np.mean(found.unexplained > 0.5))
    return Estimate(h, None, errors, unexplained_share=share), np.maximum(strangeness, 1)


def _mean(grids: Array) -> Reals:
    """Of each sample, (sample, 1, 1, 1)."""
    return np.asarray(grids.mean(axis=(1, 2, 3), keepdims=True, dtype=np.float64) + 1e-300)
