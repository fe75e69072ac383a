"""The JSON that the API gives for datasets, models and jobs."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Generic, Self, TypeVar

from fastapi import Depends, Path, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from models_store.database import Page
from models_store.links import Links
from models_store.tables import Dataset, DatasetKind, Job, JobState, ModelVersion
from service.openapi import inline_schema

Item = TypeVar("Item")
Row = TypeVar("Row")

_DEMO: Any = {"demo": {"value": "demo"}}
NameInPath = Annotated[str, Path(openapi_examples=_DEMO)]
RefInPath = Annotated[
    str, Path(description="`name` (its newest version), `name@3` or `name@alias`.", openapi_examples=_DEMO)
]
Deleted = Annotated[
    list[str],
    Field(
        description="The datasets, models and jobs named here that are gone, even if others took the name."
    ),
]


class Listing(BaseModel, Generic[Item]):
    items: list[Item]
    total: int
    next: str | None = Field(description="The address of the next page, if there is one.")


class _Paging:
    def __init__(
        self,
        request: Request,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    ) -> None:
        self.limit = limit
        self.offset = offset
        self._url = request.url

    def listing(self, page: Page[Row], view: Callable[[Row], Item]) -> Listing[Item]:
        end = self.offset + self.limit
        following = self._url.include_query_params(offset=end)
        link = f"{following.path}?{following.query}" if end < page.total else None
        return Listing(items=[view(row) for row in page.items], total=page.total, next=link)


Paging = Annotated[_Paging, Depends()]


class LeftOutPart(BaseModel):
    part: str = Field(description="Such as rows, columns, samples or antennas.")
    count: int
    which: str = Field(description="The first few.")
    reason: str


class _DatasetFacts(BaseModel):
    """What a dataset may also have, by its kind and its origin."""

    left_out: list[LeftOutPart] = Field(description="What of an uploaded file was not stored.")
    variable: str | None = Field(description="The file's array or sheet that was read.")
    axes: str = Field(description="Of the uploaded file.")
    stored_axes: str = Field(description="Of `shape`, for channels.")
    mean_power: float = Field(description="Per entry.")
    array: str = Field(description="Rows x columns, with the rows of all panels together.")
    antenna_indices: list[int] = Field(
        description="If some are missing: which of the array's each antenna is."
    )
    subcarrier_indices: list[int] = Field(
        description="Unless they simply rise: each one's place in the band."
    )
    sample_numbers: str = Field(
        description="If a sounding lost samples: the file's numbers of the rest, from 0."
    )
    carrier_hz: float | None
    subcarrier_spacing_hz: float | None
    symbol_interval_s: float | None
    bandwidth_hz: float = Field(description="Of impulse responses: the rate of their taps.")
    snapshots: int = Field(description="Of a path set.")
    used_columns: list[dict[str, str]] = Field(
        description="Of uploaded paths: each `column`, and its `read_as`."
    )


def _with_facts(schema: dict[str, Any]) -> None:
    schema["properties"] |= inline_schema(_DatasetFacts)["properties"]


class DatasetView(BaseModel):
    """The fields that are not required say what was understood of the data. There may be more of them."""

    model_config = ConfigDict(extra="allow", json_schema_extra=_with_facts)

    name: str
    kind: DatasetKind
    description: str
    shape: list[int]
    size_bytes: int
    sha256: str
    job: str | None = Field(description="The job that made it, unless it was uploaded.")
    deleted: Deleted
    created_at: datetime

    @classmethod
    def of(cls, dataset: Dataset, links: Links) -> Self:
        columns = {
            name: getattr(dataset, name) for name in ("name", "kind", "description", "shape", "created_at")
        }
        file = {"size_bytes": dataset.file["size"], "sha256": dataset.file["sha256"], "job": dataset.job_id}
        lost = links.lost_halves(dataset)
        info = {name: value for name, value in dataset.info.items() if name not in lost}
        return cls.model_validate(info | columns | file | {"deleted": links.deleted(dataset)})


class ModelView(BaseModel):
    """Further fields describe the model, such as its antennas and components."""

    model_config = ConfigDict(extra="allow")

    ref: str
    name: str
    version: int
    kind: str
    description: str
    aliases: list[str]
    other_aliases: dict[str, int] = Field(description="Those of the model's other versions, with the number.")
    dataset: str
    test_dataset: str | None = Field(description="The stored channels that were kept apart for its test.")
    job: str
    deleted: Deleted
    report: dict[str, Any] = Field(description="The result of the job that fitted it.")
    created_at: datetime

    @classmethod
    def of(cls, version: ModelVersion, links: Links) -> Self:
        names = ("ref", "name", "version", "kind", "description", "report", "created_at")
        related = {
            "aliases": [row.alias for row in version.aliases],
            "other_aliases": links.other_aliases(version),
            "dataset": version.dataset_name,
            "test_dataset": links.test_dataset(version),
            "job": version.job_id,
            "deleted": links.deleted(version),
        }
        return cls.model_validate(version.info | {name: getattr(version, name) for name in names} | related)


class JobView(BaseModel):
    id: str
    kind: str
    state: JobState
    progress: float
    result: dict[str, Any] | None
    error: str | None
    artifacts: list[str] = Field(description="Files under /v1/jobs/{id}/artifacts/.")
    spec: dict[str, Any]
    parent_id: str | None
    deleted: Deleted
    attempt: int = Field(description="How often a worker has started it.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @classmethod
    def of(cls, job: Job, links: Links) -> Self:
        columns = {name: getattr(job, name) for name in cls.model_fields if name != "deleted"}
        return cls.model_validate(columns | {"artifacts": list(job.artifacts), "deleted": links.deleted(job)})
