"""Simulates channels with the IMT-2020 model."""

import zlib
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ConfigDict, Field, model_validator

from chanest.formats.csv_writer import write_csv
from chanest.simulation.config import SimulationConfig
from chanest.simulation.presets import DEFAULT_PRESET, PRESETS
from chanest.simulation.sizes import require_within
from chanest.types import Progress, progress_within
from models_store.names import Description, Name
from models_store.tables import DatasetKind
from worker.context import JobContext
from worker.job_kind import JobSpec, PathsName, job_kind
from worker.submission import Submission

if TYPE_CHECKING:
    PresetName = str
else:
    PresetName = Literal[tuple(PRESETS)]

_ESSENTIAL = ("preset", "count", "subcarriers", "symbols")


def _leave_defaults_to_the_preset(schema: dict[str, Any]) -> None:
    for name in (*SimulationConfig.model_fields, "seed"):
        del schema["properties"][name]["default"]
    schema["properties"]["seed"]["description"] += " Left out, it follows from the name."
    for name in _ESSENTIAL:
        schema["properties"][name]["essential"] = True


@job_kind
class SimulateSpec(SimulationConfig, JobSpec):
    """Simulate channels with the IMT-2020 model. A field that is left out has the preset's value."""

    model_config = ConfigDict(json_schema_extra=_leave_defaults_to_the_preset)

    kind: Literal["simulate"] = "simulate"
    name: Name = Field(
        description="The channels dataset to make. Any paths and impulse responses become NAME-paths and "
        "NAME-responses."
    )
    preset: PresetName = Field(
        DEFAULT_PRESET, description="The set-up to start from. `chanest presets` lists them."
    )
    description: Description = Field("", description="A note that is kept with the datasets.")
    compare_with: list[PathsName] = Field(
        [],
        max_length=8,
        description="Path sets to compare a route with, by how much their mean delay and angles vary.",
    )

    @model_validator(mode="before")
    @classmethod
    def _start_from_the_preset(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        preset = PRESETS.get(str(fields.get("preset", DEFAULT_PRESET)).lower())
        return preset.overridden(fields) if preset else fields

    @property
    def seed_in_use(self) -> int:
        """With one default for all, a test set would repeat the first channels of its training set."""
        return self.seed if "seed" in self.model_fields_set else zlib.crc32(self.name.encode())

    @property
    def outputs(self) -> dict[DatasetKind, str]:
        names: dict[DatasetKind, str] = {"channels": self.name}
        if self.paths_per_cluster:
            names["paths"] = f"{self.name}-paths"
        if self.response_antennas:
            names["responses"] = f"{self.name}-responses"
        return names

    def check(self, submission: Submission) -> None:
        require_within(submission.limits, self)
        self.check_comparison(len(self.compare_with))
        for name in self.compare_with:
            submission.dataset(name, "paths")
        for kind, name in self.outputs.items():
            submission.new_dataset(name, kind)

    def run(self, job: JobContext) -> dict[str, Any]:
        result = self._write_datasets(job, progress_within(job.progress, 0, 0.7 if self.is_route else 1))
        if self.is_route:
            result["standard_deviations"] = self._study_route(job, progress_within(job.progress, 0.7, 0.95))
        return result

    def _write_datasets(self, job: JobContext, progress: Progress) -> dict[str, Any]:
        from chanest.formats.paths import describe_paths
        from chanest.simulation.simulator import simulate
        from chanest.simulation.tally import Tally

        tally = Tally(self)
        info: dict[DatasetKind, dict[str, Any]] = {kind: {"preset": self.preset} for kind in self.outputs}
        with ExitStack() as stack:
            writers = {
                kind: stack.enter_context(
                    job.create_dataset(name, kind, self.geometry, info[kind], self.description)
                )
                for kind, name in self.outputs.items()
            }
            for piece in stack.enter_context(closing(simulate(self, self.seed_in_use))):
                for kind, writer in writers.items():
                    writer.append(getattr(piece, kind))
                tally.add(piece)
                progress(tally.snapshots / self.count)
            info["channels"]["mean_power"] = tally.mean_power
            if piece.paths is not None:
                info["paths"] |= describe_paths(piece.paths) | {
                    "rows": writers["paths"].rows,
                    "snapshots": self.count,
                }
            info.get("responses", {}).update(bandwidth_hz=self.tap_rate_hz)
            if self.response_antennas == self.layout.antennas > 1:
                info["responses"] |= self.geometry.to_fields()
        return {
            "dataset": self.name,
            **{f"{kind}_dataset": name for kind, name in self.outputs.items() if kind != "channels"},
            "shape": [self.count, *self.channel_shape],
            "array": str(self.layout),
            "mean_power": tally.mean_power,
            "seed": self.seed_in_use,
            "snapshots_by_state": dict(tally.states),
            "warnings": tally.warnings,
        }

    def _study_route(self, job: JobContext, progress: Progress) -> list[dict[str, Any]]:
        from chanest.figures.simulated_route import save_route_figure
        from chanest.simulation.route_study import study_route

        others = {name: job.data(name) for name in self.compare_with}
        study = study_route(self, self.seed_in_use, others, progress)
        save_route_figure(study, job.artifacts)
        write_csv(study.deviations, job.artifacts / "standard-deviations.csv")
        return study.deviations
