"""The refusal of a path table that lacks a column or a unit, with the `columns` that would mend it."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.containers.stored import shown
from chanest.formats.paths.columns import DIRECTIONS, QUANTITIES, Column, Declaration, plain
from chanest.formats.paths.hints import LEAST_LOSS_DB, measured, quantity_hinted, unit_hinted, vertical_hinted
from chanest.formats.paths.tables import ONE_SNAPSHOT, PathSource

_Ways = list[tuple[dict[str, int | str], str]]
"""Changes to the field `columns`, each with the condition under which it is right, or ""."""


def missing_fields(columns: Sequence[Column], source: PathSource, declared: Declaration) -> list[str]:
    """The fields that the table lacks.

    It needs snapshots, a delay, a power and an azimuth, and an azimuth for each elevation.
    """
    fields = {column.field for column in columns}
    needed = {"delay_s": "delay", "power_db": "power"}
    if "eod_rad" in fields or not {"aoa_rad", "eoa_rad"} & fields:
        needed["aod_rad"] = "aod"
    if "eoa_rad" in fields:
        needed["aoa_rad"] = "aoa"
    if "snapshot" not in declared.headers and snapshot_choices(columns, source):
        needed = {"snapshot": "snapshot"} | needed
    return [quantity for field, quantity in needed.items() if field not in fields]


def refusal(
    source: PathSource, declared: Declaration, found: Sequence[Column], without_unit: Sequence[Column]
) -> InvalidInputError:
    headers = source.headers
    causes = []
    if lacking := missing_fields([*found, *without_unit], source, declared):
        listed = ", ".join(map(shown, headers[:15])) + (", ..." if len(headers) > 15 else "")
        causes.append(f"No column gives {', '.join(lacking)}. The file has {listed or 'no columns'}.")
    if without_unit:
        causes.append(
            f"No known unit is declared for {', '.join(shown(c.header) for c in without_unit[:8])}."
        )
    proposed = _with_units(_proposed(source, declared, found, without_unit), source, declared)
    fixed: dict[str, int | str] = {
        c.read_as: c.index for c in proposed if c.quantity[0] != "?" and not _may_be_loss(c, source)
    }
    columns = [*found, *(replace(c, quantity=c.quantity.replace("?", "e")) for c in proposed)]
    missing = missing_fields(columns, source, declared)
    fixed |= {f"{quantity}_UNIT": "HEADER" for quantity in missing if quantity != "snapshot"}
    snapshot_ways = _snapshot_ways(columns, source) if "snapshot" in missing else [({}, "")]
    whole_ways = []
    for ways in itertools.product(
        _vertical_ways(proposed, source), _power_ways(proposed, source), snapshot_ways
    ):
        changes = fixed | {name: header for way, _ in ways for name, header in way.items()}
        condition = " and ".join(words for _, words in ways if words)
        whole_ways.append((changes, f"if {condition}" if condition else "to read it so"))
    return declared.refusal(" ".join(causes), headers, *whole_ways)


def _proposed(
    source: PathSource, declared: Declaration, found: Sequence[Column], without_unit: Sequence[Column]
) -> list[Column]:
    """For each field that is still open, the one column whose name suggests it."""
    closed = {c.field for c in found} | {
        QUANTITIES[q][0] for q, header in declared.headers.items() if not header
    }
    by_quantity = {c.quantity: [c] for c in without_unit if c.quantity in declared.headers}
    taken = {c.index for c in found} | {c.index for [c] in by_quantity.values()}
    closed |= {QUANTITIES[quantity][0] for quantity in by_quantity}
    by_header = {column.index: column.quantity for column in without_unit}
    for index, header in enumerate(source.headers):
        quantity = quantity_hinted(header) or by_header.get(index)
        if quantity and index not in taken and QUANTITIES[quantity.replace("?", "e")][0] not in closed:
            by_quantity.setdefault(quantity, []).append(Column(index, header, quantity, ""))
    if "power" in by_quantity:
        by_quantity.pop("loss", None)
    azimuths = {column.quantity for column in found} | by_quantity.keys()
    return [
        columns[0]
        for quantity, columns in by_quantity.items()
        if len(columns) == 1 and (quantity[0] != "?" or f"a{quantity[1:]}" in azimuths)
    ]


def _with_units(columns: Sequence[Column], source: PathSource, declared: Declaration) -> list[Column]:
    """Give each column the declared unit, the file's, the only one that fits its values, or else UNIT."""
    angles = [source.peek(column.index) for column in columns if column.quantity[1:] in ("oa", "od")]
    settled = []
    for column in columns:
        values = source.peek(column.index)
        if column.quantity == "loss" and unit_hinted("power", values) == "db":  # a gain, whatever its name
            column = replace(column, quantity="power")
        quantity = column.quantity.replace("?", "e")
        known = QUANTITIES[quantity][1]
        stem, _, last = plain(column.header).rpartition("_")
        written = {plain(source.units[column.index]), last if stem and len(last) > 1 else ""} & known.keys()
        hinted = unit_hinted(quantity, np.concatenate(angles) if quantity in DIRECTIONS else values)
        unit = (
            (written.pop() if len(written) == 1 else "") or declared.units.get(quantity) or hinted or "UNIT"
        )
        settled.append(replace(column, unit="" if "" in known else unit))
    return settled


def _vertical_ways(proposed: Sequence[Column], source: PathSource) -> _Ways:
    """Suggest elevations or zenith angles.

    A tool uses one convention at both ends, so either end may show it.
    """
    columns = [column for column in proposed if column.quantity[0] == "?"]
    if not columns:
        return [({}, "")]
    angles = [measured(source.peek(c.index)).real * QUANTITIES["eod"][1].get(c.unit, np.nan) for c in columns]
    plane, names = vertical_hinted(np.concatenate(angles)), " and ".join(shown(c.header) for c in columns)
    conditions = {plane: ""} if plane else {"e": f"0° in {names} is the horizon", "z": "it is the zenith"}
    return [
        ({c.read_as.replace("?", plane): c.index for c in columns}, condition)
        for plane, condition in conditions.items()
    ]


def _may_be_loss(column: Column, source: PathSource) -> bool:
    """Whether it is named as a power in dB, but has the values of a loss."""
    if column.quantity != "power" or not column.unit.startswith("db"):
        return False
    levels = measured(source.peek(column.index)).real
    return bool(len(levels) and levels.min() > LEAST_LOSS_DB)


def _power_ways(proposed: Sequence[Column], source: PathSource) -> _Ways:
    for column in proposed:
        if _may_be_loss(column, source):
            return [
                ({"loss_db": column.index}, f"the strongest path has the least {shown(column.header)}"),
                ({column.read_as: column.index}, "it has the most"),
            ]
    return [({}, "")]


def snapshot_choices(columns: Sequence[Column], source: PathSource) -> dict[str, str] | None:
    """The ways to number the snapshots.

    Empty if the layout does it, and None while no column gives the delays.
    """
    indices = [column.index for column in sorted(columns, key=lambda column: column.quantity != "delay")]
    return source.snapshot_choices(indices) if any(c.quantity == "delay" for c in columns) else None


def _snapshot_ways(columns: Sequence[Column], source: PathSource) -> _Ways:
    choices = snapshot_choices(columns, source) or {}
    if choices == ONE_SNAPSHOT:
        quantities = {column.index for column in columns if column.quantity not in ("time", "distance")}
        others = (index for index in range(min(len(source.headers), 50)) if index not in quantities)
        if counters := [index for index in others if _comes_in_runs(source.peek(index))]:
            return [
                ({"snapshot": i}, f"{shown(source.headers[i])} counts the snapshots") for i in counters[:3]
            ]
    return [({"snapshot": header}, condition) for header, condition in choices.items()]


def _comes_in_runs(values: np.typing.NDArray[np.generic]) -> bool:
    """Whether the values rise, and stay the same for several rows at a time."""
    steps = np.diff(np.real(values).astype(float))
    return bool((steps >= 0).all() and 0 < np.count_nonzero(steps) <= len(steps) / 2)
