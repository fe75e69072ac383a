"""Checks how well a model explains a dataset, against its own held-out channels."""

import json
from typing import Any, Literal

import numpy as np
from pydantic import Field

from chanest.errors import InvalidInputError, concerning
from chanest.estimation.scores import LEVELS
from chanest.evaluation.mismatch import MAX_SNR_DB, NO_HELD_OUT_CHANNELS, score_dataset
from chanest.evaluation.samples import MAX_SAMPLES, Samples, check_model, has_seen_channels, model_notes
from chanest.formats.csv_writer import write_csv
from worker.context import JobContext
from worker.job_kind import ChannelsName, JobSpec, ModelRef, job_kind
from worker.overlap import name_training_data, seen_share
from worker.submission import Submission


@job_kind
class MismatchSpec(JobSpec):
    """See whether a dataset still looks like the site that a model learned."""

    kind: Literal["mismatch"] = "mismatch"
    model: ModelRef = Field(description="The model to check.")
    dataset: ChannelsName = Field(description="Newer channels, in the units of the model's training data.")
    snr_db: float = Field(
        default=10, ge=-20, le=MAX_SNR_DB, description="The SNR at which clean channels are scored."
    )
    noise_variance: float | None = Field(
        default=None,
        gt=0,
        description="In place of snr_db: σ² per complex entry, if the dataset holds noisy observations.",
    )
    samples: int | None = Field(
        default=None,
        ge=1,
        le=MAX_SAMPLES,
        description="The most samples to score, drawn at random. Left out: 10,000, or fewer if wideband.",
    )

    def check(self, submission: Submission) -> None:
        dataset, info = submission.dataset(self.dataset, "channels"), submission.model(self.model).info
        with concerning("model"):
            check_model(f"The model {self.model!r}", info, tuple(dataset.shape), dataset.layout)
            if not has_seen_channels(info):
                raise InvalidInputError(NO_HELD_OUT_CHANNELS)
        name_training_data(submission, self.model)
        if self.noise_variance is not None and "snr_db" in self.model_fields_set:
            raise InvalidInputError(
                "noise_variance and snr_db each set the noise level. Give only one.",
                fields=["noise_variance", "snr_db"],
            )
        if self.noise_variance is not None and self.noise_variance > 100 * info["power"]:
            raise InvalidInputError(
                f"noise_variance is over 100 times the model's power of {info['power']:.3g}, which hides the "
                "site. Give it in the data's units, not in dB.",
                fields=["noise_variance"],
            )

    def run(self, job: JobContext) -> dict[str, Any]:
        from chanest.figures.mismatch import save_mismatch_figure

        dataset, version = job.dataset(self.dataset), job.model(self.model)
        samples = Samples(job.data(self.dataset), dataset.geometry, self.samples, self.seed)
        mismatch, nmse_db = score_dataset(
            job.load_model(self.model), samples, self.snr_db, self.noise_variance, self.seed, job.progress
        )
        held_out = {
            (row["method"], row["snr_db"]): row["nmse_db"] for row in version.report.get("held_out", ())
        }
        quantiles = np.column_stack(
            [LEVELS, np.quantile(mismatch.scores, LEVELS), mismatch.held_out_quantiles]
        )
        notes = model_notes(version.ref, version.info, samples, seen_share(job, self.model, dataset, samples))
        if job.data(self.dataset).ndim == 4:
            notes.append(
                "Only each slot's first symbol with a channel was scored, so a change of speed does not show."
            )
        result = mismatch.summary() | {
            "model": version.ref,
            "nmse_db": nmse_db,
            "held_out_nmse_db": None
            if nmse_db is None
            else held_out.get((version.info["methods"][0], self.snr_db)),
            "notes": notes,
            "sections": mismatch.sections(samples.rows),
        }
        whole: dict[str, Any] = result | {
            "quantiles": [
                dict(zip(("level", "score", "held_out_score"), row, strict=True))
                for row in quantiles[::2].tolist()
            ]
        }
        (job.artifacts / "mismatch.json").write_text(json.dumps(whole, indent=1))
        write_csv(whole["sections"], job.artifacts / "sections.csv")
        write_csv(whole["quantiles"], job.artifacts / "quantiles.csv")
        save_mismatch_figure(whole, job.artifacts)
        return result
