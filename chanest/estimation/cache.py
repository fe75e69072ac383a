"""A cache of prepared filters that stays within a memory bound."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Value = TypeVar("Value", bound=Sized)


class BoundedCache:
    """Drops the least recently used values once they take more than `max_bytes`. Thread-safe."""

    ENTRY_BYTES = 4096
    """Charged for each value's Python objects, so that tiny values cannot pile up."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.nbytes = 0
        self._values: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, build: Callable[[], Value]) -> Value:
        """The value under `key`. `build` runs outside the lock, so that it holds up no other request."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                cached: Value = self._values[key][0]
                return cached
        value = build()
        size = value.nbytes + self.ENTRY_BYTES
        with self._lock:
            if key not in self._values and size <= self.max_bytes:
                self._values[key] = value, size
                self.nbytes += size
                while self.nbytes > self.max_bytes:
                    self.nbytes -= self._values.popitem(last=False)[1][1]
        return value
