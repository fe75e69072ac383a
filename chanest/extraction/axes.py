"""The axes along which a sounder samples: rows, columns, symbols, subcarriers, taps or loose elements.

A path's response is the Kronecker product of one short vector for each axis. Each vector depends on one or
two parameters, which are counted in resolution cells: 1 / bandwidth in delay, 1 / aperture in angle.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np
import scipy.fft

from chanest.geometry import steering
from chanest.types import Array, Channels, Reals

OVERSAMPLING = 2
"""Points of a search grid in each cell. A path between two of them loses at most 0.9 dB on that axis."""


class Axis(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def fields(self) -> int:
        """2 if a path has one vector for its vertical field and one for its horizontal field, and else 1."""

    @property
    def grid(self) -> Reals:
        """(point, parameter): where to search."""

    def responses(self, cells: Reals, stretch: float = 1.0) -> Channels:
        """(1 + parameter, field × path, size): the vectors at `cells`, (path, parameter), then their slopes.

        `stretch` is the frequency over the carrier, by which an aperture grows when counted in wavelengths.
        """

    def unambiguous(self, cells: Reals) -> Reals:
        """Map `cells` to the equivalent values, with the same response, in the range that is reported."""


@dataclass(frozen=True, eq=False)
class Uniform:
    """Evenly spaced samples, centred on zero. The phase of a path at c cells turns c times along them."""

    size: int
    fields: ClassVar[int] = 1

    @cached_property
    def positions(self) -> Reals:
        return (np.arange(self.size) - (self.size - 1) / 2) / self.size

    @cached_property
    def grid(self) -> Reals:
        return np.arange(OVERSAMPLING * self.size)[:, None] / OVERSAMPLING

    @cached_property
    def _factors(self) -> Channels:
        return np.stack([np.ones(self.size), 2j * np.pi * self.positions])[:, None]

    def responses(self, cells: Reals, stretch: float = 1.0) -> Channels:
        responses = self._factors * steering(self.positions, cells * stretch)
        responses[1] *= stretch
        return responses

    def unambiguous(self, cells: Reals) -> Reals:
        return (cells + self.size / 2) % self.size - self.size / 2


@dataclass(frozen=True, eq=False)
class SwitchedSymbols(Uniform):
    """The symbols of an array whose elements are read one after another. A cell is 1 / their duration.

    A Doppler shift of c cells also turns element m by c × `lags[m]`, so shifts do not simply repeat.
    """

    lags: Reals
    """When each element is read, (element,), relative to the mean time and as a share of that duration."""
    reach_cells: float
    """Shifts are sought up to this, in either direction."""

    @cached_property
    def grid(self) -> Reals:
        return np.arange(-self.reach_cells, self.reach_cells, 1 / OVERSAMPLING)[:, None]

    def unambiguous(self, cells: Reals) -> Reals:
        return cells


@dataclass(frozen=True, eq=False)
class Subcarriers(Uniform):
    """Rising frequencies about their middle. A delay of c cells is c / bandwidth."""

    gains: Reals | None = None
    """(size,): the amplitude that was sent on each, and 0 where nothing was. None if all are 1."""
    earliest: float | None = None
    """The lowest delay that is reported, in cells. None is a little under 0."""

    @cached_property
    def positions(self) -> Reals:
        return (self.size // 2 - np.arange(self.size)) / self.size

    @property
    def bins(self) -> int:
        """The cells of delay that are searched."""
        return len(self.grid) // OVERSAMPLING

    @cached_property
    def period(self) -> float:
        """The period of the delay axis in cells: half of `size` if every second subcarrier is sounded."""
        stride = 1 if self.gains is None else int(np.gcd.reduce(np.diff(np.flatnonzero(self.gains))))
        return self.size / max(stride, 1)

    @property
    def lowest(self) -> float:
        """The lowest reported delay.

        It is a little under 0, or noise would wrap a path at 0 to the far end.
        """
        return -min(max(2, self.period / 32), self.period / 4) if self.earliest is None else self.earliest

    def unambiguous(self, cells: Reals) -> Reals:
        return (cells - self.lowest) % self.period + self.lowest

    def responses(self, cells: Reals, stretch: float = 1.0) -> Channels:
        responses = self._factors * steering(self.positions, cells)
        return responses if self.gains is None else responses * self.gains

    @cached_property
    def _unit_gains(self) -> Reals:
        gains = np.ones(self.size) if self.gains is None else self.gains
        return np.asarray(gains / np.linalg.norm(gains))

    def correlate(self, values: Channels) -> Channels:
        """Correlate `values`, (..., size), with the unit response of each grid point, up to a phase."""
        unit = self._unit_gains.astype(values.real.dtype)
        taps: Channels = scipy.fft.ifft(values * unit, len(self.grid), norm="forward")
        return taps

    def tapers(self, edges: Reals) -> Reals:
        """(..., size): raised cosines that fall to `edges`, (..., 1), of their top. 0 gives Hann's window.

        They are scaled so that white noise in a path's tapered bins still has the path's energy as variance.
        """
        tapers = edges + (1 - edges) * np.cos(np.pi * (self.positions - self.positions.mean())) ** 2
        return np.asarray(tapers * np.sqrt(np.sum(tapers**2, -1) / np.sum(tapers**4, -1))[..., None])

    def to_bins(self, values: Channels, tapers: Reals) -> Channels:
        """(..., bin): the tapered `values`, (..., size), at whole cells of delay, with the same energy."""
        return np.asarray(scipy.fft.ifft(values * tapers, norm="ortho"))

    def from_bins(self, bins: Channels, tapers: Reals) -> Channels:
        """The adjoint of `to_bins`."""
        return np.asarray(scipy.fft.fft(bins, norm="ortho") * tapers)

    def pulses(self, tapers: Reals) -> Reals:
        """(..., 2, bin): the energy in each bin of a unit path at a delay of 0 and of half a cell."""
        paths = self.responses(np.arange(OVERSAMPLING)[:, None] / OVERSAMPLING)[0]
        return np.abs(self.to_bins(paths / np.linalg.norm(paths[0]), tapers)) ** 2


@dataclass(frozen=True, eq=False)
class Taps(Subcarriers):
    """An impulse response after an ideal low-pass: tap k holds √size × sinc(k − bandwidth × delay).

    The factor gives a path the energy that it has on as many subcarriers.
    """

    def responses(self, cells: Reals, stretch: float = 1.0) -> Channels:
        offsets = np.arange(self.size) - cells
        pulses = np.sinc(offsets)
        slopes = (pulses - np.cos(np.pi * offsets)) / np.where(np.abs(offsets) < 1e-6, np.inf, offsets)
        return np.stack([pulses, slopes]) * complex(np.sqrt(self.size))

    def unambiguous(self, cells: Reals) -> Reals:
        """Taps do not wrap, so clip the delays.

        A grid point past the last tap stands for one before the first.
        """
        return np.where(cells >= self.size - 0.5, cells - self.size, cells).clip(-0.9, self.size - 0.51)

    def correlate(self, values: Channels) -> Channels:
        return super().correlate(spectrum_of(values, "ortho"))

    def to_bins(self, values: Channels, tapers: Reals) -> Channels:
        return np.asarray(scipy.fft.ifft(scipy.fft.fft(values) * scipy.fft.ifftshift(tapers, axes=-1)))

    def from_bins(self, bins: Channels, tapers: Reals) -> Channels:
        return self.to_bins(bins, tapers)

    def pulses(self, tapers: Reals) -> Reals:
        """The pulses of a path in the middle of the response, where none of its sidelobes is cut off."""
        return Subcarriers(self.size).pulses(tapers)


@dataclass(frozen=True, eq=False)
class Tones(Subcarriers):
    """Frequencies that lie on no common grid. Delays are sought up to 1 / their median spacing."""

    places: tuple[float, ...] = ()
    """Each tone's offset from the middle of the band, as a share of the bandwidth."""

    @cached_property
    def positions(self) -> Reals:
        return -np.array(self.places)

    @cached_property
    def period(self) -> float:
        return float(np.clip(np.rint(1 / np.median(np.diff(self.places))), self.size, 4 * self.size))

    @cached_property
    def grid(self) -> Reals:
        cells = np.arange(OVERSAMPLING * self.period)[:, None] / OVERSAMPLING
        return super().unambiguous(cells)

    def unambiguous(self, cells: Reals) -> Reals:
        """Return `cells` as they are, since delays do not repeat on uneven tones."""
        return cells

    @cached_property
    def _waves(self) -> Channels:
        """The conjugate response of each grid point, (size, point)."""
        return steering(self.positions, -self.grid).T

    def correlate(self, values: Channels) -> Channels:
        return np.asarray((values * self._unit_gains) @ self._waves, values.dtype)

    def to_bins(self, values: Channels, tapers: Reals) -> Channels:
        return np.asarray((values * tapers) @ self._waves[:, ::OVERSAMPLING] / self.bins**0.5)

    def from_bins(self, bins: Channels, tapers: Reals) -> Channels:
        return np.asarray(bins @ self._waves[:, ::OVERSAMPLING].conj().T * tapers / self.bins**0.5)


def spectrum_of(taps: Channels, norm: str = "backward") -> Channels:
    """(..., subcarrier): the DFT of `taps`, (..., tap), in the order of rising frequency."""
    spectrum: Channels = scipy.fft.fftshift(scipy.fft.fft(taps, norm=norm), axes=-1)
    return spectrum


def along_axes(matrices: Sequence[Array], values: Array) -> Array:
    """(batch, rows, rest): the Kronecker product of `matrices` times `values`, (batch, columns, rest)."""
    batch, rest = len(values), values.shape[-1]
    done = batch
    for matrix in matrices:
        values = matrix @ values.reshape(done, matrix.shape[1], -1)
        done *= len(matrix)
    return values.reshape(batch, -1, rest)
