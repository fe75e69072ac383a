"""One upload of channels as two datasets: one to train on, and one to test on."""

from pathlib import Path
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.estimation.metrics import energy
from chanest.estimation.threads import row_blocks
from chanest.formats.npy_writer import NpyWriter
from chanest.types import Channels
from models_store.names import is_name
from models_store.store import Store
from models_store.tables import Dataset

_BLOCK_ENTRIES = 2**20


def add_split(
    store: Store, name: str, npy: Path, info: dict[str, Any], description: str, test_share: float
) -> Dataset:
    """Store the last `test_share` of the samples as `name`-test, and return the rest, stored as `name`.

    The split is contiguous: neighbours on a route are nearly copies, so a random one would flatter a model.
    """
    test_name = f"{name}-test"
    if not is_name(test_name):
        raise InvalidInputError("The name leaves no room for the ending -test. Choose a shorter one.")
    store.datasets.require_unused(test_name)
    channels = np.load(npy, mmap_mode="r")
    cut = len(channels) - round(test_share * len(channels))
    if not 0 < cut < len(channels):
        raise InvalidInputError(
            f"test_share {test_share:g} of {len(channels):,} samples leaves one part empty. Choose another."
        )

    def add(part_name: str, part: Channels, **links: str) -> Dataset:
        path = npy.with_name("part.npy")
        summary = {"shape": list(part.shape), "mean_power": _write(part, path)}
        return store.datasets.add(part_name, "channels", path, info | summary | links, description)

    add(test_name, channels[cut:], training_dataset=name)
    try:
        return add(name, channels[:cut], test_dataset=test_name)
    except BaseException:
        store.datasets.delete(test_name)
        raise


def _write(channels: Channels, path: Path) -> float:
    """Returns the mean power per entry."""
    total = 0.0
    with NpyWriter(path) as writer:
        for rows in row_blocks(len(channels), max(_BLOCK_ENTRIES // channels[0].size, 1)):
            writer.append(channels[rows])
            total += energy(channels[rows])
    return total / channels.size
