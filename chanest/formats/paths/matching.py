"""Which column of a path table holds which quantity, and in which unit. Neither is ever guessed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.containers.stored import shown
from chanest.formats.paths.advice import missing_fields, refusal, snapshot_choices
from chanest.formats.paths.columns import (
    DIRECTIONS,
    QUANTITIES,
    Column,
    Declaration,
    find_column,
    plain,
    split_header,
)
from chanest.formats.paths.hints import measured, quantity_hinted, unit_hinted
from chanest.formats.paths.physics import LONGEST_SPREAD_S, UNLIKELY_DELAY_S
from chanest.formats.paths.tables import ONE_SNAPSHOT, PathSource


def match_columns(source: PathSource, declared: Declaration) -> list[Column]:
    """The columns to read. Refuses a table that lacks one or a unit, and says what to send."""
    named = _declared_columns(source, declared)
    columns: dict[str, Column] = {}
    without_unit = []
    for column in named + _columns_by_header(source, declared, named):
        if not column.is_declared and column.unit not in QUANTITIES[column.quantity][1]:
            is_essential = column.quantity in ("delay", "power", *DIRECTIONS) and "_" not in column.unit
            without_unit += [column] if is_essential or column in named else []
        elif (first := columns.setdefault(column.field, column)) is not column:
            reason = f"The columns {shown(first.header)} and {shown(column.header)} give the same quantity."
            ways = (({each.read_as: each.index}, f"for {shown(each.header)}") for each in (first, column))
            raise declared.refusal(reason, source.headers, *ways)
    found, without_unit = list(columns.values()), [c for c in without_unit if c.field not in columns]
    found += _snapshot_marks(source, declared, found, named)
    if without_unit or missing_fields(found, source, declared):
        raise refusal(source, declared, found, without_unit)
    return found


def _snapshot_marks(
    source: PathSource, declared: Declaration, found: Sequence[Column], named: Sequence[Column]
) -> list[Column]:
    """Where no column numbers the snapshots, let a time or a distance do so, if it is declared or repeats."""
    if (
        "snapshot" in missing_fields(found, source, declared)
        and snapshot_choices(found, source) == ONE_SNAPSHOT
    ):
        for column in sorted(found, key=lambda column: column.quantity != "time"):
            if column.quantity in ("time", "distance"):
                marks = source.peek(column.index)
                if column in named or 1 < len(np.unique(marks)) <= len(marks) / 2:
                    return [Column(column.index, column.header, "snapshot", "")]
    return []


def _declared_columns(source: PathSource, declared: Declaration) -> list[Column]:
    columns: list[Column] = []
    for quantity, header in declared.headers.items():
        if not header or (quantity == "snapshot" and declared.snapshot_axis(source.headers)):
            continue
        index = find_column(header, source.headers, "columns")
        stem, _, last = plain(source.headers[index]).rpartition("_")
        # The s of theta_s or the m of x_m may be a subscript, so only the quantity's own name vouches for one
        # letter. After a number, as in 10 ns, a unit is not the whole of it.
        is_unit = last in QUANTITIES[quantity][1] and (stem == quantity or (stem and len(last) > 1))
        column = _column(
            source, declared, index, quantity, last if is_unit and not stem[-1].isdigit() else ""
        )
        _refuse_other_meaning(source, declared, column)
        for other in columns:
            if other.index == index and "snapshot" not in (quantity, other.quantity):
                raise InvalidInputError(
                    f"The field columns takes {shown(column.header)} for {other.quantity} and {quantity}. "
                    "Correct one."
                )
        columns.append(column)
    return columns


def _columns_by_header(source: PathSource, declared: Declaration, named: Sequence[Column]) -> list[Column]:
    closed = {QUANTITIES[quantity][0] for quantity in declared.headers}
    taken = {column.index for column in named if column.quantity != "snapshot"}
    splits = [split_header(plain(header)) for header in source.headers]
    has_power = any(quantity == "power" for quantity, _ in splits)  # a loss is then that of the whole link
    return [
        _column(source, declared, index, quantity, suffix)
        for index, (quantity, suffix) in enumerate(splits)
        if quantity and QUANTITIES[quantity][0] not in closed and index not in taken
        if not (quantity == "loss" and has_power)
    ]


def _column(source: PathSource, declared: Declaration, index: int, quantity: str, in_header: str) -> Column:
    """Make a `Column` with the declared unit, or else with what the file writes in a unit's place."""
    known, header = QUANTITIES[quantity][1], source.headers[index]
    in_row = "" if "" in known else plain(source.units[index])
    column = Column(index, header, quantity, in_header or in_row)
    agree = in_row in ("", in_header) or (in_header == "db" and in_row in ("dbm", "dbw"))
    if in_header in known and not agree and quantity not in declared.named_units:
        return replace(column, unit=f"{in_header} or {in_row}")
    unit = declared.units.get(quantity)
    if unit is None or (column.unit and column.unit not in known and quantity not in declared.headers):
        return column
    is_contradicted = column.unit and column.unit in known and column.unit != unit
    if is_contradicted and not (quantity in declared.named_units and _may_be_mislabelled(source, column)):
        raise InvalidInputError(
            f"The column {shown(header)} says {column.unit}, but {unit} is declared. "
            "Correct the header or the declaration."
        )
    return replace(column, unit=unit, is_declared=True)


def _may_be_mislabelled(source: PathSource, column: Column) -> bool:
    """Whether the field `columns` may overrule the unit in the header. Delays show when it is wrong."""
    if column.quantity != "delay":
        return column.quantity in ("power", *DIRECTIONS)
    longest_s = np.abs(measured(source.peek(column.index))).max(initial=0) * column.factor
    return not UNLIKELY_DELAY_S <= longest_s <= LONGEST_SPREAD_S


def _refuse_other_meaning(source: PathSource, declared: Declaration, column: Column) -> None:
    """Refuse a declaration that the column's name contradicts, such as a loss declared as a power."""
    hinted, quantity = quantity_hinted(column.header), column.quantity
    is_loss = hinted == "loss" or "loss" in column.header.lower()
    if is_loss and quantity == "power" and unit_hinted("loss", source.peek(column.index)):
        reason = f"The column {shown(column.header)} is a loss, so the strongest path has its smallest value."
        raise declared.refusal(reason, source.headers, ({"loss_db": column.index}, "to read it so"))
    if quantity in DIRECTIONS and hinted[1:] in ("oa", "od"):
        planes = {"a": "an azimuth", "e": "an elevation", "z": "a zenith angle", "?": "a vertical angle"}
        is_open = hinted[0] == "?" and (quantity[0] != "a" or "theta" in column.header.lower())
        if hinted[0] != quantity[0] and not is_open:
            raise InvalidInputError(
                f"By its name, the column {shown(column.header)} is {planes[hinted[0]]}, but {quantity} is "
                f"{planes[quantity[0]]}. Correct the field columns, or rename the column."
            )
