"""Impulse responses from a file to one .npy, block by block.

Without `axes`, a file is refused if only another axis than the last shows a delay profile, or if flat rows
are under 16 taps long and 50 times as many.
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from chanest.errors import concerning, refusal
from chanest.formats.axes import Axes, split_axes
from chanest.formats.axes_advice import axis_choices, unknown_axes
from chanest.formats.containers.registry import open_file
from chanest.formats.containers.spelling import Decimal
from chanest.formats.containers.stored import StoredArray, Workspace, leading_values
from chanest.formats.names import axis_named
from chanest.formats.polar import refuse_polar
from chanest.formats.sample_writer import SampleWriter
from chanest.formats.variables import choose_array
from chanest.limits import Limits
from chanest.types import Array

_AS_IN_CHANNELS = {"snapshot": "sample", "antenna": "antenna", "tap": "subcarrier"}
_USUAL = {2: ("snapshot", "tap"), 3: ("snapshot", "antenna", "tap")}
_FLAT = 0.5
"""Above this, a profile's geometric mean over its mean shows no strong taps among weak ones."""


def import_responses(
    source: Path,
    target: Path,
    *,
    variable: str | None = None,
    axes: str | None = None,
    decimal: Decimal | None = None,
    limits: Limits,
) -> dict[str, Any]:
    """Write impulse responses, real or complex, as (snapshot, tap) or (snapshot, antenna, tap).

    Every snapshot stays, since its place ties it to a path set. Returns what was read, as JSON values.
    """
    with Workspace(limits, "max_decoded_bytes", target.parent) as workspace:
        chosen = choose_array(
            open_file(source, workspace), variable, workspace, allow_real=True, decimal=decimal
        )
        stored = chosen.array
        with concerning("axes", axis_choices(stored.shape, (), tuple(_AS_IN_CHANNELS))):
            names = _axis_names(axes, stored)
        meaning = Axes(tuple(_AS_IN_CHANNELS[name] for name in names), stored.shape)
        limits.require("max_antennas", meaning.size("antenna"), "The antenna count")
        limits.require(
            "max_body_bytes", stored.nbytes // meaning.size("sample"), "The size of one snapshot in bytes"
        )
        with SampleWriter(target) as writer:
            for block in meaning.blocks(stored):
                if not writer.rows:
                    refuse_polar(block)
                writer.add(block if "antenna" in names else block[:, 0], keep=np.ones(len(block), bool))
            summary = writer.summary()
    return summary | {"variable": chosen.name, "axes": ",".join(names), "left_out": chosen.left_out}


def _axis_names(text: str | None, array: StoredArray) -> tuple[str, ...]:
    given = split_axes(text) or tuple(map(axis_named, array.axis_names))
    names = tuple("snapshot" if name == "sample" else name for name in given)
    if not text and not (names and all(names)) and len(array.shape) in _USUAL:
        _refuse_other_order(array, names)
        return _USUAL[len(array.shape)]
    if len(names) != len(array.shape) or names.count("tap") != 1 or not {*names} <= {*_AS_IN_CHANNELS}:
        reason = f"The array has shape {array.shape}, and impulse responses have one axis of taps."
        raise unknown_axes(reason, [""] * max(len(array.shape), 1), "snapshot, antenna or tap")
    return names


def _refuse_other_order(array: StoredArray, names: tuple[str, ...]) -> None:
    """Refuse an array whose taps seem to lie along another axis than the last."""
    shape, last = array.shape, len(array.shape) - 1
    tap_axis = names.index("tap") if "tap" in names else _likely_tap_axis(array)
    if tap_axis == last:
        return
    usual = _USUAL[len(shape)]
    orders = [(*rest[:tap_axis], "tap", *rest[tap_axis:]) for rest in itertools.permutations(usual[:-1])]
    orders.sort(key=lambda order: -shape[order.index("snapshot")])
    ways = {",".join(order): f"if it holds {_in_words(shape, order)}" for order in [*orders, usual]}
    raise refusal("The rows of the array do not look like impulse responses.", "axes", ways)


def _in_words(shape: tuple[int, ...], names: tuple[str, ...]) -> str:
    sizes = dict(zip(names, shape, strict=True))
    where = (
        f"from each of {sizes['antenna']:,} antennas"
        if "antenna" in sizes
        else f"one in each {('row', 'column')[names.index('snapshot')]}"
    )
    return f"{sizes['snapshot']:,} responses of {sizes['tap']:,} taps, {where}"


def _likely_tap_axis(array: StoredArray) -> int:
    """The last axis, unless it shows no delay profile and another does, or it is far too short."""
    last = len(array.shape) - 1
    magnitude = np.abs(np.nan_to_num(leading_values(array, 2**20), posinf=0, neginf=0)).astype(float)
    power = (magnitude / max(magnitude.max(), np.finfo(float).tiny)) ** 2
    flatness = [_profile_flatness(power, axis) for axis in range(last + 1)]
    if flatness[last] < _FLAT:
        return last
    if min(flatness) < flatness[last] / 2:
        return int(np.argmin(flatness))
    is_too_short = last == 1 and array.shape[1] < 16 and array.shape[0] >= 50 * array.shape[1]
    return 0 if is_too_short else last


def _profile_flatness(power: Array, axis: int) -> float:
    """1 if the power is spread evenly along `axis`, and near 0 if a few places hold it.

    Each line along `axis` counts alike, so that path loss does not matter. Places that are always zero, such
    as a dead antenna or a snapshot without a path, matter only where they are the majority.
    """
    lines = np.moveaxis(power, axis, -1).reshape(-1, power.shape[axis])
    lines = lines[lines.any(axis=1)]
    if not len(lines):
        return 0.0
    profile = (lines / lines.mean(axis=1, keepdims=True)).mean(axis=0)
    if np.median(profile) > 0:
        profile = profile[profile > 0]
    return float(np.exp(np.log(np.maximum(profile, 1e-12)).mean()) / profile.mean())
