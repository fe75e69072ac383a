"""Telling that a job has run out of memory, before the kernel's killer acts or after."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

ADVICE = "Use fewer samples, antennas or components, or give the worker more memory."


@contextmanager
def memory_limit(limit_bytes: int, report: Callable[[str], None]) -> Iterator[None]:
    """While inside, going over the limit is reported and ends this process, which Celery then replaces."""
    stop = threading.Event()

    def watch() -> None:
        process = psutil.Process()
        while not stop.wait(0.1):
            usage = process.memory_info()
            if usage.rss - getattr(usage, "shared", 0) > limit_bytes:  # mapped datasets can be paged out
                try:
                    report(
                        f"The job ran out of memory: it took over {limit_bytes / 2**20:,.0f} MiB "
                        f"(CHANEST_JOB_MEMORY_BYTES). {ADVICE}"
                    )
                finally:
                    os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def kernel_oom_kills() -> int:
    """How many processes Linux has killed for lack of memory since it booted; 0 on other systems."""
    counters = Path("/proc/vmstat")
    lines = counters.read_text().splitlines() if counters.exists() else []
    return sum(int(line.split()[1]) for line in lines if line.startswith("oom_kill "))
