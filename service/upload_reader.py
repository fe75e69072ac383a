"""Turns an uploaded file into a dataset's array, in this process or in one of its own.

A parser can take thirty times a file's size in memory, and keep every other thread waiting while it does. A
process of its own stalls nothing, and can be weighed and killed.
"""

import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chanest.child import ChildLostError
from chanest.errors import LimitExceededError
from chanest.formats.containers.stored import damaged, new_reader
from chanest.limits import Limits

if TYPE_CHECKING:
    from chanest.estimation.cost import Cost

Info = dict[str, Any]

_SLOWEST_BYTES_PER_S = 2**20
"""Reading may take a second for each so many bytes, beyond `max_work_seconds`."""


def read_file(kind: str, fields: dict[str, Any], source: Path, target: Path, limits: Limits) -> Info:
    """Write the array to `target`, and return the dataset's info. `fields` are the reader's keywords."""
    from chanest.formats.channels import import_channels
    from chanest.formats.paths import import_paths
    from chanest.formats.patterns import import_pattern
    from chanest.formats.responses import import_responses
    from chanest.formats.slots import import_slots
    from chanest.model_check import check_model_file

    if kind == "model":
        return check_model_file(source, limits)
    if kind == "pattern":
        return import_pattern(source, target, limits=limits)
    if kind == "responses":
        return import_responses(source, target, limits=limits, **fields)
    if kind == "paths":
        return import_paths(source, target, limits=limits, **fields)
    from models_store.datasets import channel_fields

    imported = (import_slots if kind == "slots" else import_channels)(source, target, limits=limits, **fields)
    return imported.summary | channel_fields(imported.geometry, imported.summary["shape"])


def read_file_apart(
    kind: str, fields: dict[str, Any], source: Path, target: Path, limits: Limits
) -> Generator["Cost", None, Info]:
    """`read_file` in a process whose memory is yielded many times a second. Closing this kills it."""
    from chanest.estimation.cost import Cost  # which the reader's own process should not wait for

    deadline = time.monotonic() + limits.max_work_seconds + source.stat().st_size / _SLOWEST_BYTES_PER_S
    with closing(new_reader()) as reader:
        steps = reader.steps(f"{__name__}:_read", kind, fields, str(source), str(target), limits.to_json())
        try:
            while time.monotonic() < deadline:
                next(steps)
                yield Cost(reader.memory_bytes())
        except StopIteration as end:
            return dict(end.value)
        except ChildLostError:
            raise damaged(
                "its reader crashed, or needed far more time or memory than the file explains"
            ) from None
    raise LimitExceededError(
        "Reading the file takes too long. Save it as .npy, or raise CHANEST_MAX_WORK_SECONDS."
    )


def _read(kind: str, fields: dict[str, Any], source: str, target: str, limits: dict[str, int]) -> Info:
    return read_file(kind, fields, Path(source), Path(target), Limits(**limits))
