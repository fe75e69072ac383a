"""The thread that keeps a running job's lease, reports its progress and hears of its cancelling."""

import contextvars
import logging
import threading
from typing import Self

from models_store.errors import DATABASE_ERRORS, LeaseLostError
from models_store.store import Store
from models_store.tables import Job

log = logging.getLogger(__name__)


class Heartbeat:
    def __init__(self, store: Store, job: Job) -> None:
        self._store = store
        self._job = job
        self._share = job.progress
        self._lease_lost = False
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=contextvars.copy_context().run, args=(self._beat,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def progress(self, share: float) -> None:
        """The job's `Progress`, which is where it stops once its lease is lost."""
        if self._lease_lost:
            raise LeaseLostError
        self._share = max(self._share, min(float(share), 0.99))

    def _beat(self) -> None:
        while not self._stop.wait(min(0.5, self._store.settings.lease_seconds / 4)):
            try:
                self._store.leases.renew(self._job, self._share)
            except LeaseLostError:
                self._lease_lost = True
                return
            except DATABASE_ERRORS as error:
                log.warning("Could not renew the lease: %s", error.__cause__ or error)
