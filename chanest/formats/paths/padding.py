"""The rows with which ray tracers and sounders fill snapshots up to one length."""

import numpy as np

from chanest.errors import InvalidInputError, concerning, refusal
from chanest.formats.containers.spelling import parse_number
from chanest.formats.containers.stored import shown
from chanest.formats.paths.columns import DIRECTIONS
from chanest.formats.paths.hints import is_nines
from chanest.formats.paths.tables import PathTable
from chanest.types import Array

NORMALISED_DB = -30
"""If no other path comes this near to 0 dB, the powers are not relative to a path of 0 dB."""


@concerning("padding")
def is_padding(table: PathTable, declared: str | None) -> Array:
    """Which rows are padding, (row,).

    `declared` is the field `padding`: the delay that marks it, or "none".
    """
    by_field = {column.field: (column, values) for column, values in table.values.items()}
    (delay_column, delay), (power_column, power) = by_field["delay_s"], by_field["power_db"]
    is_db = power_column.unit.startswith("db")
    level = np.abs(power) if power_column.unit == "amplitude" else power * power_column.factor
    padding = (
        (delay == -1) | np.isclose(delay * delay_column.factor, -1) | (np.isnan(delay) & np.isnan(power))
    )
    padding |= level == (-np.inf if is_db else 0)
    if declared:
        return np.asarray(padding | (delay == _marker(declared)))
    angles = [values for column, values in table.values.items() if column.quantity in DIRECTIONS]
    is_uniform = np.logical_and.reduce([values == delay for values in (power, *angles)])
    is_blank = np.logical_and.reduce([values == 0 for values in (delay, *angles)])
    padding |= (is_nines(delay) & (delay < 0)) | (is_uniform & ((delay < 0) | (np.abs(delay) >= 999)))
    if is_db:
        padding |= is_nines(power)
    others = level[~is_blank & ~padding]
    if len(others):  # a direct path, to which delays and angles are relative, is not the weakest of all
        padding |= is_blank & (level < np.fmin.reduce(others))
    snapshots, zeros = by_field["snapshot"][1], is_blank & (power == 0) & ~padding
    has_both_ends = {"aod_rad", "aoa_rad"} <= by_field.keys()
    if zeros.any() and (has_both_ends or _are_zeros_padding(table, zeros, ~padding, snapshots, level)):
        padding |= zeros
    _refuse_repeated_rows(table, np.column_stack([snapshots, delay, level, *angles]), ~padding)
    return np.asarray(padding)


def _marker(declared: str) -> float:
    marker = parse_number(declared, float)
    if marker is None:
        raise InvalidInputError(f"padding is the delay that marks padding, or none, not {shown(declared)}.")
    return marker.real  # none is NaN, which equals no delay


def _are_zeros_padding(
    table: PathTable, zeros: Array, is_open: Array, snapshots: Array, level_db: Array
) -> bool:
    """Whether rows of 0 s, 0 dB and 0° are padding.

    They may be the direct path, to which the others are relative.
    """
    others = level_db[is_open & ~zeros]
    if len(np.unique(snapshots[zeros])) < zeros.sum() or not (others > NORMALISED_DB).any():
        return True
    first_rows = np.unique(snapshots[is_open], return_index=True)[1]
    if zeros[is_open][first_rows].all():
        return False
    raise _doubt(f"The values in {table.place(int(np.argmax(zeros)))} are all 0.", 0)


def _refuse_repeated_rows(table: PathTable, rows: Array, is_open: Array) -> None:
    """Refuse three equal paths in a snapshot where others differ: they are padding of an unknown kind.

    `rows` is (row, quantity), starting with the snapshot and the delay.
    """
    indices = np.flatnonzero(is_open)
    is_repeat = (rows[indices[1:]] == rows[indices[:-1]]).all(axis=1)
    thrice = indices[:-2][is_repeat[1:] & is_repeat[:-1]]
    is_alone = ~(np.r_[is_repeat, False] | np.r_[False, is_repeat])[: len(indices)]
    if len(thrice) and is_alone.any() and len(np.unique(rows[thrice, 1])) == 1:
        raise _doubt(
            f"The path in {table.place(int(thrice[0]))} is repeated three times or more.", rows[thrice[0], 1]
        )


def _doubt(cause: str, delay: float) -> InvalidInputError:
    marker = repr(float(delay)).removesuffix(".0")
    ways = {marker: "if rows with that delay are padding", "none": "if they are paths"}
    return refusal(cause, "padding", ways)
