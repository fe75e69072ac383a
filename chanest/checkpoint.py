"""Where a long computation keeps its state, so that a second run can go on from it."""

from collections.abc import Callable, Mapping
from typing import Protocol

from chanest.types import Array


class Checkpoint(Protocol):
    def load(self) -> dict[str, Array] | None:
        """The state last saved by a run with the same inputs, if any."""

    def offer(self, state: Callable[[], Mapping[str, Array]]) -> None:
        """Call this after every step. `state` is evaluated only when a save is due."""


class NoCheckpoint:
    """The `Checkpoint` of a computation that is never resumed."""

    def load(self) -> None:
        return None

    def offer(self, state: Callable[[], Mapping[str, Array]]) -> None:
        pass


NO_CHECKPOINT = NoCheckpoint()
