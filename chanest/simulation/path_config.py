"""How a user's path set is to become channels, and whether it holds what that takes."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, InstanceOf, model_validator

from chanest.errors import InvalidInputError
from chanest.formats.patterns import as_pattern
from chanest.geometry import Geometry
from chanest.patterns import Pattern
from chanest.simulation.antennas import panels
from chanest.simulation.config import Radio, Speed, check_speeds

FIRST_PATH_WITHIN_DB = 40
"""A receiver does not synchronise to a path that is weaker than the strongest by more than this."""
Velocity = Annotated[tuple[Annotated[float, Field(ge=-1e4, le=1e4)], ...], Field(min_length=2, max_length=3)]
_ENDS = {"departure": ("aod_rad", "eod_rad"), "arrival": ("aoa_rad", "eoa_rad")}


class PathChannelSettings(Radio):
    """The arrays and the band for which a path set becomes channels.

    The fields bs_… are those at `bs_end`.
    """

    bs_end: Literal["auto", "departure", "arrival"] = "auto"
    """Whether the base station stands at the paths' departure or at their arrival. auto means departure if
    the paths have those angles."""
    draws_per_snapshot: int = Field(1, ge=1, le=10**6)
    """Channels made from each snapshot, each with new random phases. More draws give more training data."""
    phases: Literal["auto", "given", "random"] = "auto"
    """Whether to use the paths' own phases or random ones. auto takes their own if they have any and there is
    one draw per snapshot."""
    carrier_hz: float | None = Field(None, ge=1e6, le=1e13)
    """Carrier in Hz, which is kept with the dataset. add_delay_phase and a moving terminal need it."""
    add_delay_phase: bool = False
    """Add −2π × carrier × delay to each phase, for ray tracers that list only the reflections' phase."""
    xpr_db: float | None = Field(None, ge=-30, le=100)
    """Cross-polarisation ratio in dB. The cross-polar parts get random phases. With null, each path keeps its
    polarisation."""
    velocity_mps: Velocity | None = None
    """With symbols: the terminal's velocity in m/s, as [x, y] or [x, y, z]. With neither this nor speed_mps,
    the paths' own doppler_hz is used."""
    speed_mps: Speed | None = None
    """In place of velocity_mps: the terminal's speed in m/s. Each channel gets a random heading along the
    ground."""
    max_speed_mps: Speed | None = None
    """Give each channel a speed of its own, uniform from speed_mps to this many m/s."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.add_delay_phase and self.carrier_hz is None:
            raise InvalidInputError(
                "add_delay_phase needs carrier_hz.", fields=["add_delay_phase", "carrier_hz"]
            )
        if self.phases == "given" and self.draws_per_snapshot > 1:
            raise InvalidInputError(
                "With the given phases every draw would be the same. Use random phases.",
                fields=["phases", "draws_per_snapshot"],
            )
        check_speeds(self.speed_mps, self.max_speed_mps)
        if self.velocity_mps is not None and self.speed_mps is not None:
            raise InvalidInputError(
                "velocity_mps and speed_mps each say how the terminal moves. Give one.",
                fields=["velocity_mps", "speed_mps"],
            )
        if self.moves and self.symbols == 1:
            raise InvalidInputError(
                "A terminal's motion shows only over time. Give symbols, such as 14.", fields=["symbols"]
            )
        if self.moves and self.carrier_hz is None:
            raise InvalidInputError(
                "Doppler shifts follow from the wavelength. Give carrier_hz.", fields=["carrier_hz"]
            )
        return self

    @property
    def moves(self) -> bool:
        """Whether the Doppler shifts follow from these settings, and not from the paths' own column."""
        return self.velocity_mps is not None or self.speed_mps is not None

    @property
    def geometry(self) -> Geometry:
        return self.geometry_at(self.carrier_hz)


class PathChannelConfig(PathChannelSettings):
    """The settings with any measured patterns, each of which makes its array one row of its antennas."""

    bs_pattern: InstanceOf[Pattern] | None = None
    ut_pattern: InstanceOf[Pattern] | None = None

    @model_validator(mode="before")
    @classmethod
    def _take_the_arrays_from_the_patterns(cls, fields: Any) -> Any:
        for name in ("bs_pattern", "ut_pattern") if isinstance(fields, dict) else ():
            if pattern := as_pattern(fields.get(name)):
                fields = _with_pattern_array(fields, name, pattern.antennas) | {name: pattern}
        return fields


def _with_pattern_array(fields: dict[str, Any], name: str, antennas: int) -> dict[str, Any]:
    """`fields` with the array that the pattern in the field `name` stands for."""
    end = name.removesuffix("_pattern")
    if fields.get(f"{end}_tilt_deg"):
        raise InvalidInputError(
            f"{name} holds the array's tilt. Leave out {end}_tilt_deg.", fields=[f"{end}_tilt_deg"]
        )
    array = {"rows": 1, "columns": antennas, "polarization": "vertical", "element": "isotropic"}
    return fields | {f"{end}_{key}": value for key, value in array.items()}


@dataclass(frozen=True)
class Reading:
    """What a config makes of a path set's columns."""

    angle_fields: tuple[str, ...]
    """Azimuth and elevation at the base station, then at the terminal. Some may be missing."""
    random_phases: bool
    notes: list[str]


def reading(config: PathChannelConfig, fields: tuple[str, ...]) -> Reading:
    """Refuses paths that lack what the arrays need."""
    near = config.bs_end if config.bs_end != "auto" else "departure" if "aod_rad" in fields else "arrival"
    far = "arrival" if near == "departure" else "departure"
    notes = []
    if config.symbols > 1:
        _require_doppler(config, fields, far)
    arrays = zip(panels(config), (config.bs_pattern, config.ut_pattern), strict=True)
    for end, (array, pattern), owner in zip((near, far), arrays, ("base station", "terminal"), strict=True):
        azimuth, elevation = _ENDS[end]
        is_directional = array.directional or pattern is not None
        if is_directional and azimuth not in fields:
            raise InvalidInputError(
                f"The {owner}'s array needs the azimuths of {end} ({azimuth[:3]}), which the paths lack. "
                "Upload them, change bs_end, or put one untilted isotropic antenna at that end.",
                fields=["bs_end"],
            )
        if (is_directional or (end == far and config.moves)) and elevation not in fields:
            notes.append(f"The paths have no elevations of {end}, so they are taken as horizontal.")
    if config.phases == "given" and "phase_rad" not in fields:
        raise InvalidInputError(
            "phases is 'given', but the paths have no phase column. Use 'random'.", fields=["phases"]
        )
    given = config.phases != "random" and "phase_rad" in fields and config.draws_per_snapshot == 1
    if "phase_rad" not in fields:
        notes.append("The paths have no phases, so these are drawn at random.")
    return Reading(_ENDS[near] + _ENDS[far], not given, notes)


def _require_doppler(config: PathChannelSettings, fields: tuple[str, ...], terminal_end: str) -> None:
    azimuth = _ENDS[terminal_end][0]
    if azimuth not in fields and (config.moves or "doppler_hz" not in fields):
        raise InvalidInputError(
            f"Doppler shifts need the azimuths of {terminal_end} ({azimuth[:3]}) at the terminal, which the "
            "paths lack. Upload them, or upload a column doppler_hz and give no speed or velocity."
        )
    if not config.moves and "doppler_hz" not in fields:
        raise InvalidInputError(
            "symbols needs the terminal's motion, and the paths have no column doppler_hz. "
            "Give velocity_mps or speed_mps, with carrier_hz.",
            fields=["symbols", "velocity_mps", "speed_mps", "carrier_hz"],
        )
