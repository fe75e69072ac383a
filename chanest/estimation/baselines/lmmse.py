"""LMMSE over antennas, symbols and subcarriers together, with the sample covariances of the training data."""

from functools import partial, reduce

import numpy as np

from chanest.errors import InvalidInputError
from chanest.estimation.estimator import Estimator
from chanest.estimation.mixture.axis_modes import AxisModes
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.observation import Observation, Sampling
from chanest.estimation.options import Estimate
from chanest.estimation.receiver.doppler import spread_spectra
from chanest.estimation.receiver.spectrum import covariances
from chanest.estimation.vectors.plain import SampleLmmse
from chanest.estimation.wideband.prior import BandPrior
from chanest.geometry import steering
from chanest.threads import parallel_map, row_blocks
from chanest.types import Array, Channels, Reals

BLOCK_ENTRIES = 2**17


class JointLmmse(Estimator):
    """With one covariance, `gaussian`, over all pairs of an antenna and a subcarrier."""

    extras = ("error_variance",)

    def __init__(self, gaussian: Mixture, subcarriers: int, power: float, backend: Backend) -> None:
        self._vectors, self._subcarriers = SampleLmmse(gaussian, power, backend), subcarriers

    def estimate(self, observation: Observation) -> Estimate:
        if observation.symbols.size > 1:
            raise InvalidInputError(
                "The method joint-lmmse has no symbol axis. For slots, use separable-lmmse.",
                fields=["method"],
            )
        if observation.subcarriers.size != self._subcarriers:
            raise InvalidInputError(
                f"The method joint-lmmse needs the model's whole band of {self._subcarriers}.",
                fields=["method"],
            )
        result = self._vectors.estimate_vectors(observation.as_one_vector())
        shape, errors = (len(result.h), -1, 1, observation.subcarriers.size), result.error_variance
        return Estimate(
            result.h.reshape(shape), error_variance=None if errors is None else errors.reshape(shape)
        )


class SeparableLmmse(Estimator):
    """With the Kronecker product of one covariance of unit power for each axis.

    In the eigenmodes of all three, the filter is a gain on each coefficient. Over time it takes the sample
    covariance where the training slots were long enough, and else the average of the Doppler prior.
    """

    extras = ("error_variance",)

    def __init__(self, space: Mixture, band: BandPrior, power: float, backend: Backend) -> None:
        self._space, self._band, self.power, self._cache = space, band, power, backend.cache

    def estimate(self, observation: Observation) -> Estimate:
        y, axes = observation.y, self.axes(observation)
        spectrum = kronecker([axis.eigenvalues[0] for axis in axes])
        variances = kronecker([axis.variances[0] for axis in axes])
        h = np.empty((len(y), *variances.shape), y.dtype)
        errors = np.empty_like(h.real) if "error_variance" in observation.include else None

        def spread(mode_powers: Reals) -> Reals:
            return _along_axes([np.abs(axis.synthesis[0].T) ** 2 for axis in axes], mode_powers)

        def work(rows: slice) -> None:
            noise = np.maximum(observation.noise_variance[rows] / self.power, 1e-13)[:, None, None, None]
            noise = noise[: 1 if np.ptp(noise) == 0 else None]
            gains = spectrum / (spectrum + noise)
            modes = analyse(y[rows], axes) * gains.astype(y.real.dtype)
            h[rows] = _along_axes([axis.synthesis[0].T for axis in axes], modes)
            if errors is not None:
                unobserved = np.maximum(variances - spread(spectrum[None]), 0)
                errors[rows] = self.power * (unobserved + spread(gains * noise))

        parallel_map(work, row_blocks(len(y), max(BLOCK_ENTRIES // variances.size, 1)))
        return Estimate(h, error_variance=errors)

    def axes(self, observation: Observation) -> list[AxisModes]:
        """The modes over antennas, symbols and subcarriers."""
        assert self._band.pooled_frequency is not None
        matrix, symbols = observation.matrix, observation.symbols
        return [
            self._cache.get(
                ("space", matrix and matrix.key, self._space), partial(AxisModes.through, self._space, matrix)
            ),
            self._cache.get(("time", symbols.key, self._band), partial(self._time_modes, symbols)),
            AxisModes.cached_at(self._band.pooled_frequency, observation.subcarriers, self._cache),
        ]

    def _time_modes(self, symbols: Sampling) -> AxisModes:
        learned = self._band.pooled_time
        if learned is not None and 1 < symbols.size <= len(learned):
            covariance = learned[: symbols.size, : symbols.size]
        else:
            shifts, spectra = spread_spectra(symbols.size)
            covariance = covariances(
                self._band.doppler_weights @ spectra, steering(range(symbols.size), shifts).T
            )
        return AxisModes.of_covariances(covariance[None], symbols, is_toeplitz=False)


def kronecker(vectors: list[Reals]) -> Reals:
    return reduce(np.multiply.outer, vectors)


def analyse(y: Channels, axes: list[AxisModes]) -> Channels:
    """(sample, space mode, time mode, frequency mode)."""
    return _along_axes([axis.vectors[0].conj() for axis in axes], y)


def _along_axes(matrices: list[Array], values: Array) -> Array:
    """Each of three matrices times its axis of `values` (sample, antenna, symbol, subcarrier)."""
    across, over_time, along = (matrix.astype(values.dtype) for matrix in matrices)
    values = (across @ values.reshape(*values.shape[:2], -1)).reshape(len(values), -1, *values.shape[2:])
    values = (values.reshape(-1, values.shape[3]) @ along.T).reshape(*values.shape[:3], -1)
    return values * over_time if over_time.size == 1 else np.asarray(over_time @ values)
