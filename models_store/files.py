"""Artifact files, each written once and checked whenever it is read.

A file is removed only if the database lists it as *loose*, which means that no record holds it. A file is
loose from before it is stored until a record adopts it, and again once that record is deleted. A file that
the database does not know is never touched, since it may belong to a copy of the database, or to a newer
state of it.
"""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, delete, select, update
from sqlalchemy.orm import Session

from models_store.database import Database
from models_store.errors import DATABASE_ERRORS, DamagedFileError, StorageUnavailableError
from models_store.marks import require_mark
from models_store.storage import Storage
from models_store.tables import Job, LooseFile, Now, StoredFile

ADOPTION_SECONDS = 3600
"""Far longer than any upload or job takes from storing a file to recording it."""

log = logging.getLogger(__name__)


class Files:
    def __init__(self, database: Database, storage: Storage, mark: str) -> None:
        self._database = database
        self._storage = storage
        self._mark = mark

    def put(self, source: Path, key: str, adoption_seconds: float = ADOPTION_SECONDS) -> StoredFile:
        """Store a local file, which may be moved away. It is removed unless a record adopts it in time."""
        stored = StoredFile(key=key, sha256=_sha256(source), size=source.stat().st_size)
        require_mark(self._storage, self._mark)
        expiry = {"expires_at": Now() + adoption_seconds}
        with self._database.transaction() as session:
            loose = self._database.upsert(LooseFile).values(key=key, **expiry)
            session.execute(loose.on_conflict_do_update(index_elements=["key"], set_=expiry))
        self._storage.put(source, key)
        return stored

    @contextmanager
    def local(self, stored: StoredFile, what: str) -> Iterator[Path]:
        """A local path with exactly the recorded content. `what` names the file in errors."""
        with self._storage.local(stored["key"]) as path:
            try:
                fault = None if _sha256(path) == stored["sha256"] else "damaged"
            except FileNotFoundError:
                require_mark(self._storage, self._mark)  # a missing bucket or disk has lost no file
                fault = "missing"
            if fault:
                raise DamagedFileError(
                    f"The stored file of {what} is {fault}. "
                    "Restore it from a backup, or delete it and make it again."
                )
            yield path

    def discard(self, files: Iterable[StoredFile]) -> None:
        """Remove those of `files` that are loose. What fails now is left to `remove_expired`."""
        try:
            for file in files:
                self._remove(file["key"], LooseFile.key == file["key"])
        except (OSError, StorageUnavailableError, *DATABASE_ERRORS) as error:
            log.warning("Could not remove an abandoned file yet: %s", error.__cause__ or error)

    def remove_expired(self, or_within_s: float = 0) -> None:
        """Remove the files that deletions, void attempts and interrupted uploads left behind."""
        is_expired = LooseFile.expires_at <= Now() + or_within_s
        with self._database.transaction() as session:
            keys = set(session.scalars(select(LooseFile.key).where(is_expired)))
            checkpoints = session.scalars(select(Job.checkpoint).where(Job.checkpoint.is_not(None)))
            keys -= {file["key"] for file in checkpoints if file}  # these stay loose while they are in use
        for key in keys:
            if self._remove(key, (LooseFile.key == key) & is_expired):
                log.info("Removed the abandoned file %s", key)

    def _remove(self, key: str, which: ColumnElement[bool]) -> bool:
        with self._database.transaction() as session:  # from here on, no record can adopt it
            if not session.scalar(
                update(LooseFile).where(which).values(expires_at=0).returning(LooseFile.key)
            ):
                return False
        require_mark(self._storage, self._mark)
        self._storage.remove(key)
        with self._database.transaction() as session:
            session.execute(delete(LooseFile).where(LooseFile.key == key))
        return True


def adopt(transaction: Session | Connection, files: Iterable[StoredFile]) -> None:
    """Keep `files`, which the same transaction records."""
    for file in files:
        in_time = delete(LooseFile).where(LooseFile.key == file["key"], LooseFile.expires_at > Now())
        if transaction.scalar(in_time.returning(LooseFile.key)) is None:
            raise StorageUnavailableError(
                "Storing the files took so long that they were given up. Try again."
            )


def abandon(session: Session, files: Iterable[StoredFile]) -> None:
    """Give up `files`, whose records the same transaction deletes."""
    session.add_all(LooseFile(key=file["key"], expires_at=0) for file in files)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
