"""Path tables in and out: any supported file to a `PathSet`, and a `PathSet` to CSV."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.path_columns import DIRECTIONS, Column, Declaration, require_fields
from chanest.formats.path_json import json_paths
from chanest.formats.path_tables import PathTable, array_paths, csv_paths
from chanest.formats.stored import shown
from chanest.limits import Limits
from chanest.paths import REQUIRED_FIELDS, PathSet, is_path, path_set
from chanest.types import Array

READERS = {".csv": csv_paths, ".mat": array_paths, ".npz": array_paths, ".json": json_paths}
SUFFIXES = tuple(READERS)

_ROUNDING_RAD = 1e-3  # lets π/2 be written as 1.571
_BLOCK_ROWS = 20_000


def read_paths(
    source: str | Path,
    *,
    variable: str | None = None,
    columns: str | None = None,
    units: str | None = None,
    limits: Limits | None = None,
) -> PathSet:
    """One record for each row of a .csv, .mat, .npz or .json file, in order.

    `columns` declares other headers, as in "delay=tau,aod=phi_tx", and `units` their units, as in
    "delay=ns,angles=deg". `variable` picks a struct, matrix or key where the file holds several.
    """
    return _read(Path(source), variable, columns, units, limits or Limits())[0]


def import_paths(
    source: Path,
    target: Path,
    *,
    variable: str | None = None,
    columns: str | None = None,
    units: str | None = None,
    limits: Limits,
) -> dict[str, Any]:
    """Write what `read_paths` reads to `target` as .npy, and return a summary. A refusal writes nothing."""
    paths, ignored = _read(source, variable, columns, units, limits)
    with target.open("wb") as file:
        np.save(file, paths, allow_pickle=False)
    return describe_paths(paths) | {"ignored_columns": [header[:60] for header in ignored[:50]]}


def describe_paths(paths: PathSet) -> dict[str, Any]:
    """The counts of rows, snapshots and padding rows, and the fields under the names of the CSV."""
    real = is_path(paths)
    return {
        "rows": len(paths),
        "snapshots": len(np.unique(paths["snapshot"][real])),
        "padding_rows": int(np.count_nonzero(~real)),
        "fields": [name.replace("_rad", "_deg") for name in paths.dtype.names or ()],
    }


def paths_csv(paths: PathSet) -> Iterator[bytes]:
    """The table in pieces, with angles in degrees. Padding rows have the power -inf."""
    names = paths.dtype.names or ()
    yield (",".join(names).replace("_rad", "_deg") + "\n").encode()
    # Fifteen digits hide the last bit that the turn to radians and back may have changed.
    line = ",".join("%d" if paths.dtype[name].kind == "i" else "%.15g" for name in names) + "\n"
    for start in range(0, len(paths), _BLOCK_ROWS):
        block = paths[start : start + _BLOCK_ROWS]
        cells = [
            (np.degrees(block[name]) if name.endswith("_rad") else block[name]).tolist() for name in names
        ]
        yield "".join([line % row for row in zip(*cells, strict=True)]).encode()


def _read(
    source: Path, variable: str | None, columns: str | None, units: str | None, limits: Limits
) -> tuple[PathSet, list[str]]:
    if source.suffix.lower() not in READERS:
        raise InvalidInputError(
            f"Paths are read from {', '.join(SUFFIXES)} files. Save the table as one of them."
        )
    table = READERS[source.suffix.lower()](source, variable, Declaration.parse(columns, units), limits)
    real = ~_padding(table)
    if not real.any():
        raise InvalidInputError(
            f"None of the {len(real):,} rows is a path: each has delay -1, no power or no values. "
            "Check the export."
        )
    # An optional column that is empty throughout is one that the sounder did not measure.
    used = [c for c, v in table.values.items() if c.field in REQUIRED_FIELDS or not np.isnan(v[real]).all()]
    require_fields([column.field for column in used], table.headers)
    fields = {column.field: _convert(table, column, real) for column in used}
    for column in used:
        if table.values[column].dtype.kind == "c":
            fields.setdefault("phase_rad", np.where(real, np.angle(table.values[column]), 0.0))
        if column.field == "distance_m":
            _require_one_per_snapshot(table, column, fields["snapshot"], real)
    indices = {column.index for column in used}
    return path_set(**fields), [header for index, header in enumerate(table.headers) if index not in indices]


def _padding(table: PathTable) -> Array:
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


def _convert(table: PathTable, column: Column, real: Array) -> Array:
    """The column in the path set's unit. Of a padding row, only the snapshot is kept."""
    written = table.values[column]

    def refuse(wrong: Array, cause: str) -> None:
        if (wrong := wrong & real).any():
            row = int(np.argmax(wrong))
            value = "An empty or NaN cell" if np.isnan(written[row]) else f"{written[row]:g}"
            raise InvalidInputError(f"{value} in {table.place(row)}, column {shown(column.header)} {cause}")

    if column.quantity == "true_cluster":
        written = np.where(np.isnan(written) | (written < 0) | ~real, -1, written)
    refuse(~np.isfinite(written), "is not a finite number. Correct it, or delete the row.")
    if column.quantity in ("snapshot", "true_cluster"):
        whole = (written == np.round(written)) & (np.abs(written) <= 2**53)
        refuse(~whole, "is not a whole number below 2^53. Count them 0, 1, 2 and so on.")
        return np.where(whole, written, -1)
    values = np.where(real, written, 1.0)
    refuse(np.abs(values) > 1e100, "is too large. Correct it, or delete the row.")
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


def _require_one_per_snapshot(table: PathTable, column: Column, snapshots: Array, real: Array) -> None:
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
