"""What runs in a slot's child process: one job after another, on one connection to the store."""

from functools import cache

from models_store.errors import DATABASE_ERRORS, StorageUnavailableError
from models_store.settings import Settings
from models_store.store import Store
from worker.logs import configure_logging
from worker.registry import job_kinds
from worker.runner import run_attempt

job_kinds()  # imports the science while the process still waits for its first job


@cache
def _store() -> Store:
    settings = Settings()
    configure_logging(settings.log_level)
    return Store(settings)


def why_not_ready() -> str | None:
    try:
        _store()
    except (StorageUnavailableError, *DATABASE_ERRORS) as error:
        return str(error)
    return None


def run(job_id: str, attempt: int) -> None:
    run_attempt(_store(), job_id, attempt)
