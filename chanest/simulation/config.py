"""What a simulation is asked for. Every setting is one flat field, so that any can be overridden by name."""

import math
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from chanest.errors import InvalidInputError, concerning
from chanest.geometry import ArrayLayout, Geometry
from chanest.keywords import checked
from chanest.simulation import tables
from chanest.simulation.parameters import Parameters
from chanest.simulation.validity import ValidRange

Polarization: TypeAlias = Literal["vertical", "horizontal", "cross", "vertical-horizontal"]
Element: TypeAlias = Literal["sector", "isotropic"]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
Elements: TypeAlias = Annotated[int, Field(ge=1, le=4096)]
Wavelengths: TypeAlias = Annotated[float, Field(gt=0, le=100)]
Bearing: TypeAlias = Annotated[float, Field(ge=-360, le=360)]
Tilt: TypeAlias = Annotated[float, Field(ge=-90, le=90)]
Speed: TypeAlias = Annotated[float, Field(ge=0, le=500 / 3.6)]
Waypoint: TypeAlias = Annotated[tuple[float, ...], Field(min_length=2, max_length=3)]

SLANTS_DEG = {"vertical": (0,), "horizontal": (90,), "cross": (45, -45), "vertical-horizontal": (0, 90)}
_MOST_LIFETIMES = 2000
_USUAL_SPACING_HZ = 180e3
_USUAL_TAP_RATE_HZ = 10e6
_NR_SPACING_HZ, _NR_SYMBOL_S = 15e3, 1e-3 / 14
"""At this spacing, 14 symbols with their cyclic prefixes last 1 ms. Twice the spacing halves that."""
_POLARIZATIONS = (
    "Polarisation of the {}'s elements. cross (+45° and −45°) and vertical-horizontal put two antennas at "
    "each position."
)


def check_speeds(speed_mps: float | None, max_speed_mps: float | None) -> None:
    """Refuse a range of speeds that lacks its lower end, or ends below it."""
    if max_speed_mps is not None and (speed_mps is None or max_speed_mps < speed_mps):
        raise InvalidInputError(
            f"Speeds range from speed_mps to max_speed_mps. Give a speed_mps from 0 to {max_speed_mps:g}.",
            fields=["speed_mps", "max_speed_mps"],
        )


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _ignore_the_case_of_choices(cls, fields: Any) -> Any:
        """So that uma means UMa, and LOS means los."""
        if not isinstance(fields, dict):
            return fields
        return fields | {
            name: choice
            for name, field in cls.model_fields.items()
            if isinstance(fields.get(name), str)
            for choice in get_args(field.annotation)
            if isinstance(choice, str) and choice.lower() == fields[name].lower()
        }


class Environment(Settings):
    """The surroundings of one base station."""

    scenario: tables.Scenario = "UMi"
    """Indoor hotspot, urban macro, urban micro or rural macro."""
    model: tables.Model = "B"
    """The parameter set of ITU-R M.2412. Model B is 3GPP TR 38.901 before Release 19."""
    carrier_hz: float = 3.5e9
    """Carrier frequency in Hz."""
    bs_height_m: float = 10
    """Height of the base station in m."""
    line_of_sight: Literal["auto", "los", "nlos"] = "auto"
    """Whether the links are in line of sight. auto draws each link's state from the model's LOS
    probability."""
    indoor_share: Share = 0
    """Share of the terminals that are in buildings. A route is indoors only if this is 1."""
    high_loss_share: Share = 0
    """Share of the buildings that have coated glass, and so the high penetration loss. Model A makes no such
    distinction up to 6 GHz."""
    car_share: Share = 0
    """Share of outdoor terminals in cars, 0 to 1."""
    street_width_m: float = Field(20, ge=5, le=50)
    """Street width in m, for RMa's path loss."""
    building_height_m: float = Field(5, ge=5, le=50)
    """Building height in m, for RMa's path loss."""
    large_cell: bool = False
    """Use RMa's low-mobility large cell, which has 12 dB less NLOS loss and reaches out to 21 km."""
    parameters: Parameters | None = None
    """Your own site's spreads, K factor, clusters and path loss, in place of the scenario's. Give the table
    that a track job measures, or any of its values."""

    @property
    def wavelength_m(self) -> float:
        return tables.SPEED_OF_LIGHT_MPS / self.carrier_hz

    @property
    def uses_model_a_losses(self) -> bool:
        return self.model == "A" and self.carrier_hz <= tables.MODEL_A_TOP_HZ

    def table(self, state: tables.State) -> tables.FadingTable:
        table = tables.fading_table(self.scenario, self.model, self.carrier_hz, state)
        return self.parameters.applied(table) if self.parameters else table


class Radio(Settings):
    """The arrays at both ends, the band and the symbols.

    Antenna index = ((terminal antenna × polarisations + polarisation) × rows + row) × columns + column, with
    row 0 on top and column 0 at −y. The terminal's antennas are numbered in the same way.
    """

    bs_rows: Elements = 4
    """Rows of the base station's array."""
    bs_columns: Elements = 16
    """Columns of the base station's array."""
    bs_polarization: Polarization = Field("vertical", description=_POLARIZATIONS.format("base station"))
    bs_element: Element = "isotropic"
    """Pattern of the base station's elements. sector has 8 dBi and 65° beamwidth."""
    bs_row_spacing_wavelengths: Wavelengths = 0.5
    """Vertical distance between the base station's elements, in wavelengths."""
    bs_column_spacing_wavelengths: Wavelengths = 0.5
    """Horizontal distance between the base station's elements, in wavelengths."""
    bs_bearing_deg: Bearing = 0
    """Azimuth that the base station faces, in degrees from +x towards +y."""
    bs_tilt_deg: Tilt = 0
    """Mechanical downtilt of the base station in degrees."""
    ut_rows: Elements = 1
    """Rows of the terminal's array."""
    ut_columns: Elements = 1
    """Columns of the terminal's array."""
    ut_polarization: Polarization = Field("vertical", description=_POLARIZATIONS.format("terminal"))
    ut_element: Element = "isotropic"
    """Pattern of the terminal's elements. sector has 8 dBi and 65° beamwidth."""
    ut_row_spacing_wavelengths: Wavelengths = 0.5
    """Vertical distance between the terminal's elements, in wavelengths."""
    ut_column_spacing_wavelengths: Wavelengths = 0.5
    """Horizontal distance between the terminal's elements, in wavelengths."""
    ut_bearing_deg: Bearing = 0
    """Azimuth that the terminal faces, in degrees from +x towards +y."""
    ut_tilt_deg: Tilt = 0
    """Downtilt of the terminal in degrees."""
    subcarriers: int = Field(1, ge=1, le=2**20)
    """Number of subcarriers, centred on the carrier. 1 gives narrowband channels."""
    subcarrier_spacing_hz: float | None = Field(None, ge=1, le=2e9)
    """Distance between subcarriers in Hz. Left out, the subcarriers fill bandwidth_hz, or lie 180 kHz apart
    if that is left out too."""
    bandwidth_hz: float | None = Field(None, ge=1e3, le=2e9)
    """The band in Hz that the subcarriers fill if subcarrier_spacing_hz is left out. It is also the sampling
    rate of impulse responses, which is 10 MHz without it."""
    symbols: int = Field(1, ge=1, le=2**20)
    """Number of OFDM symbols in a sample: 14 for an NR slot. 1 gives snapshots, with no symbol axis."""
    symbol_interval_s: float | None = Field(None, ge=1e-9, le=10)
    """Time in s from one symbol to the next, such as 2.5e-3 for soundings. Left out, it is NR's symbol with
    its cyclic prefix at subcarrier_spacing_hz, or at 15 kHz if that is left out too."""
    path_gain: Literal["normalize", "remove", "keep"] = "normalize"
    """keep leaves path loss and shadowing in the channels. remove takes them out, but not the antennas' gain.
    normalize removes them too, and then scales all channels by one number so that their mean power is about
    1."""
    delays: Literal["relative", "absolute"] = "relative"
    """relative counts delays from each snapshot's first path, as a synchronised receiver does. absolute keeps
    the whole delays."""

    @property
    def layout(self) -> ArrayLayout:
        """The base station's array: a panel for each of its polarisations and each terminal antenna."""
        polarizations = len(SLANTS_DEG[self.bs_polarization])
        terminal_antennas = self.ut_rows * self.ut_columns * len(SLANTS_DEG[self.ut_polarization])
        rows = terminal_antennas * polarizations * self.bs_rows
        return ArrayLayout(rows, self.bs_columns, "row-major", polarizations, terminal_antennas)

    def geometry_at(self, carrier_hz: float | None) -> Geometry:
        return Geometry(
            self.layout,
            carrier_hz=carrier_hz,
            subcarrier_spacing_hz=self.spacing_hz if self.subcarriers > 1 else None,
            symbol_interval_s=self.interval_s if self.symbols > 1 else None,
            row_spacing_wavelengths=self.bs_row_spacing_wavelengths,
            column_spacing_wavelengths=self.bs_column_spacing_wavelengths,
        )

    @property
    def spacing_hz(self) -> float:
        if self.subcarrier_spacing_hz:
            return self.subcarrier_spacing_hz
        return self.bandwidth_hz / self.subcarriers if self.bandwidth_hz else _USUAL_SPACING_HZ

    @property
    def interval_s(self) -> float:
        nr_symbol_s = _NR_SYMBOL_S * _NR_SPACING_HZ / (self.subcarrier_spacing_hz or _NR_SPACING_HZ)
        return self.symbol_interval_s or nr_symbol_s

    @property
    def tap_rate_hz(self) -> float:
        return self.bandwidth_hz or _USUAL_TAP_RATE_HZ

    @property
    def channel_shape(self) -> tuple[int, ...]:
        """(antenna,), (antenna, subcarrier) or (antenna, symbol, subcarrier)."""
        if self.symbols > 1:
            return self.layout.antennas, self.symbols, self.subcarriers
        return (self.layout.antennas,) if self.subcarriers == 1 else (self.layout.antennas, self.subcarriers)


class SimulationConfig(Radio, Environment):
    """Terminals dropped at random around a base station or, given waypoints, one terminal on a route."""

    count: int = Field(10_000, ge=1, le=10**12)
    """Number of snapshots or, with symbols, of slots. On a route they are evenly spaced over its length."""
    ut_height_m: float = 1.5
    """Height of the terminal in m."""
    indoor_floors: bool = True
    """In UMa and UMi, put each indoor terminal on a random floor of a building with 4 to 8 floors, instead of
    at ut_height_m."""
    min_distance_m: float = 35
    """Least horizontal distance in m from the base station to a drop, which is a terminal at a random
    place."""
    max_distance_m: float = 315
    """Greatest horizontal distance of a drop from the base station, in m."""
    sector_deg: float = Field(120, ge=0, le=360)
    """Width in degrees of the sector that drops fill evenly, centred on bs_bearing_deg."""
    random_ut_bearing: bool = False
    """Turn each dropped terminal to a random azimuth."""
    snapshots_per_drop: int = Field(1, ge=1, le=10**6)
    """Consecutive snapshots of each drop, which differ by their Doppler phases."""
    snapshot_interval_s: float = Field(5e-4, gt=0, le=10)
    """Time in s between the snapshots of a drop."""
    waypoints_m: tuple[Waypoint, ...] = Field((), max_length=10_000)
    """The corners of a route, as [x, y] or [x, y, height] in m from the foot of the base station. With an
    empty list, terminals are dropped at random places instead."""
    speed_mps: Speed = 3 / 3.6
    """Speed of the terminal in m/s. A dropped terminal heads in a random direction."""
    max_speed_mps: Speed | None = None
    """Give each drop a speed of its own, uniform from speed_mps to this many m/s."""
    spatial_consistency: bool | None = None
    """On a route, whether the clusters move with the terminal (spatial consistency, SC-I). For drops, whether
    all share one site, in which neighbours see similar clusters. null means true for a route and false for
    drops."""
    cluster_lifetime_m: float | None = Field(None, gt=0, le=1e6)
    """On a route with spatial consistency, let clusters be born and die, with this median lifetime in m. With
    null, the first snapshot's clusters stay."""
    paths_per_cluster: int = Field(0, ge=0, le=20)
    """How many paths of each cluster go into a dataset of paths: 1 lists the clusters' centres, and 20 every
    ray. 0 makes no such dataset."""
    response_antennas: int = Field(0, ge=0)
    """How many antennas, from the first on, get an impulse response. 0 makes no dataset of impulse
    responses."""
    response_taps: int | None = Field(None, ge=1, le=65_536)
    """Length of an impulse response, in taps of 1 / bandwidth_hz. With null, it is long enough to hold 99 %
    of the power."""

    @model_validator(mode="after")
    def _lies_in_the_models_range(self) -> Self:
        always_los = self.line_of_sight == "los"
        valid = ValidRange(self.scenario, self.carrier_hz, self.bs_height_m, self.large_cell, always_los)
        valid.require_terminal_height("ut_height_m", self.ut_height_m)
        valid.require_shares(self.indoor_share, self.high_loss_share, self.car_share)
        if self.subcarriers > 1:
            with concerning("subcarriers"):
                valid.require_bandwidth("The span of the subcarriers", self.subcarriers * self.spacing_hz)
        if self.response_antennas:
            valid.require_bandwidth("bandwidth_hz", self.tap_rate_hz)
        if self.response_antennas > self.layout.antennas:
            raise InvalidInputError(
                f"response_antennas must be 0 to the array's {self.layout.antennas}.",
                fields=["response_antennas"],
            )
        if self.is_route:
            self._check_route(valid)
        else:
            self._check_drops(valid)
        return self

    def _check_route(self, valid: ValidRange) -> None:
        with concerning("waypoints_m"):
            valid.require_route(self.corners_m)
        length_m = sum(map(math.dist, self.corners_m, self.corners_m[1:]))
        if self.cluster_lifetime_m and length_m > _MOST_LIFETIMES * self.cluster_lifetime_m:
            raise InvalidInputError(
                f"A route may be {_MOST_LIFETIMES:,} times cluster_lifetime_m long. This one has "
                f"{length_m:g} m.",
                fields=["cluster_lifetime_m"],
            )
        if self.speed_mps < 1e-6:
            raise InvalidInputError("speed_mps must be above 0 on a route.", fields=["speed_mps"])
        if self.snapshots_per_drop > 1 or self.random_ut_bearing or self.max_speed_mps is not None:
            raise InvalidInputError(
                "max_speed_mps, snapshots_per_drop and random_ut_bearing are for drops, not for a route.",
                fields=["max_speed_mps", "snapshots_per_drop", "random_ut_bearing"],
            )

    def _check_drops(self, valid: ValidRange) -> None:
        check_speeds(self.speed_mps, self.max_speed_mps)
        if self.cluster_lifetime_m:
            raise InvalidInputError(
                "cluster_lifetime_m needs a route. Give waypoints_m.",
                fields=["cluster_lifetime_m", "waypoints_m"],
            )
        if not 0 <= self.min_distance_m <= self.max_distance_m:
            raise InvalidInputError(
                "min_distance_m must lie between 0 and max_distance_m.",
                fields=["min_distance_m", "max_distance_m"],
            )
        valid.require_distance("min_distance_m", self.min_distance_m, self.ut_height_m)
        valid.require_distance("max_distance_m", self.max_distance_m, self.ut_height_m)

    @property
    def geometry(self) -> Geometry:
        return self.geometry_at(self.carrier_hz)

    @property
    def is_route(self) -> bool:
        return bool(self.waypoints_m)

    @property
    def is_consistent(self) -> bool:
        return self.is_route if self.spatial_consistency is None else self.spatial_consistency

    @property
    def corners_m(self) -> list[tuple[float, ...]]:
        """The waypoints, each with its height."""
        return [(*point, self.ut_height_m)[:3] for point in self.waypoints_m]

    @property
    def outruns_its_clusters(self) -> bool:
        """Whether the route leads so far from its start that its first clusters are no longer plausible."""
        if not (self.is_route and self.is_consistent) or self.cluster_lifetime_m:
            return False
        start = self.corners_m[0]
        reach_m = max(math.dist(start, corner) for corner in self.corners_m)
        return reach_m > math.dist(start, (0, 0, self.bs_height_m))

    def check_comparison(self, path_sets: int) -> None:
        """Refuse path sets in `compare_with` that there is no route to compare with."""
        if path_sets and not self.is_route:
            raise InvalidInputError(
                "compare_with needs a route. Give waypoints_m, or the preset uma-pedestrian.",
                fields=["compare_with", "waypoints_m"],
            )

    def replace(self, **overrides: object) -> "SimulationConfig":
        """A checked copy with some fields changed."""
        return checked(SimulationConfig, self.overridden(overrides))

    def overridden(self, overrides: dict[str, Any]) -> dict[str, Any]:
        """The fields with `overrides`. New `parameters` bring the LOS state in which they were measured."""
        table = overrides.get("parameters")
        state = (
            table.get("line_of_sight") if isinstance(table, dict) else getattr(table, "line_of_sight", None)
        )
        own = self.model_dump(include=set(SimulationConfig.model_fields))
        return own | ({"line_of_sight": state} if state else {}) | overrides
