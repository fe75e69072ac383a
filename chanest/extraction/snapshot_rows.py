"""What is reported of each snapshot beside its paths, and of the whole route."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from chanest.extraction.dense import Spread
from chanest.extraction.ends import End
from chanest.extraction.sage import Snapshot
from chanest.extraction.sounder import Sounder
from chanest.types import Array

_LITTLE_EXPLAINED = 0.5
_NOTABLE_ARRAY_ERROR = 1e-3


def snapshot_row(sounder: Sounder, found: Snapshot, number: int) -> Array:
    """One record. Without dense multipath, its share is 0 and its shape NaN."""
    dense, cell_s = found.dense, sounder.cell_s
    unexplained = min(found.residual_share, 1) - found.background.array_error * found.explained_share
    row = {
        "snapshot": number,
        "paths": len(found.cells),
        "power_db": 20 * math.log10(found.scale) if found.data.y.any() else -math.inf,
        "explained_share": found.explained_share,
        "array_error_share": found.background.array_error,
        "diffuse_share": max(unexplained - dense.noise, 0.0) if dense else 0.0,
        "diffuse_onset_s": math.nan,
        "diffuse_decay_s": dense.decay_cells * cell_s if dense else math.nan,
    }
    if dense:
        onset_cells = found.data.model.delay_axis.unambiguous(np.array(dense.onset_cells))
        row["diffuse_onset_s"] = float(onset_cells) * cell_s
    spreads = iter(dense.spreads if dense else ())
    for end in (sounder.terminal, sounder.base_station):
        row |= _directions(end, [spread for _, spread in zip(end.array.axes, spreads, strict=False)])
    types = [(name, "<i8" if isinstance(value, int) else "<f8") for name, value in row.items()]
    return np.array([tuple(row.values())], types)


def _directions(end: End, spreads: list[Spread]) -> dict[str, float]:
    """The mean and the RMS spread of the dense multipath in each angle that `end` measures."""
    means = deviations = np.full(2, math.nan)
    if spreads:
        axes = end.array.axes
        shares = [
            each.powers.reshape(axis.fields, -1).sum(axis=0) for each, axis in zip(spreads, axes, strict=True)
        ]
        powers = reduce(np.multiply.outer, shares).ravel()
        points = np.indices([len(each) for each in shares]).reshape(len(axes), -1)
        cells = np.hstack([axis.unambiguous(axis.grid)[at] for axis, at in zip(axes, points, strict=True)])
        turns = np.exp(1j * end.array.angles(cells))
        means = np.angle(powers @ turns)
        deviations = np.sqrt(powers @ np.angle(turns * np.exp(-1j * means)) ** 2)
    return {
        f"diffuse_{end.fields[index][:3]}{part}_deg": math.degrees(values[index])
        for index in np.flatnonzero(end.array.measures)
        for part, values in (("", means), ("_spread", deviations))
    }


def summarise(rows: Array, fields: Sequence[str], sounder: Sounder, most: int) -> dict[str, Any]:
    """The job's result, from the snapshots' rows, the paths' fields and `max_paths`."""
    counts, explained, diffuse = (rows[name] for name in ("paths", "explained_share", "diffuse_share"))
    notes = list(sounder.notes)
    if empty := int((counts == 0).sum()):
        notes.append(f"Snapshots in which no path stands out from the noise: {empty:,}.")
    if full := int((counts >= most).sum()):
        notes.append(f"Snapshots that reached max_paths, and may hold more: {full:,}.")
    if (array_error := np.median(rows["array_error_share"])) > _NOTABLE_ARRAY_ERROR:
        notes.append(
            f"The strong paths leave {10 * math.log10(array_error):.0f} dB of their power in other "
            "directions. That hides weaker paths at their delays, and widens the standard errors. If the "
            "array's errors are the cause, give its measured pattern."
        )
    if counts.any() and np.median(explained + diffuse) < _LITTLE_EXPLAINED:
        notes.append(
            "Paths and dense multipath explain under half the power. Unless the rest is noise, check the "
            "array's fields and the order of its antennas."
        )
    measured = ("delay_s", "aod_rad", "eod_rad", "aoa_rad", "eoa_rad", "doppler_hz")
    return {
        "snapshots": len(rows),
        "paths": int(counts.sum()),
        "paths_per_snapshot": float(counts.mean()),
        "explained_share": float(explained.mean()),
        "least_explained_share": float(explained.min()),
        "diffuse_share": float(diffuse.mean()),
        "measured": [name.replace("_rad", "_deg") for name in measured if name in fields],
        "bandwidth_hz": sounder.bandwidth_hz,
        "notes": notes,
    }
