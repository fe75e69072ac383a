"""Everything that chanest keeps, behind one object."""

from collections.abc import Iterator

from sqlalchemy import Connection, select

from models_store.database import Database, migrate
from models_store.datasets import Datasets
from models_store.files import Files, StoredFile
from models_store.jobs import Jobs
from models_store.leases import Leases
from models_store.models import Models
from models_store.scratch import Scratch
from models_store.settings import Settings
from models_store.tables import Dataset, Installation, Job, ModelVersion

ORPHAN_AGE_S = 3600
"""Far longer than any upload or job takes from storing a file to recording it."""


class Store:
    """Opening it creates or migrates the database."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings)
        with self.database.schema_change() as connection:
            migrate(connection)
            self.files = open_files(settings, connection)
        self.scratch = self.files.scratch
        self.datasets = Datasets(self.database, self.files)
        self.models = Models(self.database, self.files)
        self.jobs = Jobs(self.database, self.files, settings.max_queued_jobs)
        self.leases = Leases(self.database, self.models, settings.lease_seconds)

    def close(self) -> None:
        self.database.engine.dispose()

    def remove_orphans(self, older_than_s: float = ORPHAN_AGE_S) -> None:
        """Remove the files that void attempts and interrupted uploads left behind."""
        old_keys = self.files.keys_older_than(older_than_s)
        with self.database.snapshot() as connection:
            recorded = {file["key"] for file in recorded_files(connection)}
            recorded |= {file["key"] for file in connection.scalars(select(Job.checkpoint)) if file}
        self.files.discard(old_keys - recorded)


def open_files(settings: Settings, connection: Connection) -> Files:
    url = settings.artifact_url or str(settings.data_dir / "artifacts")
    return Files(
        url, connection.scalars(select(Installation.id)).one(), Scratch(settings.data_dir / "scratch")
    )


def recorded_files(connection: Connection) -> Iterator[StoredFile]:
    """The files of all datasets, models and ended jobs."""
    yield from connection.scalars(select(Dataset.file).where(Dataset.file.is_not(None)))
    yield from connection.scalars(select(ModelVersion.file))
    for artifacts in connection.scalars(select(Job.artifacts)):
        yield from artifacts.values()
