"""A worker's main process: Celery, the slots for jobs, the reconciler, and an orderly end."""

import logging
import os
import signal
import socket
import sys
import threading
import time
import warnings
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil
from celery import signals
from celery.exceptions import SecurityWarning

from models_store.settings import Settings
from models_store.store import Store
from models_store.tables import new_id
from worker.broker import TASK, Broker
from worker.logs import configure_logging
from worker.periodic import run_periodically
from worker.reconciler import publish_due, start_reconciler
from worker.slots import Slots

log = logging.getLogger("worker.main")


def run_worker(health_file: Path | None = None) -> int:
    """Work until SIGTERM or Ctrl-C. Settings come from the environment, which the job processes inherit."""
    settings = Settings()
    configure_logging(settings.log_level)
    warnings.filterwarnings("ignore", category=SecurityWarning)  # advises a --uid option that is not offered
    if os.name == "posix":
        os.nice(10)  # estimates stay quick during a fit
    name = f"{new_id()[:8]}@{socket.gethostname()}"
    with closing(Store(settings)) as store, closing(Slots(store, name)) as slots:
        log.info("Worker %s is starting", name)
        return _work(name, store, Broker(settings), slots, health_file)


def _work(name: str, store: Store, broker: Broker, slots: Slots, health_file: Path | None) -> int:
    draining, stop = threading.Event(), threading.Event()

    def run_job(job_id: str) -> None:
        slots.run(job_id)
        publish_due(store, broker)

    def run_short_jobs() -> None:
        while not draining.is_set() and slots.run_short_job():
            publish_due(store, broker)

    def hand_back_jobs() -> None:
        store.leases.hand_back(name)

    def drain(**_: Any) -> None:
        """A running job may finish within the grace period. After that it goes back into the queue."""
        draining.set()
        timer = threading.Timer(store.settings.drain_seconds, run_periodically, (hand_back_jobs, 0.5, stop))
        timer.daemon = True
        timer.start()

    def report_health() -> None:
        store.models.change_count()
        broker.is_empty()
        if health_file:
            health_file.touch()

    broker.app.task(run_job, name=TASK, shared=False)
    signals.worker_shutting_down.connect(drain)
    signals.worker_ready.connect(_keep_awake)
    signals.setup_logging.connect(_keep_logging)
    if health_file:
        run_periodically(report_health, 5, stop)
    start_reconciler(store, broker, stop)
    spare = run_periodically(run_short_jobs, 0.5, draining)
    worker = broker.app.Worker(
        hostname=name,
        concurrency=store.settings.worker_concurrency,
        pool="threads",  # each only watches a slot's process
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    draining.set()
    spare.join(store.settings.drain_seconds + 2)
    stop.set()
    return int(worker.exitcode or 0)


def _keep_awake(sender: Any, **_: Any) -> None:
    """Celery's event loop asks for the next job only when it wakes, which a job's end does not make it."""
    sender.timer.call_repeatedly(0.05, lambda: None)


def _keep_logging(**_: Any) -> None:
    """With any receiver of its signal, Celery leaves the logging as it is."""


def _stop_with(supervisor_id: int) -> None:
    """Polls, since on Windows a thread that waits on a pipe from the supervisor would hang the others."""
    with suppress(psutil.NoSuchProcess):
        supervisor = psutil.Process(supervisor_id)
        while supervisor.is_running() and supervisor.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(Settings().drain_seconds + 5)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_stop_with, args=(int(sys.argv[1]),), daemon=True).start()
    sys.exit(run_worker())
