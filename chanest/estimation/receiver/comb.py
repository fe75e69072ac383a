"""A layer's pilots along the band, and the grid of delays that they resolve."""

import math
from functools import cache

import numpy as np
import scipy.fft
import scipy.special

from chanest.array_library import (
    Library,
    moved_to,
    on_host,
    single,
    squared_magnitudes,
)
from chanest.estimation.mixture.basis import Basis, MirrorBasis
from chanest.geometry import ArrayLayout, steering
from chanest.types import Array, Channels, Indices, Reals

OVERSAMPLING, EXTRA_POINTS = 3, 32
"""Delays on the grid for each that the pilots resolve, and so many more, which a few pilots need most. Four
for each gain 0.06 dB on Sionna Bench's task."""
TAPER = 7.0
"""Kaiser's β. A periodogram under it leaks about 50 dB down."""
EXTRAPOLATION = 1.2
"""A profile that was fitted to the pilots is too sure of the band beyond them, where its error variance is
raised by this share. Without it, that is 3 to 4 dB too low on half a band."""


class Comb:
    """The subcarriers `tones` of a window of `width`.

    Its grid of delays covers one period of the finest comb that holds them.
    """

    def __init__(self, tones: Indices, width: int, xp: Library) -> None:
        self.tones, self.width, self.xp = tones, width, xp
        self.stride = max(int(np.gcd.reduce(np.diff(tones))), 1)
        self.steps = steps = (tones - tones[0]) // self.stride
        self.span = int(steps[-1]) + 1
        # To reach beyond its pilots, a profile needs a finer grid than they resolve.
        self.points = scipy.fft.next_fast_len(
            OVERSAMPLING * max(min(width // self.stride, 3 * self.span), self.span) + EXTRA_POINTS
        )
        self.fewest_points = scipy.fft.next_fast_len(self.span)
        self.is_even = self.span == len(tones)
        self._steps = None if self.is_even else moved_to(xp, steps)
        taper = np.kaiser(self.span + 2, TAPER)[1 + steps]
        self.taper = moved_to(xp, single(taper / np.sqrt(np.mean(taper**2))))
        self.distances = moved_to(xp, np.arange(width) - (tones[0] + tones[-1]) / 2)
        self.indices = moved_to(xp, tones)
        beyond = np.maximum(tones[0] - np.arange(width), np.arange(width) - tones[-1]) - self.stride
        self.caution = moved_to(
            xp, single(1 + EXTRAPOLATION * np.clip(10 * beyond / (self.span * self.stride), 0, 1))
        )
        # A profile on the grid repeats along the band. It says nothing beyond half of that period.
        self.reach = single(1 - np.clip(2 * beyond / (self.points * self.stride), 0, 1) ** 4)
        self.turns = moved_to(xp, np.exp(2j * np.pi * np.arange(self.points) / self.points))
        self.nbytes = 4 * self.turns.nbytes

    def periodogram(self, values: Channels, points: int | None = None) -> Reals:
        """Of `values` (..., tone), at `points` delays. White noise of unit variance gives 1 on average."""
        if self._steps is not None:
            filled = self.xp.zeros((*values.shape[:-1], self.span), values.dtype)
            filled[..., self._steps] = values
            values = filled
        points = points or self.points
        fft = scipy.fft if self.xp is np else self.xp.fft
        return squared_magnitudes(fft.ifft(values, points)) * (points**2 / len(self.tones))

    def floor(self, powers: Reals, averaged: int) -> Reals:
        """The white floor under periodograms (..., delay), each a mean of so many, by its quartile."""
        quartile: Reals = self.xp.sort(powers)[..., powers.shape[-1] // 4] / _lower_quartile(averaged)
        return quartile


@cache
def _lower_quartile(averaged: int) -> float:
    return float(scipy.special.gammaincinv(averaged, 0.25) / averaged)


class Subspace:
    """What the waves of `count` neighbouring delays around zero span at the pilots of `comb`.

    Attributes:
        basis: Orthonormal, (dimension, tone).
        waves: The delays' waves in that basis, real if the tones are symmetric, (dimension, delay).
        in_band: The same waves on every subcarrier, (delay, subcarrier).
    """

    def __init__(self, comb: Comb, count: int) -> None:
        delays = (np.arange(count) - (count - 1) / 2) / (comb.points * comb.stride)
        is_symmetric, distances = np.ptp(comb.tones + comb.tones[::-1]) == 0, on_host(comb.distances)
        mirror = (MirrorBasis if is_symmetric else Basis)(ArrayLayout(1, len(comb.tones)))
        at_pilots: Array = mirror.forward(steering(distances[comb.tones], -delays))  # (delay, tone)
        at_pilots = at_pilots.real if is_symmetric else at_pilots
        # A few of the waves span them all, and one product with all makes that basis accurate.
        rank = min(math.ceil(count * comb.span / comb.points + 1.5 * math.log(count) + 4), *at_pilots.shape)
        probes = np.random.default_rng(0).standard_normal((rank, count))
        basis = np.linalg.qr((probes @ at_pilots).T)[0]
        self.basis = moved_to(comb.xp, single(mirror.backward(basis.T + 0j)))
        self.waves = moved_to(comb.xp, np.ascontiguousarray((at_pilots @ basis.conj()).T))
        self.in_band = moved_to(comb.xp, steering(distances, -delays, single_precision=True) * comb.reach)
        self.identity = comb.xp.eye(rank)
        self.nbytes = self.basis.nbytes + self.waves.nbytes + self.in_band.nbytes
