"""Which of a file's variables or sheets holds the channels, and its values as complex numbers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError, concerning, refusal
from chanest.formats.arrays import by_short_name, list_arrays, real_values_error
from chanest.formats.axes import split_axes
from chanest.formats.containers.cells import unpacked
from chanest.formats.containers.json_file import Document
from chanest.formats.containers.registry import Contents
from chanest.formats.containers.spelling import Decimal
from chanest.formats.containers.stored import (
    StoredArray,
    Workspace,
    complex_type,
    join_parts,
    leading_values,
    shown,
)
from chanest.formats.containers.table import Sheets
from chanest.formats.left_out import LeftOut
from chanest.formats.names import (
    axis_named,
    is_plain,
    parts_by_name,
    polar_pairs,
    unit_named,
    units_named,
    words,
)
from chanest.formats.sheets import choose_sheet, sheet_named
from chanest.formats.table_arrays import refuse_path_set, table_array
from chanest.formats.values import as_amplitudes
from chanest.types import Array

_PLACES = re.compile(r"xyz?|pos(ition)?s?|loc(ation)?s?|coord(inate)?s?|gps|lat|latlon|angles?")
_MOST_LABELS = 2**20


@dataclass(frozen=True)
class Chosen:
    name: str | None
    """As the field `variable` would give it. None where the file names nothing."""
    array: StoredArray
    """In the type in which it is stored: complex or, where that is allowed, real."""
    left_out: LeftOut
    label: str
    """How a message names the array."""
    axes: str | None
    """The field `axes` without the axis of the two parts, which `array` no longer has."""


def choose_array(
    contents: Contents,
    variable: str | None,
    workspace: Workspace,
    *,
    allow_real: bool,
    decimal: Decimal | None = None,
    axes: str | None = None,
    values: str | None = None,
) -> Chosen:
    """The array that `variable` names or, with none, the only one that could be meant.

    `variable` may be two names, of the real part and of the imaginary part. Or `axes` may call one axis part.
    """
    if isinstance(contents, Document):
        raise refusal("JSON is read only as a table of paths.", "kind", {"paths": "if it is one"})
    wanted, left_out = _wanted(variable), LeftOut()
    if isinstance(contents, Sheets):
        names, parts = _from_sheets(contents, wanted, workspace, left_out, allow_real, decimal)
    else:
        if not wanted or any(name not in contents or contents[name].unpack for name in wanted):
            contents = unpacked(contents)
        names = (
            _find(contents, wanted)
            if wanted and "" not in contents
            else _only_candidate(contents, allow_real)
        )
        parts = [contents[name] for name in names]
        axis, what = ("tap", "delays") if allow_real else ("subcarrier", "frequencies")
        parts[0], vector = _with_axis_vector(parts[0], contents, axis)
        parts[0] = replace(parts[0], units=units_named(names, parts[0].dtype.kind == "c"))
        left_out.add_named(
            "variables", [name for name in contents if name not in (*names, vector)], "not chosen"
        )
        left_out.add_named("variables", [vector] if vector else [], f"{what}, not values")
    label = " + j·".join(map(shown, names)) if any(names) else "The array"
    for part in parts:
        if part.dtype.hasobject:
            part.read(...)  # says what it holds instead
        if not part.is_numeric or 0 in part.shape:
            raise InvalidInputError(f"{label} holds no numbers. Check the export.", fields=["variable"])
    given = split_axes(axes)
    array = _joined(label, *parts) if len(parts) == 2 else _converted(label, parts[0], allow_real, given)
    # An axis of two may hold a magnitude and its phase, so the axes are to be settled first.
    if (
        array.dtype.kind == "c"
        or 2 not in array.shape
        or axes
        or values
        or any((*array.units, *array.axis_names))
    ):
        array = as_amplitudes(array, values)
    workspace.limits.require("max_decoded_bytes", array.nbytes, "The decoded size in bytes")
    return Chosen(
        ",".join(names) or None,
        array,
        left_out,
        label,
        ",".join(name for name in given if name != "part") if "part" in given else axes,
    )


@concerning("variable")
def _wanted(variable: str | None) -> list[str]:
    names = [name.strip().lstrip("/") for name in (variable or "").split(",") if name.strip()]
    if len(names) > 2 or len(set(names)) < len(names):
        raise InvalidInputError(
            "variable is one name, or two different ones: the real part, then the imaginary."
        )
    if [*parts_by_name(names).values()] == [([1], [0])] or polar_pairs(names) == {1: 0}:
        ways = {f"{names[1]},{names[0]}": "to give the real part first"}
        raise refusal("variable names the imaginary part first.", "variable", ways)
    return names


def _from_sheets(
    sheets: Sheets,
    wanted: Sequence[str],
    workspace: Workspace,
    left_out: LeftOut,
    allow_real: bool,
    decimal: Decimal | None,
) -> tuple[list[str], list[StoredArray]]:
    """Choose the array from a table.

    Two names mean two columns or, in a workbook of several tables, two sheets.
    """
    if len(wanted) == 2 and len(sheets.tables) > 1:
        names = [sheet_named(sheets, name) for name in wanted]
        others = [name for name in [*sheets.tables, *sheets.without_table] if name not in names]
        left_out.add_named("sheets", others, "not chosen")
        tables = [sheets.tables[name] for name in names]
        return names, [table_array(t, workspace, left_out, allow_real=True, decimal=decimal) for t in tables]
    parts = wanted if len(wanted) == 2 else ()
    name = choose_sheet(sheets, wanted[0] if len(wanted) == 1 else None, lambda _: True, left_out)
    table = sheets.tables[name]
    array = table_array(table, workspace, left_out, allow_real=allow_real, decimal=decimal, parts=parts)
    return list(parts) or [name], [array]


@concerning("variable")
def _find(arrays: Mapping[str, StoredArray], wanted: Sequence[str]) -> list[str]:
    short, names = by_short_name(arrays), []
    for given in wanted:
        matches = [
            n for n, array in arrays.items() if array is short.get(given) or n.lower() == given.lower()
        ]
        if given not in arrays and len(matches) != 1:
            raise InvalidInputError(
                f"variable {shown(given)} is not in the file, which holds {list_arrays(arrays)}."
            )
        names.append(given if given in arrays else matches[0])
    return names


def _only_candidate(arrays: Mapping[str, StoredArray], allow_real: bool) -> list[str]:
    """The name of the only array that could be meant, or the two names of its real and imaginary parts."""
    if not arrays:
        raise InvalidInputError("The file holds no array of numbers. Check the export.")
    if len(arrays) == 1 and not _is_places(*next(iter(arrays.items()))):
        return list(arrays)
    matrices = [name for name, a in arrays.items() if a.is_numeric and sum(size > 1 for size in a.shape) > 1]
    if not matrices and {"tap", "subcarrier"} & {*map(axis_named, arrays)}:  # one sweep, beside its axis
        refuse_path_set(list(arrays))
        matrices = [
            name
            for name, a in arrays.items()
            if a.is_numeric and math.prod(a.shape) > 1 and not axis_named(name)
        ]
    real = [
        name for name in matrices if arrays[name].dtype.kind != "c" and not _is_places(name, arrays[name])
    ]
    pairs = [[real[a[0]], real[b[0]]] for a, b in parts_by_name(real).values() if len(a) == len(b) == 1]
    pairs += [[real[a], real[b]] for a, b in polar_pairs(real).items()]
    alone = [name for name in real if not any(name in pair for pair in pairs)]
    if not allow_real:
        # A last axis of 2 holds (real, imaginary) only if nothing larger is there to be the channels.
        largest = max((math.prod(arrays[name].shape) for name in real), default=0)
        alone = [
            name
            for name in alone
            if _has_parts(arrays[name], True) and math.prod(arrays[name].shape) == largest
        ]
    candidates = [[name] for name in matrices if arrays[name].dtype.kind == "c" or name in alone] + pairs
    candidates = [[name] for name, array in arrays.items() if array.is_preferred] or candidates
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        refuse_path_set(list(arrays))
    plain = [names for names in candidates[:5] if all(map(is_plain, names))]
    ways = {",".join(names): f"for {' + j·'.join(names)}" for names in plain}
    blanks = "" if ways else "For NAME put a variable's name."
    ways = ways or {"NAME": "to choose one", "NAME,NAME": "for a real and an imaginary part"}
    raise refusal(f"The file holds {list_arrays(arrays)}.", "variable", ways, blanks)


def _is_places(name: str, array: StoredArray) -> bool:
    """Whether it is real, and named like positions or angles."""
    return array.dtype.kind != "c" and any(map(_PLACES.fullmatch, words(name)))


def _with_axis_vector(
    array: StoredArray, others: Mapping[str, StoredArray], axis: str
) -> tuple[StoredArray, str | None]:
    """A vector of frequencies or delays beside `array` names the one `axis` that is as long, and labels it.

    Also gives that vector's name.
    """
    vectors = {
        max(other.shape): name
        for name, other in others.items()
        if axis_named(re.split("[./]", name)[-1]) == axis
        if other.dtype.kind in "iuf" and other.shape and 1 < max(other.shape) == math.prod(other.shape)
    }
    names = array.axis_names if any(array.axis_names) else tuple(axis * (n in vectors) for n in array.shape)
    sizes = [size for size, name in zip(array.shape, names, strict=True) if axis_named(name) == axis]
    if len(sizes) != 1 or sizes[0] not in vectors or sizes[0] > _MOST_LABELS:
        return array, None
    vector = vectors[sizes[0]]
    labels = np.ravel(others[vector].read(...)).astype(float)
    unit, steps = unit_named(vector, labels), np.diff(labels)
    if steps[0] > 0 and np.allclose(
        steps, steps[0], atol=0
    ):  # as numbers, subcarrier_order may still say fft
        labels, unit = np.arange(len(labels)), unit and unit * steps.mean()
    return replace(array, axis_names=names).labelled(labels, unit), vector


def _has_parts(array: StoredArray, needs_three_axes: bool) -> bool:
    return (
        array.dtype.kind != "c"
        and array.shape[-1:] == (2,)
        and (len(array.shape) > 2 or not needs_three_axes)
    )


def _joined(label: str, real: StoredArray, imaginary: StoredArray) -> StoredArray:
    if real.shape != imaginary.shape or "c" in (real.dtype.kind, imaginary.dtype.kind):
        raise InvalidInputError(
            f"{label} has {real.dtype} {real.shape} and {imaginary.dtype} {imaginary.shape}. As the "
            "two parts that variable names, both must be real and of one shape."
        )
    dtype = complex_type(np.result_type(real.dtype, imaginary.dtype))
    return replace(real, dtype=dtype, read=lambda at: join_parts(real.read(at), imaginary.read(at), dtype))


def _converted(label: str, array: StoredArray, allow_real: bool, axes: Sequence[str]) -> StoredArray:
    """Join real and imaginary parts into complex values, along the axis `part` or else the last."""
    dtype, rank = complex_type(array.dtype), len(array.shape)
    if "part" in axes:
        if array.dtype.kind == "c" or len(axes) != rank or array.shape[at := axes.index("part")] != 2:
            raise InvalidInputError(
                f"{label} is {array.dtype} {array.shape}, but part must name a real array's axis of 2.",
                fields=["axes"],
            )
    elif _has_parts(array, allow_real) and not (
        allow_real and (len(axes) == rank or "" in array.axis_names[-1:] or leading_values(array).min() >= 0)
    ):
        at = rank - 1
    elif array.dtype.kind != "c" and not allow_real:
        raise real_values_error(label, array.shape)
    else:
        dtype = dtype if array.dtype.kind == "c" else np.finfo(dtype).dtype
        return replace(array, dtype=dtype, read=lambda index: np.asarray(array.read(index), dtype))

    def read(index: Any) -> Array:
        slices = [*(() if index is ... else index), *[slice(None)] * rank][: rank - 1]
        parts = np.moveaxis(array.read((*slices[:at], slice(None), *slices[at:])), at, 0)
        return join_parts(parts[0], parts[1], dtype)

    shape, names = (
        array.shape[:at] + array.shape[at + 1 :],
        array.axis_names[:at] + array.axis_names[at + 1 :],
    )
    return replace(array, shape=shape, dtype=dtype, read=read, axis_names=names, units=())
