"""The channels on which models are tested, and how a model's antennas line up with theirs."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.estimation.fitting.training import POWER_RANGE
from chanest.geometry import ArrayLayout, Geometry
from chanest.metrics import energy
from chanest.threads import row_blocks
from chanest.types import Array, Channels, Indices

DEFAULT_SAMPLES = 10_000
MAX_SAMPLES = 1_000_000
NOTABLE_OVERLAP = 0.01
"""The least share of test samples in the training data that is reported. Quantised data repeat by chance."""
_DEFAULT_ENTRIES = 2**23
_BLOCK_ENTRIES = 2**20
_POWER_GAP_DB = 3


def default_samples(shape: tuple[int, ...]) -> int:
    """10,000 as in the paper, or fewer where each sample is many vectors."""
    return (
        DEFAULT_SAMPLES
        if len(shape) == 2
        else min(DEFAULT_SAMPLES, max(_DEFAULT_ENTRIES // math.prod(shape[1:]), 200))
    )


def random_rows(rows: Indices, count: int, seed: int) -> Indices:
    """`count` of `rows`, in their order. With one seed, a smaller choice is part of every larger one."""
    return np.sort(np.random.default_rng(seed).permutation(rows)[:count])


def usable_rows(channels: Channels) -> Indices:
    """The samples that an upload would keep: those that are finite and not all zero."""
    if channels.size:
        blocks = (channels[part].reshape(-1, channels[0].size) for part in _row_blocks(channels.shape))
        is_usable = np.concatenate([np.isfinite(block).all(axis=1) & block.any(axis=1) for block in blocks])
        if is_usable.any():
            return np.flatnonzero(is_usable)
    raise InvalidInputError("The channels hold nothing to test on: every sample is zero or not finite.")


def first_symbols(slots: Channels) -> Channels:
    """Of each of `slots` (sample, antenna, symbol, subcarrier), the first symbol that is not all zeros.

    Returns:
        (sample, antenna, subcarrier).
    """
    return slots[np.arange(len(slots)), :, slots.any(axis=(1, 3)).argmax(axis=1)]


def require_a_whole_grid(samples: int, layers: int) -> None:
    if samples < layers:
        raise InvalidInputError(
            f"dmrs has {layers} ports, and each takes a test slot of its own, but there are only {samples}.",
            fields=["dmrs.ports"],
        )


def require_an_even_band(subject: str, geometry: Geometry) -> None:
    """Refuse uneven subcarriers for an estimator that was not trained on them, and so takes them for even."""
    if geometry.subcarrier_indices:
        raise InvalidInputError(
            f"{subject} needs evenly spaced subcarriers in rising order, and those of the test channels have "
            "gaps or are in FFT order. Use a model that was fitted to such channels."
        )


def _row_blocks(shape: tuple[int, ...], layers: int = 1) -> list[slice]:
    return row_blocks(shape[0], layers * max(_BLOCK_ENTRIES // (layers * math.prod(shape[1:])), 1))


class Samples:
    """A test set: up to `count` of the `rows` (by default all) of `channels`, drawn at random.

    Where several `layers` share a grid, the set and each of its blocks hold whole grids.

    Attributes:
        geometry: The channels' array and spacings.
        layout: How they list their antennas.
        rows: The ascending indices of the samples that were drawn, (sample,).
        shape: Of the test set, (sample, antenna[[, symbol], subcarrier]).
        power: Its mean power per entry.
    """

    def __init__(
        self,
        channels: Channels,
        geometry: Geometry,
        count: int | None = None,
        seed: int = 0,
        rows: Indices | None = None,
        layers: int = 1,
    ) -> None:
        self._channels, self._layers = channels, layers
        self.geometry, self.layout = geometry, geometry.layout
        rows = np.arange(len(channels)) if rows is None else rows
        count = min(count or default_samples(channels.shape), len(rows))
        require_a_whole_grid(count, layers)
        self.rows = random_rows(rows, count - count % layers, seed)
        self.shape = (len(self.rows), *channels.shape[1:])
        self.power = sum(energy(block) for block in self.blocks()) / max(math.prod(self.shape), 1)
        if not 1 / POWER_RANGE < self.power < POWER_RANGE:
            raise InvalidInputError(
                f"The test channels' mean power is {self.power:.3g}, beyond what can be computed with. "
                f"Scale them to between {1 / POWER_RANGE:g} and {POWER_RANGE:g}."
            )

    def blocks(self) -> Iterator[Channels]:
        """The channels, in blocks of a few megabytes."""
        for part in _row_blocks(self.shape, self._layers):
            yield np.asarray(self._channels[self.rows[part]])

    def share_within(self, others: Channels, layout: ArrayLayout, rows: Indices | None = None) -> float:
        """The share of these samples that are also `rows` of `others`, in any precision or antenna order."""
        if others.shape[1:] != self.shape[1:]:
            return 0.0
        order = antenna_order(layout, self.layout)
        own = np.concatenate([_fingerprints(block.take(order, axis=1)) for block in self.blocks()])
        theirs = np.concatenate([_fingerprints(others[part]) for part in _row_blocks(others.shape)])
        return float(np.isin(own, theirs if rows is None else theirs[rows]).mean())


def _fingerprints(channels: Channels) -> Array:
    """A 64-bit hash of each sample's values in single precision, (sample,)."""
    words = np.ascontiguousarray(channels, np.complex64).reshape(len(channels), -1).view(np.uint32)
    multipliers = np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64)
    fingerprints: Array = np.einsum("ni,i->n", words, multipliers)
    return fingerprints


def check_model(subject: str, model: Mapping[str, Any], shape: tuple[int, ...], layout: ArrayLayout) -> None:
    """Refuse a model, given by its `describe()`, that cannot be applied to channels of `shape`.

    `subject` names it at the start of a sentence.
    """
    if "methods" not in model:
        raise InvalidInputError(f"{subject} estimates no channels. Choose a GMM or a CNN.")
    if model["antennas"] != shape[1]:
        raise InvalidInputError(
            f"{subject} has {model['antennas']} antennas, but the dataset has {shape[1]}. "
            "Choose a model of the same array."
        )
    if model["array"] != str(layout) and layout.rows > 1 and not model["array"].startswith("1x"):
        raise InvalidInputError(
            f"{subject} is of a {model['array']} array, but the dataset is of a {layout} array. "
            "Choose a model of the same array, or upload the dataset with the right value of array."
        )
    if not has_seen_channels(model) and len(shape) == 2:
        raise InvalidInputError(
            f"{subject} is wideband, but the dataset has no subcarriers. Choose a narrowband model."
        )
    if (subcarriers := model.get("subcarriers")) and shape[2:][-1:] != (subcarriers,):
        raise InvalidInputError(
            f"{subject} is wideband, with {subcarriers} subcarriers, but the dataset has "
            f"{shape[-1] if len(shape) > 2 else 'none'}. Choose a narrowband model, or one of the same band."
        )


def has_seen_channels(model: Mapping[str, Any]) -> bool:
    """Whether a model was fitted to channels. The generic one and those from received slots were not."""
    return bool(model.get("subcarriers", True))


def antenna_order(model: ArrayLayout, data: ArrayLayout) -> Indices:
    """`h[:, order]` lists the data's antennas as the model does.

    Where one side declared no planar array, nothing is known of its order, and the two are taken to agree.
    """
    if str(model) != str(data):
        return np.arange(data.antennas)
    return data.row_major_indices[np.argsort(model.row_major_indices)]


def overlap_notes(name: str, seen_share: float) -> list[str]:
    """A warning, if what is called `name` was trained on a notable share of its test samples."""
    if seen_share < NOTABLE_OVERLAP:
        return []
    part = "" if seen_share == 1 else f"{seen_share:.0%} of "
    return [f"{name} was trained on {part}the data it is tested on, so its figures are too good."]


def model_notes(name: str, model: Mapping[str, Any], samples: Samples, seen_share: float) -> list[str]:
    """What a reader of this model's figures must know. It was trained on `seen_share` of the samples."""
    notes = overlap_notes(name, seen_share)
    if model["array"] != str(samples.layout):
        notes.append(
            f"The array of {name} is {model['array']}, and that of the test data {samples.layout}. "
            "Their antennas were taken to be in the same order."
        )
    if (
        has_seen_channels(model)
        and abs(gap_db := 10 * math.log10(samples.power / model["power"])) > _POWER_GAP_DB
    ):
        notes.append(
            f"The test data's power is {abs(gap_db):.1f} dB {'above' if gap_db > 0 else 'below'} that of the "
            f"training data of {name}. Its default method adapts to that, but LMMSE and the paper's "
            "plain GMM assume the training power."
        )
    return notes
