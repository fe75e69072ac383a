"""Tables in which a sample is one row, and the headers say where each column belongs: ant0_sc12."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.containers.stored import StoredArray, shown
from chanest.formats.names import axis_named, unit_named
from chanest.types import Array

_NUMBER = r"\d{1,9}(?:\.\d{1,9}(?=[ _]?[munp]?s\b))?"
_NUMBERS = (re.compile(rf"((?:(?<![a-z\d])-)?{_NUMBER})"), re.compile(rf"(-?{_NUMBER})"))
"""A dash after a letter joins, as in h-1 and h-2, unless only some names have it, as in sc-1 and sc1."""


def in_numbered_order(header: Sequence[str], columns: Sequence[int]) -> list[int]:
    """Names that differ only in one number, such as h0,h10,h2, put their columns in that number's order.

    So do several numbers that count along the axes of a band, as in ant0_sc12.
    """
    axes, numbers = _numbering([header[column] for column in columns] if header else [])
    if len(axes) != 1 and not _spans_a_band(axes):
        return list(columns)
    return [column for _, column in sorted(zip(numbers, columns, strict=True))]


def families(header: Sequence[str], columns: Sequence[int]) -> list[list[int]]:
    """`columns` in groups whose names differ only in numbers, or in the .1 that pandas adds to a repeat."""
    found: dict[str, list[int]] = {}
    for column in columns:
        found.setdefault(
            re.sub(r"-?\d[\d.,]*", "0", re.sub(r"\.\d+$", "", header[column].lower())), []
        ).append(column)
    return list(found.values())


def along_named_axes(values: StoredArray, names: Sequence[str], are_taps: bool) -> StoredArray:
    """`values`, whose last axis has the columns `names` in numbered order, along the axes that they name.

    With `are_taps`, one number that names no other axis counts taps.
    """
    axes, numbers = _numbering(names)
    along = [sorted(set(each)) for each in zip(*numbers, strict=True)]
    grid = tuple(map(len, along))
    is_grid = math.prod(grid) == len(set(numbers)) == len(names) > 1
    band = [np.array(each) for each, axis in zip(along, axes, strict=True) if axis in ("subcarrier", "tap")]
    row_axes = values.axis_names[:-1]
    if not (is_grid and _spans_a_band(axes)):
        if len(names) == 1 or any(row_axes):
            return values
        labels = np.array(along[0]) if is_grid and len(axes) == 1 else None
        if "subcarrier" in map(axis_named, re.findall("[a-z]{2,}", names[0].lower())):
            return replace(values, axis_names=("", "subcarrier"), labels=labels if band else None)
        if are_taps and sum(size > 1 for size in grid) > 1:
            raise InvalidInputError(
                f"The headers, such as {shown(names[0])}, have two numbers. Name them as in ant0_tap0."
            )
        return (
            values.labelled(labels, unit_named(names[0], labels))
            if are_taps and labels is not None
            else values
        )

    def read(index: Any) -> Array:
        index = () if index is ... else index
        of_rows, of_columns = index[: len(row_axes)], index[len(row_axes) :]
        rows = values.read(of_rows)
        return np.asarray(rows.reshape(*rows.shape[:-1], *grid)[(slice(None),) * len(row_axes) + of_columns])

    return replace(
        values,
        shape=values.shape[:-1] + grid,
        read=read,
        axis_names=(*(name or "sample" for name in row_axes), *axes),
        labels=band[0] if band else values.labels,
    )


def _spans_a_band(axes: Sequence[str]) -> bool:
    """Whether several numbers each name an axis, and one of those is the subcarriers' or the taps'."""
    return len(axes) > 1 and all(axes) and ("subcarrier" in axes or "tap" in axes)


def _numbering(names: Sequence[str]) -> tuple[list[str], list[tuple[float, ...]]]:
    """The axis that each number in the names counts along, or "", and each name's numbers.

    Both are empty unless the names differ in nothing but their numbers.
    """
    for number in _NUMBERS:
        pieces = [number.split(name.lower()) for name in names]
        if len({tuple(each[::2]) for each in pieces}) == 1:
            break
    else:
        return [], []
    words_before = [re.findall("[a-z]+", text)[-1:] for text in pieces[0][:-1:2]]
    axes = [axis_named("".join(word)) for word in words_before]
    return [axis if axis != "sample" else "" for axis in axes], [tuple(map(float, p[1::2])) for p in pieces]
