"""Spreads work over the cores, with BLAS held to one thread in each."""

import contextvars
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads the BLAS that numba calls, so that it is limited too)
from threadpoolctl import OpenBLASController, ThreadpoolController

from chanest import machine

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = machine.cores()

_STOP: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("stop", default=None)


class StoppedError(Exception):
    """Nobody waits for the result any more."""


@contextmanager
def stoppable(stop: threading.Event) -> Iterator[None]:
    """Once `stop` is set, every `parallel_map` inside raises StoppedError before its next item."""
    token = _STOP.set(stop)
    try:
        yield
    finally:
        _STOP.reset(token)


_ALONE: contextvars.ContextVar[bool] = contextvars.ContextVar("alone", default=False)
_TURN = threading.RLock()


@contextmanager
def alone() -> Iterator[None]:
    """One thread at a time is inside, and its `parallel_map` uses no other."""
    with _TURN, single_threaded_blas():
        token = _ALONE.set(True)
        try:
            yield
        finally:
            _ALONE.reset(token)


def raise_if_stopped() -> None:
    if (stop := _STOP.get()) and stop.is_set():
        raise StoppedError


@cache
def _blas_libraries(per_thread: bool) -> list[Any]:
    """Those that keep a number of threads for each calling thread, or those with one for the process."""
    return [
        library
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if per_thread
        == (library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp")
    ]


def _set_threads(counts: Sequence[tuple[Any, int]]) -> list[tuple[Any, int]]:
    """Returns each library with its former count."""
    former = [(library, library.num_threads) for library, _ in counts]
    # threadpoolctl silently ignores every thread but the first that set OpenBLAS, until it is told to forget.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, threads in counts:
        library.set_num_threads(threads)
    OpenBLASController.clear_controlling_thread()
    return former


class _BlasLimit:
    """Holds BLAS to one thread in the whole process, from the first caller's entry to the last's exit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: list[int] = []
        """A thread's id for each time that it is inside."""
        self._original: list[tuple[Any, int]] = []
        if hasattr(os, "register_at_fork"):  # a fork waits until no thread is changing the counts
            os.register_at_fork(
                before=self._lock.acquire,
                after_in_parent=self._lock.release,
                after_in_child=self._forget_other_threads,
            )

    @contextmanager
    def __call__(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._lock:
            if not self._holders:
                self._original = _set_threads([(library, 1) for library in _blas_libraries(False)])
            self._holders.append(thread)
            own = _blas_libraries(True) and _set_threads([(library, 1) for library in _blas_libraries(True)])
        try:
            yield
        finally:
            with self._lock:
                self._holders.remove(thread)
                if restored := own + ([] if self._holders else self._original):
                    _set_threads(restored)

    def _forget_other_threads(self) -> None:
        """After a fork, forget the threads that held the limit, since the child does not have them."""
        was_held = bool(self._holders)
        self._holders = [thread for thread in self._holders if thread == threading.get_ident()]
        self._lock.release()
        if was_held and not self._holders:
            _set_threads(self._original)


single_threaded_blas = _BlasLimit()


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max(CORES - 1, 1), thread_name_prefix="chanest")


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[work(item) for item in items]`, on every core.

    The caller works too, and waits only for threads that have begun. So calls may nest, and a small
    request never queues behind a large one.
    """
    if len(items) == 1:
        raise_if_stopped()
        with single_threaded_blas():
            return [work(items[0])]
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))
    lock = threading.Lock()
    failed = threading.Event()

    @single_threaded_blas()
    def drain() -> None:
        while not failed.is_set():
            with lock:
                index = next(pending, None)
            if index is None:
                return
            try:
                raise_if_stopped()
                results[index] = work(items[index])
            except BaseException:
                failed.set()
                raise

    pool, helpers = _pool(os.getpid()), range(0 if _ALONE.get() else min(CORES, len(items)) - 1)
    others = [pool.submit(contextvars.copy_context().run, drain) for _ in helpers]
    try:
        drain()
    finally:
        errors = [other.exception() for other in others if not other.cancel()]
    for error in errors:
        if error is not None:
            raise error
    return results


def row_blocks(rows: int, block_rows: int) -> list[slice]:
    """Slices of at most `block_rows` that cover `rows`."""
    return [slice(start, min(start + block_rows, rows)) for start in range(0, rows, block_rows)]
