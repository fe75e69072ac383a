"""Compares estimators on a dataset of channels, over a grid of SNRs."""

from typing import Any, Literal

from pydantic import Field

from chanest.errors import InvalidInputError
from chanest.evaluation.conditions import Conditions
from chanest.evaluation.estimators import EstimatorFields
from chanest.evaluation.methods import GENERIC_METHODS, MODEL_FREE_METHODS
from chanest.evaluation.report import MAX_ESTIMATORS, NamedModel, SweepFields, report_sweep
from chanest.evaluation.samples import (
    Samples,
    check_model,
    has_seen_channels,
    require_a_whole_grid,
    require_an_even_band,
)
from worker.context import JobContext
from worker.job_kind import ChannelsName, JobSpec, ModelRef, job_kind
from worker.overlap import name_training_data, seen_share
from worker.submission import Submission


class EstimatorSpec(EstimatorFields):
    model: ModelRef | None = Field(
        default=None, description="The model, as name, name@3 or name@alias. Some methods need none."
    )


@job_kind
class SweepSpec(SweepFields, JobSpec):
    """Compare estimators on the same channels and noise: error, spectral efficiency and time at each SNR."""

    kind: Literal["sweep"] = "sweep"
    dataset: ChannelsName = Field(description="The test channels.")
    estimators: list[EstimatorSpec] = Field(
        min_length=1, max_length=MAX_ESTIMATORS, description="The estimators to compare."
    )

    def check(self, submission: Submission) -> None:
        dataset = submission.dataset(self.dataset, "channels")
        conditions = Conditions.check(self, tuple(dataset.shape))
        require_a_whole_grid(self.samples or dataset.shape[0], self.layers)
        for index, estimator in enumerate(self.estimators):
            try:
                info = None
                if estimator.model is not None:
                    info = submission.model(estimator.model).info
                    check_model(f"The model {estimator.model!r}", info, tuple(dataset.shape), dataset.layout)
                    name_training_data(submission, estimator.model)
                method = estimator.checked_method(info, conditions)
                if _knows_no_band(method, info):
                    require_an_even_band(method, dataset.geometry)
            except InvalidInputError as error:
                field = f"estimators[{index}]"
                raise InvalidInputError(f"{field}: {error}", fields=[field]) from None

    def run(self, job: JobContext) -> dict[str, Any]:
        dataset = job.dataset(self.dataset)
        samples = Samples(
            job.data(self.dataset), dataset.geometry, self.samples, self.seed, layers=self.layers
        )
        models: dict[str | None, NamedModel] = {}
        seen: dict[str, float] = {}  # by the hash of the training data, which models often share
        for ref in {estimator.model for estimator in self.estimators if estimator.model is not None}:
            version = job.model(ref)
            if version.dataset_sha256 not in seen:
                seen[version.dataset_sha256] = seen_share(job, ref, dataset, samples)
            models[ref] = NamedModel(job.load_model(ref), ref, version.ref, seen[version.dataset_sha256])
        entries = [(estimator, models.get(estimator.model)) for estimator in self.estimators]
        report = report_sweep(samples, entries, self, job.progress)
        report.save(job.artifacts)
        return report.summary()


def _knows_no_band(method: str, info: dict[str, Any] | None) -> bool:
    if info and method in info["methods"] and method not in MODEL_FREE_METHODS:
        return not has_seen_channels(info)
    return method in GENERIC_METHODS
