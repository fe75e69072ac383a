"""Reading stored datasets for previews and trials, and sending what was made of them.

Opening a stored file checks all of it. So that never happens on the threads that estimate, and what was read
is kept, under the hash of the file's content.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import orjson
from fastapi import Response

from chanest.cache import Cache
from chanest.errors import InvalidInputError
from chanest.previews.pictures import Preview
from chanest.types import Array
from models_store.tables import Dataset
from service.services import Services

BLOCK_ENTRIES = 2**18

_cache = Cache(64 * 2**20)
_readers = threading.BoundedSemaphore(2)


@contextmanager
def opened(services: Services, dataset: Dataset) -> Iterator[Array]:
    with _readers, services.store.files.local(dataset.file, f"the dataset {dataset.name!r}") as path:
        yield np.load(path, mmap_mode="r")


def rows_from(services: Services, dataset: Dataset, row: int, count: int) -> Array:
    """`count` consecutive rows. The first row follows the last."""
    if row >= dataset.shape[0]:
        raise InvalidInputError(
            f"row must be from 0 to {dataset.shape[0] - 1:,} in {dataset.name!r}.", fields=["row"]
        )
    block_rows = min(max(BLOCK_ENTRIES // math.prod(dataset.shape[1:]), 1), dataset.shape[0])
    start = row - row % block_rows

    def read() -> Array:
        with opened(services, dataset) as data:
            return np.array(data[np.arange(start, start + block_rows + count - 1) % len(data)])

    block: Array = _cache.get((dataset.file["sha256"], start, count), read)
    return block[row - start :][:count]


def remembered(key: object, preview: Callable[[], Preview]) -> Response:
    return Response(_cache.get(key, lambda: memoryview(as_json(preview()))), media_type="application/json")


def as_json(preview: Preview) -> bytes:
    return orjson.dumps(preview, option=orjson.OPT_SERIALIZE_NUMPY)
