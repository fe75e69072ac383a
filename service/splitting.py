"""One upload of channels as two datasets: one to train on, and one to test on."""

from pathlib import Path
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.indices import as_ranges, from_ranges
from chanest.formats.npy_writer import NpyWriter
from chanest.metrics import energy
from chanest.threads import row_blocks
from chanest.types import Channels
from models_store.names import is_name

_BLOCK_ENTRIES = 2**20


def name_of_test_part(name: str) -> str:
    if not is_name(f"{name}-test"):
        raise InvalidInputError("The name leaves no room for the ending -test. Choose a shorter one.")
    return f"{name}-test"


def split(
    name: str, npy: Path, info: dict[str, Any], test_share: float
) -> dict[str, tuple[Path, dict[str, Any]]]:
    """The file and info of the training part, then those of the last `test_share` of the samples.

    The cut is contiguous: neighbours on a route are nearly copies, so a random split would flatter a model.
    """
    channels = np.load(npy, mmap_mode="r")
    cut = len(channels) - round(test_share * len(channels))
    if not 0 < cut < len(channels):
        raise InvalidInputError(
            f"test_share {test_share:g} of {len(channels):,} samples leaves one part empty. Choose another.",
            fields=["test_share"],
        )

    def part(file: str, own: slice, **links: str) -> tuple[Path, dict[str, Any]]:
        path, rows = npy.with_name(file), channels[own]
        if "sample_numbers" in info:
            links["sample_numbers"] = as_ranges(from_ranges(info["sample_numbers"])[own])
        return path, info | {"shape": list(rows.shape), "mean_power": _write(rows, path)} | links

    test_name = name_of_test_part(name)
    return {
        name: part("training.npy", slice(cut), test_dataset=test_name),
        test_name: part("test.npy", slice(cut, None), training_dataset=name),
    }


def _write(channels: Channels, path: Path) -> float:
    """Returns the mean power per entry."""
    total = 0.0
    with NpyWriter(path) as writer:
        for rows in row_blocks(len(channels), max(_BLOCK_ENTRIES // channels[0].size, 1)):
            writer.append(channels[rows])
            total += energy(channels[rows])
    return total / channels.size
