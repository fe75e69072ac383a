"""Fits a model to a dataset of channels."""

from typing import Any, Literal

from pydantic import Field

from chanest.estimation.settings import FitSettings
from chanest.model_file import model_class
from models_store.names import Description, Name
from models_store.tables import Dataset
from worker.context import JobContext
from worker.job_kind import ChannelsName, JobSpec, job_kind
from worker.submission import Submission


@job_kind
class FitSpec(FitSettings, JobSpec):
    """Learn a site from its channels. Fitting under a name that exists adds a version."""

    kind: Literal["fit"] = "fit"
    dataset: ChannelsName = Field(description="The training channels.")
    name: Name = Field(description="The model's name.")
    description: Description = ""

    def check(self, submission: Submission) -> None:
        dataset = submission.dataset(self.dataset, "channels")
        kind = self._model_kind(dataset)
        model_class(kind).check_fit(tuple(dataset.shape), dataset.layout, self, submission.limits)
        submission.new_model(self.name, kind)

    def run(self, job: JobContext) -> dict[str, Any]:
        dataset = job.dataset(self.dataset)
        model, report = model_class(self._model_kind(dataset)).fit(
            job.data(self.dataset), dataset.layout, self, job.progress, job.checkpoint
        )
        job.save_model(self.name, model, self.dataset, self.description)
        return dict(report)

    def _model_kind(self, dataset: Dataset) -> str:
        return "wideband-gmm" if self.estimator == "gmm" and len(dataset.shape) == 3 else self.estimator
