"""Constant-velocity Kalman filters for the centroids of all live tracks at once.

Each coordinate has the state (position, rate), with Φ = [[1, step], [0, 1]] and J = [1, 0]: the paper's
I ⊗ Φ, interleaved. Coordinates are independent, so each covariance is three numbers.
"""

from dataclasses import dataclass

import numpy as np

from chanest.types import Reals

POSITION, RATE, POSITION_VARIANCE, COVARIANCE, RATE_VARIANCE = range(5)
"""The last axis of a state, which is (track, coordinate, 5)."""


@dataclass(frozen=True)
class Noise:
    """Variances that the filter adds per unit step, each broadcast to (track, coordinate)."""

    position: Reals | float = 0.0
    rate: Reals | float = 0.0
    acceleration: Reals | float = 0.0
    """White acceleration, which moves position and rate together."""


def start(positions: Reals, position_variance: Reals | float, rate_variance: Reals | float) -> Reals:
    """The states of tracks first seen at `positions`, (track, coordinate), at rest."""
    state = np.zeros((*positions.shape, 5))
    state[..., POSITION] = positions
    state[..., POSITION_VARIANCE] = position_variance
    state[..., RATE_VARIANCE] = rate_variance
    return state


def predict(state: Reals, step: float, noise: Noise) -> None:
    """Move `state` on by `step`, in place: g ← Φ g, P ← Φ P Φᵀ + Q."""
    position, rate, position_variance, covariance, rate_variance = state.transpose(2, 0, 1)
    position += step * rate
    position_variance += step * (
        2 * covariance + step * rate_variance + noise.position + noise.acceleration * (step**2 / 3)
    )
    covariance += step * (rate_variance + noise.acceleration * (step / 2))
    rate_variance += step * (noise.rate + noise.acceleration)


def doubt_rates(state: Reals, step: float, variance: Reals) -> None:
    """Allow, in place, for the rates having jumped by `variance` at the start of the last `step`."""
    state[..., POSITION_VARIANCE] += step**2 * variance
    state[..., COVARIANCE] += step * variance
    state[..., RATE_VARIANCE] += variance


def update(state: Reals, centroids: Reals, variance: Reals | float) -> Reals:
    """The states after observing `centroids`, (track, coordinate), with noise R = `variance`."""
    state = state.copy()
    position, rate, position_variance, covariance, rate_variance = state.transpose(2, 0, 1)
    total = position_variance + variance
    position_gain, rate_gain = position_variance / total, covariance / total
    innovation = centroids - position
    position += position_gain * innovation
    rate += rate_gain * innovation
    rate_variance -= rate_gain * covariance
    covariance *= 1 - position_gain
    position_variance *= 1 - position_gain
    return state
