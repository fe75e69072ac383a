"""The cells of a path table: which rows are padding, which values are impossible, and their units."""

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.path_columns import DIRECTIONS, Column
from chanest.formats.path_tables import PathTable
from chanest.formats.stored import shown
from chanest.paths import OPTIONAL_FIELDS
from chanest.types import Array

_ROUNDING_RAD = 1e-3  # lets π/2 be written as 1.571


def is_padding(table: PathTable) -> Array:
    """(row,): the rows with which ray tracers and sounders fill snapshots up to one length."""
    columns = {column.quantity: column for column in table.values}
    delay, power = table.values[columns["delay"]], table.values[columns["power"]]
    padding = (
        (delay == -1) | np.isclose(delay * columns["delay"].factor, -1) | (np.isnan(delay) & np.isnan(power))
    )
    if not columns["power"].unit.startswith("db"):
        return np.asarray(padding | (power == 0))
    if "aod" in columns and "aoa" in columns:
        angles = [table.values[columns[name]] for name in DIRECTIONS if name in columns]
        padding |= np.logical_and.reduce([values == 0 for values in (delay, power, *angles)])
    return np.asarray(padding | (power == -np.inf))


def field_values(table: PathTable, column: Column, real: Array) -> Array:
    """The column in the path set's unit. Of a padding row, only the snapshot is kept."""
    written = table.values[column]

    def refuse(wrong: Array, cause: str) -> None:
        if (wrong := wrong & real).any():
            row = int(np.argmax(wrong))
            value = "An empty or NaN cell" if np.isnan(written[row]) else f"{written[row]:g}"
            raise InvalidInputError(f"{value} in {table.place(row)}, column {shown(column.header)} {cause}")

    if column.quantity == "true_cluster":
        written = np.where(np.isnan(written) | (written < 0) | ~real, -1, written)
    way_out = "delete the row"
    if column.field in OPTIONAL_FIELDS:
        way_out = f"leave the column out with the upload field columns={column.quantity}= (nothing after it)"
    refuse(~np.isfinite(written), f"is not a finite number. Correct it, or {way_out}.")
    if column.quantity in ("snapshot", "true_cluster"):
        whole = (written == np.round(written)) & (np.abs(written) <= 2**53)
        refuse(~whole, "is not a whole number below 2^53. Count them 0, 1, 2 and so on.")
        return np.where(whole, written, -1)
    values = np.where(real, written, 1.0)
    refuse(np.abs(values) > 1e100, f"is too large. Correct it, or {way_out}.")
    values = values * column.factor
    if column.quantity == "power":
        if column.unit == "amplitude":
            values = 20 * np.log10(np.abs(values))
        elif not column.unit.startswith("db"):
            refuse(
                values < 0, "is negative, which a linear power cannot be. If it is in dB, name it power_db."
            )
            values = 10 * np.log10(values)
        return np.where(real, values, -np.inf)
    if column.quantity == "delay":
        refuse(np.abs(values) > 1, "is a delay of over a second. Declare its true unit, as in delay_ns.")
    elif column.quantity in ("eod", "eoa"):
        hint = f"If it counts from the zenith, name it z{column.quantity[1:]}_{column.unit}."
        refuse(np.abs(values) > np.pi / 2 + _ROUNDING_RAD, f"is no elevation, which lies within ±90°. {hint}")
        values = np.clip(values, -np.pi / 2, np.pi / 2)
    elif column.quantity in ("zod", "zoa"):
        values = np.pi / 2 - values
        hint = f"If it counts from the horizon, name it e{column.quantity[1:]}_{column.unit}."
        refuse(np.abs(values) > np.pi / 2 + _ROUNDING_RAD, f"is no zenith angle, from 0° to 180°. {hint}")
        values = np.clip(values, -np.pi / 2, np.pi / 2)
    elif column.quantity in ("aod", "aoa"):
        refuse(np.abs(values) > 6 * np.pi, "is an azimuth of over three turns. Check its unit.")
        values -= 2 * np.pi * np.round(values / (2 * np.pi))
    return np.where(real, values, 0.0)


def require_one_per_snapshot(table: PathTable, column: Column, snapshots: Array, real: Array) -> None:
    rows = np.flatnonzero(real)
    _, firsts, owners = np.unique(snapshots[rows], return_index=True, return_inverse=True)
    distances = table.values[column][rows]
    differs = ~np.isclose(distances, distances[firsts][owners], rtol=1e-4, atol=1e-6)
    if differs.any():
        raise InvalidInputError(
            f"The column {shown(column.header)} changes within a snapshot, "
            f"in {table.place(rows[np.argmax(differs)])}. It must be the distance along the route. "
            "To leave it out, send the upload field columns=distance=."
        )
