"""Estimators over a grid of SNRs, all on the same channels and the same noise."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import entr, stdtrit

from chanest.errors import InvalidInputError
from chanest.evaluation.bit_information import BitInformation
from chanest.evaluation.conditions import Conditions, ConditionSettings, Reception, SnrGrid
from chanest.evaluation.estimators import Receiver, SweptEstimator
from chanest.evaluation.samples import Samples
from chanest.metrics import matched_filter_rates, ratio_db
from chanest.threads import single_threaded_blas
from chanest.types import Channels, Progress, Reals, ignore_progress

PAPER_SNRS_DB = (-15.0, -10.0, -5.0, 0.0, 5.0, 10.0, 15.0, 20.0)
RESPONSIBILITY_SNR_DB = 10
INTERVAL_GROUPS = 40
_EXTRAS = ("error_variance", "responsibilities")


class SweepSettings(ConditionSettings):
    snr_db: SnrGrid = Field(
        default=list(PAPER_SNRS_DB),
        json_schema_extra={"essential": True},
        description="The SNRs in dB. At each, σ² is the test data's mean power per entry divided by the SNR.",
    )
    predict_error: bool = Field(
        default=False, description="Also report the error that each estimator predicts for itself."
    )
    batch_size: int | None = Field(
        default=None,
        ge=1,
        description="The most samples that an estimator gets in one call. It affects the timings, and with "
        "estimate_noise the accuracy.",
    )
    seed: int = Field(default=0, ge=0, lt=2**63, description="The same seed gives the same result.")


@dataclass(frozen=True)
class Curve:
    """One estimator's results.

    Attributes:
        points: For each SNR, its NMSE and spectral efficiency as JSON values. The seed determines them.
        seconds_per_vector: Wall time at each SNR. A wideband sample is a vector for each resource element.
        responsibilities: For a mixture at `snr_db`: its components' sorted `mean` probabilities, and exp of
            their entropy as `components_in_use`. Empty for other estimators.
    """

    points: list[dict[str, Any]] = field(default_factory=list)
    seconds_per_vector: list[float] = field(default_factory=list)
    responsibilities: dict[str, Any] = field(default_factory=dict)


def measure_curves(
    samples: Samples,
    estimators: Sequence[SweptEstimator],
    settings: SweepSettings,
    progress: Progress = ignore_progress,
) -> list[Curve]:
    """Observe `samples` at each SNR, and give every estimator the same y. Returns a curve for each."""
    conditions = Conditions.check(settings, samples.shape)
    receivers = [Receiver(estimator, samples, conditions) for estimator in estimators]
    offered = [_warm_up(estimator, samples, conditions) for estimator in estimators]
    curves = [Curve() for _ in estimators]
    responsibility_snr_db = min(settings.snr_db, key=lambda snr_db: abs(snr_db - RESPONSIBILITY_SNR_DB))
    layers = conditions.layers
    done, work = 0, len(settings.snr_db) * len(estimators) * samples.shape[0]
    for snr_db in settings.snr_db:
        variance = samples.power / 10 ** (snr_db / 10)
        wanted = {
            "error_variance": settings.predict_error,
            "responsibilities": snr_db == responsibility_snr_db,
        }
        totals = [_Totals(tuple(extra for extra in extras if wanted[extra])) for extras in offered]
        energies, perfect_rate, perfect_bits = [], 0.0, BitInformation()
        rng = np.random.default_rng((settings.seed, 1))  # the same at every SNR, which keeps curves smooth
        for block in samples.blocks():
            with single_threaded_blas():  # BLAS's idle threads would spin while an estimator is timed
                received = conditions.observe(block, variance, rng)
                if received.payload:
                    perfect_bits.add(received.llrs_given(block), received.payload)
            energies.append(_energies(block))
            perfect_rate += float(matched_filter_rates(block, block, variance).sum())
            for estimator, receiver, total in zip(estimators, receivers, totals, strict=True):
                for grids in _batches(len(received.y), max((settings.batch_size or len(block)) // layers, 1)):
                    rows = slice(grids.start * layers, grids.stop * layers)
                    try:
                        total.add(receiver, received.of(grids), variance, block[rows])
                    except InvalidInputError as error:
                        raise _refusal(estimator, snr_db, error) from None
                    done += rows.stop - rows.start
                    progress(done / work)
        vectors = math.prod(samples.shape) // samples.shape[1]
        for estimator, total, curve in zip(estimators, totals, curves, strict=True):
            point = {
                "snr_db": snr_db,
                **nmse_with_interval(np.concatenate(total.squared_errors), np.concatenate(energies)),
                "spectral_efficiency": total.rate / vectors,
                "perfect_spectral_efficiency": perfect_rate / vectors,
            }
            if conditions.modulation:
                point["bit_information"] = total.bits.per_bit()
                point["perfect_bit_information"] = perfect_bits.per_bit()
            if "error_variance" in total.extras:
                energy = samples.power * math.prod(samples.shape)
                point["predicted_nmse_db"] = ratio_db(total.error_variance, energy)
            if estimator.estimates_noise:
                point["estimated_snr_db"] = ratio_db(samples.power, total.noise_variance / samples.shape[0])
            if "responsibilities" in total.extras:
                shares = np.sort(total.responsibilities)[::-1] / np.sum(total.responsibilities)
                used = float(np.exp(entr(shares).sum()))
                curve.responsibilities.update(snr_db=snr_db, components_in_use=used, mean=shares.tolist())
            curve.points.append(point)
            curve.seconds_per_vector.append(total.seconds / vectors)
    return curves


def nmse_with_interval(errors: Reals, energies: Reals) -> dict[str, float | None]:
    """Σ errors / Σ energies in dB, with its 95 % confidence interval.

    The spread is taken between contiguous groups of samples, since neighbours on a route are not independent.

    Args:
        errors: ‖ĥ − h‖², (sample,).
        energies: ‖h‖², (sample,).
    """
    nmse_db, groups = ratio_db(errors.sum(), energies.sum()), min(INTERVAL_GROUPS, len(errors))
    if groups < 2 or errors.sum() == 0:
        return {"nmse_db": nmse_db, "nmse_low_db": None, "nmse_high_db": None}
    starts = np.arange(groups) * len(errors) // groups
    # To first order, the ratio's relative error is that of its numerator minus that of its denominator.
    influence = np.add.reduceat(errors / errors.sum() - energies / energies.sum(), starts)
    margin_db = float(10 / np.log(10) * stdtrit(groups - 1, 0.975) * np.sqrt(groups * influence.var(ddof=1)))
    return {"nmse_db": nmse_db, "nmse_low_db": nmse_db - margin_db, "nmse_high_db": nmse_db + margin_db}


def _batches(rows: int, most: int) -> list[slice]:
    """Batches of nearly one size, since a short last one might not determine the noise."""
    count = math.ceil(rows / most)
    return [slice(index * rows // count, (index + 1) * rows // count) for index in range(count)]


def _refusal(estimator: SweptEstimator, snr_db: float, error: InvalidInputError) -> InvalidInputError:
    way_out = " In a sweep, leave estimate_noise out, or raise samples or batch_size."
    return type(error)(
        f"{estimator.label}, at {snr_db:g} dB SNR: {error}{way_out if estimator.estimates_noise else ''}"
    )


def _warm_up(estimator: SweptEstimator, samples: Samples, conditions: Conditions) -> list[str]:
    """Run once untimed, so that no timing holds a compilation. Returns the extras that the method gives."""
    # It is told the noise level, which these few samples may not determine though the whole batch does.
    receiver = Receiver(replace(estimator, estimates_noise=False), samples, conditions)
    truth = next(samples.blocks())[: {2: 256, 3: 8, 4: 1}[len(samples.shape)] * conditions.layers]
    variance = samples.power / 7  # off any usual grid, so that every SNR pays for its own filters
    y = conditions.observe(truth, variance, np.random.default_rng(0)).y
    extras = []
    with single_threaded_blas():
        receiver.estimate(y, variance, truth)
        y, truth = y[:8], truth[: 8 * conditions.layers]
        for extra in _EXTRAS:
            with suppress(InvalidInputError):
                if getattr(receiver.estimate(y, variance, truth, (extra,)), extra) is not None:
                    extras.append(extra)
    return extras


class _Totals:
    """Sums over the batches of one estimator at one SNR."""

    def __init__(self, extras: tuple[str, ...]) -> None:
        self.extras = extras
        self.squared_errors: list[Reals] = []
        self.seconds = self.rate = self.error_variance = self.noise_variance = 0.0
        self.responsibilities: Any = 0.0
        self.bits = BitInformation()

    def add(self, receiver: Receiver, received: Reception, variance: float, truth: Channels) -> None:
        y, extras = received.y, (*self.extras, *(["llr"] if receiver.uses_data else []))
        with single_threaded_blas():
            start = time.perf_counter()
            result = receiver.estimate(y, variance, truth)
            self.seconds += time.perf_counter() - start
            # A second call, so that the time is that of a plain estimate.
            extra = receiver.estimate(y, variance, truth, extras) if extras else result
            if received.payload:
                self.bits.add(
                    received.llrs_given(result.h) if extra.llr is None else extra.llr, received.payload
                )
        self.squared_errors.append(_energies(result.h - truth))
        self.rate += float(matched_filter_rates(result.h, truth, variance).sum())
        if result.noise_variance is not None:
            self.noise_variance += len(truth) * float(np.mean(result.noise_variance))
        if extra.error_variance is not None:
            self.error_variance += float(extra.error_variance.sum(dtype=np.float64))
        if (shares := extra.responsibilities) is not None:
            self.responsibilities += shares.reshape(-1, shares.shape[-1]).sum(axis=0, dtype=np.float64)


def _energies(values: Channels) -> Reals:
    """Each sample's squared norm, (sample,)."""
    rows = values.reshape(len(values), -1).astype(np.complex128)
    energies: Reals = np.vecdot(rows, rows).real
    return energies
