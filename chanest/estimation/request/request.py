"""A request that has been checked against a model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular

from chanest.array_library import Library, library_of, moved_to, on_host
from chanest.errors import InvalidInputError
from chanest.estimation.observation import Numerology, Observation, ObservationMatrix, along_antennas
from chanest.estimation.options import Options
from chanest.estimation.request import checks
from chanest.estimation.request.grid import Grid, read_grid, read_numerology
from chanest.estimation.request.noise import Noise, read_noise
from chanest.metrics import energy, sample_powers
from chanest.types import Channels, Indices

MIN_NOISE_ONLY_VALUES = 100
SINGLE_PRECISION_RANGE = 1e18
"""Powers further from 1 than this, either way, are computed in double precision."""


@dataclass(frozen=True, eq=False)
class Request:
    """All that a request says, in plain arrays.

    Attributes:
        grid: y, and where it was observed.
        noise: As the user gave it.
        matrix: A as the user gave it, (observation, antenna). None is the identity.
        include: The extras to compute.
        numerology: Where y lies, and at what spacings.
        shape: That of the answer's `h`.
        dtype: Likewise. It is that of the user's y.
        answer_library: That of the answer's arrays, which are tensors on its device if y was one.
    """

    grid: Grid
    noise: Noise
    matrix: Channels | None
    include: tuple[str, ...]
    numerology: Numerology
    shape: tuple[int, ...]
    dtype: Any
    answer_library: Library = np

    def moved_to(self, xp: Library) -> Self:
        """With y where `xp` computes."""
        y = moved_to(xp, self.grid.y)
        return self if y is self.grid.y else replace(self, grid=replace(self.grid, y=y))

    def observations(self) -> Iterator[tuple[slice | Indices, Observation, Channels | float]]:
        """For each noise covariance: its samples, their observation, and a way back.

        That is a matrix or an amplitude, which turns the observation's noise into the user's.
        """
        grid, noise = self.grid, self.noise
        variances = moved_to(library_of(grid.y), noise.variances)
        whole = Observation(
            *(grid.y, variances, grid.symbols, grid.subcarriers, None, self.include, None),
            *(noise.signal_power, noise.profiles, noise.block_factors, grid.sent, self.numerology),
        )
        for rows, factor in noise.groups():
            observation, matrix = whole if isinstance(rows, slice) else whole[rows], self.matrix
            if factor is not None:
                whitening = solve_triangular(factor, np.eye(len(factor)), lower=True)
                observation = replace(observation, y=along_antennas(whitening, observation.y))
                matrix = whitening if matrix is None else whitening @ matrix
            observation, gain = (observation, 1.0) if matrix is None else _through(matrix, observation)
            yield rows, observation, gain**0.5 if factor is None else gain**0.5 * factor


def read_request(
    y: Channels, options: Options, channel_shape: tuple[int, ...], power: float, include: tuple[str, ...] = ()
) -> Request:
    """Check a request against a model.

    Args:
        y: From `checks.complex_samples`.
        options: As the user gave them.
        channel_shape: The model's.
        power: The model's training power.
        include: The extras to compute.
    """
    antennas = channel_shape[0]
    matrix = checks.observation_matrix(options, antennas)
    grid = read_grid(y, options, antennas if matrix is None else len(matrix), channel_shape)
    noise = read_noise(options, grid, power)
    if grid.y.shape[1] > antennas and (noise.block_factors is not None or "noise_covariance" in include):
        raise InvalidInputError(
            "A noise_covariance by block needs no more observations than antennas. "
            "Combine the rows of y first.",
            fields=["noise_covariance"],
        )
    if _needs_double_precision(grid.y, noise, power):
        grid = replace(grid, y=on_host(grid.y).astype(np.complex128))
    shape = (
        *([len(grid.y)] if grid.has_samples else []),
        *([] if grid.sent is None else [grid.sent.pilots.shape[1]]),
        antennas,
        *([grid.symbols.size] if grid.has_symbols else []),
        *([grid.subcarriers.size] if len(channel_shape) > 1 else []),
    )
    is_column = len(channel_shape) == 1 and y.ndim == 2 and len(y) != len(grid.y)
    return Request(
        grid,
        noise,
        matrix,
        include,
        read_numerology(options),
        (antennas, 1) if is_column else shape,
        y.dtype,
        library_of(y),
    )


def _through(matrix: Channels, observation: Observation) -> tuple[Observation, float]:
    """With this A, cut down to at most one row for each antenna, and the power gain that is divided out."""
    y, measured_noise = observation.y, None
    if len(matrix) > matrix.shape[1]:
        range_basis, matrix = np.linalg.qr(matrix)
        y = along_antennas(range_basis.conj().T, y)
        if (
            noise_only_values := math.prod(observation.y.shape) - math.prod(y.shape)
        ) >= MIN_NOISE_ONLY_VALUES:
            outside = sample_powers(observation.y - along_antennas(range_basis, y))
            measured_noise = float(outside.sum()) * observation.entries / noise_only_values
    xp, gain = library_of(y), energy(matrix) / len(matrix)
    scaled = replace(
        observation,
        y=y if gain == 1 else moved_to(xp, y, xp.complex128) * gain**-0.5,
        noise_variance=observation.noise_variance / gain,
        matrix=ObservationMatrix(matrix * gain**-0.5),
        measured_noise=None if measured_noise is None else measured_noise / gain,
    )
    return scaled, gain


def _needs_double_precision(y: Channels, noise: Noise, power: float) -> bool:
    """Single precision is kept only where the powers of y, the noise and the model fit in it."""
    if y.itemsize == np.dtype(np.complex128).itemsize:
        return False
    powers = power, float(sample_powers(y).sum()) / len(y), float(noise.variances.max()) or power
    return any(each > SINGLE_PRECISION_RANGE or each < 1 / SINGLE_PRECISION_RANGE for each in powers)
