"""Turns a path set into channels."""

from contextlib import closing
from typing import Any, Literal

from pydantic import ConfigDict, Field

from chanest.simulation.path_config import PathChannelConfig, reading
from chanest.simulation.sizes import require_channels_within
from models_store.names import Description, Name
from worker.context import JobContext
from worker.job_kind import JobSpec, PathsName, job_kind
from worker.submission import Submission

_ESSENTIAL = ("bs_rows", "bs_columns", "bs_bearing_deg", "subcarriers", "draws_per_snapshot")


def _mark_essential(schema: dict[str, Any]) -> None:
    for name in _ESSENTIAL:
        schema["properties"][name]["essential"] = True


@job_kind
class PathChannelsSpec(PathChannelConfig, JobSpec):
    """Turn measured or ray-traced paths into channels for any array and band, to train on a digital twin."""

    model_config = ConfigDict(json_schema_extra=_mark_essential)

    kind: Literal["path-channels"] = "path-channels"
    dataset: PathsName = Field(description="The path set.")
    name: Name = Field(description="The channels dataset to make.")
    description: Description = Field("", description="A note that is kept with the dataset.")

    def check(self, submission: Submission) -> None:
        info = submission.dataset(self.dataset, "paths").info
        reading(self, tuple(field.replace("_deg", "_rad") for field in info["fields"]))
        require_channels_within(submission.limits, self, info["snapshots"] * self.draws_per_snapshot)
        submission.new_dataset(self.name, "channels")

    def run(self, job: JobContext) -> dict[str, Any]:
        from chanest.estimation.metrics import energy
        from chanest.simulation.from_paths import PathChannels

        source, total_energy = PathChannels(job.data(self.dataset), self, self.seed), 0.0
        info: dict[str, Any] = {"made_from": self.dataset, **self.band}
        with (
            job.create_dataset(self.name, "channels", self.layout, info, self.description) as writer,
            closing(source.pieces()) as pieces,
        ):
            for piece in pieces:
                writer.append(piece)
                total_energy += energy(piece)
                job.progress(writer.rows / len(source))
            info["mean_power"] = total_energy / (len(source) * self.layout.antennas * self.subcarriers)
        return {
            "dataset": self.name,
            "shape": [len(source), *self.channel_shape],
            "array": str(self.layout),
            "mean_power": info["mean_power"],
            "snapshots": len(source.snapshots),
            "phases": "random" if source.reading.random_phases else "given",
            "notes": source.reading.notes,
        }
