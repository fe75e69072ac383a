"""The columns of a path table in JSON: a list of records, lists by column, or snapshots that hold paths."""

import math
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.formats.containers.json_file import Document
from chanest.formats.containers.spelling import parse_number
from chanest.formats.containers.stored import shown
from chanest.formats.left_out import LeftOut
from chanest.formats.paths.columns import Column
from chanest.formats.paths.tables import COUNTED_SNAPSHOTS, ONE_SNAPSHOT, PathTable, require_size
from chanest.limits import Limits
from chanest.types import Array

_MAX_KEYS = 200
_SHAPES = (
    'Write a list of paths, [{"snapshot": 0, "delay_s": 1e-7, ...}, ...], '
    'or one list per column, {"snapshot": [0, ...], "delay_s": [1e-7, ...], ...}.'
)


class JsonOfPaths:
    def __init__(self, document: Document, variable: str | None, limits: Limits, left_out: LeftOut) -> None:
        value = document.value
        if variable:
            if not isinstance(value, dict) or variable not in value:
                raise InvalidInputError(
                    f"The JSON has no key {shown(variable)} at its top.", fields=["variable"]
                )
            left_out.add_named("keys", [key for key in value if key != variable], "not chosen")
            value = value[variable]
        self._records, self._limits = list(_paths(_table(value))), limits
        self.headers = list(dict.fromkeys(key for _, record in self._records for key in record))
        self.units = [""] * len(self.headers)
        _require_few(self.headers)
        if not self.headers:
            raise InvalidInputError(f"The JSON holds no paths. {_SHAPES}")

    def peek(self, index: int) -> Array:
        values = [record.get(self.headers[index]) for _, record in self._records[:4096]]
        for _ in range(2):
            values = [inner for value in values for inner in (value if isinstance(value, list) else [value])]
        return np.array([value for value in values if isinstance(value, float)])

    def snapshot_choices(self, indices: Sequence[int]) -> dict[str, str]:
        delays = [record.get(self.headers[indices[0]]) for _, record in self._records]
        if any(map(_is_nested, delays)):
            return {"rows": "each inner list is one snapshot"}
        entries = self._records[-1][0] + 1
        if entries > 1 and (len(self._records) > entries or any(isinstance(each, list) for each in delays)):
            return {"rows": "each entry is one snapshot"}
        return ONE_SNAPSHOT

    def read(self, columns: Sequence[Column], labels: Sequence[int], along: str | None) -> PathTable:
        keys = [self.headers[index] for index in [*(column.index for column in columns), *labels]]
        cells: list[list[Any]] = [[] for _ in keys]
        snapshots: list[int] = []
        for entry, record in self._records:
            values = [record.get(key) for key in keys]
            for inner, stretch, length in _stretches(values, keys, len(columns)):
                require_size(len(snapshots) + length, len(keys), self._limits)
                snapshots += (
                    range(length) if along == "columns" else [entry if inner is None else inner] * length
                )
                for column_cells, value in zip(cells, stretch, strict=True):
                    column_cells += (
                        value if isinstance(value, list) and len(value) == length else [value] * length
                    )
        numbers = {column: _numbers(column, cells[place]) for place, column in enumerate(columns)}
        if along:
            numbers[COUNTED_SNAPSHOTS] = np.array(snapshots, float)
        texts = {
            index: np.array([cell if isinstance(cell, float | str) else "" for cell in label_cells], object)
            for index, label_cells in zip(labels, cells[len(columns) :], strict=True)
        }
        return PathTable(numbers, lambda row: f"row {row + 1}", texts)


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


def _paths(records: list[Any]) -> Iterator[tuple[int, Mapping[str, Any]]]:
    """Each entry's number and record. A snapshot that holds a list of paths gives those paths instead."""
    inner = next((k for r in records if isinstance(r, dict) for k, v in r.items() if _is_records(v)), None)
    for number, record in enumerate(records, start=1):
        paths = record.get(inner, [{}]) if isinstance(record, dict) else None
        paths = [paths] if isinstance(paths, dict) else paths  # as MATLAB writes a list of one
        if not isinstance(paths, list) or not all(isinstance(path, dict) for path in paths):
            raise InvalidInputError(f"Entry {number} of the list must be an object of paths. {_SHAPES}")
        if inner is None:
            yield number - 1, record
        else:
            outer = {key: value for key, value in record.items() if not isinstance(value, list | dict)}
            _require_few(outer)
            yield from ((number - 1, ChainMap(path, outer)) for path in paths)


def _require_few(keys: Sized) -> None:
    if len(keys) > _MAX_KEYS:
        raise LimitExceededError(f"The paths have more than {_MAX_KEYS} different keys. {_SHAPES}")


def _is_nested(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(inner, list) for inner in value)


def _stretches(
    values: list[Any], keys: Sequence[str], quantities: int
) -> Iterator[tuple[int | None, list[Any], int]]:
    """The inner lists' number, each key's value or list of values, and how many paths they describe.

    The first `quantities` keys must agree in length.
    """
    length = _length(values[:quantities], keys)
    if not any(map(_is_nested, values[:quantities])):
        yield None, values, length
        return
    for index in range(length):
        inner = [
            value[index] if isinstance(value, list) and len(value) == length else value for value in values
        ]
        yield index, inner, _length(inner[:quantities], keys)


def _length(values: list[Any], keys: Sequence[str]) -> int:
    lengths = {key: len(value) for key, value in zip(keys, values, strict=False) if isinstance(value, list)}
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
