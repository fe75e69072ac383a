"""Keeps what was costly to prepare, within a bound on memory."""

import os
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Protocol, TypeVar, cast

import cachetools


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Value = TypeVar("Value", bound=Sized)

ENTRY_BYTES = 4096
"""Charged for each value's Python objects, so that tiny values cannot pile up."""


class Cache:
    """Drops the least recently used values once they take more than `max_bytes`. Thread-safe."""

    def __init__(self, max_bytes: int) -> None:
        self.values: cachetools.LRUCache[Hashable, Sized]
        self.values = cachetools.LRUCache(max_bytes, lambda value: value.nbytes + ENTRY_BYTES)
        self._renew_lock()
        _CACHES.add(self)

    def get(self, key: Hashable, build: Callable[[], Value]) -> Value:
        """The value under `key`, which `build` makes if it is not there."""
        return cast(Value, self._get(key, build))

    def _renew_lock(self) -> None:
        self._built = threading.Condition()
        once = cachetools.cached(self.values, lambda key, _: key, condition=self._built)
        self._get = once(lambda _, build: build())


_CACHES: weakref.WeakSet[Cache] = weakref.WeakSet()


def _forget_other_threads() -> None:
    """A forked child must not wait for values that its parent's other threads were building or storing."""
    for cache in _CACHES:
        if not cache._built.acquire(blocking=False):
            cache.values = cachetools.LRUCache(cache.values.maxsize, cache.values.getsizeof)
        cache._renew_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


class Holder:
    """Keeps a value from `cache` while the holder lives, even one that is too large for the cache."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._held: dict[Hashable, Sized] = {}

    def get(self, key: Hashable, build: Callable[[], Value]) -> Value:
        if key not in self._held:
            self._held[key] = self._cache.get(key, build)
        return cast(Value, self._held[key])
