"""The range in which the model holds. Settings outside it are refused, and the message names the range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from chanest.errors import InvalidInputError

LONGEST_ROUTE_M = 200e3
_TYPED_WITHOUT_HZ_BELOW = 1e6


class _Ranges(NamedTuple):
    carrier_ghz: tuple[float, float]
    bs_height_m: tuple[float, float]
    ut_height_m: tuple[float, float]
    distance_m: tuple[float, float]
    """The range of the distance. It is horizontal, except in InH, where it runs along the direct path."""


# The standard fixes the mast at 3 m (InH), 25 m (UMa) and 10 m (UMi). Its formulas take the height as a
# parameter, so masts of the same kind are allowed: below the rooftops for UMi, above them for UMa.
_RANGES = {
    "InH": _Ranges((0.5, 100), (2, 6), (0.5, 2.5), (1, 150)),
    "UMa": _Ranges((0.5, 100), (20, 50), (1.5, 22.5), (10, 5000)),
    "UMi": _Ranges((0.5, 100), (5, 25), (1.5, 22.5), (10, 5000)),
    "RMa": _Ranges((0.5, 7), (10, 150), (1, 10), (10, 5000)),
}


@dataclass(frozen=True)
class ValidRange:
    """What the model covers around one base station. Each method refuses a value outside it."""

    scenario: str
    carrier_hz: float
    bs_height_m: float
    large_cell: bool
    always_los: bool

    def __post_init__(self) -> None:
        ranges = _RANGES[self.scenario]
        if self.carrier_hz < _TYPED_WITHOUT_HZ_BELOW:
            raise InvalidInputError(
                f"carrier_hz is {self.carrier_hz:g} Hz, but the {self.scenario} model holds from "
                f"{ranges.carrier_ghz[0]:g} to {ranges.carrier_ghz[1]:g} GHz. Write 3.5 GHz as 3.5e9.",
                fields=["carrier_hz"],
            )
        self._require("carrier_hz", self.carrier_hz / 1e9, ranges.carrier_ghz, "GHz")
        self._require("bs_height_m", self.bs_height_m, ranges.bs_height_m, "m")
        if self.large_cell and self.scenario != "RMa":
            raise InvalidInputError("large_cell holds only for the scenario RMa.", fields=["large_cell"])

    def require_terminal_height(self, what: str, height_m: float) -> None:
        self._require(what, height_m, _RANGES[self.scenario].ut_height_m, "m")

    def require_bandwidth(self, what: str, span_hz: float) -> None:
        widest_hz = min(self.carrier_hz / 10, 2e9)
        if span_hz > widest_hz * (1 + 1e-9):
            raise InvalidInputError(
                f"{what} is {span_hz / 1e6:g} MHz, but the model holds up to a tenth of the carrier and "
                f"at most 2 GHz: here from 0 to {widest_hz / 1e6:g} MHz.",
                fields=_field_named(what),
            )

    def require_shares(self, indoor_share: float, high_loss_share: float, car_share: float) -> None:
        if self.scenario == "InH" and (indoor_share or car_share):
            raise InvalidInputError(
                "InH has no outer walls or cars: indoor_share and car_share must be 0.",
                fields=["indoor_share", "car_share"],
            )
        if self.scenario == "RMa" and high_loss_share:
            raise InvalidInputError(
                "RMa has only low-loss buildings: high_loss_share must be 0.", fields=["high_loss_share"]
            )

    def require_distance(self, what: str, distance_m: float, height_m: float) -> None:
        """For a terminal at this horizontal distance and this height."""
        nearest_m, farthest_m = _RANGES[self.scenario].distance_m
        subject = what
        if self.scenario == "InH":
            subject = f"The direct path at {what}"
            distance_m = math.hypot(distance_m, self.bs_height_m - height_m)
        elif self.large_cell:
            farthest_m = 21_000
        elif self.scenario == "RMa" and self.always_los:
            farthest_m = 10_000
        self._require(what, distance_m, (nearest_m, farthest_m), "m", subject)

    def require_route(self, corners_m: Sequence[tuple[float, ...]]) -> None:
        """For every point on the straight legs between the corners, each (x, y, height)."""
        for number, (x, y, height) in enumerate(corners_m, 1):
            self.require_terminal_height(f"The height of waypoint {number}", height)
            self.require_distance(f"waypoint {number}'s distance", math.hypot(x, y), height)
        for number, (start, end) in enumerate(pairwise(corners_m), 1):
            origin, leg = complex(*start[:2]), complex(end[0] - start[0], end[1] - start[1])
            nearest = min(max(-(origin / leg).real, 0), 1) if abs(leg) > 1e-9 else 0
            height = start[2] + nearest * (end[2] - start[2])
            self.require_distance(f"leg {number}'s least distance", abs(origin + nearest * leg), height)
        length_m = sum(math.dist(start, end) for start, end in pairwise(corners_m))
        if not 1e-6 <= length_m <= LONGEST_ROUTE_M:
            raise InvalidInputError(
                f"waypoints_m needs two different points, and may span up to {LONGEST_ROUTE_M / 1e3:g} km.",
                fields=["waypoints_m"],
            )

    def _require(
        self, what: str, value: float, bounds: tuple[float, float], unit: str, subject: str = ""
    ) -> None:
        if not bounds[0] <= value <= bounds[1]:
            raise InvalidInputError(
                f"{subject or what} is {value:g} {unit}, but the {self.scenario} model holds "
                f"from {bounds[0]:g} to {bounds[1]:g} {unit}.",
                fields=_field_named(what),
            )


def _field_named(what: str) -> list[str]:
    """`what` is a field's name, or words for a value that the caller worked out."""
    return [what] if what.isidentifier() else []
