"""The arrays at both ends of a link, from a dataset's geometry and the user's fields."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.extraction.arrays import ElementArray, PlanarArray
from chanest.extraction.options import ExtractionOptions, Measurements
from chanest.extraction.pattern_array import PatternArray
from chanest.geometry import Geometry
from chanest.patterns import Pattern
from chanest.simulation.config import SLANTS_DEG
from chanest.simulation.tables import SPEED_OF_LIGHT_MPS
from chanest.types import Indices, Reals

_MAX_APERTURE_WAVELENGTHS = 32
_MAX_STEERING_VALUES = 2**24  # an array's elements times the directions that are searched


@dataclass(frozen=True, eq=False)
class End:
    array: PlanarArray | ElementArray | PatternArray
    slants_rad: Reals
    """The slant from the vertical of each antenna at one position, or of each of a pattern's fields."""
    fields: tuple[str, str]
    """The names of this end's azimuth and elevation in a path set."""

    @property
    def ports(self) -> int:
        """The antennas of each element."""
        return len(self.slants_rad) // self.array.fields

    @property
    def antennas(self) -> int:
        return self.ports * self.array.elements


def both_ends(
    antennas: int, geometry: Geometry | None, options: ExtractionOptions, measured: Measurements
) -> tuple[End, End, Indices, list[str]]:
    """The terminal, the base station, `Sounder.antenna_order` and notes on what was assumed."""
    fields = [("aoa_rad", "eoa_rad"), ("aod_rad", "eod_rad")][:: -1 if options.bs_end == "arrival" else 1]
    carrier_hz = options.carrier_hz or (geometry.carrier_hz if geometry else None)
    terminal = _end("ut", options, {}, carrier_hz, fields[0], measured.ut_pattern)
    is_described = bool(
        options.bs_rows or options.bs_columns or options.bs_positions_m or measured.bs_pattern
    )
    stored: dict[str, Any] = {}
    if geometry:
        stored = {
            name: getattr(geometry, f"{name}_wavelengths") for name in ("row_spacing", "column_spacing")
        }
        stored["polarization"] = "cross" if geometry.layout.polarizations == 2 else "vertical"
        is_row = geometry.layout.shape[1] == 1  # which is only an upload's default
        if not (is_row and (is_described or antennas == terminal.antennas)):
            stored["rows"], stored["columns"] = geometry.layout.shape[1:]
    elif antennas > terminal.antennas and not (is_described or options.bs_polarization):
        raise InvalidInputError(
            f"Directions need the array of the {antennas} antennas. Give bs_rows and bs_columns, "
            "bs_positions_m or bs_pattern.",
            fields=["bs_rows", "bs_columns", "bs_positions_m", "bs_pattern"],
        )
    base_station = _end("bs", options, stored, carrier_hz, fields[1], measured.bs_pattern)

    described, notes = terminal.antennas * base_station.antennas, []
    unplaced = geometry.layout.terminal_antennas if geometry and terminal.antennas == 1 else 1
    if described == antennas:
        unplaced = 1
    elif described * unplaced != antennas:
        raise InvalidInputError(
            f"The base station's {base_station.antennas} antennas and the terminal's {terminal.antennas} "
            f"make {described}, but the data have {antennas}. Correct bs_rows, bs_columns and "
            "bs_polarization, or ut_rows, ut_columns and ut_polarization, or the pattern that replaces them.",
            fields=["bs_rows", "bs_columns", "bs_polarization", "ut_rows", "ut_columns", "ut_polarization"],
        )
    if unplaced > 1:
        notes.append(
            f"The positions of the terminal's {unplaced} antennas are unknown, so it gets no directions, and "
            "phases are those at its first antenna. Give ut_rows, ut_columns and ut_polarization."
        )
    if base_station.ports == 2 and not options.bs_polarization:
        notes.append("The two polarisations are taken for ±45°. If they are not, give bs_polarization.")
    if isinstance(array := base_station.array, PlanarArray) and array.rows == 1 and array.columns > 1:
        notes.append(f"The array is taken for one row of {array.columns}, and the paths for horizontal.")

    listed = np.arange(antennas)
    if geometry and isinstance(array, PlanarArray):
        listed = geometry.layout.row_major_indices
    sizes = [size for end in (terminal, base_station) for size in (end.ports, end.array.elements)]
    order = listed.reshape(unplaced, *sizes).transpose(0, 1, 3, 2, 4)
    return terminal, base_station, order.reshape(-1, sizes[1] * sizes[3]), notes


def _end(
    prefix: str,
    options: ExtractionOptions,
    stored: dict[str, Any],
    carrier_hz: float | None,
    fields: tuple[str, str],
    pattern: Pattern | None,
) -> End:
    """The end whose fields start with `prefix`. `stored` stands in for those that are left out."""
    given = {name[3:]: value for name, value in options if name.startswith(f"{prefix}_")}
    if pattern:
        slants_deg = SLANTS_DEG["vertical-horizontal"][: pattern.fields]
        return End(_pattern_array(prefix, given, pattern), np.radians(slants_deg), fields)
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


def _pattern_array(prefix: str, given: dict[str, Any], pattern: Pattern) -> PatternArray:
    if given["positions_m"] or given["tilt_deg"]:
        raise InvalidInputError(
            f"{prefix}_pattern holds the elements' places and tilt. Leave out {prefix}_positions_m and "
            f"{prefix}_tilt_deg.",
            fields=[f"{prefix}_pattern", f"{prefix}_positions_m", f"{prefix}_tilt_deg"],
        )
    array = PatternArray(pattern, math.radians(given["bearing_deg"]))
    if array.size * array.fields * len(array.grid) > _MAX_STEERING_VALUES:
        raise LimitExceededError(
            f"{prefix}_pattern has {array.size:,} antennas and {len(array.grid):,} directions to search, "
            f"whose product is over the limit of {_MAX_STEERING_VALUES:,}. Use fewer antennas, or a smaller "
            "sector.",
            fields=[f"{prefix}_pattern"],
        )
    return array


def _element_array(prefix: str, given: dict[str, Any], carrier_hz: float | None) -> ElementArray:
    positions_m, bearings_deg = np.array(given["positions_m"]), given["element_bearings_deg"]
    if len(positions_m) < 2 or not np.ptp(positions_m, axis=0).any():
        raise InvalidInputError(
            f"{prefix}_positions_m needs at least two different positions.", fields=[f"{prefix}_positions_m"]
        )
    if len(bearings_deg) not in (0, len(positions_m)):
        raise InvalidInputError(
            f"{prefix}_element_bearings_deg has {len(bearings_deg)} entries for {len(positions_m)} "
            "positions.",
            fields=[f"{prefix}_element_bearings_deg"],
        )
    if given["rows"] or given["columns"] or given["tilt_deg"]:
        raise InvalidInputError(
            f"{prefix}_positions_m stands in place of {prefix}_rows, {prefix}_columns and {prefix}_tilt_deg.",
            fields=[f"{prefix}_positions_m", f"{prefix}_rows", f"{prefix}_columns", f"{prefix}_tilt_deg"],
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
    if array.cells_per_rad > _MAX_APERTURE_WAVELENGTHS or array.size * len(array.grid) > _MAX_STEERING_VALUES:
        raise LimitExceededError(
            f"{prefix}_positions_m has {array.size:,} elements over {array.cells_per_rad:,.0f} wavelengths, "
            "which is too many directions to search. Check that they are in metres, or give rows and "
            "columns.",
            fields=[f"{prefix}_positions_m"],
        )
    return array
