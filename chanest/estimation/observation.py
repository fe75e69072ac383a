"""A narrowband request, checked and brought to the form y = A h + white noise."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.estimation import checks
from chanest.estimation.options import EstimateOptions
from chanest.types import Channels, Reals

MAX_NOISE_COVARIANCE_ROWS = 4096
GAIN_RANGE = 1e12
"""How far from 1 the gain of an observation matrix may lie, either way."""


@dataclass(frozen=True, eq=False)
class Observation:
    """y = A h + n with white n, in the user's units and antenna order.

    Coloured noise has been whitened, and more observations than antennas have been projected onto the
    range of A. Neither changes p(h | y).
    """

    y: Channels
    """(sample, observation), finite."""
    noise_variance: Reals | None
    """Of length 1, or one per sample. None if unknown."""
    matrix: Channels | None = None
    """A, (observation, antenna). None is the identity."""
    include: tuple[str, ...] = ()
    surplus: int = 0
    """How many dimensions the projection removed. They held noise alone."""
    surplus_power: float = 0.0
    """The mean power in those dimensions."""

    @cached_property
    def pattern(self) -> bytes | None:
        """The same for requests with the same A, which can share prepared filters."""
        if self.matrix is None:
            return None
        return hashlib.sha256(np.ascontiguousarray(self.matrix, np.complex128).tobytes()).digest()


def read_observation(
    y: Channels, options: EstimateOptions, antennas: int, power: float, include: tuple[str, ...] = ()
) -> Observation:
    """Check the options against `y`, which comes from `checks.complex_samples`, and against the model."""
    if options.observed_subcarriers is not None:
        raise InvalidInputError("observed_subcarriers needs a wideband model, and this one is narrowband.")
    matrix = _observation_matrix(options, antennas)
    rows = _as_rows(y, options, antennas if matrix is None else len(matrix))
    variances = checks.noise_variances(options, len(rows), power)
    if options.noise_covariance is not None:
        factor, level = _noise_factor(options.noise_covariance, rows.shape[1], power)
        variances = np.array([level])
        if factor is not None:
            matrix = solve_triangular(factor, np.eye(antennas) if matrix is None else matrix, lower=True)
            rows = np.ascontiguousarray(solve_triangular(factor, rows.T, lower=True).T)
    if matrix is None or len(matrix) <= antennas:
        return Observation(rows, variances, matrix, include)
    range_basis, square = np.linalg.qr(matrix)
    projected = rows @ range_basis.conj()
    surplus = len(matrix) - antennas
    residual = np.linalg.norm(rows - projected @ range_basis.T) ** 2
    return Observation(projected, variances, square, include, surplus, float(residual) / surplus / len(rows))


def _observation_matrix(options: EstimateOptions, antennas: int) -> Channels | None:
    if options.observed is not None and options.observation_matrix is not None:
        raise InvalidInputError("observed and observation_matrix each say what y holds. Give only one.")
    matrix: Channels
    if options.observed is not None:
        observed = checks.indices(options.observed, "observed", antennas)
        matrix = np.zeros((len(observed), antennas), np.complex128)
        matrix[np.arange(len(observed)), observed] = 1
    elif options.observation_matrix is not None:
        matrix = checks.complex_matrix(options.observation_matrix, "observation_matrix")
        if matrix.shape[1] != antennas:
            raise InvalidInputError(
                f"observation_matrix has shape {matrix.shape}, but needs one column for each of the model's "
                f"{antennas} antennas."
            )
        if not 1 / GAIN_RANGE <= (peak := np.abs(matrix).max()) <= GAIN_RANGE:
            raise InvalidInputError(
                f"The largest entry of observation_matrix is {peak:.3g}. "
                f"It must lie between {1 / GAIN_RANGE:g} and {GAIN_RANGE:g}."
            )
    else:
        return None
    is_identity = len(matrix) == antennas == np.count_nonzero(matrix) and (matrix.diagonal() == 1).all()
    return None if is_identity else matrix


def _as_rows(y: Channels, options: EstimateOptions, width: int) -> Channels:
    """`y` as (sample, observation). A single column, as MATLAB writes a vector, is one sample."""
    if y.ndim <= 2 and (y.shape[-1] == width or y.shape == (width, 1)):
        return y.reshape(-1, width)
    if options.observed is not None:
        expected = f"observed lists {width} antennas"
    elif options.observation_matrix is not None:
        expected = f"observation_matrix has {width} rows"
    else:
        expected = f"the model has {width} antennas"
    advice = " Transpose it, without conjugating." if y.ndim == 2 and len(y) == width else ""
    raise InvalidInputError(
        f"y has shape {y.shape}, but {expected}: it must be (sample, {width}) or one vector.{advice}"
    )


def _noise_factor(value: ArrayLike, width: int, power: float) -> tuple[Channels | None, float]:
    """L and σ² such that the noise covariance is σ² L Lᴴ. L is None for white noise."""
    covariance = checks.complex_matrix(value, "noise_covariance")
    if covariance.shape != (width, width):
        raise InvalidInputError(
            f"noise_covariance has shape {covariance.shape}, but y has {width} values a sample: "
            f"it must be ({width}, {width})."
        )
    if width > MAX_NOISE_COVARIANCE_ROWS:
        raise LimitExceededError(
            f"noise_covariance has {width:,} rows, over the limit of {MAX_NOISE_COVARIANCE_ROWS:,}. "
            "Whiten y and observation_matrix yourself, and give noise_variance."
        )
    peak = np.abs(covariance).max()
    if peak > checks.MAX_AMPLITUDE_RATIO**2 * power:
        raise InvalidInputError(f"noise_covariance reaches {peak:.3g}, too large to compute with.")
    if np.abs(covariance - covariance.conj().T).max() > 1e-4 * peak:
        raise InvalidInputError("noise_covariance is not Hermitian, so it is not positive definite.")
    not_definite = InvalidInputError(
        "noise_covariance is not positive definite. If it is singular, add a little to its diagonal."
    )
    diagonal = covariance.diagonal().real
    if diagonal.min() < np.finfo(np.float64).tiny:
        raise not_definite
    if np.count_nonzero(covariance) == width and np.ptp(diagonal) == 0:
        return None, float(diagonal[0])
    level = float(diagonal.mean())
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            factor = np.linalg.cholesky((covariance + covariance.conj().T) / (2 * level))
    except np.linalg.LinAlgError:
        raise not_definite from None
    if not factor.diagonal().real.min() > 1e-6:
        raise not_definite
    return factor, level
