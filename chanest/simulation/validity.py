"""The range in which the model holds. Settings outside it are refused, and the message names the range."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from chanest.errors import InvalidInputError

if TYPE_CHECKING:
    from chanest.simulation.config import SimulationConfig

LONGEST_ROUTE_M = 200e3
_TYPED_WITHOUT_HZ_BELOW = 1e6


class _Ranges(NamedTuple):
    carrier_ghz: tuple[float, float]
    bs_height_m: tuple[float, float]
    ut_height_m: tuple[float, float]
    distance_m: tuple[float, float]
    """Horizontal, but along the direct path in InH."""


# The standard fixes the mast at 3 m (InH), 25 m (UMa) and 10 m (UMi). Its formulas take the height as a
# parameter, so masts of the same kind are allowed: below the rooftops for UMi, above them for UMa.
_RANGES = {
    "InH": _Ranges((0.5, 100), (2, 6), (0.5, 2.5), (1, 150)),
    "UMa": _Ranges((0.5, 100), (20, 50), (1.5, 22.5), (10, 5000)),
    "UMi": _Ranges((0.5, 100), (5, 25), (1.5, 22.5), (10, 5000)),
    "RMa": _Ranges((0.5, 7), (10, 150), (1, 10), (10, 5000)),
}


def require_valid(config: "SimulationConfig") -> None:
    ranges = _RANGES[config.scenario]
    if config.carrier_hz < _TYPED_WITHOUT_HZ_BELOW:
        raise InvalidInputError(
            f"carrier_hz is {config.carrier_hz:g} Hz, but the {config.scenario} model holds from "
            f"{ranges.carrier_ghz[0]:g} to {ranges.carrier_ghz[1]:g} GHz. Write 3.5 GHz as 3.5e9."
        )
    _require(config, "carrier_hz", config.carrier_hz / 1e9, ranges.carrier_ghz, "GHz")
    _require(config, "bs_height_m", config.bs_height_m, ranges.bs_height_m, "m")
    _require(config, "ut_height_m", config.ut_height_m, ranges.ut_height_m, "m")
    _require_band(config)
    _require_surroundings(config)
    if config.response_antennas > config.layout.antennas:
        raise InvalidInputError(f"response_antennas must be 0 to the array's {config.layout.antennas}.")
    if config.is_route:
        _require_route(config, ranges)
        return
    if not 0 <= config.min_distance_m <= config.max_distance_m:
        raise InvalidInputError("min_distance_m must lie between 0 and max_distance_m.")
    _require_distance(config, "min_distance_m", config.min_distance_m, config.ut_height_m)
    _require_distance(config, "max_distance_m", config.max_distance_m, config.ut_height_m)


def _require(
    config: "SimulationConfig", what: str, value: float, bounds: tuple[float, float], unit: str
) -> None:
    if not bounds[0] <= value <= bounds[1]:
        raise InvalidInputError(
            f"{what} is {value:g} {unit}, but the {config.scenario} model holds "
            f"from {bounds[0]:g} to {bounds[1]:g} {unit}."
        )


def _require_band(config: "SimulationConfig") -> None:
    widest_hz = min(config.carrier_hz / 10, 2e9)
    spans_hz = {}
    if config.subcarriers > 1:
        spans_hz["The span of the subcarriers"] = config.subcarriers * config.spacing_hz
    if config.response_antennas:
        spans_hz["bandwidth_hz"] = config.tap_rate_hz
    for what, span_hz in spans_hz.items():
        if span_hz > widest_hz * (1 + 1e-9):
            raise InvalidInputError(
                f"{what} is {span_hz / 1e6:g} MHz, but the model holds up to a tenth of the carrier and "
                f"at most 2 GHz: here from 0 to {widest_hz / 1e6:g} MHz."
            )


def _require_surroundings(config: "SimulationConfig") -> None:
    if config.scenario == "InH" and (config.indoor_share or config.car_share):
        raise InvalidInputError("InH has no outer walls or cars: indoor_share and car_share must be 0.")
    if config.scenario == "RMa" and config.high_loss_share:
        raise InvalidInputError("RMa has only low-loss buildings: high_loss_share must be 0.")
    if config.large_cell and config.scenario != "RMa":
        raise InvalidInputError("large_cell holds only for the scenario RMa.")


def _require_distance(config: "SimulationConfig", what: str, distance_m: float, height_m: float) -> None:
    nearest_m, farthest_m = _RANGES[config.scenario].distance_m
    if config.scenario == "InH":
        what, distance_m = f"The direct path at {what}", math.hypot(distance_m, config.bs_height_m - height_m)
    elif config.large_cell:
        farthest_m = 21_000
    elif config.scenario == "RMa" and config.line_of_sight == "los":
        farthest_m = 10_000
    _require(config, what, distance_m, (nearest_m, farthest_m), "m")


def _require_route(config: "SimulationConfig", ranges: _Ranges) -> None:
    corners = config.corners_m
    for number, (x, y, height) in enumerate(corners, 1):
        _require(config, f"The height of waypoint {number}", height, ranges.ut_height_m, "m")
        _require_distance(config, f"waypoint {number}'s distance", math.hypot(x, y), height)
    for number, (start, end) in enumerate(pairwise(corners), 1):
        origin, leg = complex(*start[:2]), complex(end[0] - start[0], end[1] - start[1])
        nearest = min(max(-(origin / leg).real, 0), 1) if abs(leg) > 1e-9 else 0
        height = start[2] + nearest * (end[2] - start[2])
        _require_distance(config, f"leg {number}'s least distance", abs(origin + nearest * leg), height)
    length_m = sum(math.dist(start, end) for start, end in pairwise(corners))
    if not 1e-6 <= length_m <= LONGEST_ROUTE_M:
        raise InvalidInputError(
            f"waypoints_m needs two different points, and may span up to {LONGEST_ROUTE_M / 1e3:g} km."
        )
    if config.speed_mps < 1e-6:
        raise InvalidInputError("speed_mps must be above 0 on a route.")
    if config.snapshots_per_drop > 1 or config.random_ut_bearing:
        raise InvalidInputError("snapshots_per_drop and random_ut_bearing are for drops, not for a route.")
