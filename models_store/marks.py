"""A file in the artifact storage that the database names, which shows that the two belong together."""

from sqlalchemy import Connection, select, update

from models_store.errors import StorageUnavailableError
from models_store.inventory import recorded_files
from models_store.scratch import Scratch
from models_store.storage import Storage
from models_store.tables import Installation, new_id

MARKS = "marks/"


def checked_mark(connection: Connection, storage: Storage, scratch: Scratch) -> str:
    """The key of the storage's mark. A database without a mark accepts a storage that holds its files."""
    if mark := connection.scalars(select(Installation.storage_mark)).one():
        require_mark(storage, mark)
        return mark
    recorded = [file["key"] for _, file in recorded_files(connection)]
    if recorded and not any(map(storage.has, recorded)):
        raise _other_storage()
    return new_mark(connection, storage, scratch)


def new_mark(connection: Connection, storage: Storage, scratch: Scratch) -> str:
    """Write a new mark, which ties the database to this storage and no other."""
    mark = MARKS + new_id()
    with scratch.folder() as folder:
        (folder / "mark").write_text("A chanest database knows its storage by this file. Keep it.\n")
        storage.put(folder / "mark", mark)
    connection.execute(update(Installation).values(storage_mark=mark))
    return mark


def require_mark(storage: Storage, mark: str) -> None:
    if not storage.has(mark):
        raise _other_storage()


def _other_storage() -> StorageUnavailableError:
    return StorageUnavailableError(
        "The artifact storage is missing, or is not the one that this database uses. Check that its bucket "
        "or disk is there, and give every process the same CHANEST_ARTIFACT_URL. To change to this storage "
        "on purpose, stop the service and run `chanest check --adopt-storage`."
    )
