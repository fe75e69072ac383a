"""A worker's main process: Celery, the reconciler, and an orderly end."""

import logging
import os
import signal
import socket
import sys
import threading
import time
import warnings
from pathlib import Path
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning

from models_store.settings import Settings
from models_store.tables import new_id
from worker.logs import configure_logging
from worker.periodic import run_periodically
from worker.reconciler import start_reconciler
from worker.tasks import connections

log = logging.getLogger("worker.main")


def run_worker(health_file: Path | None = None) -> int:
    """Work until SIGTERM or Ctrl-C. Settings come from the environment, which the job processes inherit."""
    settings = Settings()
    configure_logging(settings.log_level)
    os.environ["PYTHONSAFEPATH"] = "1"  # keeps the current folder off the job processes' import path
    warnings.filterwarnings("ignore", category=SecurityWarning)  # advises a --uid option that is not offered
    if os.name == "posix":
        os.nice(10)  # estimates stay quick during a fit
    store, broker = connections()
    name = f"{new_id()[:8]}@{socket.gethostname()}"
    stop = threading.Event()

    def hand_back_jobs() -> None:
        store.leases.hand_back(name)

    def drain(**_: Any) -> None:
        """A running job may finish within the grace period. After that it goes back into the queue."""
        timer = threading.Timer(settings.drain_seconds, run_periodically, (hand_back_jobs, 0.5, stop))
        timer.daemon = True
        timer.start()

    def report_health() -> None:
        store.models.change_count()
        broker.is_empty()
        if health_file:
            health_file.touch()

    signals.worker_shutting_down.connect(drain)
    if health_file:
        run_periodically(report_health, 5, stop)
    start_reconciler(store, broker, stop)
    log.info("Worker %s is starting", name)
    worker = broker.app.Worker(
        hostname=name,
        concurrency=settings.worker_concurrency,
        pool="prefork" if os.name == "posix" else "solo",
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    stop.set()
    return int(worker.exitcode or 0)


def _stop_with_parent() -> None:
    """The supervisor holds the other end of standard input, so it closes however that process ends."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(Settings().drain_seconds + 5)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    sys.exit(run_worker())
