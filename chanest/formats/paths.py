"""Path tables in and out: any supported file to a `PathSet`, and a `PathSet` to CSV."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.path_columns import Declaration, require_fields
from chanest.formats.path_json import json_paths
from chanest.formats.path_tables import array_paths, csv_paths
from chanest.formats.path_values import field_values, is_padding, require_one_per_snapshot
from chanest.limits import Limits
from chanest.paths import REQUIRED_FIELDS, PathSet, is_path, path_set

READERS = {".csv": csv_paths, ".mat": array_paths, ".npz": array_paths, ".json": json_paths}
SUFFIXES = tuple(READERS)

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
    real = ~is_padding(table)
    if not real.any():
        raise InvalidInputError(
            f"None of the {len(real):,} rows is a path: each has delay -1, no power or no values. "
            "Check the export."
        )
    # An optional column that is empty throughout is one that the sounder did not measure.
    used = [c for c, v in table.values.items() if c.field in REQUIRED_FIELDS or not np.isnan(v[real]).all()]
    require_fields([column.field for column in used], table.headers)
    fields = {column.field: field_values(table, column, real) for column in used}
    for column in used:
        if table.values[column].dtype.kind == "c":
            fields.setdefault("phase_rad", np.where(real, np.angle(table.values[column]), 0.0))
        if column.field == "distance_m":
            require_one_per_snapshot(table, column, fields["snapshot"], real)
    indices = {column.index for column in used}
    return path_set(**fields), [header for index, header in enumerate(table.headers) if index not in indices]
