"""Where the next paths are: the peaks of a residual that stand out from the level around them."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter
from scipy.special import gammainccinv, gammaincinv

from chanest.extraction.axes import OVERSAMPLING, Subcarriers
from chanest.extraction.beams import Beams, summed_energy
from chanest.extraction.fit import Data
from chanest.types import Channels, Indices, Mask, Reals

FALSE_ALARM = 1e-4
"""The chance that a snapshot of white noise gives a path."""
DYNAMIC_RANGE_DB = 70.0
"""No path is sought this far below a snapshot's power. In data without noise, it would be rounding error."""
_PROBES = 48  # beams whose median is the level at a delay
_LOOKS = 64  # beams × delay cells in such a median, where there are few beams
_BEAM_WINDOW: Indices = np.arange(
    OVERSAMPLING, 9 * OVERSAMPLING + 1
)  # grid points from a peak, for its beam's level
_EVERY_POINT = slice(None)
_CELLS_AT_ONCE = 2**22
_ROUND_DB = 20.0
"""One round takes the peaks down to this far below its highest. Lower ones wait until that is subtracted."""


@dataclass(frozen=True)
class Peaks:
    """Peaks of a residual, highest first."""

    cells: Reals
    """Their parameters in cells, (peak, parameter)."""
    energies: Reals
    beams: Indices

    def __len__(self) -> int:
        return len(self.energies)

    def __getitem__(self, kept: Mask) -> "Peaks":
        return Peaks(self.cells[kept], self.energies[kept], self.beams[kept])


class Search:
    """What holds for every snapshot of a sounder: its beams, and the threshold that noise does not reach."""

    def __init__(self, beams: Beams, ports: int, delays: int, has_doppler: bool) -> None:
        self.beams, self.ports, self.has_doppler = beams, ports, has_doppler and len(beams.axes) > 1
        self.probe_beams = np.random.default_rng(0).choice(
            len(beams), min(len(beams), _PROBES), replace=False
        )
        self.probes = beams.vectors(self.probe_beams)[:1]
        # A beam's energy in noise follows a gamma law. A level from few entries needs a margin, as in CFAR.
        chance = FALSE_ALARM / (len(beams) * OVERSAMPLING * delays)
        known = float(gammainccinv(ports * beams.fields, chance))
        looks = ports * max(min(beams.elements, _PROBES) * delays, 16) * 0.75
        self.threshold = looks * math.expm1(known / looks)
        """The energy that a peak needs, as a multiple of the level, so that noise gives one with
        `FALSE_ALARM`."""
        self.median_energy = float(gammaincinv(ports, 0.5))
        self.window = 2 * OVERSAMPLING * max(min(_LOOKS // (2 * beams.elements), delays // 2), 2) + 1


class Residual:
    """What the paths leave of a snapshot, whitened and on the delay grid.

    A level is a power per entry, which is σ² for white noise. Levels are medians, and so do not heed paths.

    Attributes:
        sharp: (point,): the level of power that is spread over all beams at just this delay.
        level: (point,): that of noise, and of power that is spread over all beams and neighbouring delays.
        floor: The usual level, whatever the delay.
    """

    def __init__(self, search: Search, data: Data, values: Channels) -> None:
        self._search, self._whitening, self._delay_axis = search, data.whitening, data.model.delay_axis
        self.values = values
        self.symbols = search.beams.axes[-1].size if search.has_doppler else 1
        self._taps = self._delay_axis.correlate(data.weigh(values).astype(np.complex64))
        self.sharp = _median(self._in_beams(search.probes).T) / search.median_energy
        least = data.whitening.noise if data.whitening else least_level(search, values.size)
        self.floor = max(float(_median(self.sharp)), least)
        # Where diffuse power sets in, a median about a delay is too low. The greatest of those nearby is not.
        medians = median_filter(self.sharp, search.window, mode="wrap")
        self.level = np.maximum(maximum_filter1d(medians, search.window // 2 | 1, mode="wrap"), self.floor)

    def _in_beams(self, vectors: Channels, points: slice | Indices = _EVERY_POINT) -> Reals:
        """The energy, (beam, point), in the beams of unit `vectors`, (field, beam, element)."""
        energies = summed_energy(vectors.conj() @ self._taps[..., points][:, None])
        if self._whitening:
            energies /= self._whitening.gains(vectors)[..., points]
        return np.asarray(energies[0] if len(energies) == 1 else energies.mean(axis=0))

    def points(self, delay_cells: Reals) -> Indices:
        """The nearest points of the delay grid."""
        return np.asarray(np.rint(OVERSAMPLING * delay_cells).astype(int) % len(self.level))

    def far_levels(self, cells: Reals, reach_cells: float) -> Reals:
        """(path,): the level beyond `floor` at each path's delay, from the beams far from its own."""
        beams, points = self._search.beams, self.points(cells[:, -1])
        levels = beams.spectrum(self._taps, points, self._whitening) / (self._search.ports * beams.fields)
        return np.asarray(np.mean((levels - self.floor) * beams.are_far(cells[:, :-1], reach_cells), axis=0))

    def median_levels(self, cells: Reals) -> Reals:
        """(path,): the median level over the directions, at each path's delay and Doppler shift."""
        points, beams = self.points(cells[:, -1]), self._search.beams
        if not self._search.has_doppler:
            return np.asarray(self.sharp[points])
        shifts = beams.axes[-1].unambiguous(beams.axes[-1].grid)[:, 0]
        medians = []
        for point, shift in zip(points, cells[:, -2], strict=True):
            probes = self._search.probe_beams // len(shifts) * len(shifts) + int(
                np.abs(shifts - shift).argmin()
            )
            medians.append(_median(self._in_beams(beams.vectors(probes)[:1], np.array([point]))[:, 0]))
        return np.array(medians) / self._search.median_energy

    def gains(self, peaks: Peaks) -> Reals:
        """(peak,): the share of a path's energy that whitening leaves there."""
        assert self._whitening
        gains = self._whitening.gains(self._search.beams.vectors(peaks.beams)).mean(axis=0)
        return np.asarray(gains[np.arange(len(peaks)), self.points(peaks.cells[:, -1])])

    def beam_levels(self, vectors: Channels, delay_cells: Reals) -> Reals:
        """(beam,): the level in each beam just before its delay or just after it, whichever is higher."""
        norms = np.linalg.norm(vectors, axis=2, keepdims=True)
        energies = self._in_beams((vectors / np.maximum(norms, 1e-30) + (norms == 0)).astype(np.complex64))
        near: Indices = (
            self.points(delay_cells)[:, None, None] + np.stack([-_BEAM_WINDOW, _BEAM_WINDOW])
        ) % len(self.level)
        medians = _median(energies[np.arange(len(energies))[:, None, None], near])
        return np.asarray(medians.max(axis=1) / self._search.median_energy)

    def peaks(self, least: Reals, most: int) -> Peaks:
        """Up to `most` peaks over `least`, (point,), none of which is a sidelobe of a higher one.

        A large snapshot is searched in blocks of delays, the most powerful first, until one has a peak.
        """
        all_beams, axis, count = self._search.beams, self._delay_axis, len(self.level)
        energies, beams = np.zeros(count), np.zeros(count, int)
        block = max(_CELLS_AT_ONCE // (len(all_beams) * all_beams.fields * self._search.ports), 1)
        order = np.arange(count) if block >= count else np.argsort(-summed_energy(self._taps).sum(axis=0))
        for start in range(0, count, block):
            points = order[start : start + block]
            spectrum = all_beams.spectrum(
                self._taps, _EVERY_POINT if block >= count else points, self._whitening
            )
            beams[points] = best = spectrum.argmax(axis=0)
            energies[points] = spectrum[best, np.arange(len(points))]
            if np.count_nonzero(energies > least) >= min(most, count // 16 + 1):
                break
        energies[energies <= least] = 0
        energies[energies <= energies.max() * 10 ** (-_ROUND_DB / 10)] = 0
        found: list[int] = []
        amplitudes, sidelobes = np.sqrt(energies), np.tile(leakage(axis, np.zeros(1))[0], 2) ** 0.5
        while len(found) < most and amplitudes[point := int(amplitudes.argmax())] > 0:
            found.append(point)
            amplitudes -= 1.5 * math.sqrt(energies[point]) * sidelobes[count - point : 2 * count - point]
        return Peaks(
            np.hstack([*all_beams.cells(beams[found]), axis.grid[found]]), energies[found], beams[found]
        )


def least_level(search: Search, entries: int) -> float:
    """The level that keeps paths within `DYNAMIC_RANGE_DB` of a snapshot whose entries have power 1."""
    return float(entries * 10 ** (-DYNAMIC_RANGE_DB / 10) / search.threshold)


def leakage(delay_axis: Subcarriers, delay_cells: Reals) -> Reals:
    """A bound on the share of each path's energy that leaks to each grid point, (path, point).

    It is the envelope of a periodic sinc².
    """
    size = delay_axis.bins
    apart = (delay_axis.grid[:, 0] - delay_cells[:, None] + size / 2) % size - size / 2
    return np.asarray(np.maximum(size * np.sin(np.pi / size * (np.abs(apart) - 0.25)), 1) ** -2)


def _median(values: Reals) -> Reals:
    """The median along the last axis.

    For arrays this small, sorting is several times as fast as `np.median`.
    """
    ordered, count = np.sort(values), values.shape[-1]
    return np.asarray((ordered[..., count // 2] + ordered[..., (count - 1) // 2]) / 2)
