"""Impulse responses as the trees see them: each tap's power, and the phase steps between antennas."""

from dataclasses import dataclass

import numpy as np

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.tracking.gbdt.directions import phase_steps
from chanest.tracking.route import Route
from chanest.types import Array, Mask, Progress, Reals, ignore_progress

DYNAMIC_RANGE_DB = 40.0
"""Taps further than this below a response's peak are raised to this level, as a sounder's noise would do."""
MAX_TAPS = 8192
PEAKS = 6
_MARGIN_TAPS = 4
_BLOCK_VALUES = 2**21


@dataclass(frozen=True)
class TapGrid:
    """Tap k lies at the delay `first_delay_s` + k / `bandwidth_hz`."""

    bandwidth_hz: float
    first_delay_s: float
    taps: int

    @classmethod
    def covering(cls, route: Route, bandwidth_hz: float) -> "TapGrid":
        """From delay 0, or the first path if that is far off, to the last path within the dynamic range."""
        peaks = np.repeat(route.shares[route.starts[:-1]], np.diff(route.starts))
        positions = (
            route.per_path("delay_s")[route.shares > peaks * 10 ** (-DYNAMIC_RANGE_DB / 10)] * bandwidth_hz
        )
        first, last = int(np.floor(positions.min())), int(np.ceil(positions.max())) + _MARGIN_TAPS
        first = 0 if 0 <= first <= max(last - first, 256) and last < MAX_TAPS else first - _MARGIN_TAPS
        if last - first >= MAX_TAPS:
            raise LimitExceededError(
                f"The delays span {last - first:,} taps at {bandwidth_hz:g} Hz, "
                f"over the limit of {MAX_TAPS:,}. Give a smaller bandwidth_hz, "
                "or check the unit of the delays.",
                fields=["bandwidth_hz"],
            )
        return cls(bandwidth_hz, first / bandwidth_hz, last - first + 1)

    def rebuild(self, route: Route, progress: Progress = ignore_progress) -> Reals:
        """(snapshot, tap): the amplitudes √(Σ Pₗ sinc²(B τₗ − k)). Phases play no part, so nothing fades."""
        positions = (route.per_path("delay_s") - self.first_delay_s) * self.bandwidth_hz
        powers = np.zeros((len(route), self.taps))
        for index in range(len(route)):
            own, which = np.unique(positions[route.span(index)], return_inverse=True)
            shares = np.bincount(which, route.shares[route.span(index)])
            own += 1e-9 * (np.abs(own - own.round()) < 1e-10)  # avoids 0/0 for a path that lies on a tap
            weights = shares * (np.sin(np.pi * (own - own.round())) / np.pi) ** 2
            for start in range(0, len(own), 256):
                part = slice(start, start + 256)
                powers[index] += weights[part] @ (own[part, None] - np.arange(self.taps)) ** -2
            progress((index + 1) / len(route))
        return np.asarray(np.sqrt(powers) * 10 ** (np.clip(route.power_db, -2000, 2000)[:, None] / 20))


def strongest_peaks(powers: Reals) -> tuple[Array, Reals, Reals]:
    """Each (snapshot, peak), from `powers`, (snapshot, tap): the tap, the place between taps and the power.

    A path between two taps shares its power with both, so peaks are ranked by that of three taps. Where there
    are too few, the rest have no power and the place of the strongest.
    """
    padded = np.pad(powers, ((0, 0), (1, 1 + PEAKS)))
    before, here, after = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    heights = np.where((here > before) & (here >= after), before + here + after, 0.0)
    peaks = np.argsort(-heights, axis=1, kind="stable")[:, :PEAKS]
    before, after, heights = (np.take_along_axis(each, peaks, axis=1) for each in (before, after, heights))
    peaks = np.where(heights > 0, peaks, peaks[:, :1])
    places: Reals = np.where(heights > 0, (after - before) / np.maximum(heights, 1e-30), 0.0) + peaks
    return peaks, places, heights


@dataclass(frozen=True)
class Profiles:
    levels_db: Reals
    """(snapshot, tap): power over the strongest tap's, no lower than the dynamic range."""
    peak_db: Reals
    """(snapshot,)"""
    steps_rad: Reals
    """(snapshot, step): the phase steps between antennas. There may be none."""

    @classmethod
    def of(cls, responses: Array, pairs: Mask | None = None) -> "Profiles":
        """From amplitudes, (snapshot, tap) or (snapshot, antenna, tap), averaging the antennas' powers.

        `pairs` are the antennas between which phase steps are taken.
        """
        steps_rad = []
        levels_db, peak_db = (
            np.empty((len(responses), responses.shape[-1]), np.float32),
            np.empty(len(responses)),
        )
        rows = max(_BLOCK_VALUES // responses[0].size, 1)
        for start in range(0, len(responses), rows):
            block = np.abs(responses[start : start + rows] * 1.0).astype(float)
            block = block.reshape(len(block), -1, responses.shape[-1])
            largest = block.max(axis=(1, 2))
            if not np.all(usable := np.isfinite(largest) & (largest > 0)):
                raise InvalidInputError(
                    f"Row {start + np.argmin(usable) + 1} of the responses is all zero, "
                    "or holds NaN or infinity. Correct it or leave that snapshot out."
                )
            powers = np.mean((block / largest[:, None, None]) ** 2, axis=1)
            peaks = powers.max(axis=1)
            relative = np.maximum(powers / peaks[:, None], 10 ** (-DYNAMIC_RANGE_DB / 10))
            levels_db[start : start + rows] = 10 * np.log10(relative)
            peak_db[start : start + rows] = 20 * np.log10(largest) + 10 * np.log10(peaks)
            if pairs is not None:
                steps_rad.append(
                    phase_steps(responses[start : start + rows], strongest_peaks(relative)[0], pairs)
                )
        return cls(levels_db, peak_db, np.concatenate(steps_rad or [np.zeros((len(responses), 0))]))

    def __len__(self) -> int:
        return len(self.peak_db)

    def __getitem__(self, rows: Array | slice) -> "Profiles":
        return Profiles(self.levels_db[rows], self.peak_db[rows], self.steps_rad[rows])
