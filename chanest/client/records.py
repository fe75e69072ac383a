"""What a server says of its datasets, models and jobs. Further fields of its JSON are attributes too."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Record(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Dataset(Record):
    """A stored dataset.

    For channels it has the geometry's fields too, and `shape` starts with the samples.
    """

    name: str
    kind: str
    shape: tuple[int, ...]
    description: str
    created_at: datetime


class ModelVersion(Record):
    """A version of a model, which `ref` names, as in site@3.

    A fitted one has its held-out NMSE in `report`.
    """

    ref: str
    name: str
    version: int
    kind: str
    aliases: list[str]
    dataset: str | None
    test_dataset: str | None = None
    description: str
    created_at: datetime
    report: dict[str, Any]


class Job(Record):
    """A job as it was when it was fetched. `progress` runs from 0 to 1, and `result` is set on success."""

    id: str
    kind: str
    state: JobState
    progress: float
    result: dict[str, Any] | None
    error: str | None
    artifacts: list[str]
    spec: dict[str, Any]
    created_at: datetime

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")
