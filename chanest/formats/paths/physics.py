"""Whether a path table, taken as a whole, can be what its headers say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.containers.stored import shown
from chanest.formats.paths.columns import DIRECTIONS, Column, Declaration
from chanest.formats.paths.hints import (
    LEAST_LOSS_DB,
    ROUNDING_RAD,
    looks_like_radians,
    measured,
    unit_hinted,
    vertical_hinted,
)
from chanest.formats.paths.tables import PathTable
from chanest.types import Array

SHORTEST_DELAY_S = 1e-12
UNLIKELY_DELAY_S = 1e-9
"""The delay of 30 cm. If no delay is longer, the unit is suspect and must be declared."""
LONGEST_SPREAD_S = 1e-3
"""The delay of 300 km, which is the most that the paths of one snapshot may span."""
TURN_BACK_SHARE = 0.02
"""The share of the route's length by which a distance may turn back. Less is the jitter of a position."""


@dataclass(frozen=True)
class Physics:
    """Checks on `table`, which holds no padding. Each refusal says which `columns` would mend it."""

    table: PathTable
    snapshots: Array
    headers: Sequence[str]
    declared: Declaration

    def check_units(self) -> None:
        """Check the units before the single cells, so that a wrong unit is not reported as a wrong cell."""
        for column, values in self.table.values.items():
            if column.quantity == "delay":
                self._check_delays(column, values)
            elif column.field == "power_db" and column.unit.startswith("db"):
                self._check_decibels(column, values)
        self._check_angle_units()
        self._check_vertical_angles()

    def check_distance(self, column: Column) -> None:
        """Refuse a distance that is not one value for each snapshot, or that turns back."""
        distances = self.table.values[column]
        _, firsts, owners = np.unique(self.snapshots, return_index=True, return_inverse=True)
        along = distances[firsts]
        differs = ~np.isclose(distances, along[owners], rtol=1e-4, atol=1e-6)
        back, forth = np.maximum.accumulate(along) - along, along - np.minimum.accumulate(along)
        if differs.any():
            fault = f"changes within a snapshot, in {self.table.place(int(np.argmax(differs)))}"
        elif min(back.max(), forth.max()) > TURN_BACK_SHARE * np.ptp(along):
            fault = "turns back, as a range or a coordinate would"
        else:
            return
        reason = f"The column {shown(column.header)} {fault}. It must be the distance along the route."
        raise self.declared.refusal(reason, self.headers, ({"distance": ""}, "to leave it out"))

    def _check_delays(self, column: Column, values: Array) -> None:
        delays_s = np.where(np.isfinite(values), values, 0) * column.factor
        longest, typical = np.abs(delays_s).max(), np.median(np.abs(delays_s))
        _, firsts, owners = np.unique(self.snapshots, return_index=True, return_inverse=True)
        if 0 < longest < (SHORTEST_DELAY_S if column.is_declared else UNLIKELY_DELAY_S):
            fault = f"no delay reaches a {'pico' if longest < SHORTEST_DELAY_S else 'nano'}second"
        elif typical > 1:
            fault = "the delays are over a second"
        elif (
            np.quantile(np.abs(delays_s - delays_s[firsts][owners]), 0.75, method="lower") > LONGEST_SPREAD_S
        ):
            fault = "the paths of a snapshot are over a millisecond apart"
        else:
            return
        unit = unit_hinted("delay", values) or "UNIT"
        raise self._refusal(f"In {column.unit}, {fault}", [column], {f"delay_{unit}": "to read it so"})

    def _check_decibels(self, column: Column, values: Array) -> None:
        levels = measured(values)
        if len(np.unique(levels)) < 2:
            return
        if column.quantity == "loss":
            if levels.max() < 0:
                raise self._refusal("Every loss is negative", [column], {"power_db": "to read it as a gain"})
        elif "power" in self.declared.named_units:
            return
        elif levels.min() > 0 and levels.max() <= 1 and not column.is_declared:
            ways = {"power_linear": "if they are powers", "power_amplitude": "if they are amplitudes"}
            raise self._refusal(
                "All values lie between 0 and 1", [column], ways | {column.read_as: "if they are dB"}
            )
        elif levels.min() > LEAST_LOSS_DB and self._rises_with_delay(values):
            ways = {"loss_db": "if it is a loss", column.read_as: "if it is a power"}
            raise self._refusal("The values are far above 0 dB, and rise with the delay", [column], ways)

    def _rises_with_delay(self, levels: Array) -> bool:
        delays = next(values for column, values in self.table.values.items() if column.quantity == "delay")
        with np.errstate(all="ignore"):
            return len(levels) >= 20 and bool(np.corrcoef(delays, levels)[0, 1] > 0.5)

    def _check_angle_units(self) -> None:
        ways = {"deg": "if they are degrees", "rad": "if they are radians"}
        for unit, other in (("deg", "rad"), ("rad", "deg")):
            columns = [c for c in self.table.values if c.quantity in DIRECTIONS and c.unit == unit]
            angles = [measured(self.table.values[column]) for column in columns]
            if not any(map(len, angles)) or any(column.is_declared for column in columns):
                continue
            is_over_a_turn = np.abs(np.concatenate(angles)) > 2 * np.pi + 0.01
            if unit == "deg" and any(map(looks_like_radians, angles)) and not is_over_a_turn.any():
                cause = "No angle is over 2π, and the header says degrees"
            elif unit == "rad" and is_over_a_turn.mean() > 0.05:
                cause = "Many angles are over 2π, and the header says radians"
            else:
                continue
            raise self._refusal(cause, columns, {"{}_" + each: ways[each] for each in (other, unit)})

    def _check_vertical_angles(self) -> None:
        """Refuse elevations that are really zenith angles, and the reverse.

        One wild cell is not enough for that.
        """
        for plane, other, kind in (("e", "z", "zenith angles"), ("z", "e", "elevations")):
            columns = [c for c in self.table.values if c.quantity in (f"{plane}od", f"{plane}oa")]
            angles = np.concatenate([[], *(measured(self.table.values[c]) * c.factor for c in columns)])
            is_impossible = angles > np.pi / 2 + ROUNDING_RAD if plane == "e" else angles < -ROUNDING_RAD
            if vertical_hinted(angles) == other and is_impossible.mean() > 0.05:
                reason = f"The values of {' and '.join(shown(c.header) for c in columns)} can only be {kind}."
                changes = {other + c.read_as[1:]: c.index for c in columns}
                raise self.declared.refusal(reason, self.headers, (changes, "to read them so"))

    def _refusal(self, cause: str, columns: Sequence[Column], ways: Mapping[str, str]) -> InvalidInputError:
        """Each of `ways` is a name for `columns`, in which {} stands for a column's quantity."""
        changes = (({name.format(c.quantity): c.index for c in columns}, note) for name, note in ways.items())
        reason = f"{cause}: {', '.join(shown(c.header) for c in columns)}."
        return self.declared.refusal(reason, self.headers, *changes)
