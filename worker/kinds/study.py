"""Fits and tests a GMM at every point of a grid, each point as a child job."""

import json
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, Field

from chanest.errors import InvalidInputError
from chanest.evaluation.conditions import Conditions, ConditionSettings
from chanest.evaluation.samples import Samples, check_model, overlap_notes
from chanest.evaluation.study import (
    SharedSettings,
    StudyPoint,
    StudySettings,
    measure_point,
    split_rows,
    split_timing,
)
from chanest.formats.csv_writer import write_csv
from chanest.types import Indices
from models_store.tables import Dataset
from worker.context import JobContext
from worker.job_kind import ChannelsName, JobSpec, job_kind
from worker.submission import Submission


class StudyInputs(BaseModel):
    dataset: ChannelsName = Field(description="The training channels.")
    test_dataset: ChannelsName | None = Field(
        default=None, description="Left out, contiguous blocks of the dataset are held out for the test."
    )

    def training_shape(self, dataset: Dataset) -> tuple[int, ...]:
        shape = tuple(dataset.shape)
        return shape if self.test_dataset else (len(split_rows(shape)[0]), *shape[1:])

    def split(self, job: JobContext, seed: int) -> tuple[Indices, Samples]:
        """The dataset's rows to train on, and the test samples."""
        channels = job.data(self.dataset)
        if self.test_dataset is None:
            rows, test_rows = split_rows(channels.shape)
            return rows, Samples(channels, job.dataset(self.dataset).geometry, seed=seed, rows=test_rows)
        test = Samples(job.data(self.test_dataset), job.dataset(self.test_dataset).geometry, seed=seed)
        return np.arange(len(channels)), test


def _sizes(dataset: Dataset) -> str:
    band = f" and {dataset.shape[-1]} subcarriers" * (len(dataset.shape) > 2)
    return f"{dataset.shape[1]} antennas ({dataset.layout}){band}"


@job_kind
class StudySpec(StudySettings, StudyInputs, JobSpec):
    """Find how many components, how much data and which covariance structure a site needs."""

    kind: Literal["study"] = "study"

    def check(self, submission: Submission) -> None:
        dataset = test = submission.dataset(self.dataset, "channels")
        if self.test_dataset is not None:
            test = submission.dataset(self.test_dataset, "channels")
            band = {"subcarriers": dataset.shape[-1]} if len(dataset.shape) > 2 else {}
            model = {"antennas": dataset.shape[1], "array": str(dataset.layout), **band}
            try:
                check_model("", model | {"methods": ["gmm"]}, tuple(test.shape), test.layout)
            except InvalidInputError:  # whose advice is to choose another model
                raise InvalidInputError(
                    f"{self.dataset!r} has {_sizes(dataset)}, but {self.test_dataset!r} has {_sizes(test)}. "
                    "Choose a test_dataset of the same array and band, or leave it out.",
                    fields=["test_dataset"],
                ) from None
        try:
            Conditions.check(ConditionSettings(), tuple(test.shape))
        except InvalidInputError:  # whose advice is about a sweep's pilots
            raise InvalidInputError(
                f"A study observes every symbol, and the slots of {test.name!r} have too many. "
                "Use shorter slots.",
                fields=["test_dataset" if self.test_dataset else "dataset"],
            ) from None
        self.plan(self.training_shape(dataset), dataset.geometry, submission.limits)

    def run(self, job: JobContext) -> dict[str, Any]:
        from chanest.figures.study import save_study_figures

        dataset = job.dataset(self.dataset)
        points, skipped = self.plan(self.training_shape(dataset), dataset.geometry, job.limits)
        shared = self.model_dump(include={*SharedSettings.model_fields, *StudyInputs.model_fields})
        rows = []
        for child in job.children([StudyPointSpec(**shared, **point.model_dump()) for point in points]):
            if child.result is not None and child.state == "succeeded":
                rows += child.result["rows"]
            else:
                point = {name: child.spec[name] for name in StudyPoint.model_fields}
                skipped.append(point | {"reason": child.error or "Its job was cancelled."})
        if not rows:
            raise InvalidInputError(f"No fit of the study succeeded. {skipped[-1]['reason']}")
        notes = [f"Points of the grid without a result: {len(skipped)}. See skipped."] if skipped else []
        training_rows, test = self.split(job, self.seed)
        seen_share = test.share_within(job.data(self.dataset), dataset.layout, training_rows)
        notes += overlap_notes("The study", seen_share)
        results, timings = zip(*map(split_timing, rows), strict=True)
        result = {"notes": notes, "rows": list(results), "timings": list(timings), "skipped": skipped}
        (job.artifacts / "study.json").write_text(json.dumps(result, indent=1))
        write_csv(rows, job.artifacts / "study.csv")
        save_study_figures(result, job.artifacts)
        return result


@job_kind
class StudyPointSpec(SharedSettings, StudyPoint, StudyInputs, JobSpec):
    """One fit of a study. Its model is not kept."""

    child_only: ClassVar[bool] = True
    kind: Literal["study-point"] = "study-point"

    def run(self, job: JobContext) -> dict[str, Any]:
        channels, geometry = job.data(self.dataset), job.dataset(self.dataset).geometry
        rows, test = self.split(job, self.seed)
        point = StudyPoint(**self.model_dump(include=set(StudyPoint.model_fields)))
        return {
            "rows": measure_point(channels, geometry, rows, test, point, self, job.progress, job.checkpoint)
        }
