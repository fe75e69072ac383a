"""Channels from a file to one .npy, block by block, or from an array in memory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError, Suggestion
from chanest.formats.arrays import by_short_name, list_arrays
from chanest.formats.axes import usual_names
from chanest.formats.channel_fields import Arrangement, ChannelFields
from chanest.formats.containers.registry import Contents, open_file
from chanest.formats.containers.spelling import Decimal
from chanest.formats.containers.stored import Workspace
from chanest.formats.faults import Faults
from chanest.formats.fill_values import is_fill_value
from chanest.formats.indices import as_ranges
from chanest.formats.sample_writer import SampleWriter
from chanest.formats.values import looks_polar
from chanest.formats.variables import choose_array
from chanest.geometry import Geometry
from chanest.keywords import checked
from chanest.limits import Limits
from chanest.threads import row_blocks
from chanest.types import Channels

_BLOCK_ENTRIES = 2**20


@dataclass(frozen=True)
class ImportedChannels:
    geometry: Geometry
    summary: dict[str, Any]
    """What was read and what was left out, as JSON values."""


def import_channels(
    source: Path,
    target: Path,
    *,
    variable: str | None = None,
    decimal: Decimal | None = None,
    values: str | None = None,
    limits: Limits,
    **keywords: object,
) -> ImportedChannels:
    """Write the channels of `source` to `target` as (sample, antenna[[, symbol], subcarrier]).

    `keywords` are `ChannelFields`. Samples that are all zero or hold a NaN are left out and counted.
    A refusal leaves no `target`.
    """
    fields = checked(ChannelFields, keywords)
    with Workspace(limits, "max_decoded_bytes", target.parent) as workspace:
        contents = open_file(source, workspace)
        if not variable:
            _refuse_received_slots(contents)
        chosen = choose_array(
            contents,
            variable,
            workspace,
            allow_real=False,
            decimal=decimal,
            axes=fields.axes,
            values=values,
        )
        array, fields.axes = chosen.array, chosen.axes
        arrangement = Arrangement.of(
            fields, array.shape, limits, array.axis_names, chosen.label, array.labels, array.label_unit
        )
        faults = Faults(arrangement)
        with SampleWriter(target) as writer:
            for block in map(arrangement.select, arrangement.axes.blocks(array)):
                writer.add(block, keep=faults.usable(block))
            faults.check(fields)
            faults.refuse_infinity(fields)
            zero_samples, nan_samples = len(faults.lost["zero"]), len(faults.lost["nan"])
            if writer.rows == 0:
                raise InvalidInputError(
                    f"No sample is usable: {zero_samples:,} are all zero and {nan_samples:,} "
                    "hold NaN. Check the export, and the fields variable and axes.",
                    fields=["variable", "axes"],
                )
            summary = writer.summary()
    left_out = chosen.left_out
    arrangement.account(left_out)
    faults.account(left_out)
    summary |= {
        "variable": chosen.name,
        "axes": str(arrangement.axes),
        "dropped_zero_rows": zero_samples,
        "dropped_nan_rows": nan_samples,
        "left_out": left_out,
    }
    if "subcarrier" in arrangement.axes.names:
        summary["subcarrier_order"] = fields.subcarrier_order
        summary |= faults.sample_numbers()
    if len(antennas := arrangement.kept["antenna"]) < arrangement.axes.size("antenna"):
        summary["kept_antennas"] = as_ranges(antennas)
    return ImportedChannels(arrangement.geometry, summary | faults.always_zero())


def _refuse_received_slots(contents: Contents) -> None:
    """A `y` of four axes beside a grid of `pilots` is what was received, and not a channel."""
    arrays = by_short_name(contents) if isinstance(contents, dict) else {}
    axes = {name.lower(): len(array.shape) for name, array in arrays.items()}
    if axes.get("y") == 4 and axes.get("pilots", 0) > 1:
        raise InvalidInputError(
            f"The file holds {list_arrays(arrays)}, as received slots do.",
            suggestions=[
                Suggestion("kind", "slots", "if y is what was received"),
                Suggestion("variable", "y", "if y holds channels"),
            ],
        )


def arranged(h: Channels, fields: ChannelFields, limits: Limits) -> tuple[Channels, Geometry]:
    """`h` as an upload with these fields would store it, but with every sample, and its geometry.

    With no `axes`, three or four are in the stored order. Fill values become NaN, in a copy.
    """
    arrangement = Arrangement.of(fields, h.shape, limits, usual_names(h.ndim))
    channels, faults = arrangement.select(arrangement.axes.ordered(h)), Faults(arrangement)
    if looks_polar(channels.flat[: _BLOCK_ENTRIES // 16]):
        raise InvalidInputError(
            "The values are magnitudes and phases, where real and imaginary parts belong. "
            "Give magnitude · exp(j · phase), with a linear magnitude and the phase in radians."
        )
    filled = []
    for rows in row_blocks(len(channels), max(_BLOCK_ENTRIES // max(channels[:1].size, 1), 1)):
        if not faults.usable(channels[rows]).all() and is_fill_value(channels[rows]).any():
            filled.append(rows)
    faults.check(fields)
    channels = np.array(channels) if filled else channels
    for rows in filled:
        channels[rows][is_fill_value(channels[rows])] = np.nan
    return channels, arrangement.geometry
