"""The array in a table of channels or responses. A complex value is text such as 1-2i, or two columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile

import numpy as np

from chanest.errors import InvalidInputError, concerning, refusal
from chanest.formats.containers.npy import npy_arrays
from chanest.formats.containers.numbers import NumberReader
from chanest.formats.containers.spelling import Decimal, is_missing, is_number, parse_number
from chanest.formats.containers.stored import StoredArray, Workspace, join_parts, shown
from chanest.formats.containers.table import Row, Table
from chanest.formats.left_out import LeftOut
from chanest.formats.long_tables import LongTable
from chanest.formats.names import axis_named, parts_by_name, polar_pairs, unit_named, units_named, words
from chanest.formats.npy_writer import NpyWriter
from chanest.formats.paths.columns import DIRECTIONS
from chanest.formats.paths.hints import quantity_hinted
from chanest.formats.wide_tables import along_named_axes, families, in_numbered_order

_COUNTER = re.compile(
    r"|#|n|no|nr|id|idx|index|row|t|unnamed: 0|(sample|snapshot|packet|frame|time)[ _(\[].*"
)
_IMAGINARY_UNIT = re.compile(r"[ij]\W*$", re.IGNORECASE)


@dataclass(frozen=True)
class _Values:
    """The columns that hold the values, in the order in which they are stored."""

    columns: list[int]
    imaginary: list[int] | None = None
    is_complex: bool = True


def table_array(
    table: Table,
    workspace: Workspace,
    left_out: LeftOut,
    *,
    allow_real: bool,
    decimal: Decimal | None = None,
    parts: Sequence[str] = (),
) -> StoredArray:
    """(row, value), or along the axes that the table's other columns count. `parts` names two columns."""
    _take_numbers_as_header(table)
    numbers = NumberReader(table, decimal)
    values = _named_parts(table, parts) if parts else _find_values(table, numbers, allow_real)
    used, names = {*values.columns, *(values.imaginary or ())}, _names_with_units(table)
    others = [column for column in range(table.width) if column not in used]
    axes = _counted_axes(table, others, values.columns, allow_real)
    long_table, path = LongTable(table, axes, len(values.columns)), workspace.new_path()
    with NpyWriter(path) as writer:
        for rows in table.blocks():
            if values.imaginary:
                real, imaginary = numbers.read(rows, values.columns), numbers.read(rows, values.imaginary)
                block = join_parts(real, imaginary, np.dtype(complex))
            else:
                block = numbers.read(rows, values.columns, complex if values.is_complex else float)
            workspace.reserve(block.nbytes)
            writer.append(block)
            long_table.add(rows, numbers)
    numbers.finish()
    if not writer.rows:
        raise InvalidInputError("The table has no row of values. Check the export.")
    array, placing = long_table.arranged(npy_arrays(path)[""], workspace)
    left_out.add_skipped_rows(table)
    left_out.add_named(
        "columns", [table.names[c] for c in others if c not in placing], "no part of the values"
    )
    first = [names[columns[0]] for columns in (values.columns, values.imaginary) if columns]
    units = units_named(first, values.is_complex and not values.imaginary)
    array = replace(array, axis_names=array.axis_names or ("", ""), units=units)
    return along_named_axes(array, [table.names[column] for column in values.columns], allow_real)


def _names_with_units(table: Table) -> list[str]:
    return [f"{name} {unit}" for name, unit in zip(table.names, table.units, strict=True)]


def refuse_path_set(names: Sequence[str]) -> None:
    """Refuse columns or variables that name a delay and a direction, as only a path set's do."""
    found = {word for name in names for word in words(name)}
    if "delay" in found and not found.isdisjoint(DIRECTIONS):
        raise refusal("The file holds delays and angles.", "kind", {"paths": "to read it as a path set"})


def _take_numbers_as_header(table: Table) -> None:
    """Take a first row of numbers for the header if it is 0,1,2,… or 1,2,3,… or a row of delays.

    Some names may come before the numbers.
    """
    if table.header is None and table.sample:
        line, cells = table.sample[0]
        names = [cell.strip() for cell in cells[: table.width]]
        counted = list(dropwhile(lambda name: not is_number(name), names))
        is_count = len(counted) > 1 and any(
            counted == [str(n + s) for n in range(len(counted))] for s in (0, 1)
        )
        if is_count or _rises_evenly(counted):
            table.set_header(Row(line, names))


def _rises_evenly(cells: Sequence[str]) -> bool:
    """Whether the cells rise in equal steps, as a counter or a row of delays does."""
    steps = np.diff(np.array([parse_number(cell, float) for cell in cells], float))
    return len(steps) >= 7 and steps[0] > 0 and bool(np.allclose(steps, steps[0], rtol=0.05, atol=0))


@concerning("variable")
def _named_parts(table: Table, parts: Sequence[str]) -> _Values:
    names = [name.lower() for name in table.names]
    if missing := [part for part in parts if names.count(part.lower()) != 1]:
        raise InvalidInputError(
            f"variable {shown(missing[0])} is not exactly one of the table's columns: "
            f"{', '.join(map(shown, table.names[:20]))}."
        )
    return _Values([names.index(parts[0].lower())], [names.index(parts[1].lower())])


def _find_values(table: Table, numbers: NumberReader, allow_real: bool) -> _Values:
    header, first = table.header or [], table.sample
    pairs = _paired(header)
    # A path has one complex gain at most. Channels with many may note a delay and an angle beside them.
    if sum(_is_complex(first[:8], column) for column in range(table.width)) + len(pairs) < 2:
        refuse_path_set(header)
    columns = [column for column in range(table.width) if not _is_label(table, column)]
    if header and not pairs and not any(_is_complex(first[:8], column) for column in columns):
        polar = polar_pairs(_names_with_units(table))
        pairs = polar if 2 * len(polar) >= max(map(len, families(header, columns)), default=0) else {}
    if pairs:
        real = in_numbered_order(header, sorted(pairs))
        return _Values(real, [pairs[column] for column in real])
    columns = in_numbered_order(header, _without_remarks(table, columns, allow_real) if header else columns)
    if not columns:
        raise InvalidInputError("The table has only columns that number its rows. Add the values.")
    # Rows of zeros or NaN may be written without an imaginary unit, so look further if need be.
    if any(_is_complex(rows, column) for rows in table.blocks() if _has_unit(rows) for column in columns):
        _refuse_real_columns(table, numbers, columns)
        return _Values(columns)
    if not allow_real:
        raise refusal(
            "The table has only real numbers, and no header that says which are imaginary parts. Write "
            "complex values such as 1-2i, or add a header that says what each column holds: re0,im0,re1,im1 "
            "for two parts, or frequency_hz,magnitude_db,phase_deg for a sweep.",
            "kind",
            {"paths": "if it is a table of paths"} if "delay" in map(quantity_hinted, header) else {},
        )
    if not header and len(columns) > 1 and _rises_evenly([row.cells[0] for row in first]):
        raise InvalidInputError(
            "The first column rises evenly, so it counts the rows and holds no response. Add a header that "
            "says what each column holds, such as delay_ns,amplitude or snapshot,tap0,tap1."
        )
    return _Values(columns, is_complex=False)


def _without_remarks(table: Table, columns: list[int], allow_real: bool) -> list[int]:
    """Leave out real columns that stand beside a longer numbered series, or stay the same from tap to tap."""
    names, series = table.names, families(table.names, columns)
    longest = max(map(len, series), default=0)
    if longest > 2:
        kept = [each for each in series if len(each) == longest]
        if allow_real and len(kept) > 1:
            raise InvalidInputError(
                f"The columns from {shown(names[kept[0][0]])} and from {shown(names[kept[1][0]])} are two "
                "series of taps. Delete one or, if they are antennas, name the columns as in ant0_tap0."
            )
    else:
        rows = _first_response(table) if allow_real else []
        kept = [[column for column in columns if len({row.cells[column] for row in rows}) > 1] or columns]
    wanted = {column for each in kept for column in each}
    return [column for column in columns if column in wanted or _is_complex(table.sample, column)]


def _paired(header: Sequence[str]) -> dict[int, int]:
    """For the column of each real part, that of its imaginary part."""
    groups = parts_by_name(header).values()
    for real, imaginary in groups:
        if len(real) != len(imaginary):
            raise InvalidInputError(
                f"The column {shown(header[max(real, imaginary, key=len)[-1]])} has no partner. "
                "Name the columns in pairs, such as re0,im0,re1,im1."
            )
    return dict(pair for real, imaginary in groups for pair in zip(real, imaginary, strict=True))


def _is_label(table: Table, column: int) -> bool:
    """Whether the column holds remarks, or is named like a counter and holds nothing complex."""
    if table.header and (_COUNTER.fullmatch(name := table.header[column].lower()) or axis_named(name)):
        return not _is_complex(table.sample, column)
    cells = [cell for row in table.sample[:100] if not is_missing(cell := row.cells[column].strip())]
    return len(table.sample) > 1 and bool(cells) and all(c[0].isalpha() and not is_number(c) for c in cells)


def _counted_axes(
    table: Table, others: Sequence[int], values: Sequence[int], allow_real: bool
) -> dict[int, str]:
    """The axis that each of the `others` counts along, or ""."""
    names = _names_with_units(table)
    axes = {column: axis_named(table.names[column]) for column in others}
    if allow_real and len(values) == 1 and "tap" not in axes.values():  # an oscilloscope calls the delay time
        axes |= dict.fromkeys([c for c in others if words(names[c])[:1] in (["t"], ["time"])][-1:], "tap")
    for axis in (
        "tap",
        "subcarrier",
    ):  # of a number and a delay or a frequency, the one with a unit says more
        both = sorted((c for c in others if axes[c] == axis), key=lambda c: bool(unit_named(names[c])))
        axes |= dict.fromkeys(both[:-1], "")
    # Beside several values a delay is a remark, unless it rises as a response's taps do.
    are_taps = "tap" in map(axis_named, re.findall("[a-z]+", names[values[0]].lower()))
    if len(values) > 1 and (are_taps or not allow_real or not _first_response(table)):
        return {column: axis.replace("tap", "") for column, axis in axes.items()}
    return axes


def _first_response(table: Table) -> list[Row]:
    """The first rows, if they have rising delays and are all there is, or the delays then start again."""
    column = next((n for n, name in enumerate(table.names) if axis_named(name) == "tap"), None)
    delays = np.array(
        [] if column is None else [parse_number(row.cells[column], float) for row in table.sample], float
    )
    length = int(np.argmin(np.r_[np.diff(delays) > 0, False])) + 1
    return table.sample[:length] if length > 1 and (delays[length:][:1] == delays[0]).all() else []


def _has_unit(rows: Sequence[Row]) -> bool:
    text = "".join(["".join(row.cells) for row in rows]).lower()
    return "i" in text or "j" in text


def _is_complex(rows: Sequence[Row], column: int) -> bool:
    cells = (row.cells[column] for row in rows)
    return any(_IMAGINARY_UNIT.search(cell[-8:]) and is_number(cell) for cell in cells)


def _refuse_real_columns(table: Table, numbers: NumberReader, columns: Sequence[int]) -> None:
    """Refuse a column of plain real numbers among complex ones, since it may be a counter or an antenna."""
    rows = table.sample
    real = [column for column in columns if not _is_complex(rows, column)]
    if len(rows) < 4 or len(real) in (0, len(columns)):
        return
    values = np.nan_to_num(numbers.read(rows, real, complex))
    for column, count in zip(real, np.count_nonzero(values, axis=0), strict=True):
        if count > len(rows) / 2:
            raise InvalidInputError(
                f"From {table.place(rows[0].line, column)} down, the values are real, while the others are "
                "complex. If the column numbers the rows, name it 'sample' or delete it. If it is an "
                "antenna, write its values as 1+0i."
            )
