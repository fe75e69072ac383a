"""What the benchmarks share: reference data, timing and tables."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CACHE = Path(__file__).resolve().parents[1] / ".bench_cache"
"""Keeps the peers' slow fits. Their times hold for this machine only."""


class MissingReferenceError(Exception):
    """The benchmark needs data that are not here, and is skipped."""


def shared_file(name: str) -> Path:
    if not (DATA / name).exists():
        raise MissingReferenceError(f"../shared/data/{name} is not beside this checkout")
    return DATA / name


class Seconds(NamedTuple):
    wall: float
    cpu: float
    """The CPU time of all threads, which is reliable on a busy machine too."""


def seconds_of(work: Callable[[], object], cpu_clock: Callable[[], float] = time.process_time) -> Seconds:
    wall, cpu = time.perf_counter(), cpu_clock()
    work()
    return Seconds(time.perf_counter() - wall, cpu_clock() - cpu)


def medians(runs: Iterable[Seconds]) -> Seconds:
    return Seconds(*map(statistics.median, zip(*runs, strict=True)))


def median_seconds(works: Sequence[Callable[[], object]], repeats: int) -> list[Seconds]:
    """The median time of each of `works` once it is warm. They take turns, so that all meet the same load."""
    rounds = [[seconds_of(work) for work in works] for _ in range(1 + repeats)]
    return [medians(runs) for runs in zip(*rounds[1:], strict=True)]


def median_wall(work: Callable[[], object], repeats: int = 3) -> float:
    return median_seconds([work], repeats)[0].wall


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, ready for the docs."""
    print(f"\n### {title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)
