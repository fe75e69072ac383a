"""Finds the paths in a sounder's responses. A long route is cut into stretches, each a child job."""

import math
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import ConfigDict, Field

from chanest.errors import InvalidInputError
from chanest.extraction.options import ExtractionOptions, Measurements
from chanest.geometry import Geometry
from chanest.paths import PathSet
from chanest.types import Array, progress_within
from models_store.names import Description, Name
from models_store.tables import Dataset, Job
from worker.context import JobContext
from worker.job_kind import JobSpec, job_kind
from worker.patterns import PatternFields, small_dataset
from worker.soundings import renumber
from worker.submission import Submission

if TYPE_CHECKING:
    from chanest.extraction.route import RouteExtractor
    from chanest.extraction.sounder import Sounder

STRETCH_ENTRIES = 2**21
"""Values of the dataset in one child job: some 10 s of work, which is worth a job's overhead."""
STRETCH_SNAPSHOTS = 512
MAX_STRETCHES = 200
LEAST_STRETCH = 4
"""Snapshots. Each child surveys the route anew, which takes as long as one to three of them."""
_ESSENTIAL = ("max_paths", "step_m", "bandwidth_hz", "bs_rows", "bs_columns")

SoundingName = Annotated[Name, Field(json_schema_extra={"format": "dataset:channels,responses"})]


def _mark_essential(schema: dict[str, Any]) -> None:
    for name in _ESSENTIAL:
        schema["properties"][name]["essential"] = True


class Sounding(PatternFields, ExtractionOptions):
    dataset: SoundingName = Field(description="Channels with a subcarrier axis, or impulse responses.")
    calibration: SoundingName | None = Field(
        None,
        description="The sounder's back-to-back response, as a dataset of the same kind with one antenna or "
        "all. Its samples are averaged.",
    )

    def sounder(self, dataset: Dataset, inputs: Submission | JobContext) -> "Sounder":
        from chanest.extraction.sounder import Sounder

        measured = Measurements(**self.patterns(inputs), calibration=self._calibration(inputs, dataset))
        is_thinned = any(each["part"] == "antennas" for each in dataset.info.get("left_out", ()))
        is_unplaced = is_thinned and "kept_antennas" not in dataset.info  # as older uploads are
        if (
            is_unplaced
            and dataset.shape[1] > 2
            and not (self.bs_positions_m or self.bs_columns or self.bs_pattern)
        ):
            raise InvalidInputError(
                f"Some antennas of {dataset.name!r} were dropped at upload, so the rest may have gaps. Give "
                "bs_positions_m, or bs_rows and bs_columns if they are evenly spaced.",
                fields=["bs_positions_m", "bs_rows", "bs_columns"],
            )
        if dataset.kind == "channels":
            return Sounder.of(dataset.shape, "channels", dataset.geometry, self, measured)
        geometry = Geometry.from_fields(dataset.info, dataset.shape[1]) if "array" in dataset.info else None
        options = self.model_copy(
            update={"bandwidth_hz": self.bandwidth_hz or dataset.info.get("bandwidth_hz")}
        )
        return Sounder.of(dataset.shape, "responses", geometry, options, measured)

    def _calibration(self, inputs: Submission | JobContext, dataset: Dataset) -> Array | None:
        if not self.calibration:
            return None
        values = small_dataset(inputs, self.calibration, dataset.kind)[1].mean(axis=0)
        return np.asarray(values.mean(axis=1) if values.ndim == 3 else values)

    def extractor(self, job: JobContext) -> "RouteExtractor":
        from chanest.extraction.route import RouteExtractor

        sounder = self.sounder(job.dataset(self.dataset), job)
        return RouteExtractor(job.data(self.dataset), sounder, self, lambda: job.progress(0))


@job_kind
class ExtractPathsSpec(Sounding, JobSpec):
    """Find each snapshot's paths in measured frequency or impulse responses, with SAGE.

    It writes `snapshots.csv`, with each snapshot's paths, explained power and dense multipath, and two
    figures. A long route is cut into up to 200 child jobs. Every snapshot is extracted on its own, so the
    cuts change nothing.
    """

    model_config = ConfigDict(json_schema_extra=_mark_essential)

    kind: Literal["extract-paths"] = "extract-paths"
    name: Name = Field(description="The paths dataset to make.")
    description: Description = Field("", description="A note that is kept with the dataset.")
    shown_snapshot: int | None = Field(
        None, ge=0, description="The snapshot that the figure shows. Left out, it is the middle one."
    )

    def check(self, submission: Submission) -> None:
        dataset = submission.dataset(self.dataset, "channels", "responses")
        self.sounder(dataset, submission)
        if (self.shown_snapshot or 0) >= dataset.shape[0]:
            raise InvalidInputError(
                f"shown_snapshot must be from 0 to {dataset.shape[0] - 1:,}.", fields=["shown_snapshot"]
            )
        submission.new_dataset(self.name, "paths")

    def run(self, job: JobContext) -> dict[str, Any]:
        import pandas as pd

        from chanest.extraction.snapshot_rows import summarise
        from chanest.extraction.spectra import Spectra
        from chanest.figures.extraction import save_extraction_figures
        from chanest.formats.csv_writer import write_csv
        from chanest.formats.paths import describe_paths

        shape = job.dataset(self.dataset).shape
        children = job.children(self._stretches(shape))
        extractor, rows = self.extractor(job), []
        stretches = (
            (_outputs(job, child) for child in children)
            if children
            else [extractor.stretch(range(shape[0]), progress_within(job.progress, 0, 0.9), job.checkpoint)]
        )
        info: dict[str, Any] = {"made_from": self.dataset}
        with job.create_dataset(self.name, "paths", info=info, description=self.description) as writer:
            for paths, own_rows in stretches:
                renumber(paths, own_rows, job.dataset(self.dataset), self.step_m)
                writer.append(paths)
                rows.append(own_rows)
            snapshots = pd.DataFrame(np.concatenate(rows))
            empty = int((snapshots["paths"] == 0).sum())
            info |= describe_paths(paths) | {
                "rows": writer.rows,
                "snapshots": shape[0] - empty,
                "padding_rows": empty,
            }
        shown, sounder = (
            shape[0] // 2 if self.shown_snapshot is None else self.shown_snapshot,
            extractor.sage.sounder,
        )
        spectra = Spectra.of(sounder, extractor.snapshot(shown, lambda: job.progress(0.9)), shown)
        write_csv(snapshots, job.artifacts / "snapshots.csv")
        save_extraction_figures(spectra, snapshots, job.artifacts)
        return {
            "dataset": self.name,
            **summarise(np.concatenate(rows), paths.dtype.names or (), sounder, self.max_paths),
        }

    def _stretches(self, shape: list[int]) -> list["ExtractStretchSpec"]:
        """None for a route that one job does quickly."""
        wanted = max(math.prod(shape) / STRETCH_ENTRIES, shape[0] / STRETCH_SNAPSHOTS)
        count = min(math.ceil(wanted), math.ceil(shape[0] / LEAST_STRETCH), MAX_STRETCHES)
        fields = self.model_dump(include=set(Sounding.model_fields), exclude_unset=True)
        return [
            ExtractStretchSpec(**fields, start=shape[0] * part // count, stop=shape[0] * (part + 1) // count)
            for part in range(count if count > 1 else 0)
        ]


def _outputs(job: JobContext, child: Job) -> tuple[PathSet, Array]:
    if child.state != "succeeded":
        raise InvalidInputError(child.error or f"Job {child.id}, a stretch of the route, was cancelled.")
    with job.child_artifact(child, "stretch.npz") as file, np.load(file) as arrays:
        return arrays["paths"], arrays["snapshots"]


@job_kind
class ExtractStretchSpec(Sounding, JobSpec):
    """The snapshots from `start` up to `stop` of an extract-paths job."""

    child_only: ClassVar[bool] = True
    kind: Literal["extract-stretch"] = "extract-stretch"
    start: int
    stop: int

    def run(self, job: JobContext) -> dict[str, Any]:
        numbers = range(self.start, self.stop)
        paths, snapshots = self.extractor(job).stretch(numbers, job.progress, job.checkpoint)
        np.savez(job.artifacts / "stretch.npz", paths=paths, snapshots=snapshots)
        return {"snapshots": len(snapshots), "paths": int(snapshots["paths"].sum())}
