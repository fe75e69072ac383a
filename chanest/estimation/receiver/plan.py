"""All that the pattern of the pilots fixes: the band's windows, and where each layer has its evidence."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.fft

from chanest.array_library import Library, library_of, moved_to, squared_magnitudes
from chanest.cache import Cache
from chanest.estimation.receiver.comb import Comb
from chanest.estimation.receiver.doppler import Symbols
from chanest.types import Array, Channels, Indices, Mask

BLOCK = 12
"""Subcarriers in a resource block."""
WIDEST_WINDOW, OVERLAP = 672, 24
"""A wider band is estimated in windows, at a cost linear in the band. Estimates are worst at a window's
edges, so each window leaves half of the overlap to its neighbour. Half the width would lose 1.2 dB on
TDL-C."""
ALIAS_LEVEL = 0.35
"""Two delays look alike if their waves at the pilots correlate by this much, in power."""
LEAST_TONES = 4
"""For each layer. On fewer, one path fills all the delays that they resolve."""
GUARD, LEAST_RANGE = 1.5, 0.1
"""In the first round, so many resolved delays lie between layers, unless that leaves less than this range,
which holds a cyclic prefix. Without the guard, eight layers on one resource block lose 20 dB."""


class Windows:
    """Cuts a band of `size` subcarriers into windows of one width, and lays them end to end.

    Precoding bundles are windows without overlap. The last window may reach past the band.
    """

    def __init__(self, size: int, bundle: int | None) -> None:
        self.size, self.count, self.width, overlap = size, 1, size, 0
        if bundle is not None and bundle < size:
            self.count, self.width = -(-size // bundle), bundle
            starts = bundle * np.arange(self.count)
        else:
            if size > WIDEST_WINDOW:
                self.count, overlap = -(-(size - OVERLAP) // (WIDEST_WINDOW - OVERLAP)), OVERLAP
                self.width = BLOCK * math.ceil(((size - overlap) / self.count + overlap) / BLOCK)
            last = math.ceil((size - self.width) / BLOCK)
            starts = BLOCK * np.linspace(0, last, self.count).round().astype(int)
        self.columns: Indices = (starts[:, None] + np.arange(self.width)).ravel()
        borders = (starts[1:] + starts[:-1] + self.width) // 2
        owners = np.searchsorted(borders, np.arange(size), "right")
        self.places: Indices = owners * self.width + np.arange(size) - starts[owners]
        self._starts, firsts = starts.tolist(), self.places[np.r_[0, borders]]
        self._owned = [
            slice(first, first + count)
            for first, count in zip(firsts.tolist(), np.bincount(owners).tolist(), strict=True)
        ]
        self._is_whole = len(self.columns) == size and not overlap
        self.nbytes = 5 * self.columns.nbytes

    def spread(self, values: Array) -> Array:
        """`values` (..., subcarrier) on the windows laid end to end, with zeros past the band."""
        if self._is_whole:
            return values
        xp, missing = library_of(values), int(self.columns[-1]) + 1 - self.size
        parts = [values[..., start : start + self.width] for start in self._starts]
        past = xp.zeros((*values.shape[:-1], max(missing, 0)), values.dtype)
        return xp.concatenate([*parts, past], axis=-1)  # type: ignore[no-any-return]

    def joined(self, values: Array) -> Array:
        """The way back, with each subcarrier from the window in whose middle it lies."""
        if self._is_whole:
            return values
        return library_of(values).concatenate([values[..., own] for own in self._owned], axis=-1)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class LinkGrid:
    """The rectangle of symbols and tones that holds one layer's evidence, in every window.

    Attributes:
        symbols, comb: Its two axes.
        rows: Its symbols among those of the received grid.
        period: Delays that differ by this much look alike, or like another layer's.
        is_shared: Whether other layers send on the same elements, so that each keeps to its own delays.
        has_floor: Whether it has enough tones to itself to show a floor of noise between the paths.
    """

    symbols: Symbols
    comb: Comb
    rows: Indices | slice
    period: float
    is_shared: bool
    has_floor: bool

    @property
    def first_period(self) -> float:
        """Its range of delays in the first round, whose evidence still holds the other layers."""
        guard = self.is_shared * GUARD / (self.comb.span * self.comb.stride)
        return max(self.period - guard, min(self.period, LEAST_RANGE))

    def cut(self, values: Array) -> Array:
        """From (..., symbol, subcarrier of all windows) to (..., symbol, window, tone)."""
        return self.at_tones(values[..., self.rows, :])

    def at_tones(self, values: Array) -> Array:
        """From (..., subcarrier of all windows) to (..., window, tone)."""
        return values.reshape(*values.shape[:-1], -1, self.comb.width)[..., self._tones]

    def add_to(self, grid: Array, values: Array | float) -> None:
        """The adjoint of `cut`."""
        by_window = grid.reshape(*grid.shape[:-1], -1, self.comb.width)
        if isinstance(self.rows, slice):
            by_window[..., self._tones] += values
        else:
            own = by_window[..., self.rows, :, :]
            own[..., self._tones] += values
            by_window[..., self.rows, :, :] = own

    @property
    def _tones(self) -> Indices | slice:
        comb = self.comb

        return (
            slice(int(comb.tones[0]), int(comb.tones[-1]) + 1, comb.stride) if comb.is_even else comb.indices
        )


def link_grids(
    is_sent: Mask,
    pilots: Channels | None,
    symbols: Indices,
    count: int,
    width: int,
    xp: Library,
    cache: Cache,
) -> list[LinkGrid]:
    """A grid for each layer.

    Args:
        is_sent: Where each layer has evidence, (layer, symbol, subcarrier of all windows).
        pilots: What it sent there, if that is known and so can alias. Likewise.
        symbols: Which ones of the slot those are.
        count: The slot's length.
        width: Of a window.
        xp: Where to compute.
        cache: Keeps the axes, which depend only on where the evidence lies.
    """
    grids = []
    for layer, own in enumerate(is_sent):
        rows, tones = np.flatnonzero(own.any(axis=1)), np.flatnonzero(own.reshape(-1, width).any(axis=0))
        lattice = np.arange(tones[0], tones[-1] + 1, max(np.gcd.reduce(np.diff(tones)), 1))
        # A few holes are better filled by the rounds than left to leak into every delay.
        tones = lattice if len(tones) > 0.7 * len(lattice) else tones
        comb = cache.get(("comb", tones.tobytes(), width, xp), partial(Comb, tones, width, xp))
        period, has_cover_code, has_floor = 1 / comb.stride, False, len(tones) >= LEAST_TONES
        if pilots is not None:
            sharing = np.flatnonzero((is_sent & own).any(axis=(1, 2)))
            has_floor = len(tones) >= LEAST_TONES * len(sharing)
            if len(sharing) > 1 or np.count_nonzero(own) < len(rows) * comb.span * (own.shape[1] // width):
                period, has_cover_code = _alias_period(
                    pilots[layer, rows], pilots[sharing][:, rows], width, period
                )
        in_time = symbols[rows], count, has_cover_code, pilots is not None and _hops(own[rows]), xp
        axis = cache.get(("symbols", in_time[0].tobytes(), *in_time[1:]), partial(Symbols, *in_time))
        own_rows = slice(None) if len(rows) == len(symbols) else moved_to(xp, rows)
        grids.append(LinkGrid(axis, comb, own_rows, period, period < 0.99 / comb.stride, has_floor))
    return grids


def _hops(is_sent: Mask) -> bool:
    """Whether `is_sent` (symbol, subcarrier) has no resource block in both its first and its last symbol."""
    blocks = np.logical_or.reduceat(is_sent[[0, -1]], np.arange(0, is_sent.shape[1], BLOCK), axis=1)
    return not blocks.all(axis=0).any()


def _alias_period(own: Channels, sharing: Channels, width: int, longest: float) -> tuple[float, bool]:
    """The least delay at which a layer's pilots look like themselves or another's, and whether
    another's differ from them only by a cover code over time.

    A cover code or a cyclic shift is such a delay. So is the period of a comb that is staggered over time.
    """
    products = (own.conj() * sharing).reshape(len(sharing), -1, width)
    points = 48 * scipy.fft.next_fast_len(-(-width // 12))
    likeness = squared_magnitudes(scipy.fft.fft(products, points)).sum(axis=1)
    likeness /= (np.abs(products).sum(axis=2) ** 2).sum(axis=1, keepdims=True) + 1e-300
    is_peak = (likeness > np.roll(likeness, 1, 1)) & (likeness >= np.roll(likeness, -1, 1))
    delays = np.abs(scipy.fft.fftfreq(points))[(is_peak & (likeness > ALIAS_LEVEL)).any(axis=0)]
    period = float(delays[delays > 0].min(initial=longest))
    return period, bool(np.count_nonzero(likeness[:, 0] > ALIAS_LEVEL) > 1)
