"""The cells of a path table in a path set's units, and those that are impossible."""

from collections.abc import Sequence

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.containers.stored import shown
from chanest.formats.paths.columns import Column, Declaration
from chanest.formats.paths.hints import ROUNDING_RAD, is_nines, quantity_hinted
from chanest.formats.paths.tables import PathTable
from chanest.paths import OPTIONAL_FIELDS
from chanest.types import Array

HIGHEST_POWER_DB = 400


def field_values(
    table: PathTable, column: Column, real: Array, headers: Sequence[str], declared: Declaration
) -> Array:
    """The column in the path set's unit. Of a padding row, only the snapshot is kept."""
    written = table.values[column]

    def refuse(wrong: Array, cause: str) -> None:
        if (wrong := wrong & real).any():
            row = int(np.argmax(wrong))
            value = "An empty or NaN cell" if np.isnan(written[row]) else f"{written[row]:g}"
            reason = f"{value} in {table.place(row)}, column {shown(column.header)} {cause}."
            if column.field in OPTIONAL_FIELDS:
                raise declared.refusal(reason, headers, ({column.quantity: ""}, "to leave the column out"))
            raise InvalidInputError(f"{reason} Correct it or its unit, or delete the row.")

    if column.quantity == "true_cluster":
        written = np.where(np.isnan(written) | (written < 0) | ~real, -1, written)
    refuse(np.iscomplex(written) & (column.unit != "amplitude"), "is complex, as only power_amplitude may be")
    refuse(~np.isfinite(written), "is not a finite number")
    if column.quantity in ("snapshot", "true_cluster"):
        whole = (written == np.round(written)) & (np.abs(written) <= 2**53)
        is_mark = any(other.index == column.index and other != column for other in table.values)
        is_counter = column.quantity == "true_cluster" or quantity_hinted(column.header) == "snapshot"
        if is_mark or not (whole[real].all() or is_counter):  # a time or a position, which may also fall
            marks = -written if (np.diff(written[real]) <= 0).all() else written
            return np.where(np.isfinite(written), np.unique(marks, return_inverse=True)[1], -1)
        refuse(~whole, "is not a whole number below 2^53")
        return np.where(whole, written, -1)
    values = np.where(real, written, 1.0)
    refuse(np.abs(values) > 1e100, "is too large")
    values = values * column.factor
    if column.field == "power_db":
        if column.unit == "amplitude":
            values = 20 * np.log10(np.abs(values))
        elif not column.unit.startswith("db"):
            refuse(values < 0, "is negative, which a linear power cannot be")
            values = 10 * np.log10(values)
        refuse(values > HIGHEST_POWER_DB, f"is a power of over {HIGHEST_POWER_DB} dB")
        return np.where(real, values, -np.inf)
    if column.quantity == "delay":
        refuse(np.abs(values) > 1, "is a delay of over a second")
    elif column.field in ("eod_rad", "eoa_rad"):
        is_zenith = column.quantity.startswith("z")
        values = np.pi / 2 - values if is_zenith else values
        kind = "zenith angle, from 0° to 180°" if is_zenith else "elevation, which lies within ±90°"
        refuse(np.abs(values) > np.pi / 2 + ROUNDING_RAD, f"is no {kind}")
        values = np.clip(values, -np.pi / 2, np.pi / 2)
    elif column.field in ("aod_rad", "aoa_rad"):
        refuse(np.abs(values) > 6 * np.pi, "is an azimuth of over three turns")
        refuse(is_nines(written), "is a fill value")
        values -= 2 * np.pi * np.round(values / (2 * np.pi))
    return np.where(real, values, 0.0)
