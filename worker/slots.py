"""A worker's places for jobs, which hold each job to its limits of time and memory.

The broker fills the regular slots in order. While all of them are taken by long jobs, a spare slot takes
queued jobs straight from the database, and gives back those that prove long too. The children of one
job share a clock, so a long job is no shorter for being cut into many.
"""

import logging
import queue
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from chanest import machine
from chanest.child import Child, ChildLostError
from models_store.errors import DATABASE_ERRORS, LeaseLostError
from models_store.store import Store
from models_store.tables import Job
from worker.causes import LESS_MEMORY
from worker.logs import log_fields

SPARE_AFTER_S = 3
START_S = 120
"""How long a new process may take to answer."""
_READY, _RUN = "worker.job_process:why_not_ready", "worker.job_process:run"

log = logging.getLogger(__name__)

Excess = Callable[[float, int], str | None]
"""Given a job's seconds so far and its memory, why it must stop, if it must."""
Record = Callable[[Job, str], None]
"""Writes down that a job was stopped, and why."""


class Slot:
    """One job at a time, in a process that is replaced when it dies, freezes or is stopped."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._process: Child | None = None
        self._has_answered = False
        self._started_at: float | None = None
        self.parent_id: str | None = None
        """Of its present or latest job."""

    @property
    def busy_seconds(self) -> float:
        """Those of its job, and of that one's siblings before it."""
        return 0 if (started := self._started_at) is None else time.monotonic() - started

    @property
    def memory_bytes(self) -> int:
        return process.memory_bytes() if (process := self._process) else 0

    def open(self) -> Child:
        if not self._process:
            self._process, self._has_answered = Child("chanest-job", preload="worker.job_process"), False
        return self._process

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.close()

    def run(self, claim: Callable[[], Job | None], excess: Excess, stop: Record) -> bool:
        """Run the job that `claim` gives, if any. `stop` records that it went over a limit."""
        process = self._answering_process()  # before the claim, so that a dead one costs the job no attempt
        if process is None or (job := claim()) is None:
            return False
        with self._clock_running(job):
            if cause := excess(self.busy_seconds, 0):  # its siblings have used up the time
                _record(job, stop, cause)
            else:
                self._watch(process, job, excess, stop)
        return True

    @contextmanager
    def _clock_running(self, job: Job) -> Iterator[None]:
        leases, earlier_s = self._store.leases, 0.0
        with suppress(*DATABASE_ERRORS):
            earlier_s = leases.child_seconds(job.parent_id) if job.parent_id else 0
        self.parent_id, self._started_at = job.parent_id, time.monotonic() - earlier_s
        try:
            yield
        finally:
            own_s, self._started_at = self.busy_seconds - earlier_s, None
            if job.parent_id:
                with suppress(*DATABASE_ERRORS):
                    leases.add_child_seconds(job.parent_id, own_s)

    def _watch(self, process: Child, job: Job, excess: Excess, stop: Record) -> None:
        kills = machine.out_of_memory_kills()
        try:
            for _ in process.steps(_RUN, job.id, job.attempt, silence_s=self._store.settings.lease_seconds):
                if cause := excess(self.busy_seconds, process.memory_bytes()):
                    self._end(job, stop, cause)
                    break
        except ChildLostError as loss:
            if machine.out_of_memory_kills() > kills:
                self._end(job, stop, f"The job ran out of memory, and the system killed it. {LESS_MEMORY}")
            else:
                self._end(job, self._store.leases.retry, str(loss))

    def _answering_process(self) -> Child | None:
        for _ in range(2):
            process = self.open()
            try:
                fault = process.call(
                    _READY, silence_s=self._store.settings.lease_seconds if self._has_answered else START_S
                )
            except ChildLostError as loss:
                fault = str(loss)
            if not fault:
                self._has_answered = True
                return process
            log.warning("A job process is not ready, so it is replaced: %s", fault)
            self.close()
        return None

    def _end(self, job: Job, record: Record, cause: str) -> None:
        self.close()
        _record(job, record, cause)


def _record(job: Job, record: Record, cause: str) -> None:
    with log_fields(job_id=job.id, attempt=job.attempt):
        log.warning("Stopped: %s", cause)
    with suppress(LeaseLostError, *DATABASE_ERRORS):  # if this is not recorded, the lease lapses
        record(job, cause)


class Slots:
    def __init__(self, store: Store, worker: str) -> None:
        self._settings, self._leases, self._worker = store.settings, store.leases, worker
        self._regular = [Slot(store) for _ in range(store.settings.worker_concurrency)]
        self._spare = Slot(store)
        self._free: queue.SimpleQueue[Slot] = queue.SimpleQueue()
        for slot in self._regular:
            slot.open()
            self._free.put(slot)

    def run(self, job_id: str) -> None:
        slot = self._free.get()
        try:
            slot.run(partial(self._leases.claim, job_id, self._worker), self._over_limits, self._leases.fail)
        finally:
            self._free.put(slot)

    def run_short_job(self) -> bool:
        """Run one job in the spare slot, if that is needed."""
        if min(slot.busy_seconds for slot in self._regular) < SPARE_AFTER_S:
            self._spare.close()
            return False
        if not (self._settings.short_job_seconds and self._next_short()):
            return False
        return self._spare.run(
            self._claim_short, self._not_short, lambda job, _: self._leases.requeue_as_long(job)
        )

    def close(self) -> None:
        for slot in (*self._regular, self._spare):
            slot.close()

    def _next_short(self) -> str | None:
        return self._leases.next_short([slot.parent_id for slot in self._regular if slot.parent_id])

    def _claim_short(self) -> Job | None:
        job_id = self._next_short()
        return self._leases.claim(job_id, self._worker) if job_id else None

    def _over_limits(self, seconds: float, memory_bytes: int) -> str | None:
        if seconds > (limit := self._settings.job_seconds):
            return f"The job ran for over {limit:,g} s. Split it up, or raise CHANEST_JOB_SECONDS."
        if memory_bytes > (limit := self._settings.job_memory_bytes):
            return (
                f"The job ran out of memory: it took over {limit / 2**20:,.0f} MiB "
                f"(CHANEST_JOB_MEMORY_BYTES). {LESS_MEMORY}"
            )
        return None

    def _not_short(self, seconds: float, memory_bytes: int) -> str | None:
        together = memory_bytes + sum(slot.memory_bytes for slot in self._regular)
        if seconds > self._settings.short_job_seconds or self._over_limits(seconds, together):
            return "The job is too large to run beside another, so it waits for its turn."
        return None
