"""Finds and tracks the clusters of a dataset of paths."""

from typing import Any, Literal

from pydantic import Field

from chanest.errors import InvalidInputError
from chanest.tracking.options import TrackingOptions
from chanest.types import progress_within
from worker.context import JobContext
from worker.job_kind import JobSpec, PathsName, job_kind
from worker.submission import Submission

_LABELS = {"scaled": "With the Kalman filter", "identity": "With Q = R = I", "off": "K-power means alone"}


@job_kind
class TrackSpec(TrackingOptions, JobSpec):
    """Find the clusters along a route, with their tracks, births, deaths and lifetimes."""

    kind: Literal["track"] = "track"
    dataset: PathsName = Field(description="The paths of each snapshot.")
    compare: bool = Field(
        default=False, description="Also run K-power means alone, and show both sets of lifetimes."
    )
    step_m: float | None = Field(
        default=None,
        ge=1e-9,
        le=1e9,
        description="Metres from one snapshot number to the next. Left out, distance_m gives them.",
    )

    def check(self, submission: Submission) -> None:
        submission.dataset(self.dataset, "paths")
        if self.compare and self.kalman == "off":
            raise InvalidInputError("compare adds a run without the filter, so kalman cannot be 'off' too.")

    def run(self, job: JobContext) -> dict[str, Any]:
        from chanest.figures.tracks import save_track_figures
        from chanest.tracking.report import TrackReport
        from chanest.tracking.tracker import track_clusters

        runs = [self, self.model_copy(update={"kalman": "off"})] if self.compare else [self]
        reports = []
        for index, options in enumerate(runs):
            progress = progress_within(job.progress, 0.9 * index / len(runs), 0.9 * (index + 1) / len(runs))
            reports.append(
                TrackReport.of(track_clusters(job.data(self.dataset), options, progress), self.step_m)
            )
        reports[0].write_tables(job.artifacts)
        save_track_figures(
            {_LABELS[run.kalman]: each for run, each in zip(runs, reports, strict=True)}, job.artifacts
        )
        return reports[0].summary() | ({"without_filter": reports[1].summary()} if self.compare else {})
