"""Keeps one worker running beside the API."""

import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Self

from models_store.settings import Settings

log = logging.getLogger(__name__)


class WorkerSupervisor:
    """While entered, restarts the worker whenever it dies. Leaving waits until all its processes are gone."""

    def __init__(self, settings: Settings) -> None:
        self._patience_s = settings.drain_seconds + 5
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="supervisor")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _supervise(self) -> None:
        while True:
            # In a process group of its own, the worker hears of Ctrl-C only from here.
            command = [sys.executable, "-P", "-m", "worker.main", str(os.getpid())]
            with subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                process_group=0 if os.name == "posix" else None,
            ) as process:
                while process.poll() is None and not self._stop.wait(0.2):
                    pass
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(self._patience_s)
                if os.name == "posix":
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)
            if self._stop.wait(1):
                return
            log.warning("The worker ended with status %s, so it is started again", process.returncode)
