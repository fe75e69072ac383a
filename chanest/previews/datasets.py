"""A first look at a dataset, from an evenly spaced sample of its rows."""

import math

import numpy as np

from chanest.errors import InvalidInputError
from chanest.geometry import Geometry
from chanest.paths import ANGLE_FIELDS, PathSet, has_field, is_path
from chanest.previews.delays import channels_profile
from chanest.previews.pictures import (
    Preview,
    angular_spectrum,
    decibels,
    direction_grid,
    evenly_spaced,
    pooled,
)
from chanest.types import Array, Channels

MAX_ENTRIES = 2**21
"""Values that one preview reads, unless a single row has more."""
MAX_BEAMS = 2**23
"""Vectors times panels times directions in one angular spectrum."""
MAX_ROWS = 4096
MAX_PATHS = 8000
MAX_TABLE_PATHS = 500
MAX_PICTURE = (240, 320)
"""Points of a picture of impulse responses: snapshots, taps."""
HISTOGRAM_BINS = 40
HISTOGRAM_DEPTH_DB = 150


def channels_preview(channels: Channels, geometry: Geometry) -> Preview:
    """The angular spectrum, the spread of the samples' power and, over subcarriers, the delay profile.

    `channels` is (sample, antenna[[, symbol], subcarrier]). Of slots, the first symbol that is not empty
    is shown.
    """
    layout = geometry.array
    if channels.ndim == 4:
        first = channels[: max(MAX_ENTRIES // channels[0].size, 1)]
        symbol = int(np.argmax(first.any(axis=(0, 1, 3))))
        channels = channels[:, :, symbol] if channels.shape[3] > 1 else channels[:, :, symbol, 0]
    rows = evenly_spaced(len(channels), min(MAX_ENTRIES // channels[0].size, MAX_ROWS))
    sample = channels[rows].astype(np.complex128).reshape(len(rows), channels.shape[1], -1)
    vectors = sample.transpose(0, 2, 1).reshape(-1, channels.shape[1])
    most_vectors = min(MAX_BEAMS // (layout.panels * math.prod(direction_grid(layout))), MAX_ROWS)
    vectors = vectors[evenly_spaced(len(vectors), most_vectors)]
    power_db = decibels(np.mean(np.abs(sample) ** 2, axis=(1, 2)))
    power_db = np.maximum(power_db, power_db.max() - HISTOGRAM_DEPTH_DB)
    counts, edges_db = np.histogram(power_db, HISTOGRAM_BINS, (power_db.min() - 0.5, power_db.max() + 0.5))
    preview = {
        "rows_used": len(rows),
        "angular_spectrum": angular_spectrum(geometry.on_array(vectors), layout),
        "power_histogram": {"edges_db": edges_db.round(3), "share": counts / len(rows)},
    }
    has_band = channels.ndim == 3 and channels.shape[2] > 1
    return preview | ({"delay_profile": channels_profile(sample, geometry)} if has_band else {})


def slots_preview(slots: Array, geometry: Geometry) -> Preview:
    """The angular spectrum and the received power, in each slot's first symbol with a pilot.

    `slots` are records of `y` and `pilots`. There is no delay profile, since y still holds the sent symbols.
    """
    sample = slots[evenly_spaced(len(slots), int(np.clip(8 * MAX_ENTRIES // slots.itemsize, 1, MAX_ROWS)))]
    symbols = sample["pilots"].any(axis=(1, 3)).argmax(axis=1)
    preview = channels_preview(sample["y"][np.arange(len(sample)), :, symbols], geometry)
    preview.pop("delay_profile", None)
    return preview


def paths_preview(paths: PathSet) -> Preview:
    """Up to `MAX_PATHS` paths as columns, weakest first, with the angles that the set has, in degrees."""
    # Drawn at random, since an even step could meet the same path of every snapshot.
    rows = np.random.default_rng(0).choice(len(paths), min(len(paths), MAX_PATHS), replace=False)
    sample = paths[np.sort(rows)]
    sample = sample[is_path(sample)]
    sample = sample[np.argsort(sample["power_db"], kind="stable")]
    columns = {name: sample[name].copy() for name in ("snapshot", "delay_s")}
    for name in ANGLE_FIELDS:
        if has_field(sample, name):
            columns[name.replace("_rad", "_deg")] = np.degrees(sample[name]).round(2)
    return {"rows_used": len(sample), "paths": columns | {"power_db": sample["power_db"].round(2)}}


def snapshot_preview(paths: PathSet, number: int | None) -> Preview:
    """The strongest paths of the first snapshot from `number` on that has any, and its neighbours."""
    real = is_path(paths)
    numbers = np.unique(paths["snapshot"][real])
    if not len(numbers):
        raise InvalidInputError("The path set holds no path.")
    at = 0 if number is None else min(int(np.searchsorted(numbers, number)), len(numbers) - 1)
    own = paths[real & (paths["snapshot"] == numbers[at])]
    shown = own[np.argsort(-own["power_db"], kind="stable")[:MAX_TABLE_PATHS]]
    columns = {
        name.replace("_rad", "_deg"): (
            np.degrees(shown[name]) if name.endswith("_rad") else shown[name]
        ).tolist()
        for name in ("delay_s", "power_db", *ANGLE_FIELDS, "doppler_hz")
        if has_field(shown, name)
    }
    return {
        "number": int(numbers[at]),
        "previous": int(numbers[at - 1]) if at else None,
        "next": int(numbers[at + 1]) if at + 1 < len(numbers) else None,
        "total": len(own),
        "paths": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
    }


def responses_preview(responses: Array) -> Preview:
    """The first antenna's power over (snapshot, tap). `responses` is (snapshot[, antenna], tap)."""
    first = responses if responses.ndim == 2 else responses[:, 0]
    snapshots = evenly_spaced(len(first), min(MAX_ENTRIES // first.shape[1], MAX_PICTURE[0]))
    power, taps = pooled(np.abs(first[snapshots]).astype(np.float64) ** 2, 1, MAX_PICTURE[1])
    return {
        "rows_used": len(snapshots),
        "responses": {
            "snapshot": snapshots,
            "tap": taps,
            "power_db": decibels(power),
            "mean_power_db": decibels(power.mean(axis=0)),
        },
    }
