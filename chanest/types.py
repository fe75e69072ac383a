"""Names for the arrays and callbacks that the whole library passes around."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Reals: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

Channels: TypeAlias = NDArray[np.complexfloating[Any, Any]]
"""(sample, antenna) or (sample, antenna, subcarrier). May be a read-only memory map."""

Progress: TypeAlias = Callable[[float], None]
"""A callback that is told the finished share of a long computation, 0 to 1. It raises to cancel the work."""


def evenly(count: int, most: int) -> Indices:
    """Up to `most` evenly spaced indices below `count`."""
    kept = min(count, most)
    return np.arange(kept) * count // max(kept, 1)


def ignore_progress(share: float) -> None:
    """The `Progress` of a caller who is not watching."""


def progress_within(progress: Progress, start: float, end: float) -> Progress:
    """The `Progress` of one stage, which takes the whole from `start` to `end`."""
    return lambda share: progress(start + (end - start) * share)


def never_falling(progress: Progress) -> Progress:
    """A `Progress` that repeats the highest share so far, so that a stage can call it to be cancelled."""
    highest = 0.0

    def advance(share: float) -> None:
        nonlocal highest
        progress(highest := max(highest, share))

    return advance
