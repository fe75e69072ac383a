"""What a request says of its noise and interference."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.estimation.options import Options
from chanest.estimation.receiver.plan import BLOCK
from chanest.estimation.request import checks
from chanest.estimation.request.grid import Grid
from chanest.types import Array, Channels, Indices, Reals

MAX_SNR_DB = 300
MAX_COVARIANCE_ROWS = 4096
MAX_COLOURS = 1024
"""Each different covariance in a request needs filters of its own."""
PROFILE_RANGE = 1e8
"""A subcarrier's variance is raised to within this of the usual one of its sample."""


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise as it was stated.

    Attributes:
        variances: Each sample's σ², NaN if unknown. Where it varies over the band, that of the quiet part.
        reported: What the answer says of it: the mean, for each sample or for all.
        factors: Each L, such that the covariance over the observations is σ² L Lᴴ. None is white.
        factor_of: Which of those each sample has.
        profiles, block_factors, signal_power: As in an `Observation`.
    """

    variances: Reals
    reported: Reals | float = math.nan
    factors: tuple[Channels | None, ...] = (None,)
    factor_of: Indices | None = None
    profiles: Reals | None = None
    block_factors: Channels | None = None
    signal_power: float | None = None

    @classmethod
    def of(cls, levels: Reals, samples: int, means: Reals | None = None, **colours: Any) -> Self:
        """From one level or one for each sample."""
        means = levels if means is None else means
        return cls(np.full(samples, levels), means if len(means) > 1 else float(means[0]), **colours)

    def groups(self) -> Iterator[tuple[slice | Indices, Channels | None]]:
        """The samples of each factor."""
        for index, factor in enumerate(self.factors):
            yield slice(None) if len(self.factors) == 1 else np.flatnonzero(self.factor_of == index), factor


def read_noise(options: Options, grid: Grid, power: float) -> Noise:
    """From `noise_variance`, `snr_db` or `noise_covariance`. `power` is the model's."""
    samples = len(grid.y)
    given = [
        name for name in ("noise_variance", "snr_db", "noise_covariance") if options.get(name) is not None
    ]
    if len(given) > 1:
        raise InvalidInputError(
            f"{' and '.join(given)} each set the noise level. Give only one.", fields=given
        )
    if not given:
        return Noise(np.full(samples, np.nan))
    name, value = given[0], cast(Mapping[str, ArrayLike], options)[given[0]]
    if name == "noise_covariance":
        return _from_covariances(checks.complex_array(value, name, 2), grid, power)
    values = checks.real_array(value, name)
    if name == "noise_variance":
        return _from_variances(_checked_variances(values, power), grid, name)
    return replace(_from_variances(_from_snr(values, power), grid, name), signal_power=power)


def _from_variances(variances: Reals, grid: Grid, name: str) -> Noise:
    """One, or one for each sample, each subcarrier or each pair of them."""
    samples, _, _, subcarriers = grid.y.shape
    is_vector = variances.ndim <= 2 and variances.size == max(variances.shape, default=1)
    if variances.size == 1 or (variances.size == samples and (is_vector or variances.size == len(variances))):
        if samples == subcarriers > 1 and variances.shape in ((samples,), (1, samples)) and np.ptp(variances):
            raise InvalidInputError(
                f"{name} has {samples} values, and y has {samples} samples and {samples} subcarriers. "
                f"Give the shape ({samples}, 1) for one per sample, or ({samples}, {samples}) for "
                "(sample, subcarrier).",
                fields=[name],
            )
        return Noise.of(variances.ravel(), samples)
    if subcarriers > 1 and is_vector and variances.size == subcarriers:
        variances = variances.ravel()
    if (
        subcarriers == 1
        or variances.shape[-1] != subcarriers
        or variances.size // subcarriers not in (1, samples)
    ):
        each = (
            f", one for each of its {subcarriers} subcarriers, or (sample, subcarrier)"
            if subcarriers > 1
            else ""
        )
        found = f"{variances.size} values" if is_vector else f"shape {variances.shape}"
        raise InvalidInputError(
            f"{name} has {found}, but y has {samples} samples. Give one, or one per sample{each}.",
            fields=[name],
        )
    return _from_profiles(variances.reshape(-1, subcarriers)[:, grid.subcarrier_order], samples)


def _checked_variances(variances: Reals, power: float) -> Reals:
    if variances.min() < 0:
        raise InvalidInputError(
            f"noise_variance is negative ({variances.min():g}). It is a linear power; for dB use snr_db.",
            fields=["noise_variance"],
        )
    if variances.max() > checks.MAX_AMPLITUDE_RATIO**2 * power:
        raise InvalidInputError(
            f"noise_variance is {variances.max():.3g}, too large to compute with: the model was fitted "
            f"to channels of power {power:.3g}. Give it in the units of y.",
            fields=["noise_variance"],
        )
    return variances


def _from_snr(snr_db: Reals, power: float) -> Reals:
    if np.abs(snr_db).max() > MAX_SNR_DB:
        raise InvalidInputError(f"snr_db must lie between -{MAX_SNR_DB} and {MAX_SNR_DB}.", fields=["snr_db"])
    return np.asarray(power / 10 ** (snr_db / 10))


def _from_profiles(variances: Reals, samples: int) -> Noise:
    """`variances` is (sample or 1, pilot subcarrier)."""
    usual = np.sort(variances, axis=1)[:, variances.shape[1] // 4]
    usual = np.where(usual > 0, usual, variances.max(axis=1) / PROFILE_RANGE)[:, None]
    profiles = np.divide(variances, usual, out=np.ones_like(variances), where=usual > 0)
    profiles = np.maximum(profiles, 1 / PROFILE_RANGE)
    return Noise.of(usual[:, 0], samples, variances.mean(axis=1), profiles=profiles)


def _from_covariances(covariances: Channels, grid: Grid, power: float) -> Noise:
    covariances, (samples, width) = np.atleast_2d(covariances), grid.y.shape[:2]
    blocks = -(-grid.subcarriers.size // BLOCK)
    by_block = (samples, blocks) if grid.has_samples else (blocks,)
    if covariances.shape[-2:] != (width, width) or covariances.shape[:-2] not in (
        (),
        (1,),
        (samples,),
        by_block,
    ):
        of_slots = f", or {(*by_block, width, width)} for each {BLOCK} subcarriers" if blocks > 1 else ""
        raise InvalidInputError(
            f"noise_covariance has shape {covariances.shape}, but y has {width} values a sample: "
            f"it must be ({width}, {width}), or ({samples}, {width}, {width}) for one per sample{of_slots}.",
            fields=["noise_covariance"],
        )
    is_by_block = covariances.shape[:-2] == by_block and blocks > 1
    if width > MAX_COVARIANCE_ROWS:
        raise LimitExceededError(
            f"noise_covariance has {width:,} rows, over the limit of {MAX_COVARIANCE_ROWS:,}. "
            "Whiten y and observation_matrix yourself, and give noise_variance.",
            fields=["noise_covariance"],
        )
    if (peak := np.abs(covariances).max()) > checks.MAX_AMPLITUDE_RATIO**2 * power:
        raise InvalidInputError(
            f"noise_covariance reaches {peak:.3g}, too large to compute with.", fields=["noise_covariance"]
        )
    covariances = covariances.reshape(-1, width, width)
    diagonals = np.einsum("nii->ni", covariances).real
    if (
        diagonals.min() < np.finfo(np.float64).tiny
        or (np.abs(covariances).max(axis=(1, 2)) > 2 * diagonals.max(axis=1)).any()
    ):
        raise _not_definite()
    levels = diagonals.mean(axis=1)
    if is_by_block:
        usual = np.sort(levels.reshape(samples, blocks), axis=1)[:, blocks // 4]
        factors = _factors(covariances / levels[:, None, None]) * levels[:, None, None] ** 0.5
        factors = factors.reshape(samples, blocks, width, width) / usual[:, None, None, None] ** 0.5
        return Noise.of(usual, samples, levels.reshape(samples, blocks).mean(axis=1), block_factors=factors)
    shapes = covariances / levels[:, None, None]
    rows = shapes.reshape(len(shapes), -1).view(np.float64)
    first, factor_of = distinct_rows(rows, "noise covariances", ["noise_covariance"])
    own = tuple(None if (each == np.eye(width)).all() else _factors(each) for each in shapes[first])
    return Noise.of(levels, samples, factors=own, factor_of=factor_of)


def distinct_rows(rows: Array, what: str, fields: list[str]) -> tuple[Indices, Indices]:
    """The first of each set of rows that are equal but for rounding, and each row's set."""
    if len(rows) == 1:
        return np.zeros(1, np.intp), np.zeros(1, np.intp)
    _, first, set_of = np.unique(rows.round(6) + 0.0, axis=0, return_index=True, return_inverse=True)
    if len(first) > MAX_COLOURS:
        raise LimitExceededError(
            f"The request has {len(first):,} different {what}, over the limit of {MAX_COLOURS:,}. "
            "Send smaller batches.",
            fields=fields,
        )
    return first, set_of


def _factors(covariances: Channels) -> Channels:
    """Cholesky's, of covariances with a mean diagonal of 1."""
    if np.abs(covariances - covariances.conj().mT).max() > 1e-4 * np.abs(covariances).max():
        raise InvalidInputError(
            "noise_covariance is not Hermitian, so it is not positive definite.", fields=["noise_covariance"]
        )
    try:
        factors = np.linalg.cholesky((covariances + covariances.conj().mT) / 2)
    except np.linalg.LinAlgError:
        raise _not_definite() from None
    if not np.einsum("...ii->...i", factors).real.min() > 1e-6:
        raise _not_definite()
    return factors


def _not_definite() -> InvalidInputError:
    return InvalidInputError(
        "noise_covariance is not positive definite. If it is singular, add a little to its diagonal.",
        fields=["noise_covariance"],
    )
