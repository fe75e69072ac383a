"""Compares a store's records with its files. Safe while the service runs."""

import re
from dataclasses import dataclass, field

from sqlalchemy import select

from models_store.errors import DamagedFileError
from models_store.inventory import recorded_files
from models_store.marks import MARKS
from models_store.store import Store
from models_store.tables import Job, LooseFile, StoredFile

_CHECKPOINT = re.compile(r"jobs/[0-9a-f]{32}-\d+-([0-9a-f]{8}-checkpoint|checkpoint-[0-9a-f]{32})\.npz")


@dataclass(frozen=True)
class Findings:
    """What is wrong with a store.

    Attributes:
        files: How many the records name.
        lost: The datasets, models and artifacts whose file is missing or damaged.
        strays: The size of each file that the database does not know, by key.
        spare: The size of each checkpoint that no job uses. These are harmless, and do not count as a fault.
    """

    files: int
    lost: list[str]
    strays: dict[str, int]
    spare: dict[str, int] = field(default_factory=dict)


def check(store: Store) -> Findings:
    sizes = store.storage.sizes()  # first, since the database knows of a file before it is there
    with store.database.snapshot() as connection:
        recorded = list(recorded_files(connection))
        known = {*connection.scalars(select(LooseFile.key)), *(file["key"] for _, file in recorded)}
        known |= {file["key"] for file in connection.scalars(select(Job.checkpoint)) if file}
    unknown = [key for key in sorted(sizes.keys() - known) if not key.startswith(MARKS)]
    unreadable = [file["key"] for _, file in recorded if not _is_sound(store, file)]
    # Whatever was deleted meanwhile is neither lost nor a stray.
    with store.database.snapshot() as connection:
        lost = [what for what, file in recorded_files(connection) if file["key"] in unreadable]
    strays = {key: sizes[key] for key in unknown if store.storage.has(key)}
    spare = {key: strays.pop(key) for key in list(strays) if _CHECKPOINT.fullmatch(key)}
    return Findings(len(recorded), lost, strays, spare)


def _is_sound(store: Store, file: StoredFile) -> bool:
    try:
        with store.files.local(file, file["key"]):
            return True
    except DamagedFileError:
        return False
