"""Turns a path set into channels."""

import math
from contextlib import closing
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ConfigDict, Field

from chanest.errors import InvalidInputError
from chanest.keywords import checked
from chanest.simulation.path_config import PathChannelConfig, PathChannelSettings, reading
from chanest.simulation.sizes import require_channels_within
from models_store.names import Description, Name
from worker.context import JobContext
from worker.job_kind import JobSpec, PathsName, job_kind
from worker.patterns import PatternFields
from worker.submission import Submission

if TYPE_CHECKING:
    from chanest.simulation.from_paths import PathChannels

_ESSENTIAL = (
    "bs_rows",
    "bs_columns",
    "bs_bearing_deg",
    "subcarriers",
    "symbols",
    "draws_per_snapshot",
    "test_share",
)


def _mark_essential(schema: dict[str, Any]) -> None:
    for name in _ESSENTIAL:
        schema["properties"][name]["essential"] = True


@job_kind
class PathChannelsSpec(PatternFields, PathChannelSettings, JobSpec):
    """Turn measured or ray-traced paths into channels for any array and band, to train on a digital twin."""

    model_config = ConfigDict(json_schema_extra=_mark_essential)

    kind: Literal["path-channels"] = "path-channels"
    dataset: PathsName = Field(description="The path set.")
    name: Name = Field(description="The channels dataset to make.")
    description: Description = Field("", description="A note that is kept with the dataset.")
    test_share: float = Field(
        0, ge=0, lt=1, description="The share of snapshots, from the end, to keep apart as NAME-test."
    )

    def check(self, submission: Submission) -> None:
        info = submission.dataset(self.dataset, "paths").info
        config = self._config(submission)
        reading(config, tuple(field.replace("_deg", "_rad") for field in info["fields"]))
        require_channels_within(submission.limits, config, info["snapshots"] * self.draws_per_snapshot)
        for name in self._parts(info["snapshots"]):
            submission.new_dataset(name, "channels")

    def _config(self, inputs: Submission | JobContext) -> PathChannelConfig:
        return checked(
            PathChannelConfig,
            self.model_dump(include=set(PathChannelSettings.model_fields)) | self.patterns(inputs),
        )

    def _parts(self, snapshots: int) -> dict[str, range]:
        """The channels of each dataset. All draws of a snapshot go to the same one."""
        end = snapshots * self.draws_per_snapshot
        if not self.test_share:
            return {self.name: range(end)}
        cut = end - round(self.test_share * snapshots) * self.draws_per_snapshot
        if not 0 < cut < end:
            raise InvalidInputError(
                f"test_share {self.test_share:g} of {snapshots:,} snapshots leaves one part empty.",
                fields=["test_share"],
            )
        return {self.name: range(cut), f"{self.name}-test": range(cut, end)}

    def run(self, job: JobContext) -> dict[str, Any]:
        from chanest.simulation.from_paths import PathChannels

        source = PathChannels(job.data(self.dataset), config := self._config(job), self.seed)
        parts, test_name = self._parts(len(source.snapshots)), f"{self.name}-test"
        link = {"test_dataset": test_name} if self.test_share else {}
        mean_power = self._write(job, source, self.name, parts[self.name], link)
        if self.test_share:
            self._write(job, source, test_name, parts[test_name], {"training_dataset": self.name})
        return {
            "dataset": self.name,
            **link,
            "shape": [len(parts[self.name]), *config.channel_shape],
            "array": str(config.layout),
            "mean_power": mean_power,
            "snapshots": len(source.snapshots),
            "phases": "random" if source.reading.random_phases else "given",
            "notes": source.reading.notes,
        }

    def _write(
        self, job: JobContext, source: "PathChannels", name: str, part: range, link: dict[str, str]
    ) -> float:
        """Returns the mean power per entry."""
        from chanest.metrics import energy

        total_energy = 0.0
        info: dict[str, Any] = {"made_from": self.dataset, **link}
        with (
            job.create_dataset(name, "channels", source.config.geometry, info, self.description) as writer,
            closing(source.pieces(part)) as pieces,
        ):
            for piece in pieces:
                writer.append(piece)
                total_energy += energy(piece)
                job.progress((part.start + writer.rows) / len(source))
            mean_power = info["mean_power"] = total_energy / (
                len(part) * math.prod(source.config.channel_shape)
            )
        return mean_power
