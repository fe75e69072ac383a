"""Fits a model to a dataset of channels, or of received slots."""

from typing import Any, Literal

from pydantic import Field

from chanest.errors import InvalidInputError, concerning
from chanest.estimation.fitting.fit import check_fit, fit_model, model_kind
from chanest.estimation.fitting.received import fit_received
from chanest.estimation.settings import FitSettings
from models_store.names import Description, Name
from models_store.tables import Dataset, ModelVersion
from worker.context import JobContext
from worker.job_kind import JobSpec, ModelRef, TrainingName, job_kind
from worker.submission import Submission


@job_kind
class FitSpec(FitSettings, JobSpec):
    """Learn a site from its channels, or from received slots. A name that exists gains a version."""

    kind: Literal["fit"] = "fit"
    dataset: TrainingName = Field(description="The training channels, or received slots with their pilots.")
    name: Name = Field(description="The model's name.")
    start_from: ModelRef | None = Field(
        default=None, description="For received slots: the model to go on from. Left out, the generic one."
    )
    description: Description = ""
    allow_new_shape: bool = Field(
        default=False,
        description="Add the version even if its antennas, symbols or subcarriers differ from the last.",
    )

    def check(self, submission: Submission) -> None:
        dataset = submission.dataset(self.dataset, "channels", "slots")
        shape = tuple(dataset.shape)
        with concerning("estimator" if self.estimator == "cnn" else None):
            check_fit(shape, self, submission.limits)
        if dataset.kind == "slots" and self.zero_mean is False:
            raise InvalidInputError("A mixture from received slots has zero means.", fields=["zero_mean"])
        own_shape = (shape[1], 0) if dataset.kind == "slots" else shape[1:]
        if self.start_from is not None:
            with concerning("start_from"):
                _check_start(start := submission.model(self.start_from), dataset)
            own_shape = (shape[1], start.info.get("symbols") or 0, start.info["subcarriers"] or 0)
        submission.new_model(self.name, model_kind(shape, self), own_shape, self.allow_new_shape)

    def run(self, job: JobContext) -> dict[str, Any]:
        dataset, data = job.dataset(self.dataset), job.data(self.dataset)
        given: dict[str, Any] = {"noise_variance": self.noise_variance} if self.noise_variance else {}
        if dataset.kind == "slots":
            start = job.load_model(self.start_from) if self.start_from else None
            model = fit_received(
                data["y"], data["pilots"], dataset.geometry, self, start, job.progress, job.device
            )
            given |= {"start_from": job.model(self.start_from).ref} if self.start_from else {}
        else:
            model = fit_model(data, dataset.geometry, self, job.progress, job.checkpoint, job.device)
        job.save_model(self.name, model, self.dataset, self.description, self.allow_new_shape)
        return model.report | given


def _check_start(start: ModelVersion, dataset: Dataset) -> None:
    if dataset.kind != "slots":
        raise InvalidInputError(
            f"start_from needs received slots, and {dataset.name!r} holds channels. Leave it out."
        )
    if start.kind != "wideband-gmm":
        raise InvalidInputError(f"{start.ref} is a {start.kind}, but start_from needs a wideband mixture.")
    if start.info["antennas"] != dataset.shape[1]:
        raise InvalidInputError(
            f"{start.ref} has {start.info['antennas']} antennas, but the slots have {dataset.shape[1]}."
        )
