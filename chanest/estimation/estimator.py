"""The call that every estimator answers, and how a narrowband one covers a band."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from chanest.errors import InvalidInputError
from chanest.estimation.observation import Observation, Sampling
from chanest.estimation.options import Estimate
from chanest.types import Array, Channels


class Estimator(ABC):
    """Turns observations into channels. Immutable and thread-safe."""

    extras: tuple[str, ...] = ()
    """What an observation may ask it to include."""
    is_adaptive = False
    """Whether it is a default, which finds each sample's gain and noise and takes any request whole.

    A baseline is given one layer at a time, in white noise of a known level.
    """
    takes_tensors = False
    """Whether it can estimate observations that lie on its back end's device."""

    @abstractmethod
    def estimate(self, observation: Observation) -> Estimate:
        """`h` and `error_variance` are (sample, antenna, symbol, subcarrier)."""


class VectorEstimator(Estimator):
    """Estimates each pilot element alone, as the paper does, and joins the pilots by straight lines."""

    @abstractmethod
    def estimate_vectors(self, observation: Observation) -> Estimate:
        """For narrowband snapshots. `h` and `error_variance` are (sample, antenna)."""

    def estimate(self, observation: Observation) -> Estimate:
        symbols, subcarriers = observation.symbols, observation.subcarriers
        if symbols.size == subcarriers.size == 1:
            result = self.estimate_vectors(observation)
            h, errors = result.h[:, :, None, None], result.error_variance
            return replace(result, h=h, error_variance=None if errors is None else errors[:, :, None, None])
        if "error_variance" in observation.include and not (symbols.is_whole and subcarriers.is_whole):
            raise InvalidInputError(
                "include asks for error_variance, which this method does not give between pilots.",
                fields=["include", "method"],
            )
        result = self.estimate_vectors(observation.by_element())
        samples, _, *pilots = observation.y.shape

        def on_pilots(vectors: Array) -> Array:
            return np.moveaxis(vectors.reshape(samples, *pilots, -1), 3, 1)

        errors, shares = result.error_variance, result.responsibilities
        if shares is not None:
            shares = shares.reshape(samples, -1, shares.shape[1])
        return replace(
            result,
            h=interpolate(interpolate(on_pilots(result.h), subcarriers, axis=3), symbols, axis=2),
            error_variance=None if errors is None else on_pilots(errors),
            responsibilities=shares,
        )


def interpolate(h: Channels, sampling: Sampling, axis: int) -> Channels:
    """Straight lines between the pilots along `axis`; flat beyond the outer ones."""
    if sampling.is_whole:
        return h
    count = len(sampling.pilots)
    position = np.interp(np.arange(sampling.size), sampling.pilots, np.arange(count))
    below = position.astype(np.intp)
    share = (position - below).astype(h.real.dtype).reshape(-1, *[1] * (h.ndim - 1 - axis))
    return h.take(below, axis) * (1 - share) + h.take(np.minimum(below + 1, count - 1), axis) * share
