"""A table in Parquet. A child process writes it as CSV, since a few bytes can stand for billions of cells."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from chanest.child import bounded
from chanest.errors import InvalidInputError
from chanest.formats.containers.delimited import delimited_table
from chanest.formats.containers.stored import Workspace, check_count, shown
from chanest.formats.containers.table import Sheets
from chanest.limits import Limits

_BATCH_CELLS = 2**18
_CELL_BYTES = 8


def parquet_tables(source: Path, workspace: Workspace) -> Sheets:
    if not find_spec("pyarrow"):
        raise InvalidInputError(
            "Parquet needs pyarrow. Install chanest with the extra files, or save as CSV."
        )
    target = workspace.new_path()
    workspace.apart("it cannot be read as Parquet", f"{__name__}:write_csv", source, target, workspace.limits)
    return Sheets({"": delimited_table(target, "utf_8", ",")})


def write_csv(source: str, target: str, bounds: dict[str, Any]) -> None:
    import pyarrow as pa
    from pyarrow import csv, parquet

    limits = Limits(**bounds)
    with bounded(Path(source).stat().st_size):
        file = parquet.ParquetFile(source, pre_buffer=False)
        schema, facts = file.schema_arrow, file.metadata
        largest = max((facts.row_group(n).total_byte_size for n in range(facts.num_row_groups)), default=0)
    check_count(len(schema))
    limits.require(
        "max_decoded_bytes", facts.num_rows * len(schema) * _CELL_BYTES, "The decoded size in bytes"
    )
    limits.require("max_body_bytes", largest, "The inflated size of one Parquet row group in bytes")
    if nested := [field.name for field in schema if pa.types.is_nested(field.type)]:
        raise InvalidInputError(
            f"The column {shown(nested[0])} holds lists or records. Save one value in each cell, or use .npy."
        )
    names = ["index" if name.startswith("__index_level_") else name for name in schema.names]  # pandas' own
    batches = file.iter_batches(max(_BATCH_CELLS // max(len(names), 1), 1), use_threads=False)
    with Path(target).open("wb") as text:
        while True:
            with bounded(largest + 64 * _BATCH_CELLS):
                if (batch := next(batches, None)) is None:
                    return
                csv.write_csv(
                    batch.rename_columns(names), text, csv.WriteOptions(include_header=not text.tell())
                )
            limits.require("max_decoded_bytes", text.tell(), "The size of the table as text in bytes")
