"""Lists of antennas or subcarriers as users write them: 0,29-35, from 0 and with both ends of a range."""

from collections.abc import Iterable

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.containers.stored import shown
from chanest.index_lists import entry_indices, list_entries
from chanest.types import Indices


def kept_indices(axis: str, count: int, keep: str | None, drop: str | None) -> Indices:
    """The indices that keep_<axis>s and drop_<axis>s leave of the file's `count`, in the file's order."""
    is_kept = _listed(keep, f"keep_{axis}s", count) if keep else np.ones(count, bool)
    if drop:
        is_kept &= ~_listed(drop, f"drop_{axis}s", count)
    if not is_kept.any():
        raise InvalidInputError(f"drop_{axis}s leaves no {axis}. List fewer.", fields=[f"drop_{axis}s"])
    return np.flatnonzero(is_kept)


def as_ranges(indices: Iterable[int]) -> str:
    """Write ascending indices as a text such as 0,29-35."""
    values = np.fromiter(indices, int)
    runs = np.split(values, np.flatnonzero(np.diff(values) != 1) + 1) if len(values) else []
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def from_ranges(text: str) -> Indices:
    """The inverse of `as_ranges`."""
    ends = [[int(end) for end in each.split("-")] for each in text.split(",")]
    return np.concatenate([np.arange(each[0], each[-1] + 1) for each in ends])


def _listed(text: str, field: str, count: int) -> np.typing.NDArray[np.bool_]:
    is_listed = np.zeros(count, bool)
    for word in list_entries(text):
        indices = entry_indices(word)
        if not indices or indices.stop > count:
            raise InvalidInputError(
                f"{field} has {shown(word)}, but takes numbers from 0 to {count - 1:,}, and ranges with "
                "both ends, such as 0,3-5 or 0:2:6.",
                fields=[field],
            )
        is_listed[indices] = True
    return is_listed
