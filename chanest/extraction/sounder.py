"""A sounder as SAGE sees it, put together from a dataset's shape and geometry and the user's fields."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.extraction.axes import Axis, Subcarriers
from chanest.extraction.band import Band
from chanest.extraction.band_fields import described_band
from chanest.extraction.ends import End, both_ends
from chanest.extraction.gaps import placed
from chanest.extraction.model import Squint
from chanest.extraction.options import ExtractionOptions, Measurements
from chanest.extraction.pattern_array import PatternArray
from chanest.extraction.switching import Clock, clock_of
from chanest.geometry import Geometry
from chanest.types import Array, Channels, Indices, Reals

MAX_ENTRIES = 2**24
"""The most complex values in one snapshot."""
MAX_BEAMS = 2**22
"""Directions at both ends, times Doppler shifts and ports, that are searched at each delay."""
_MAX_AXIS = 4096


@dataclass(frozen=True, eq=False)
class Sounder:
    """All that SAGE knows of a sounder.

    Its axes are the terminal's array, the base station's array, the symbols, and last the delay. What the
    arrays do not describe becomes ports, on each of which a path has a weight of its own. The ports are laid
    out as (terminal antenna of unknown position, terminal's polarisation, base station's polarisation).
    """

    terminal: End
    base_station: End
    antenna_order: Indices
    """(port, element): the dataset's antennas, the terminal's element varying more slowly."""
    clock: Clock | None
    """None if no Doppler shift is measured."""
    band: Band
    bandwidth_hz: float
    """The width of the whole band, with any empty bins."""
    carrier_hz: float | None
    notes: list[str]
    follows_frequency: bool = False
    """Whether each subcarrier has the steering vectors of its own wavelength, or those of the carrier."""

    @classmethod
    def of(
        cls,
        shape: Sequence[int],
        kind: Literal["channels", "responses"],
        geometry: Geometry | None,
        options: ExtractionOptions,
        measured: Measurements | None = None,
    ) -> Self:
        """Build it for a dataset of `shape`.

        A field that is missing or does not fit the data is refused by name.
        """
        has_taps = kind == "responses"
        if len(shape) < (2 if has_taps else 3) or len(shape) > 4 or shape[-1] < 2:
            raise InvalidInputError(
                f"The data have the shape {tuple(shape)}. Paths need (sample, antenna[, symbol], subcarrier) "
                "with several subcarriers, or impulse responses. Check the upload's axes."
            )
        antennas, symbols = shape[1] if len(shape) > 2 else 1, shape[2] if len(shape) > 3 else 1
        measured = measured or Measurements()
        if geometry and not measured.bs_pattern:
            geometry, options = placed(geometry, options)
        band, bandwidth_hz = described_band(shape[-1], has_taps, geometry, options, measured)
        bins = band.size
        if (entries := math.prod(shape[1:-1]) * bins) > MAX_ENTRIES or max(antennas, symbols) > _MAX_AXIS:
            raise LimitExceededError(
                f"A snapshot has {entries:,} values, of {antennas:,} antennas and {symbols:,} symbols. The "
                f"limits are {MAX_ENTRIES:,}, and {_MAX_AXIS:,} of each. Use a part of them."
            )
        terminal, base_station, order, notes = both_ends(antennas, geometry, options, measured)
        interval_s = options.symbol_interval_s or (geometry.symbol_interval_s if geometry else None)
        array_axes = [*terminal.array.axes, *base_station.array.axes]
        sounder = cls(
            terminal,
            base_station,
            order,
            clock_of(symbols, interval_s, options.antenna_times_s, order, array_axes),
            replace(band, calibration=_arranged_calibration(measured.calibration, shape, order)),
            bandwidth_hz,
            options.carrier_hz or (geometry.carrier_hz if geometry else None),
            notes,
        )
        if (beams := len(order) * math.prod(len(axis.grid) for axis in sounder.beam_axes)) > MAX_BEAMS:
            raise LimitExceededError(
                f"The arrays and symbols make {beams:,} beams to search, over the limit of {MAX_BEAMS:,}. "
                "Use fewer antennas or symbols."
            )
        return sounder

    @property
    def beam_axes(self) -> list[Axis]:
        """All but the delay axis."""
        doppler = [self.clock.axis] if self.clock else []
        return [*self.terminal.array.axes, *self.base_station.array.axes, *doppler]

    @property
    def ends(self) -> list[tuple[End, slice]]:
        """The terminal and the base station, each with the place of its angles among a path's parameters."""
        first, second = (sum(end.array.measures) for end in (self.terminal, self.base_station))
        return [(self.terminal, slice(first)), (self.base_station, slice(first, first + second))]

    @property
    def parameters(self) -> int:
        """How many parameters a path has: its angles, any Doppler shift, and its delay."""
        return int(self.ends[1][1].stop) + bool(self.clock) + 1

    @property
    def cell_s(self) -> float:
        """The resolution in delay: 1 / the occupied bandwidth."""
        return self.band.size / len(self.band.occupied) / self.bandwidth_hz

    @property
    def offsets_hz(self) -> Reals:
        """(occupied bin,): from the carrier."""
        return (self.band.middle - self.band.axis.positions) / self.cell_s

    @property
    def radius_wavelengths(self) -> float:
        """The sum of both arrays' radii.

        A measured pattern counts as 0, since it holds for one frequency only.
        """
        arrays = (self.terminal.array, self.base_station.array)
        return sum(array.radius_wavelengths for array in arrays if not isinstance(array, PatternArray))

    @cached_property
    def squint(self) -> Squint | None:
        if not (self.follows_frequency and self.carrier_hz):
            return None
        return Squint.of(1 + self.offsets_hz / self.carrier_hz, self.radius_wavelengths)

    def arrange(self, sample: Array) -> tuple[Channels, Subcarriers]:
        """One sample as (port, the beam axes flattened, the delay axis), and that delay axis."""
        values = np.asarray(sample).reshape(self.antenna_order.size, -1)[self.antenna_order]
        return self.band.arrange(values.reshape(len(values), -1, np.shape(sample)[-1]))


def _arranged_calibration(calibration: Array | None, shape: Sequence[int], order: Indices) -> Array | None:
    """(entry,), or (port, beam axes, entry) as a sample of the dataset's `shape` is arranged."""
    if calibration is None:
        return None
    antennas, entries = order.size, shape[-1]
    if calibration.dtype.kind not in "iufc" or calibration.shape not in [
        (entries,),
        (1, entries),
        (antennas, entries),
    ]:
        raise InvalidInputError(
            f"calibration must be numbers of the shape ({entries},) or ({antennas}, {entries}), like one "
            f"snapshot of the data, not {calibration.shape}.",
            fields=["calibration"],
        )
    if not np.isfinite(calibration).all() or np.count_nonzero(calibration, axis=-1).min() < 1:
        raise InvalidInputError(
            "calibration must be finite, and not 0 throughout on any antenna.", fields=["calibration"]
        )
    if calibration.size == entries:
        return calibration.ravel()
    return np.repeat(calibration[order], math.prod(shape[2:-1]), axis=1)
