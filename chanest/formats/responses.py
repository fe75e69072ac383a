"""Impulse responses from a file to one .npy, block by block.

Without `axes`, a file is refused in three cases: the last axis shows no delay profile but another does; its
rows show no profile, have under 16 taps, and number 50 times their length; or an axis of length 2 could hold
the real and imaginary parts.
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from chanest.errors import concerning, refusal
from chanest.formats.axes import Axes, split_axes
from chanest.formats.axes_advice import axis_choices, unknown_axes
from chanest.formats.band import tap_places
from chanest.formats.containers.registry import open_file
from chanest.formats.containers.stored import StoredArray, Workspace, leading_values
from chanest.formats.fill_values import is_fill_value
from chanest.formats.names import axis_named
from chanest.formats.sample_writer import SampleWriter
from chanest.formats.variables import choose_array
from chanest.limits import Limits
from chanest.types import Array

_AS_IN_CHANNELS = {"snapshot": "sample", "antenna": "antenna", "tap": "subcarrier"}
_USUAL = {1: ("tap",), 2: ("snapshot", "tap"), 3: ("snapshot", "antenna", "tap")}
_FLAT = 0.5
"""Above this, a profile's geometric mean over its mean shows no strong taps among weak ones."""


def import_responses(
    source: Path, target: Path, *, variable: str | None = None, limits: Limits, **fields: Any
) -> dict[str, Any]:
    """Write impulse responses, real or complex, as (snapshot, tap) or (snapshot, antenna, tap).

    `fields` are axes, values and decimal. Every snapshot stays, since its place ties it to a path set. Where
    the file gives the taps' delays, those that it leaves out are zero. Returns what was read, as JSON values.
    """
    with Workspace(limits, "max_decoded_bytes", target.parent) as workspace:
        chosen = choose_array(open_file(source, workspace), variable, workspace, allow_real=True, **fields)
        stored = chosen.array
        own = [axis_named(name).replace("sample", "snapshot") for name in stored.axis_names]
        if "subcarrier" in own and not chosen.axes:
            raise refusal("The file has frequencies, not delays.", "kind", {"channels": "to read it so"})
        with concerning("axes", axis_choices(stored.shape, own, (*_AS_IN_CHANNELS, "part"))):
            names = _axis_names(chosen.axes, own, stored)
        meaning = Axes(tuple(_AS_IN_CHANNELS[name] for name in names), stored.shape)
        limits.require("max_antennas", meaning.size("antenna"), "The antenna count")
        is_labelled = names.index("tap") == (own.index("tap") if "tap" in own else len(names) - 1)
        taps = meaning.size("subcarrier")
        delays = (
            stored.labels
            if is_labelled and stored.labels is not None and len(stored.labels) == taps
            else None
        )
        places = np.arange(taps) if delays is None else tap_places(delays)
        size = stored.nbytes // taps * (grid := int(places.max()) + 1)
        limits.require("max_decoded_bytes", size, "The decoded size in bytes")
        limits.require("max_body_bytes", size // meaning.size("sample"), "The size of one snapshot in bytes")
        with SampleWriter(target) as writer:
            for block in meaning.blocks(stored, grid // taps):
                # A saturated tap may well be 32767, but no magnitude is negative.
                is_filled = is_fill_value(block) & ((block.real < 0) | (block.real > 1e30))
                on_grid = np.zeros((*block.shape[:2], grid), block.dtype)
                on_grid[..., places] = np.where(is_filled, np.nan, block)
                writer.add(on_grid if "antenna" in names else on_grid[:, 0], keep=np.ones(len(block), bool))
            summary = writer.summary()
    if delays is not None and stored.label_unit and grid > 1:
        summary["bandwidth_hz"] = float(f"{(grid - 1) / np.ptp(delays) / stored.label_unit:.12g}")
    return summary | {"variable": chosen.name, "axes": ",".join(names), "left_out": chosen.left_out}


def _axis_names(text: str | None, own: list[str], array: StoredArray) -> tuple[str, ...]:
    names = tuple("snapshot" if name == "sample" else name for name in split_axes(text) or own)
    if not text and not (names and all(names)) and len(array.shape) in _USUAL:
        _refuse_other_order(array, names)
        return _USUAL[len(array.shape)]
    if len(names) != len(array.shape) or names.count("tap") != 1 or not {*names} <= {*_AS_IN_CHANNELS}:
        reason = f"The array has shape {array.shape}, and impulse responses have one axis of taps."
        raise unknown_axes(reason, [""] * max(len(array.shape), 1), "snapshot, antenna, tap or part")
    return names


def _refuse_other_order(array: StoredArray, names: tuple[str, ...]) -> None:
    """Refuse an array whose taps seem to lie along another axis than the last, or that may have parts."""
    shape, usual, sample = array.shape, _USUAL[len(array.shape)], leading_values(array, 2**20)
    tap_axis = names.index("tap") if "tap" in names else _likely_tap_axis(sample, shape)
    orders = [(*rest[:tap_axis], "tap", *rest[tap_axis:]) for rest in itertools.permutations(usual[:-1])]
    orders = (
        sorted(orders, key=lambda order: -shape[order.index("snapshot")]) if usual[tap_axis] != "tap" else []
    )
    if array.dtype.kind != "c" and len(shape) > 1 and (sample < 0).any():
        rest = _USUAL[len(shape) - 1][:: 1 if tap_axis else -1]
        pairs = [axis for axis, size in enumerate(shape) if size == 2 and not any(names[axis : axis + 1])]
        orders[:0] = [(*rest[:axis], "part", *rest[axis:]) for axis in reversed(pairs)]
    if orders:
        ways = {",".join(order): f"if it holds {_in_words(shape, order)}" for order in [*orders, usual]}
        raise refusal("The rows of the array do not look like whole impulse responses.", "axes", ways)


def _in_words(shape: tuple[int, ...], names: tuple[str, ...]) -> str:
    sizes = {"snapshot": 1} | dict(zip(names, shape, strict=True))
    where = (
        "as real and imaginary parts"
        if "part" in sizes
        else f"from each of {sizes['antenna']:,} antennas"
        if "antenna" in sizes
        else f"one in each {('row', 'column')[names.index('snapshot')]}"
    )
    return f"{sizes['snapshot']:,} response{'s' * (sizes['snapshot'] > 1)} of {sizes['tap']:,} taps, {where}"


def _likely_tap_axis(sample: Array, shape: tuple[int, ...]) -> int:
    """The last axis, unless it shows no delay profile and another does, or it is far too short."""
    last = len(shape) - 1
    magnitude = np.abs(np.nan_to_num(sample, posinf=0, neginf=0)).astype(float)
    power = (magnitude / max(magnitude.max(), np.finfo(float).tiny)) ** 2
    flatness = [_profile_flatness(power, axis) for axis in range(last + 1)]
    if flatness[last] < _FLAT:
        return last
    if min(flatness) < flatness[last] / 2:
        return int(np.argmin(flatness))
    return 0 if last == 1 and shape[1] < 16 and shape[0] >= 50 * shape[1] else last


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
