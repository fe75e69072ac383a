"""For data whose subcarriers are in FFT order, or lack some such as the DC null.

A model learns and estimates on the whole band, in rising order. Requests and answers keep the data's order.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.estimation.estimator import Estimator
from chanest.estimation.observation import Observation, Sampling
from chanest.estimation.options import Estimate
from chanest.geometry import Geometry
from chanest.types import Array, Indices

MOST_GAP_SHARE = 0.25
"""A band with more gaps is closed up, and a fit then chooses covariances that assume no even spacing."""


def ranks(places: Indices) -> Indices:
    """The same order without the gaps."""
    return np.argsort(np.argsort(places))


def places_in_band(geometry: Geometry) -> Indices | None:
    """The model's subcarrier for each of the data's. None if they are the same."""
    if geometry.subcarrier_indices is None:
        return None
    places = np.array(geometry.subcarrier_indices)
    return places if len(places) >= (1 - MOST_GAP_SHARE) * (places.max() + 1) else ranks(places)


def on_band(observation: Observation, places: Indices) -> Observation:
    """With its subcarriers moved to their `places`."""
    own, slot = observation.subcarriers, observation.slot
    if own.size != len(places):  # an allocation of another width is in rising order, without gaps
        return observation
    order, size = np.argsort(places[own.pilots]), int(places.max()) + 1
    if observation.block_factors is not None or "noise_covariance" in observation.include:
        raise InvalidInputError(
            "A noise_covariance by block needs subcarriers in rising order, without gaps."
        )

    def placed(values: Array | None) -> Any:
        if values is None:
            return None
        on_places = np.zeros((*values.shape[:-1], size), values.dtype)
        on_places[..., places] = values
        return on_places

    return replace(
        observation,
        y=observation.y.take(order, axis=3),
        subcarriers=Sampling(
            places[own.pilots[order]], size, None if own.weights is None else own.weights[order]
        ),
        profiles=None if observation.profiles is None else observation.profiles[:, order],
        slot=slot and replace(slot, pilots=placed(slot.pilots), is_data=placed(slot.is_data)),
    )


class InFrequencyOrder(Estimator):
    """`estimator`, for requests whose subcarriers lie at these `places` of its band."""

    def __init__(self, estimator: Estimator, places: Indices) -> None:
        self._estimator, self._places = estimator, places
        self.extras, self.is_adaptive = estimator.extras, estimator.is_adaptive

    def estimate(self, observation: Observation) -> Estimate:
        if observation.subcarriers.size != len(self._places):
            return self._estimator.estimate(observation)
        result = self._estimator.estimate(on_band(observation, self._places))
        errors, shares = result.error_variance, result.responsibilities
        if shares is not None and shares.ndim == 3 and not self.is_adaptive:  # one row for each pilot element
            by_symbol = shares.reshape(len(shares), -1, observation.y.shape[3], shares.shape[2])
            order = ranks(self._places[observation.subcarriers.pilots])
            shares = by_symbol.take(order, axis=2).reshape(shares.shape)
        return replace(
            result,
            h=result.h.take(self._places, axis=-1),
            llr=None if result.llr is None else result.llr.take(self._places, axis=-2),
            error_variance=None if errors is None else errors.take(self._places, axis=-1),
            responsibilities=shares,
        )
