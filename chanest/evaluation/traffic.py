"""What a sweep's slots hold besides pilots and noise: the layers' data, and a neighbour's interference."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from chanest.estimation.receiver.plan import BLOCK
from chanest.estimation.receiver.symbols import constellation
from chanest.geometry import steering
from chanest.metrics import complex_noise
from chanest.types import Channels, Mask

Modulation: TypeAlias = Literal["qpsk", "16qam", "64qam", "256qam"]

NEIGHBOUR_PATHS, NEIGHBOUR_LONGEST_DELAY = 4, 0.01
"""The delay is a share of the symbol's length: 330 ns at 30 kHz."""


class Interference(BaseModel):
    """A neighbour's terminal, which sends QPSK in every symbol over a few Rayleigh-fading paths."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    inr_db: float = Field(default=10, ge=-30, le=60, description="Its power over the noise, where it sends.")
    band_share: float = Field(
        default=0.5,
        gt=0,
        le=1,
        description="The share of the resource blocks that it takes, from the lowest.",
    )

    def draw(
        self, shape: tuple[int, ...], noise_variance: float, rng: np.random.Generator
    ) -> tuple[Channels, Channels]:
        """What it adds to y of `shape` (grid, antenna, symbol, subcarrier), and the covariance of that.

        The covariance is (grid, block, antenna, antenna).
        """
        grids, antennas, symbols, subcarriers = shape
        starts = np.arange(0, subcarriers, BLOCK)
        width = min(BLOCK * max(round(self.band_share * len(starts)), 1), subcarriers)
        delays = rng.uniform(0, NEIGHBOUR_LONGEST_DELAY, grids * NEIGHBOUR_PATHS)
        paths = steering(np.arange(width), -delays).reshape(grids, NEIGHBOUR_PATHS, width)
        used = complex_noise((grids, antennas, NEIGHBOUR_PATHS), 1.0, rng) @ paths
        power = noise_variance * 10 ** (self.inr_db / 10)
        used *= np.sqrt(power / np.mean(np.abs(used) ** 2, axis=(1, 2), keepdims=True))
        channel = np.pad(used, ((0, 0), (0, 0), (0, subcarriers - width)))
        blocks = np.split(channel, starts[1:], axis=2)
        covariance = np.stack([each @ each.conj().mT / each.shape[2] for each in blocks], axis=1)
        sent = rng.choice(constellation("qpsk"), (grids, 1, symbols, subcarriers))
        return channel[:, :, None] * sent, covariance


@dataclass(frozen=True, eq=False)
class Payload:
    """Random data of every layer, in each symbol that holds no pilot.

    Attributes:
        modulation: Of all layers.
        symbols: (grid, layer, symbol, subcarrier), zero in the pilots' symbols.
        has_data: (symbol,).
        bits: (grid, layer, data symbol, subcarrier, bit), in the order of TS 38.211 §5.1.
    """

    modulation: Modulation
    symbols: Channels
    has_data: Mask
    bits: Mask

    @classmethod
    def draw(
        cls, modulation: Modulation, pilots: Channels, grids: int, rng: np.random.Generator
    ) -> "Payload":
        points = constellation(modulation)
        indices = rng.integers(len(points), size=(grids, *pilots.shape), dtype=np.uint8)
        has_data = ~np.any(pilots, axis=(0, 2))
        bits = np.unpackbits(indices[:, :, has_data, :, None], axis=-1)[..., 1 - len(points).bit_length() :]
        return cls(modulation, points[indices] * has_data[:, None], has_data, bits.astype(bool))
