"""Work on several threads whose results are consumed in order, a few at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from chanest.threads import CORES, single_threaded_blas

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 8
"""Each thread holds a piece or two in memory, and more threads would only wait for the one that writes."""


class Pipeline:
    def __init__(self, pool: ThreadPoolExecutor, threads: int) -> None:
        self._pool, self._threads = pool, threads

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Like `map`. It runs ahead of its consumer by no more than one item for each thread."""
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self._pool.submit(work, item))
            if len(pending) > self._threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def pipeline(threads: int | None = None) -> Iterator[Pipeline]:
    """By default with a thread for each core."""
    threads = threads or min(CORES, _MOST_THREADS)
    # glibc gives freed memory back at once, until it has seen one large block freed. Without this line each
    # piece faults its pages in anew, which takes a third of the time.
    np.empty(30 * 2**20, np.uint8)
    pool = ThreadPoolExecutor(threads, "simulate")
    with single_threaded_blas():
        try:
            yield Pipeline(pool, threads)
        finally:
            pool.shutdown(cancel_futures=True)
