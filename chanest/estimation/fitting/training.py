"""A dataset as a fit sees it: at unit power, without copies, and split for validation."""

import copy
import math
from typing import Any, NamedTuple, Self

import numpy as np

from chanest.errors import InvalidInputError
from chanest.geometry import ArrayLayout
from chanest.threads import row_blocks
from chanest.types import Channels, Indices, Mask, Progress, ignore_progress

BLOCK_ENTRIES = 2**21
HELD_OUT_BLOCKS = 5
MAX_HELD_OUT_ENTRIES = 2**18
"""But 512 channels, or fewer if those would hold more values than a fit is ever tested on."""
MAX_TESTED_ENTRIES, MIN_TESTED_CHANNELS = 2**21, 128
POWER_RANGE = 1e60
FADING_SPREAD_DB = 6.0
"""Rayleigh fading spreads the power of one antenna by 5.6 dB. More is path loss, and is taken out."""


class Learned(NamedTuple):
    """Fields of a `Site`, as learned from every row and without the held-out ones, and what was chosen."""

    fields: dict[str, Any]
    without_held_out: dict[str, Any]
    report: dict[str, Any]


def held_out_mask(samples: int, most: int) -> Mask:
    """A fifth of the samples, up to `most`, in contiguous blocks: neighbours on a route are nearly copies."""
    count = min(-(-samples // 5), most) if samples > 1 else 0
    blocks = min(HELD_OUT_BLOCKS, count)
    mask = np.zeros(samples, bool)
    for block in range(blocks):
        size = (count + block) // blocks
        start = (2 * block + 1) * samples // (2 * blocks) - size // 2
        mask[start : start + size] = True
    return mask


class TrainingData:
    """`channels` is (sample, antenna[, subcarrier]), and is only ever read in blocks.

    Rows that are zero or not finite are left out. Copies of an earlier row count toward the power but are
    not fitted: a copy on both sides of the split would reward learning by heart.

    Attributes:
        power: Of the channels, without their noise.
        power_spread: The standard deviation of the rows' powers, relative to that.
        noise_variance: Of the noise in the data, relative to the mean power.
        has_path_loss: Whether the rows' powers differ so much that each is scaled to unit power by itself.
        distinct, copies: The usable rows.
        fitted, held_out: The distinct rows, split. A single row is both.
    """

    def __init__(
        self,
        channels: Channels,
        layout: ArrayLayout,
        noise_variance: float | None = None,
        progress: Progress = ignore_progress,
        may_have_path_loss: bool = True,
    ) -> None:
        self.channels, self.layout = channels.reshape(len(channels), layout.antennas, -1), layout
        self.entries = math.prod(channels.shape[1:])
        self.block_rows = max(BLOCK_ENTRIES // self.entries, 1)
        powers, fingerprints = np.empty(len(channels)), np.empty(len(channels), np.uint64)
        multipliers = np.random.default_rng(0).integers(2**64, size=4 * self.entries, dtype=np.uint64)
        for rows in row_blocks(len(channels), max(self.block_rows // 8, 1)):
            parts = (
                np.ascontiguousarray(channels[rows], np.complex128).reshape(-1, self.entries).view(np.float64)
            )
            powers[rows] = np.einsum("ni,ni->n", parts, parts) / self.entries
            fingerprints[rows] = np.einsum("ni,i->n", parts.view(np.uint32), multipliers)
            progress(rows.stop / len(channels))
        usable = np.flatnonzero(np.isfinite(powers) & (powers > 0))
        if len(usable) == 0:
            raise InvalidInputError("The channels hold nothing to fit: every row is zero or not finite.")
        self.power = _signal_power(float(powers[usable].mean()), noise_variance or 0.0)
        self.power_spread = float(np.std(powers[usable] / self.power))
        self.noise_variance = (noise_variance or 0.0) / self.power
        # Noise of one variance would not stay so if each row had a scale of its own.
        spread_db = float(np.std(10 * np.log10(powers[usable])))
        self.has_path_loss = may_have_path_loss and not noise_variance and spread_db > FADING_SPREAD_DB
        self._row_powers = powers
        self._combining: Channels | None = None
        is_first = np.zeros(len(usable), bool)
        is_first[np.unique(fingerprints[usable], return_index=True)[1]] = True
        self.distinct, self.copies = usable[is_first], usable[~is_first]
        least = min(max(MAX_TESTED_ENTRIES // self.entries, MIN_TESTED_CHANNELS), 512)
        mask = held_out_mask(len(self.distinct), min(max(MAX_HELD_OUT_ENTRIES // self.entries, least), 4096))
        self.fitted, self.held_out = self.distinct[~mask], self.distinct[mask if mask.any() else ~mask]

    def through(self, combining: Channels) -> Self:
        """The same rows, which `load` multiplies by `combining` (antenna, output). For one subcarrier."""
        other = copy.copy(self)
        other.layout, other.entries = ArrayLayout(1, combining.shape[1]), combining.shape[1]
        other._combining = combining.astype(np.complex64)
        return other

    def load(self, rows: Indices, keeps_path_loss: bool = False) -> Channels:
        """These rows at unit power, as complex64 (sample, antenna, subcarrier)."""
        loaded = np.empty((len(rows), *self.channels.shape[1:]), np.complex64)
        for part in row_blocks(len(rows), self.block_rows):
            is_own = self.has_path_loss and not keeps_path_loss
            power = self._row_powers[rows[part], None, None] if is_own else np.float64(self.power)
            np.multiply(self.channels[rows[part]], power**-0.5, out=loaded[part])
        return loaded if self._combining is None else (loaded[:, :, 0] @ self._combining)[:, :, None]


def _signal_power(observed_power: float, noise_variance: float) -> float:
    if not 1 / POWER_RANGE < observed_power < POWER_RANGE:
        raise InvalidInputError(
            f"The channels' mean power is {observed_power:.3g}, beyond what can be computed with. "
            f"Scale them to between {1 / POWER_RANGE:g} and {POWER_RANGE:g}."
        )
    if observed_power - noise_variance < 1e-3 * observed_power:
        raise InvalidInputError(
            f"noise_variance is {noise_variance:.4g}, but the data's whole power per entry is "
            f"{observed_power:.4g}, which leaves no signal. Give it in the data's units, not in dB.",
            fields=["noise_variance"],
        )
    return observed_power - noise_variance
