"""The database's tables. Times are Unix seconds on the database's own clock."""

import uuid
from typing import Any, ClassVar, Literal, TypeAlias, TypedDict

from sqlalchemy import JSON, Double, ForeignKey, MetaData, Text, UniqueConstraint, false
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship
from sqlalchemy.sql.functions import FunctionElement

from chanest.geometry import ArrayLayout, Geometry

DatasetKind: TypeAlias = Literal["channels", "paths", "responses", "slots", "pattern"]
JobState: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ACTIVE_STATES = ("queued", "running")


class StoredFile(TypedDict):
    key: str
    sha256: str
    size: int


class Now(FunctionElement[float]):
    """The database's clock, so that leases hold between machines whose clocks differ."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS DOUBLE PRECISION)"


def new_id() -> str:
    return uuid.uuid4().hex


_JSON = JSON(none_as_null=True)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        str: Text,
        float: Double,
        DatasetKind: Text,
        JobState: Text,
        StoredFile: _JSON,
        list[int]: _JSON,
        dict[str, Any]: _JSON,
        dict[str, str]: _JSON,
        dict[str, StoredFile]: _JSON,
    }
    __mapper_args__: dict[str, Any] = {"eager_defaults": True}  # noqa: RUF012


class Installation(Base):
    """The installation's own state, in a single row."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(primary_key=True)
    """Names this database's folder among the artifacts, so that installations can share a bucket."""
    storage_mark: Mapped[str | None]
    """The key of a file that only this database's storage has."""
    model_changes: Mapped[int]
    """Rises with every change to versions or aliases. API processes poll it."""


class LooseFile(Base):
    """A file that no dataset, model or ended job holds. Once it has expired, it is removed."""

    __tablename__ = "loose_files"

    key: Mapped[str] = mapped_column(primary_key=True)
    expires_at: Mapped[float]


class SignIn(Base):
    """A browser that is signed in. Its cookie holds this id, signed with the key."""

    __tablename__ = "sign_ins"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    expires_at: Mapped[float]


class Dataset(Base):
    """One .npy file. A row without a file reserves the name for the job that is making it."""

    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    name: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[DatasetKind]
    description: Mapped[str] = mapped_column(default="")
    file: Mapped[StoredFile] = mapped_column(nullable=True)
    shape: Mapped[list[int]] = mapped_column(default=list)
    info: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """What was understood of the data. For channels it holds the fields of `channel_fields`."""
    job_id: Mapped[str | None]
    created_at: Mapped[float] = mapped_column(default=Now())

    @property
    def geometry(self) -> Geometry:
        """The dataset's geometry, which only channels and slots have."""
        return Geometry.from_fields(self.info, antennas=self.shape[1])

    @property
    def layout(self) -> ArrayLayout:
        return self.geometry.layout


class ModelName(Base):
    """Outlives the model's versions, so that a number is never given to a second one."""

    __tablename__ = "model_names"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_version: Mapped[int]


class ModelVersion(Base):
    __tablename__ = "model_versions"
    __table_args__ = (UniqueConstraint("name", "version"),)

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    name: Mapped[str]
    version: Mapped[int]
    kind: Mapped[str]
    description: Mapped[str]
    file: Mapped[StoredFile]
    info: Mapped[dict[str, Any]]
    """The model's own `describe()`."""
    report: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The result of the job that fitted it."""
    dataset_name: Mapped[str] = mapped_column(default="")
    dataset_sha256: Mapped[str] = mapped_column(default="")
    job_id: Mapped[str] = mapped_column(default="")
    """This, the dataset and the report are empty if the model was uploaded."""
    created_at: Mapped[float] = mapped_column(default=Now())
    aliases: Mapped[list["Alias"]] = relationship(lazy="selectin", order_by="Alias.alias", viewonly=True)

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"

    def was_trained_on(self, dataset: Dataset) -> bool:
        """By content, so a second upload of the training file counts."""
        return self.dataset_sha256 == dataset.file["sha256"]


class Alias(Base):
    __tablename__ = "aliases"

    name: Mapped[str] = mapped_column(primary_key=True)
    alias: Mapped[str] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(ForeignKey("model_versions.id"), index=True)


class Job(Base):
    """A running job without a lease is a parent that waits for its children."""

    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    kind: Mapped[str]
    spec: Mapped[dict[str, Any]]
    dataset_ids: Mapped[dict[str, str]] = mapped_column(default=dict)
    model_ids: Mapped[dict[str, str]] = mapped_column(default=dict)
    """The version that each of the spec's model references meant at submission."""
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    parent_id: Mapped[str | None] = mapped_column(index=True)
    position: Mapped[int] = mapped_column(default=0)
    """The job's index among its parent's children."""

    state: Mapped[JobState] = mapped_column(default="queued", index=True)
    progress: Mapped[float] = mapped_column(default=0.0)
    result: Mapped[dict[str, Any] | None]
    error: Mapped[str | None]
    artifacts: Mapped[dict[str, StoredFile]] = mapped_column(default=dict)
    checkpoint: Mapped[StoredFile | None]

    attempt: Mapped[int] = mapped_column(default=0)
    """Rises with every claim. A worker's writes count only while this is still its number."""
    lost_attempts: Mapped[int] = mapped_column(default=0)
    is_long: Mapped[bool] = mapped_column(server_default=false())
    """Whether the job has proved too long to run beside another job."""
    child_seconds: Mapped[float] = mapped_column(server_default="0")
    """For how long its children have run so far, all together."""
    worker: Mapped[str | None]
    lease_ends_at: Mapped[float | None]
    published_at: Mapped[float | None] = mapped_column(default=Now())

    created_at: Mapped[float] = mapped_column(default=Now(), index=True)
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]


class Hold(Base):
    """An unfinished job's need of a dataset or a model version. The foreign key blocks its deletion."""

    __tablename__ = "holds"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    job_id: Mapped[str] = mapped_column(index=True)
    dataset_id: Mapped[str | None] = mapped_column(ForeignKey("datasets.id"), index=True)
    version_id: Mapped[str | None] = mapped_column(ForeignKey("model_versions.id"), index=True)
