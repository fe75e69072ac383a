"""Columns that belong together: the two parts of a complex gain, and several paths side by side in a row."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chanest.formats.names import parts_by_name, words
from chanest.formats.paths.columns import Column
from chanest.formats.paths.hints import quantity_hinted
from chanest.formats.paths.tables import COUNTED_SNAPSHOTS, ONE_SNAPSHOT, PathSource, PathTable
from chanest.types import Array

_PATH_NUMBER = re.compile(r"(?:(?<![a-z])(?:path|ray|mpc|p)_?)?(\d{1,9})")


def regrouped(source: PathSource) -> PathSource:
    """`a_real` and `a_imag` become the column `a`. `delay_ns_1` and `delay_ns_2` become `delay_ns`."""
    parts = {
        rest.replace(" ", "_") or "amplitude": [*real, *imaginary]
        for rest, (real, imaginary) in parts_by_name(source.headers).items()
        if len(real) == len(imaginary) == 1 and not rest.startswith("weight ")  # our own export has those
    }
    source = _Regrouped(source, parts, paths=1) if parts else source
    numbered = defaultdict(list)
    for index, name in enumerate("_".join(words(header)) for header in source.headers):
        numbered["_".join(words(_PATH_NUMBER.sub("_", name)))].append(
            ([*map(int, _PATH_NUMBER.findall(name))], index)
        )
    paths = max((len(each) for name, each in numbered.items() if quantity_hinted(name) == "delay"), default=1)
    groups = {
        name: [index for _, index in sorted(each)] for name, each in numbered.items() if len(each) == paths
    }
    return _Regrouped(source, groups, paths) if paths > 1 and len(groups) > 1 else source


class _Regrouped:
    """A group has a column for each of a row's `paths` or, with one path, the two parts of a value."""

    def __init__(self, source: PathSource, groups: dict[str, list[int]], paths: int) -> None:
        grouped = {index for members in groups.values() for index in members}
        alone = [([index], header) for index, header in enumerate(source.headers) if index not in grouped]
        columns = sorted([*alone, *((members, name) for name, members in groups.items())])
        self._source, self._paths, self._members = source, paths, [members for members, _ in columns]
        self.headers, self.units = [name for _, name in columns], [source.units[m[0]] for m in self._members]

    def peek(self, index: int) -> Array:
        values = np.concatenate([self._source.peek(member) for member in self._members[index]])
        return values.astype(complex) if len(self._members[index]) > self._paths else values

    def snapshot_choices(self, indices: Sequence[int]) -> dict[str, str]:
        choices = self._source.snapshot_choices([self._members[index][0] for index in indices])
        return {} if self._paths > 1 and choices == ONE_SNAPSHOT else choices  # each row is a snapshot

    def read(self, columns: Sequence[Column], labels: Sequence[int], along: str | None) -> PathTable:
        source, paths = self._source, self._paths
        own = {
            c: [replace(c, index=m, header=source.headers[m]) for m in self._members[c.index]]
            for c in columns
        }
        table = source.read(
            [m for each in own.values() for m in each], [self._members[i][0] for i in labels], along
        )
        values = {column: self._joined([table.values[m] for m in each]) for column, each in own.items()}
        if COUNTED_SNAPSHOTS in table.values or (paths > 1 and not table.column("snapshot")):
            rows = np.arange(len(values[columns[0]]) // paths, dtype=float)
            values[COUNTED_SNAPSHOTS] = table.values.get(COUNTED_SNAPSHOTS, rows).repeat(paths)
        texts = {
            i: table.labels[self._members[i][0]].repeat(paths)
            for i in labels
            if self._members[i][0] in table.labels
        }
        return PathTable(
            values, lambda row: table.place(row // paths), texts, [row * paths for row in table.after_headers]
        )

    def _joined(self, members: list[Array]) -> Array:
        if len(members) > self._paths:
            return members[0] + 1j * members[1]
        return np.column_stack(members).ravel() if len(members) > 1 else members[0].repeat(self._paths)
