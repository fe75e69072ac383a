"""A sounder as SAGE sees it, put together from a dataset's shape and geometry and the user's fields."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.extraction.arrays import ElementArray, PlanarArray
from chanest.extraction.axes import Axis, Subcarriers, Uniform
from chanest.extraction.band import Band, plain_band
from chanest.extraction.options import ExtractionOptions
from chanest.geometry import Geometry
from chanest.simulation.config import SLANTS_DEG
from chanest.simulation.tables import SPEED_OF_LIGHT_MPS
from chanest.types import Array, Channels, Indices, Reals

MAX_ENTRIES = 2**24
"""Of one snapshot."""
MAX_BEAMS = 2**22
"""Directions at both ends, times Doppler shifts and ports, that are searched at each delay."""
_MAX_APERTURE_WAVELENGTHS = 32
_MAX_AXIS = 4096


@dataclass(frozen=True, eq=False)
class End:
    array: PlanarArray | ElementArray
    slants_rad: Reals
    """(polarisation,), from the vertical."""
    fields: tuple[str, str]
    """Of its azimuth and its elevation, in a path set."""

    @property
    def antennas(self) -> int:
        return len(self.slants_rad) * self.array.elements


@dataclass(frozen=True, eq=False)
class Sounder:
    """Its axes are the terminal's, the base station's, the symbols and last the delay axis.

    What is left of the antennas are ports, on each of which a path has a weight of its own: (terminal antenna
    of unknown position, terminal's polarisation, base station's polarisation).
    """

    terminal: End
    base_station: End
    antenna_order: Indices
    """(port, element): the dataset's antennas, the terminal's element varying more slowly."""
    symbols: int
    symbol_interval_s: float
    band: Band
    bandwidth_hz: float
    """Of all the band's bins, occupied or not."""
    notes: list[str]

    @classmethod
    def of(
        cls,
        shape: Sequence[int],
        kind: Literal["channels", "responses"],
        geometry: Geometry | None,
        options: ExtractionOptions,
    ) -> Self:
        """Refuses, by name, what is missing or does not fit `shape`, which is the whole dataset's."""
        has_taps = kind == "responses"
        if len(shape) < (2 if has_taps else 3) or len(shape) > 4 or shape[-1] < 2:
            raise InvalidInputError(
                f"The data have the shape {tuple(shape)}. Paths need (sample, antenna[, symbol], subcarrier) "
                "with several subcarriers, or impulse responses. Check the upload's axes."
            )
        if options.subcarriers not in (None, shape[-1]) and not has_taps:
            raise InvalidInputError(
                f"subcarriers is {options.subcarriers}, but the data have {shape[-1]}.",
                fields=["subcarriers"],
            )
        antennas, symbols = shape[1] if len(shape) > 2 else 1, shape[2] if len(shape) > 3 else 1
        places = geometry.subcarrier_indices if geometry and not has_taps else None
        if places and len(places) != shape[-1]:
            raise InvalidInputError(f"geometry has {len(places)} subcarriers, but the data have {shape[-1]}.")
        bins = max(places) + 1 if places else shape[-1]
        if (entries := math.prod(shape[1:-1]) * bins) > MAX_ENTRIES or max(antennas, symbols) > _MAX_AXIS:
            raise LimitExceededError(
                f"A snapshot has {entries:,} values, of {antennas:,} antennas and {symbols:,} symbols. The "
                f"limits are {MAX_ENTRIES:,}, and {_MAX_AXIS:,} of each. Use a part of them."
            )
        interval_s = options.symbol_interval_s or (geometry and geometry.symbol_interval_s)
        if symbols > 1 and not interval_s:
            raise InvalidInputError(
                "Doppler shifts need the time between symbols. Give symbol_interval_s.",
                fields=["symbol_interval_s"],
            )
        terminal, base_station, order, notes = _ends(antennas, geometry, options)
        sounder = cls(
            terminal,
            base_station,
            order,
            symbols,
            interval_s or 0.0,
            plain_band(bins, has_taps, options, places),
            _bandwidth_hz(bins, has_taps, geometry, options),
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
        doppler = [Uniform(self.symbols)] if self.symbols > 1 else []
        return [*self.terminal.array.axes, *self.base_station.array.axes, *doppler]

    @property
    def ends(self) -> list[tuple[End, slice]]:
        """The terminal and the base station, each with the place of its angles among a path's parameters."""
        first, second = (sum(end.array.measures) for end in (self.terminal, self.base_station))
        return [(self.terminal, slice(first)), (self.base_station, slice(first, first + second))]

    @property
    def parameters(self) -> int:
        """Of a path: its angles, any Doppler shift, and its delay."""
        return int(self.ends[1][1].stop) + (self.symbols > 1) + 1

    @property
    def cell_s(self) -> float:
        """The resolution in delay: 1 / the occupied bandwidth."""
        return self.band.size / len(self.band.occupied) / self.bandwidth_hz

    def arrange(self, sample: Array) -> tuple[Channels, Subcarriers]:
        """One sample as (port, the beam axes flattened, the delay axis), and that delay axis."""
        values = np.asarray(sample).reshape(self.antenna_order.size, -1)[self.antenna_order]
        return self.band.arrange(values.reshape(len(values), -1, np.shape(sample)[-1]))


def _bandwidth_hz(size: int, has_taps: bool, geometry: Geometry | None, options: ExtractionOptions) -> float:
    given = options.subcarrier_spacing_hz and size * options.subcarrier_spacing_hz
    stored = geometry and geometry.subcarrier_spacing_hz and size * geometry.subcarrier_spacing_hz
    if bandwidth_hz := (options.bandwidth_hz if has_taps else given or options.bandwidth_hz or stored):
        return bandwidth_hz
    raise InvalidInputError(
        "Delays need the taps' sampling rate. Give bandwidth_hz."
        if has_taps
        else "Delays need the band. Give subcarrier_spacing_hz or bandwidth_hz.",
        fields=["bandwidth_hz"] if has_taps else ["subcarrier_spacing_hz", "bandwidth_hz"],
    )


def _ends(
    antennas: int, geometry: Geometry | None, options: ExtractionOptions
) -> tuple[End, End, Indices, list[str]]:
    """The terminal, the base station, `Sounder.antenna_order` and notes on what was assumed."""
    fields = [("aoa_rad", "eoa_rad"), ("aod_rad", "eod_rad")][:: -1 if options.bs_end == "arrival" else 1]
    carrier_hz = options.carrier_hz or (geometry.carrier_hz if geometry else None)
    terminal = _end("ut", options, {}, carrier_hz, fields[0])
    is_described = bool(options.bs_rows or options.bs_columns or options.bs_positions_m)
    stored: dict[str, Any] = {}
    if geometry:
        stored = {
            name: getattr(geometry, f"{name}_wavelengths") for name in ("row_spacing", "column_spacing")
        }
        stored["polarization"] = "cross" if geometry.layout.polarizations == 2 else "vertical"
        if geometry.layout.shape[1] > 1 or not is_described:  # one row is only an upload's default
            stored["rows"], stored["columns"] = geometry.layout.shape[1:]
    elif antennas > terminal.antennas and not (is_described or options.bs_polarization):
        raise InvalidInputError(
            f"Directions need the array of the {antennas} antennas. Give bs_rows and bs_columns, or "
            "bs_positions_m.",
            fields=["bs_rows", "bs_columns", "bs_positions_m"],
        )
    base_station = _end("bs", options, stored, carrier_hz, fields[1])

    described, notes = terminal.antennas * base_station.antennas, []
    unplaced = geometry.layout.terminal_antennas if geometry and terminal.antennas == 1 else 1
    if described == antennas:
        unplaced = 1
    elif described * unplaced != antennas:
        raise InvalidInputError(
            f"The base station's {base_station.antennas} antennas and the terminal's {terminal.antennas} "
            f"make {described}, but the data have {antennas}. Correct bs_rows, bs_columns and "
            "bs_polarization, or ut_rows, ut_columns and ut_polarization.",
            fields=["bs_rows", "bs_columns", "bs_polarization", "ut_rows", "ut_columns", "ut_polarization"],
        )
    if unplaced > 1:
        notes.append(
            f"The positions of the terminal's {unplaced} antennas are unknown, so it gets no directions, and "
            "phases are those at its first antenna. Give ut_rows, ut_columns and ut_polarization."
        )
    if len(base_station.slants_rad) == 2 and not options.bs_polarization:
        notes.append("The two polarisations are taken for ±45°. If they are not, give bs_polarization.")
    if isinstance(array := base_station.array, PlanarArray) and array.rows == 1 and array.columns > 1:
        notes.append(f"The array is taken for one row of {array.columns}, and the paths for horizontal.")

    listed = np.arange(antennas)
    if geometry and not options.bs_positions_m:
        listed = geometry.layout.row_major_indices
    sizes = [size for end in (terminal, base_station) for size in (len(end.slants_rad), end.array.elements)]
    order = listed.reshape(unplaced, *sizes).transpose(0, 1, 3, 2, 4)
    return terminal, base_station, order.reshape(-1, sizes[1] * sizes[3]), notes


def _end(
    prefix: str,
    options: ExtractionOptions,
    stored: dict[str, Any],
    carrier_hz: float | None,
    fields: tuple[str, str],
) -> End:
    """The end whose fields start with `prefix`. `stored` stands in for those that are left out."""
    given = {name[3:]: value for name, value in options if name.startswith(f"{prefix}_")}
    slants_rad = np.radians(SLANTS_DEG[given["polarization"] or stored.get("polarization", "vertical")])
    if given["positions_m"] or given["element_bearings_deg"]:
        return End(_element_array(prefix, given, carrier_hz), slants_rad, fields)
    array = PlanarArray(
        given["rows"] or stored.get("rows", 1),
        given["columns"] or stored.get("columns", 1),
        given["row_spacing_wavelengths"] or stored.get("row_spacing", 0.5),
        given["column_spacing_wavelengths"] or stored.get("column_spacing", 0.5),
        given["element"] == "sector",
        math.radians(given["bearing_deg"]),
        math.radians(given["tilt_deg"]),
    )
    return End(array, slants_rad, fields)


def _element_array(prefix: str, given: dict[str, Any], carrier_hz: float | None) -> ElementArray:
    positions_m, bearings_deg = np.array(given["positions_m"]), given["element_bearings_deg"]
    if len(positions_m) < 2 or not np.ptp(positions_m, axis=0).any():
        raise InvalidInputError(
            f"{prefix}_positions_m needs at least two different positions.", fields=[f"{prefix}_positions_m"]
        )
    if len(bearings_deg) not in (0, len(positions_m)):
        raise InvalidInputError(
            f"{prefix}_element_bearings_deg has {len(bearings_deg)} entries for "
            f"{len(positions_m)} positions.",
            fields=[f"{prefix}_element_bearings_deg"],
        )
    if given["rows"] or given["columns"] or given["tilt_deg"]:
        raise InvalidInputError(
            f"{prefix}_positions_m stands in place of {prefix}_rows, {prefix}_columns and {prefix}_tilt_deg.",
            fields=[f"{prefix}_{name}" for name in ("positions_m", "rows", "columns", "tilt_deg")],
        )
    if not carrier_hz:
        raise InvalidInputError(
            f"{prefix}_positions_m needs the wavelength. Give carrier_hz.",
            fields=[f"{prefix}_positions_m", "carrier_hz"],
        )
    bearing_rad = math.radians(given["bearing_deg"])
    x, y, z = (positions_m - positions_m.mean(axis=0)).T * carrier_hz / SPEED_OF_LIGHT_MPS
    turned = (x + 1j * y) * np.exp(1j * bearing_rad)
    is_sector = bearings_deg or given["element"] == "sector"
    bearings_rad = bearing_rad + np.radians(bearings_deg or np.zeros(len(z))) if is_sector else None
    array = ElementArray(np.column_stack([turned.real, turned.imag, z]), bearings_rad, bearing_rad)
    if array.cells_per_rad > _MAX_APERTURE_WAVELENGTHS or array.size * len(array.grid) > MAX_ENTRIES:
        raise LimitExceededError(
            f"{prefix}_positions_m has {array.size:,} elements over {array.cells_per_rad:,.0f} wavelengths, "
            "which is too many directions to search. Check that they are in metres, or give rows and "
            "columns.",
            fields=[f"{prefix}_positions_m"],
        )
    return array
