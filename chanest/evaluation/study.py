"""How a GMM's error depends on its number of components, its training size and its covariance structure."""

import itertools
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from chanest.checkpoint import NO_CHECKPOINT, Checkpoint
from chanest.errors import InvalidInputError, LimitExceededError
from chanest.estimation.fitting.fit import check_fit, fit_model
from chanest.estimation.fitting.mixture import check_array
from chanest.estimation.fitting.training import held_out_mask
from chanest.estimation.settings import FitSettings
from chanest.evaluation.conditions import Ascending, SnrGrid
from chanest.evaluation.estimators import SweptEstimator
from chanest.evaluation.samples import Samples, default_samples, random_rows
from chanest.evaluation.sweep import SweepSettings, measure_curves
from chanest.geometry import Geometry
from chanest.limits import Limits
from chanest.types import Channels, Indices, Progress, ignore_progress, progress_within

MAX_FITS = 200
Structure = Literal["full", "toeplitz", "circulant"]
Counts = Annotated[
    list[Annotated[int, Field(ge=1, strict=True)]], Field(min_length=1, max_length=MAX_FITS), Ascending
]
_SHOWN: dict[str, Any] = {"essential": True}  # the console does not fold these fields away
_FIT = FitSettings.model_fields


class StudyPoint(BaseModel):
    """One fit of a study."""

    covariance: Structure
    components: int
    training_size: int


class SharedSettings(BaseModel):
    """What all fits of a study have in common."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    snr_db: SnrGrid = Field(default=[10.0], max_length=8, description="The SNRs at which each fit is tested.")
    oversampling: Literal[2, 4] = _FIT["oversampling"]  # type: ignore[assignment]
    zero_mean: bool | None = _FIT["zero_mean"]  # type: ignore[assignment]
    forward_backward: bool | None = _FIT["forward_backward"]  # type: ignore[assignment]
    max_iterations: int = _FIT["max_iterations"]  # type: ignore[assignment]
    seed: int = _FIT["seed"]  # type: ignore[assignment]

    def fit_settings(self, point: StudyPoint) -> FitSettings:
        shared = {name: getattr(self, name) for name in SharedSettings.model_fields if name in _FIT}
        if point.covariance != "full":
            del shared["forward_backward"]
        if point.covariance != "toeplitz":
            del shared["oversampling"]
        return FitSettings(covariance=point.covariance, components=point.components, **shared)


class StudySettings(SharedSettings):
    components: Counts = Field(
        default=[1, 4, 16, 64], description="The numbers of components K to try.", json_schema_extra=_SHOWN
    )
    training_sizes: Counts | None = Field(
        default=None,
        description="Numbers of training samples. Left out: a sixteenth, a quarter and all.",
        json_schema_extra=_SHOWN,
    )
    covariances: Annotated[list[Structure], Field(min_length=1)] = Field(
        default=["full"], description="The covariance structures to try.", json_schema_extra=_SHOWN
    )

    def plan(
        self, shape: tuple[int, ...], geometry: Geometry, limits: Limits
    ) -> tuple[list[StudyPoint], list[dict[str, Any]]]:
        """List the fits to make from training channels of `shape`, and those that have too few samples.

        A K that the user chose is refused if even the largest training size is too small for it. So is a
        structure that the array's `geometry` cannot have.
        """
        sizes = self.training_sizes or sorted({max(shape[0] // part, 1) for part in (16, 4, 1)})
        structures = list(dict.fromkeys(self.covariances))
        if sizes[-1] > shape[0]:
            raise InvalidInputError(
                f"training_sizes holds {sizes[-1]:,}, but there are {shape[0]:,} samples to train on. "
                "Those that are held out for the test do not count.",
                fields=["training_sizes"],
            )
        if (fits := len(structures) * len(sizes) * len(self.components)) > MAX_FITS:
            raise LimitExceededError(
                f"The grid has {fits:,} fits, over the limit of {MAX_FITS}. Thin it out: "
                "give components or training_sizes fewer values.",
                fields=["components", "training_sizes"],
            )
        points, skipped = [], []
        for structure, size, components in itertools.product(structures, sizes, self.components):
            point = StudyPoint(covariance=structure, components=components, training_size=size)
            with _as_a_studys_refusal():
                check_array(self.fit_settings(point), geometry)
            try:
                with _as_a_studys_refusal():
                    check_fit((size, *shape[1:]), self.fit_settings(point), limits)
            except InvalidInputError as error:
                if size == sizes[-1] and ("components" in self.model_fields_set or components == 1):
                    raise
                skipped.append(point.model_dump() | {"reason": str(error)})
            else:
                points.append(point)
        return points, skipped


@contextmanager
def _as_a_studys_refusal() -> Iterator[None]:
    """A fit's refusal suggests values such as "auto", which a study's lists do not take."""
    try:
        yield
    except InvalidInputError as error:
        fields = ["covariances" if name == "covariance" else name for name in error.fields]
        raise type(error)(error.reason, fields=fields) from None


def split_rows(shape: tuple[int, ...]) -> tuple[Indices, Indices]:
    """Training rows and test rows of a dataset that must serve as both."""
    if shape[0] < 2:
        raise InvalidInputError(
            "The dataset has one sample, so none can be held out. Give test_dataset.", fields=["test_dataset"]
        )
    is_test = held_out_mask(shape[0], default_samples(shape))
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def measure_point(
    channels: Channels,
    geometry: Geometry,
    rows: Indices,
    test: Samples,
    point: StudyPoint,
    settings: SharedSettings,
    progress: Progress = ignore_progress,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> list[dict[str, Any]]:
    """Fit on a random part of the `rows` of `channels` (sample, antenna[[, symbol], subcarrier]), and test.

    A narrowband mixture is tested with the paper's own formula, as in its figures 5 and 6.

    Returns:
        A row of JSON values for each SNR.
    """
    if point.training_size < len(channels):
        channels = channels[random_rows(rows, point.training_size, settings.seed)]
    start = time.perf_counter()
    with _as_a_studys_refusal():
        model = fit_model(
            channels, geometry, settings.fit_settings(point), progress_within(progress, 0, 0.9), checkpoint
        )
    facts = {"converged": model.report.get("converged"), "fit_time_s": time.perf_counter() - start}
    baseline = next(method for method in model.methods if method.endswith("-lmmse"))
    mixture = "plain-gmm" if "plain-gmm" in model.methods else "gmm"
    own, lmmse = measure_curves(
        test,
        [SweptEstimator(method, method, model) for method in (mixture, baseline)],
        SweepSettings(snr_db=settings.snr_db, seed=settings.seed),
        progress_within(progress, 0.9, 1),
    )
    return [
        point.model_dump()
        | result
        | {"lmmse_nmse_db": other["nmse_db"], "time_per_vector_s": seconds}
        | facts
        for result, other, seconds in zip(own.points, lmmse.points, own.seconds_per_vector, strict=True)
    ]


def split_timing(row: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a row into the values that the seed determines, and its timings."""
    times = ("fit_time_s", "time_per_vector_s")
    keys = (*StudyPoint.model_fields, "snr_db", *times)
    return {key: value for key, value in row.items() if key not in times}, {key: row[key] for key in keys}
