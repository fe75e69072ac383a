"""Fits trees that predict a route's strongest clusters from its impulse responses."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from chanest.errors import InvalidInputError
from chanest.tracking.gbdt.options import GbdtOptions
from chanest.types import progress_within
from models_store.names import Description, Name
from worker.context import JobContext
from worker.job_kind import JobSpec, ModelRef, PathsName, ResponsesName, job_kind
from worker.submission import Submission


@job_kind
class FitGbdtSpec(GbdtOptions, JobSpec):
    """Learn to predict the strongest clusters' delay and direction from an impulse response.

    The result has `rmse[split][predictor][quantity]` and `first_cluster_rmse`. The splits are four held-out
    blocks and a random one. The predictors are the trees, the nearest training response and the mean.
    """

    kind: Literal["fit-gbdt"] = "fit-gbdt"
    dataset: PathsName = Field(description="The paths of each snapshot, which give the clusters.")
    name: Name = Field(description="The model's name. Fitting under a name that exists adds a version.")
    responses: ResponsesName | None = Field(
        default=None,
        description="Impulse responses, one for each snapshot. Left out, they are rebuilt from the paths.",
    )
    compare_with: list[Annotated[ModelRef, Field(json_schema_extra={"format": "model:gbdt"})]] = Field(
        [], max_length=3, description="GBDT models of other routes, whose RMSE is drawn beside this one's."
    )
    description: Description = ""
    allow_new_shape: bool = Field(
        default=False, description="Add the version even if its antennas or taps differ from the last."
    )

    def check(self, submission: Submission) -> None:
        info = submission.dataset(self.dataset, "paths").info
        responses = submission.dataset(self.responses, "responses").shape[0] if self.responses else None
        self.check_sizes(info["snapshots"], "true_cluster" in info.get("fields", ["true_cluster"]), responses)
        for ref in self.compare_with:
            if (kind := submission.model(ref).kind) != "gbdt":
                raise InvalidInputError(
                    f"compare_with takes GBDT models, but {ref!r} is a {kind}.", fields=["compare_with"]
                )
        submission.new_model(self.name, "gbdt")

    def run(self, job: JobContext) -> dict[str, Any]:
        from chanest.figures.gbdt import save_gbdt_figures
        from chanest.formats.csv_writer import write_csv
        from chanest.tracking.gbdt.evaluation import evaluate
        from chanest.tracking.gbdt.training import fit_gbdt, make_examples

        responses = job.data(self.responses) if self.responses else None
        examples = make_examples(
            job.data(self.dataset), responses, self, progress_within(job.progress, 0, 0.15)
        )
        evaluation = evaluate(examples, self, self.seed, progress_within(job.progress, 0.15, 0.67))
        model = fit_gbdt(examples, self, self.seed, progress=progress_within(job.progress, 0.67, 0.97))
        job.limits.require("max_model_bytes", model.memory_bytes, "The model's size in bytes")
        job.save_model(self.name, model, self.dataset, self.description, self.allow_new_shape)
        write_csv(evaluation.rmse_table(), job.artifacts / "rmse.csv")
        write_csv(evaluation.prediction_table(), job.artifacts / "predictions.csv")
        np.save(job.artifacts / "example-responses.npy", examples.responses)
        others = {ref: job.model(ref).report["rmse"] for ref in self.compare_with}
        save_gbdt_figures(evaluation, job.artifacts, self.dataset, others)
        return {
            "snapshots": len(examples.snapshots),
            "targets": examples.source,
            "order": self.order,
            **model.describe(),
            "rmse": evaluation.rmse(),
            "first_cluster_rmse": evaluation.rmse(clusters=1),
            "notes": evaluation.shortfalls(),
        }
