"""The default estimator for narrowband channels, and the CNN with what that finds of each vector."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from chanest.array_library import (
    library_of,
    like,
    moved_to,
    on_host,
    scaled,
    single,
    softmax,
    squared_magnitudes,
)
from chanest.errors import InvalidInputError
from chanest.estimation.estimator import VectorEstimator
from chanest.estimation.mixture.axis_modes import AxisModes
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.observation import Observation
from chanest.estimation.options import Estimate
from chanest.estimation.vectors.cnn import NEEDS_PLAIN_OBSERVATIONS, Cnn
from chanest.estimation.vectors.noise import NoiseLevels, find_noise
from chanest.estimation.vectors.plain import PlainMixture
from chanest.estimation.vectors.posterior import (
    LEAST_NOISE,
    UNEXPLAINED_ODDS,
    VectorPosterior,
    VectorPrior,
    shapes_of,
)
from chanest.estimation.vectors.sums import Beliefs
from chanest.estimation.vectors.tables import SNRS, SNRS_DB
from chanest.metrics import sample_powers
from chanest.types import Channels, Reals, evenly

UNDERSTATED, UNDERSTATED_ODDS = 1.3, -3.0
"""A stated σ² may be this much too low, at these log-odds."""
TRAINED_POWER_ODDS = 6.0
"""The log-odds that an SNR refers to the training power, and not to a weaker sample's own. A louder one
is less suspect, and has a third of them."""
AS_TRAINED_ODDS = 3.0
"""Likewise that a mixture with means holds at its trained gain and phase."""
MOST_POOLED, FAINT_SNR, FAINT_SCALAR_SNR = 256, 1.1, 1000.0
"""So many vectors teach a batch its prior over the SNR, if most lie under the first of these SNRs, or
under the second divided by N⁴."""
_ANY_SNR = np.where(SNRS_DB >= -12, 30.0, 1.0) / np.where(SNRS_DB >= -12, 30.0, 1.0).sum()
"""A lone sample may have any SNR from −12 dB up. Lower ones are 30 times less likely."""
_MEDIANS_DB = np.arange(SNRS_DB[0], 33, 1.5)[:, None]
_BATCH_LAWS = np.vstack(
    [*(softmax(-0.5 * ((SNRS_DB - _MEDIANS_DB) / each) ** 2) for each in (1.5, 3, 6)), _ANY_SNR]
)
_BATCH_LAWS = 0.99 * _BATCH_LAWS + 0.01 * _ANY_SNR  # for the odd one out
_LAW_PRIORS = np.log(np.r_[np.full(len(_BATCH_LAWS) - 1, 0.01 / len(_BATCH_LAWS)), 1])
_LOG_ANY_SNR = single(np.log(_ANY_SNR)[None])


class NoiseChoices(NamedTuple):
    """Each vector's two possible levels of noise, the log-odds of the higher, and the level to expect."""

    lower: Reals
    higher: Reals
    odds: Reals
    expected: Reals


class AdaptiveMixture(VectorEstimator):
    """Each component gives a shape, and each observation its own gain and unexplained share.

    A batch shares only its prior over the SNR, and its noise level if that is unknown. Means hold only at the
    trained gain and phase, so a mixture that has them is also tried as it was trained.
    """

    extras: tuple[str, ...] = ("error_variance", "responsibilities")
    is_adaptive = takes_tensors = True

    def __init__(self, mixture: Mixture, gaussian: Mixture, power: float, backend: Backend) -> None:
        self._mixture, self._gaussian, self._power, self._backend = mixture, gaussian, power, backend

    @cached_property
    def _shapes(self) -> Mixture:
        return shapes_of(self._mixture)

    def estimate_vectors(self, observation: Observation) -> Estimate:
        estimate, unexplained = self.posterior(observation)[:2]
        return replace(estimate, unexplained_share=int((unexplained > 0.5).sum()) / len(unexplained))

    def noise_variances(self, observation: Observation) -> Reals:
        """For the baselines, which filter with the likeliest level."""
        return moved_to(
            library_of(observation.y), np.full(len(observation.y), self._find_noise(observation).likeliest)
        )

    def posterior(self, observation: Observation) -> tuple[Estimate, Reals, Reals]:
        """With each vector's chance of being unexplained, and the power of what is explained."""
        xp, y, include = library_of(observation.y), observation.vectors, observation.include
        choices = self._noise_choices(observation, powers := sample_powers(y))
        # An exact y is passed on through the unexplained part, whose floor may be as low as it likes.
        floor = xp.maximum(choices.lower, 1e-2 * LEAST_NOISE * powers + 1e-300)
        amplitudes = like(floor**0.5, y)[:, None]
        white, other = single(scaled(y, 1 / amplitudes)), single(xp.maximum(choices.higher / floor, 1))
        log_priors = self._log_priors(white, other, choices.odds, observation)
        beliefs = Beliefs(
            log_priors, xp.zeros(len(y), xp.int64), other, single(choices.odds), UNEXPLAINED_ODDS
        )
        prior = VectorPrior(self._shapes, self._backend, observation.matrix)
        posterior = prior.posterior(white, beliefs, "error_variance" in include)

        floors = floor * xp.exp(posterior.log_floor[0])
        noise = xp.where(posterior.other_share > 0.5, choices.higher, choices.lower)
        noise = xp.where(posterior.unexplained > 0.5, xp.minimum(choices.expected, floors), noise)
        errors = posterior.error_variance
        if errors is not None:
            # What was passed on may have been noise. A level that was not stated is always in that doubt.
            doubt = posterior.unexplained if observation.is_noise_known else 1 - posterior.other_share
            hidden = doubt * xp.maximum(
                (noise if observation.is_noise_known else choices.expected) - floor, 0
            )
            errors = errors * floor[:, None] + xp.minimum(errors, 1) * hidden[:, None]
            left = sample_powers(white - observation.seen(posterior.h))
            errors += (
                _shared_excess(left, posterior, xp.maximum(choices.expected, floor) / floor, observation)[
                    :, None
                ]
                * floor[:, None]
            )
        shares = posterior.responsibilities if "responsibilities" in include else None
        noise = noise if observation.is_noise_known else choices.expected
        estimate = Estimate(scaled(like(posterior.h, y), amplitudes), noise, errors, shares)
        unexplained = posterior.unexplained * (floors > 2 * xp.maximum(noise, floor))
        if not observation.is_noise_known:  # a floor that is not confirmed as noise was passed on
            unexplained = xp.where(
                choices.odds > 0, 1 - posterior.other_share, xp.where(choices.higher > 0, unexplained, 1)
            )
        explained = xp.exp(posterior.log_snr) * xp.where(
            posterior.unexplained > 0.5, floors, xp.maximum(noise, floor)
        )
        if self._mixture.means is not None:
            estimate, weights = self._with_means(
                replace(observation, noise_variance=noise), estimate, posterior, floor
            )
            unexplained = unexplained * (1 - weights)
        return estimate, unexplained, explained

    def _noise_choices(self, observation: Observation, powers: Reals) -> NoiseChoices:
        xp, stated = library_of(powers), observation.noise_variance
        ones = xp.ones(len(powers))
        if not observation.is_noise_known:
            confirmed, likeliest = self._find_noise(observation)
            if len(confirmed) == 2:
                return NoiseChoices(min(confirmed) * ones, max(confirmed) * ones, 0 * ones, likeliest * ones)
            # A vector whose floor is not the batch's then counts as unexplained, and is passed on.
            return NoiseChoices(
                1e-4 * likeliest * ones, sum(confirmed) * ones, 4.0 * len(confirmed) * ones, likeliest * ones
            )
        if observation.signal_power is None:
            return NoiseChoices(stated, UNDERSTATED * stated, UNDERSTATED_ODDS * ones, stated)
        own = xp.where(powers > 0, powers * stated / (observation.signal_power + stated), stated)
        odds = xp.where(own < stated, TRAINED_POWER_ODDS, -TRAINED_POWER_ODDS / 3 * ones)
        return NoiseChoices(xp.minimum(own, stated), xp.maximum(own, stated), odds, stated)

    def _find_noise(self, observation: Observation) -> NoiseLevels:
        some = observation[evenly(len(observation.y), 2**14)].moved_to(np).by_element()
        return find_noise(some, VectorPrior(self._shapes, self._backend, observation.matrix), self._power)

    def _log_priors(self, y: Channels, other: Reals, odds: Reals, observation: Observation) -> Reals:
        """Over the SNR, by empirical Bayes: log-normal laws, weighed by how well each explains the batch.

        A vector's own evidence is left out on average, so a lone one keeps the broad prior.
        """
        xp = library_of(y)
        if len(y) == 1:
            return moved_to(xp, _LOG_ANY_SNR)
        beams = AxisModes.site_beams(self._gaussian, observation.matrix, self._backend.cache)
        rows = moved_to(xp, evenly(len(y), MOST_POOLED))
        some = y[rows] * xp.where(odds[rows] >= 0, other[rows], 1)[:, None] ** -0.5
        totals = like(beams.eigenvalues[0][:, None] * SNRS + 1, other)
        scores = -squared_magnitudes(some @ like(beams.vectors[0].conj().T, y)) @ (1 / totals) - xp.log(
            totals
        ).sum(axis=0)
        evidence = on_host(xp.log(softmax(scores) @ like(_BATCH_LAWS.T, other)).sum(axis=0)) * (
            1 - 1 / len(y)
        )
        law = softmax(evidence + _LAW_PRIORS) @ _BATCH_LAWS
        # A vector that stands out needs no other's help, unless it has too few values to tell a fade from a
        # gain.
        faintness = max(1.5 * law[max(FAINT_SNR, FAINT_SCALAR_SNR / y.shape[1] ** 4) >= SNRS].sum() - 0.5, 0)
        return moved_to(xp, single(_LOG_ANY_SNR + faintness * (np.log(law) - _LOG_ANY_SNR)))

    def _with_means(
        self, observation: Observation, estimate: Estimate, free: VectorPosterior, floor: Reals
    ) -> tuple[Estimate, Reals]:
        """The mean of `estimate` and the trained mixture's, and the posterior weight of the latter."""
        xp, trained = (
            library_of(floor),
            PlainMixture(self._mixture, self._power, self._backend).posterior(observation),
        )
        odds = (
            trained.log_likelihood
            - free.log_likelihood
            + observation.y.shape[1] * xp.log(floor)
            + AS_TRAINED_ODDS
        )
        weights = like(1 / (1 + xp.exp(-xp.maximum(odds, -50))), estimate.h)[:, None]
        mixed = {
            name: own + weights * (getattr(trained, name) - own)
            for name in ("h", "error_variance", "responsibilities")
            if (own := getattr(estimate, name)) is not None
        }
        if "error_variance" in mixed:
            mixed["error_variance"] += weights * (1 - weights) * squared_magnitudes(trained.h - estimate.h)
        return replace(estimate, **mixed), weights[:, 0]


def _shared_excess(left: Reals, posterior: VectorPosterior, noise: Reals, observation: Observation) -> Reals:
    """The error that a batch's residuals show beyond what its posteriors expect, though no vector does alone.

    By Stein's formula, the residual's power `left` and the error variance add up to the `noise`, each
    (vector,). An excess is not worth filtering for, but may be most of the error.
    """
    xp, errors, entries = library_of(left), posterior.error_variance, observation.y.shape[1]
    assert errors is not None
    if observation.matrix is not None:  # the errors at the antennas do not tell those in A ĥ
        return 0 * left
    is_filtered = posterior.unexplained < 0.5
    count = is_filtered.sum() + 1e-9
    excess = (is_filtered * xp.minimum((left + errors.mean(axis=1)) / noise - 1, 3)).sum() / count
    return noise * is_filtered * 2 * xp.maximum(excess - 2 / (count * entries) ** 0.5, 0)  # type: ignore[no-any-return]


class AdaptiveCnn(VectorEstimator):
    """The CNN at the gain and noise that `of_gaussian` finds, which also takes the unexplained vectors."""

    extras = ("error_variance",)
    is_adaptive = True

    def __init__(self, cnn: Cnn, of_gaussian: AdaptiveMixture) -> None:
        self._cnn, self._of_gaussian = cnn, of_gaussian

    def estimate_vectors(self, observation: Observation) -> Estimate:
        if observation.matrix is not None:
            raise InvalidInputError(NEEDS_PLAIN_OBSERVATIONS, fields=["method"])
        first, unexplained, power = self._of_gaussian.posterior(observation)
        noise = np.maximum(np.asarray(first.noise_variance), LEAST_NOISE * power)
        h, passed = self._cnn(observation.vectors, power, noise)
        # By Stein's formula, a residual of twice the expected power makes the network worse than no filter.
        excess = sample_powers(observation.vectors - h) / (noise * (1 - passed) + 1e-300)
        is_foreign = (unexplained > 0.5) | (excess > 1.3 + 3 / h.shape[1] ** 0.5)
        is_foreign |= (
            not observation.is_noise_known and sample_powers(observation.vectors - first.h) < 1e-3 * noise
        )
        errors, mean = first.error_variance, np.sum((excess - 1) * (1 - passed) * ~is_foreign) / len(h)
        unforeseen = 2 * max(mean - 2 / h.size**0.5, 0)  # as in `_shared_excess`
        return Estimate(
            np.where(
                observation.noise_variance[:, None] == 0,
                observation.vectors,
                np.where(is_foreign[:, None], first.h, h),
            ),
            first.noise_variance,
            None
            if errors is None
            else np.where(is_foreign[:, None], errors, (noise * (passed + unforeseen))[:, None]),
            unexplained_share=float(np.mean(unexplained > 0.5)),
        )
