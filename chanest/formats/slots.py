"""Received slots and their pilots, from one file to one .npy of records, block by block.

A record is one slot: `y` (antenna, symbol, subcarrier) and `pilots` (layer, symbol, subcarrier). So the two
fields of a memory map are the arrays that `chanest.fit` takes, and the stored file can be uploaded again.
"""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.arrays import by_short_name, list_arrays
from chanest.formats.axes import AXIS_NAMES, Axes, split_axes
from chanest.formats.channel_fields import Arrangement, ChannelFields
from chanest.formats.channels import ImportedChannels
from chanest.formats.containers.registry import open_file
from chanest.formats.containers.stored import StoredArray, Workspace
from chanest.formats.left_out import LeftOut
from chanest.formats.npy_writer import NpyWriter
from chanest.formats.variables import choose_array
from chanest.keywords import checked
from chanest.limits import Limits
from chanest.metrics import energy
from chanest.threads import row_blocks
from chanest.types import Array, Channels

MAX_LAYERS = 64
_BLOCK_BYTES = 2**23


def import_slots(
    source: Path, target: Path, *, variable: str | None = None, limits: Limits, **keywords: object
) -> ImportedChannels:
    """Write the arrays `y` and `pilots` of `source` to `target`, as a record for each slot.

    `variable` is another name for y, and `keywords` are the `ChannelFields` of y. The pilots have the axes of
    y, with the layers in the antennas' place, and may lack the sample axis. A slot that holds a value which
    is not finite, or no pilot, or only zeros, is left out and counted.
    """
    fields, left_out = checked(ChannelFields, keywords), LeftOut()
    with Workspace(limits, "max_decoded_bytes", target.parent) as workspace:
        y, pilots = _arrays(source, variable, workspace, left_out)
        arrangement = _arrangement(fields, y, limits)
        axes, pilot_axes = arrangement.axes, _pilot_axes(arrangement.axes, pilots.shape)
        count, grid = axes.size("sample"), axes.sample_shape[1:]
        antennas, layers = arrangement.geometry.layout.antennas, pilot_axes.size("antenna")
        slot_bytes = (axes.size("antenna") + layers) * math.prod(grid) * y.dtype.itemsize
        limits.require("max_body_bytes", slot_bytes, "The size of one slot in bytes")
        limits.require("max_decoded_bytes", count * slot_bytes, "With each slot's pilots, the size in bytes")
        record = np.dtype([("y", y.dtype, (antennas, *grid)), ("pilots", y.dtype, (layers, *grid))])
        read_y, read_pilots, total = _reader(y, axes), _reader(pilots, pilot_axes), 0.0
        with NpyWriter(target) as writer:
            for rows in row_blocks(count, max(_BLOCK_BYTES // slot_bytes, 1)):
                received = arrangement.select(read_y(rows))
                block = np.empty(len(received), record)
                block["y"], block["pilots"] = received, read_pilots(rows)
                block = block[_is_usable(block["y"]) & _is_usable(block["pilots"])]
                writer.append(block)
                total += energy(block["y"])
    shape = [writer.rows, antennas, *grid]
    if not 0 < total < math.inf:
        target.unlink()
        raise InvalidInputError(
            "No slot is usable: each needs finite values of a usual size, not all zero, in y and in pilots."
        )
    arrangement.account(left_out)
    left_out.add("slots", count - writer.rows, "not finite, all zero or without a pilot")
    summary = {"shape": shape, "layers": layers, "dtype": y.dtype.name, "axes": str(axes)}
    return ImportedChannels(
        arrangement.geometry, summary | {"mean_power": total / math.prod(shape), "left_out": left_out}
    )


def _arrays(
    source: Path, variable: str | None, workspace: Workspace, left_out: LeftOut
) -> tuple[StoredArray, StoredArray]:
    """Find y and the pilots in the file. The pilots may be real."""
    contents = open_file(source, workspace)
    arrays = by_short_name(contents) if isinstance(contents, dict) and "" not in contents else {}
    if "pilots" not in map(str.lower, arrays):
        held = f" This one holds {list_arrays(arrays)}." if arrays else ""
        raise InvalidInputError(
            f"Slots come in a file of named arrays, such as .npz or .mat, with y and pilots.{held}"
        )
    y = choose_array(arrays, variable or "y", workspace, allow_real=False)
    pilots = choose_array(arrays, "pilots", workspace, allow_real=True)
    used = f"{y.name},{pilots.name}".split(",")
    left_out.add_named("variables", [name for name in arrays if name not in used], "neither y nor pilots")
    return y.array, pilots.array


def _arrangement(fields: ChannelFields, y: StoredArray, limits: Limits) -> Arrangement:
    """Four axes are in the stored order, unless the file or the user names them."""
    names = y.axis_names if any(y.axis_names) else AXIS_NAMES
    said = split_axes(fields.axes) or (AXIS_NAMES if len(y.shape) == 4 else ())
    if set(said) != set(AXIS_NAMES) or said.count("sample") > 1:
        raise InvalidInputError(
            f"y has the shape {y.shape}, but needs the axes {','.join(AXIS_NAMES)}, with one of samples. "
            "If it has them in another order, list that in axes.",
            fields=["axes"],
        )
    return Arrangement.of(fields, y.shape, limits, names, "y")


def _pilot_axes(of_y: Axes, shape: tuple[int, ...]) -> Axes:
    """The axes of the pilots, with "antenna" standing for the layers.

    MATLAB drops last axes of length 1, and a single layer needs no axis.
    """
    own = tuple(dict.fromkeys(of_y.names))
    for lacking in ((), ("sample",), ("sample", "antenna")):
        names = tuple(name for name in own if name not in lacking)
        if len(names) == len(shape):
            axes = Axes(names, shape)
            fits = all(axes.size(name) == of_y.size(name) for name in names if name != "antenna")
            if fits and axes.size("antenna") <= MAX_LAYERS:
                return axes
    wanted = ", ".join("layer" if name == "antenna" else f"{of_y.size(name):,} {name}s" for name in own)
    raise InvalidInputError(
        f"pilots has the shape {shape}, but y needs ({wanted}), with up to {MAX_LAYERS} layers. "
        "Pilots that all slots share need no axis of samples.",
        fields=["file", "axes"],
    )


def _reader(array: StoredArray, axes: Axes) -> Callable[[slice], Channels]:
    """Gives some slots in the stored order. An array without a sample axis gives the one that all share."""
    if "sample" not in axes.names:
        shared = axes.ordered(array.read(...))
        return lambda rows: shared
    whole, at = [slice(0, size) for size in axes.shape], axes.names.index("sample")
    return lambda rows: axes.ordered(array.read((*whole[:at], rows, *whole[at + 1 :])))


def _is_usable(slots: Channels) -> Array:
    return np.asarray(np.isfinite(slots).all(axis=(1, 2, 3)) & slots.any(axis=(1, 2, 3)))
