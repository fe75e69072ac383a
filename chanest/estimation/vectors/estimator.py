"""The default estimator for narrowband channels.

With a large mixture, every vector is first filtered at the one SNR that its power shows, which is the paper's
estimator at that gain. For a vector that then fits the site, the sum over the SNRs would take two to five
times as long, and gain 0.05 dB in a microcell or 0.3 dB with one narrow cluster. Any other vector gets the
whole `posterior`, with its second noise level and its unexplained part.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from chanest.array_library import library_of, like, moved_to, put, scaled, single, squared_magnitudes
from chanest.estimation.estimator import VectorEstimator
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.mixture.conditional_mean import Posterior
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.observation import Observation
from chanest.estimation.options import Estimate
from chanest.estimation.vectors.noise import NoiseLevels, find_noise
from chanest.estimation.vectors.plain import PlainMixture
from chanest.estimation.vectors.posterior import LEAST_NOISE, UNEXPLAINED_ODDS, VectorPrior, shapes_of
from chanest.estimation.vectors.snr_prior import snr_priors
from chanest.estimation.vectors.sums import Beliefs
from chanest.metrics import sample_powers
from chanest.types import Channels, Indices, Mask, Reals, evenly

UNDERSTATED, UNDERSTATED_ODDS = 1.3, -3.0
"""A stated σ² may be this much too low, at these log-odds."""
TRAINED_POWER_ODDS = 6.0
"""The log-odds that an SNR refers to the training power, and not to a weaker sample's own. A louder one
is less suspect, and has a third of them."""
AS_TRAINED_ODDS = 3.0
"""Likewise that a mixture with means holds at its trained gain and phase."""
LEAST_ANTENNAS, LEAST_COMPONENTS = 24, 16
"""A smaller mixture always gets the whole sum. It costs little there, and on few antennas a fade hides the
gain, so that one SNR would leave the error variance up to 1 dB too low."""
MISFIT_NATS = 3.0
"""A vector fits if no other scale of its whole covariance is this much likelier."""
ONE_SNR_NATS = 2.5
"""About what the prior over the SNR gives one level, which a likelihood at that level alone leaves out."""


class NoiseChoices(NamedTuple):
    """Each vector's two possible levels of noise, the log-odds of the higher, and the level to expect."""

    lower: Reals
    higher: Reals
    odds: Reals
    expected: Reals

    def of(self, rows: Indices) -> "NoiseChoices":
        return NoiseChoices(*(each[rows] for each in self))


class Vectors(NamedTuple):
    """The posterior of each vector, in the units of y. What was not asked for is None.

    Attributes:
        h, error_variance: (vector, antenna).
        responsibilities: (vector, component).
        noise_variance: The level that the vector shows.
        unexplained: The probability that the site leaves a part of it unexplained.
        explained_power: Of the part that the site explains.
        log_likelihood: log p(y).
    """

    h: Channels
    error_variance: Reals | None
    responsibilities: Reals | None
    noise_variance: Reals
    unexplained: Reals
    explained_power: Reals
    log_likelihood: Reals

    def put(self, rows: Indices, others: "Vectors") -> None:
        for own, values in zip(self, others, strict=True):
            if own is not None and values is not None:
                put(own, rows, values)


class AdaptiveMixture(VectorEstimator):
    """Each component gives a shape, and each observation its own gain and unexplained share.

    A batch shares only its prior over the SNR, and its noise level where the request leaves that open. Means
    hold only at the trained gain and phase, so a mixture that has them is also tried as it was trained.
    """

    extras: tuple[str, ...] = ("error_variance", "responsibilities")
    is_adaptive = takes_tensors = True

    def __init__(self, mixture: Mixture, power: float, backend: Backend) -> None:
        self._mixture, self._power, self._backend = mixture, power, backend

    @cached_property
    def _shapes(self) -> Mixture:
        return shapes_of(self._mixture)

    def estimate_vectors(self, observation: Observation) -> Estimate:
        found = self.posterior(observation)
        share = int((found.unexplained > 0.5).sum()) / len(found.h)
        return Estimate(
            found.h,
            found.noise_variance,
            found.error_variance,
            found.responsibilities,
            unexplained_share=share,
        )

    def noise_variances(self, observation: Observation) -> Reals:
        """For the baselines, which filter with the likeliest level."""
        return moved_to(
            library_of(observation.y), np.full(len(observation.y), self._find_noise(observation).likeliest)
        )

    def posterior(self, observation: Observation) -> Vectors:
        xp, powers = library_of(observation.y), sample_powers(observation.vectors)
        choices = self._noise_choices(observation, powers)
        found = self._in_noise(observation, powers, choices)
        if observation.signal_power is not None:
            ratios = (found.noise_variance + 1e-300) / (choices.expected + 1e-300)
            if len(rows := xp.flatnonzero((ratios < 0.5) | (ratios > 2))) > 1:
                found.put(rows, self._at_their_mean_power(observation[rows], powers[rows]))
        return found if self._mixture.means is None else self._with_means(observation, found)

    def _at_their_mean_power(self, observation: Observation, powers: Reals) -> Vectors:
        """A second try for vectors whose SNR does not refer to the training power. They may share another."""
        assert observation.signal_power is not None
        noise, signal = observation.noise_variance, observation.signal_power
        gain = float((powers / (signal + noise)).mean())
        observation = replace(observation, noise_variance=gain * noise, signal_power=gain * signal)
        return self._in_noise(observation, powers, self._noise_choices(observation, powers))

    def _in_noise(self, observation: Observation, powers: Reals, choices: NoiseChoices) -> Vectors:
        """For vectors of these mean `powers`, with the components' means taken into their covariances."""
        xp, y, size = library_of(powers), observation.vectors, observation.y.shape[1]
        prior = VectorPrior(self._shapes, self._backend, observation.matrix)
        level = xp.where(choices.odds >= 0, choices.higher, choices.lower)
        noise = xp.maximum(level, _least_noise(choices, powers, y))
        log_priors, snrs = snr_priors(powers / noise, size)
        components, antennas = self._shapes.eigenvalues.shape
        if antennas < LEAST_ANTENNAS or components < LEAST_COMPONENTS:
            found = _summed(prior, observation, powers, choices, log_priors)
        else:
            first = prior.at_one_snr(y, snrs, noise, observation.include)
            found = Vectors(
                *(first.h, first.error_variance, first.responsibilities),
                level if observation.is_noise_known else xp.copy(choices.expected),
                *(xp.zeros(len(y)), snrs * noise, first.log_likelihood - ONE_SNR_NATS),
            )
            is_open = ~_fits(first, powers, noise, size) | (level == 0)
            if observation.signal_power is not None:  # what seems to be noise may be a weak terminal
                is_open |= (powers < 3 * noise) & (4 * choices.lower < noise)
            if len(rows := xp.flatnonzero(is_open)):
                found.put(rows, _summed(prior, observation[rows], powers[rows], choices.of(rows), log_priors))
        if found.error_variance is not None:
            found.error_variance[:] += like(_shared_excess(observation, found), y)[:, None]
        return found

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

    def _with_means(self, observation: Observation, free: Vectors) -> Vectors:
        """The posterior mean of `free` and the mixture as it was trained."""
        xp, plain = library_of(free.h), PlainMixture(self._mixture, self._power, self._backend)
        trained = plain.posterior(replace(observation, noise_variance=free.noise_variance))
        odds = trained.log_likelihood - free.log_likelihood + AS_TRAINED_ODDS
        weights = like((odds > -50) / (1 + xp.exp(-xp.maximum(odds, -50))), free.h)[:, None]
        mixed = {
            name: own + weights * (getattr(trained, name) - own)
            for name in ("h", "error_variance", "responsibilities")
            if (own := getattr(free, name)) is not None
        }
        if "error_variance" in mixed:
            mixed["error_variance"] += weights * (1 - weights) * squared_magnitudes(trained.h - free.h)
        return free._replace(unexplained=free.unexplained * (1 - weights[:, 0]), **mixed)


def _fits(first: Posterior, powers: Reals, noise: Reals, size: int) -> Mask:
    """Whether each vector has the scale that was assumed, and, unless it is faint, is not white."""
    xp, scales = library_of(powers), first.distance / size + 1e-30
    as_white = -size * (1 + xp.log(np.pi * powers + 1e-300))
    is_structured = (powers < 2 * noise) | (first.log_likelihood > as_white)
    return is_structured & (size * (scales - 1 - xp.log(scales)) < MISFIT_NATS)  # type: ignore[no-any-return]


def _least_noise(choices: NoiseChoices, powers: Reals, y: Channels) -> Reals:
    """An exact y is passed on through the unexplained part, whose floor may be as low as its precision."""
    lowest = 1e-70 if y.real.itemsize == 4 else 1e-300
    return library_of(y).maximum(choices.lower, 1e-2 * LEAST_NOISE * powers + lowest)  # type: ignore[no-any-return]


def _summed(
    prior: VectorPrior, observation: Observation, powers: Reals, choices: NoiseChoices, log_priors: Reals
) -> Vectors:
    """With the SNR, both levels of the noise and the unexplained part summed out."""
    xp, y, include = library_of(powers), observation.vectors, observation.include
    floor = _least_noise(choices, powers, y)
    amplitudes, other = like(floor**0.5, y)[:, None], single((choices.higher / floor).clip(1, 1e30))
    beliefs = Beliefs(log_priors, xp.zeros(len(y), xp.int64), other, single(choices.odds), UNEXPLAINED_ODDS)
    posterior = prior.posterior(single(scaled(y, 1 / amplitudes)), beliefs, "error_variance" in include)

    floors, is_unexplained = floor * xp.exp(posterior.log_floor[0]), posterior.unexplained > 0.5
    noise = xp.where(posterior.other_share > 0.5, choices.higher, choices.lower)
    noise = xp.where(is_unexplained, xp.minimum(choices.expected, floors), noise)
    if observation.is_noise_known:
        doubt, unexplained = (
            posterior.unexplained,
            posterior.unexplained * (floors > 2 * xp.maximum(noise, floor)),
        )
    else:  # a floor that the batch did not confirm as noise was passed on
        doubt, noise = 1 - posterior.other_share, choices.expected
        unexplained = posterior.unexplained * (floors > 2 * xp.maximum(noise, floor))
        unexplained = xp.where(choices.odds > 0, doubt, xp.where(choices.higher > 0, unexplained, 1))
    if (errors := posterior.error_variance) is not None:  # what was passed on may have been noise
        errors = (
            errors * floor[:, None] + xp.minimum(errors, 1) * (doubt * xp.maximum(noise - floor, 0))[:, None]
        )
    return Vectors(
        scaled(like(posterior.h, y), amplitudes),
        errors,
        posterior.responsibilities if "responsibilities" in include else None,
        noise,
        unexplained,
        xp.exp(posterior.log_snr) * xp.where(is_unexplained, floors, xp.maximum(noise, floor)),
        posterior.log_likelihood - y.shape[1] * xp.log(floor),
    )


def _shared_excess(observation: Observation, found: Vectors) -> Reals:
    """The error that a batch's residuals show beyond what its posteriors expect, though no vector does alone.

    By Stein's formula, the power of y − Aĥ and the error variance of Aĥ add up to the noise. An excess is not
    worth filtering for, but may be most of the error.
    """
    assert found.error_variance is not None
    xp, y, noise = library_of(found.h), observation.vectors, found.noise_variance + 1e-300
    errors = found.error_variance
    if observation.matrix is not None:  # only those of the rows of A that pick one antenna are known
        picks = (
            np.isclose(abs(observation.matrix.values), 1)
            & ((observation.matrix.values != 0).sum(axis=1) == 1)[:, None]
        )
        errors = errors @ like(1.0 * picks.T, errors)
    ratios = (sample_powers(y - observation.seen(found.h)) + errors.mean(axis=1)) / noise
    is_filtered = found.unexplained < 0.5
    count = is_filtered.sum() + 1e-9
    excess = (is_filtered * xp.minimum(ratios - 1, 3)).sum() / count
    return noise * is_filtered * 2 * xp.maximum(excess - 2 / (count * y.shape[1]) ** 0.5, 0)  # type: ignore[no-any-return]
