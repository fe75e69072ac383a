"""The columns of a path table in JSON: a list of records, lists by column, or snapshots that hold paths."""

import json
import math
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.formats.csv_table import parse_number
from chanest.formats.path_columns import Column, Declaration, match_columns, require_fields
from chanest.formats.path_tables import PathTable, require_size
from chanest.formats.stored import shown
from chanest.limits import Limits
from chanest.types import Array

_MAX_KEYS = 200
_SHAPES = (
    'Write a list of paths, [{"snapshot": 0, "delay_s": 1e-7, ...}, ...], '
    'or one list per column, {"snapshot": [0, ...], "delay_s": [1e-7, ...], ...}.'
)


def json_paths(source: Path, variable: str | None, declared: Declaration, limits: Limits) -> PathTable:
    limits.require("max_json_bytes", source.stat().st_size, "The size of the JSON file in bytes")
    try:
        document = json.loads(source.read_bytes(), parse_int=float)
    except RecursionError:
        raise LimitExceededError(f"The JSON is nested too deeply. {_SHAPES}") from None
    except ValueError as error:
        raise InvalidInputError(f"The file is not valid JSON: {error}. {_SHAPES}") from None
    if variable:
        if not isinstance(document, dict) or variable not in document:
            raise InvalidInputError(
                f"The JSON has no key {shown(variable)} at its top. Check the field variable."
            )
        document = document[variable]
    records = list(_paths(_table(document)))
    headers = list(dict.fromkeys(key for record in records for key in record))
    _require_few(headers)
    columns = match_columns(headers, declared)
    require_fields([column.field for column in columns], headers)
    cells: dict[Column, list[Any]] = {column: [] for column in columns}
    for record in records:
        for values, length in _stretches(record, columns):
            require_size(len(cells[columns[0]]) + length, len(columns), limits)
            for column, value in zip(columns, values, strict=True):
                cells[column] += value if isinstance(value, list) else [value] * length
    return PathTable(headers, {c: _numbers(c, cells[c]) for c in columns}, lambda row: f"row {row + 1}")


def _table(document: Any) -> list[Any]:
    """The list of records that `document` is or wraps. A table of columns is one record."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise InvalidInputError(f"The JSON holds no table. {_SHAPES}")
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list):  # pandas' orient="split"
        if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
            raise InvalidInputError("Each row of data must be a list as long as columns.")
        return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    parts = [value for value in document.values() if isinstance(value, dict | list)]
    if len(parts) > 3 and all(isinstance(part, dict) and set(part) == set(parts[0]) for part in parts):
        if all(map(str.isdecimal, parts[0])):  # pandas' default: each column maps row numbers to values
            order = list(parts[0])
            return [{k: [v[row] for row in order] for k, v in document.items() if isinstance(v, dict)}]
        return parts
    wrapped = [part for part in parts if _is_records(part) or (isinstance(part, dict) and _is_columns(part))]
    if len(wrapped) == 1 and not _is_columns(document):
        return wrapped[0] if isinstance(wrapped[0], list) else wrapped
    return [document]


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _is_columns(record: dict[str, Any]) -> bool:
    return sum(isinstance(value, list) and not _is_records(value) for value in record.values()) >= 3


def _paths(records: list[Any]) -> Iterator[Mapping[str, Any]]:
    """The records, with each snapshot that holds a list of paths replaced by those paths."""
    inner = next((k for r in records if isinstance(r, dict) for k, v in r.items() if _is_records(v)), None)
    for number, record in enumerate(records, start=1):
        paths = record.get(inner, [{}]) if isinstance(record, dict) else None
        paths = [paths] if isinstance(paths, dict) else paths  # as MATLAB writes a list of one
        if not isinstance(paths, list) or not all(isinstance(path, dict) for path in paths):
            raise InvalidInputError(f"Entry {number} of the list must be an object of paths. {_SHAPES}")
        if inner is None:
            yield record
        else:
            outer = {key: value for key, value in record.items() if not isinstance(value, list | dict)}
            _require_few(outer)
            yield from (ChainMap(path, outer) for path in paths)


def _require_few(keys: Sized) -> None:
    if len(keys) > _MAX_KEYS:
        raise LimitExceededError(f"The paths have more than {_MAX_KEYS} different keys. {_SHAPES}")


def _stretches(record: Mapping[str, Any], columns: list[Column]) -> Iterator[tuple[list[Any], int]]:
    """The value or list of values of each column, and the number of paths that they describe."""
    values = [record.get(column.header) for column in columns]
    length = _length(values, columns)
    if any(isinstance(value, list) and value and isinstance(value[0], list) for value in values):
        for index in range(length):  # one inner list per snapshot
            inner = [value[index] if isinstance(value, list) else value for value in values]
            yield inner, _length(inner, columns)
    else:
        yield values, length


def _length(values: list[Any], columns: list[Column]) -> int:
    lengths = {
        c.header: len(value) for c, value in zip(columns, values, strict=True) if isinstance(value, list)
    }
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{shown(header)} has {length}" for header, length in lengths.items())
        raise InvalidInputError(f"The lists differ in length: {listed}. Give every path each value.")
    return max(lengths.values(), default=1)


def _numbers(column: Column, cells: list[Any]) -> Array:
    for row, cell in enumerate(cells):
        if not isinstance(cell, float):
            # In quoted text a comma could be a decimal mark or group thousands, so it is refused.
            text = isinstance(cell, str) and "," not in cell
            cells[row] = math.nan if cell is None else parse_number(cell, float) if text else None
            if cells[row] is None:
                found = shown(cell) if isinstance(cell, str) else f"A {type(cell).__name__}"
                raise InvalidInputError(
                    f"{found} in row {row + 1}, column {shown(column.header)} is not a number. Correct it."
                )
    return np.array(cells, float)
