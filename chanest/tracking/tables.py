"""What the tracks were, as tables in users' units: seconds, degrees, decibels and metres."""

import numpy as np
import pandas as pd

from chanest.tracking.labelled import Sightings
from chanest.tracking.mcd import ENDS
from chanest.tracking.route import Route
from chanest.types import Array, Reals


def wrapped(angle_rad: Reals) -> Reals:
    """The same angles within ±π."""
    return np.asarray((angle_rad + np.pi) % (2 * np.pi) - np.pi)


def cluster_table(route: Route, tracks: Array) -> pd.DataFrame:
    """A row for each track in each snapshot where it holds a path: power, centroid and RMS spreads.

    `tracks` is (path,). Centroids and spreads are weighted by power. A centroid's direction is that of the
    mean unit vector.
    """
    sightings = Sightings.of(tracks, route.snapshot_indices())
    shares = sightings.total(route.shares)

    def mean(values: Reals) -> Reals:
        return sightings.total(route.shares * values) / shares

    def spread(field: str, centres: Reals) -> Reals:
        offsets = route.per_path(field)
        if field in (
            "eod_rad",
            "eoa_rad",
        ):  # the mean vector is steeper than the paths, if their azimuths differ
            centres = mean(offsets)
        offsets[sightings.members] -= centres[sightings.of_member]
        return np.sqrt(mean((offsets if field == "delay_s" else wrapped(offsets)) ** 2))

    centroids = {"delay_s": mean(route.per_path("delay_s"))}
    for azimuth, elevation in ENDS:
        up = route.per_path(elevation) if route.has(elevation) else np.zeros(1)
        around = route.per_path(azimuth) if route.has(azimuth) else np.zeros(1)
        east, north = mean(np.cos(up) * np.cos(around)), mean(np.cos(up) * np.sin(around))
        centroids[azimuth] = np.arctan2(north, east)
        centroids[elevation] = np.arctan2(mean(np.sin(up)), np.hypot(east, north))
    centroids = {field: values for field, values in centroids.items() if route.has(field)}
    spreads = {
        "_spread_".join(field.split("_")): spread(field, values) for field, values in centroids.items()
    }

    places = [field for field in ("snapshot", "distance_m", "time_s") if route.has(field)]
    columns = {field: route.per_snapshot(field)[sightings.snapshots] for field in places}
    columns |= {"track": sightings.tracks, "paths": sightings.counts(), "power_share": shares}
    columns["power_db"] = route.power_db[sightings.snapshots] + 10 * np.log10(shares)
    for name, values in (centroids | spreads).items():
        columns[name.replace("_rad", "_deg")] = np.degrees(values) if name.endswith("_rad") else values
    return pd.DataFrame(columns).sort_values(["snapshot", "track"], ignore_index=True)


def track_table(route: Route, clusters: pd.DataFrame, step_m: float | None = None) -> pd.DataFrame:
    """A row for each track. One that touches an end of the route is censored: it lived at least that long.

    A lifetime runs from the first snapshot to the last, plus one step. Metres come from `step_m`, the
    distance between consecutive snapshot numbers, or else from the route's `distance_m`.
    """
    table = clusters.groupby("track", as_index=False).agg(
        first_snapshot=("snapshot", "min"),
        last_snapshot=("snapshot", "max"),
        snapshots_seen=("snapshot", "size"),
        mean_paths=("paths", "mean"),
        mean_power_share=("power_share", "mean"),
    )
    numbers = route.per_snapshot("snapshot")
    firsts, lasts = np.searchsorted(numbers, [table["first_snapshot"], table["last_snapshot"]])
    table["lifetime_snapshots"] = (numbers[lasts] - numbers[firsts]) // snapshot_stride(numbers) + 1
    if (covered_m := distances_covered_m(route, step_m)) is not None:
        one_step_m = step_m or covered_m[-1] / (numbers[-1] - numbers[0])
        table["lifetime_m"] = covered_m[lasts] - covered_m[firsts] + one_step_m * snapshot_stride(numbers)
    table["censored"] = (firsts == 0) | (lasts == len(numbers) - 1)
    return table


def distances_covered_m(route: Route, step_m: float | None) -> Reals | None:
    """(snapshot,): from the route's start. None where neither `step_m` nor the route tells."""
    if step_m is not None:
        return np.asarray((route.per_snapshot("snapshot") - route.per_snapshot("snapshot")[0]) * step_m)
    if route.has("distance_m") and (steps_m := np.abs(np.diff(route.per_snapshot("distance_m")))).any():
        return np.asarray(np.r_[0.0, np.cumsum(steps_m)])
    return None


def snapshot_stride(numbers: Array) -> int:
    """10 for snapshots numbered 0, 10, 20, 40, and 1 for most routes."""
    return int(np.gcd.reduce(np.diff(numbers))) or 1


def snapshot_table(route: Route, clusters: pd.DataFrame, tracks: pd.DataFrame) -> pd.DataFrame:
    """A row for each snapshot. A track dies in the snapshot after its last, and none is born in the first.

    The spreads are those of all its paths, taken as one cluster. The K factor is the strongest path's power
    over that of the others, and NaN where there are none.
    """
    whole = cluster_table(route, np.zeros(len(route.rows), int))
    others = route.shares.copy()
    others[route.starts[:-1]] = 0
    others = np.add.reduceat(others, route.starts[:-1])
    numbers = route.per_snapshot("snapshot")

    def count(snapshots: "pd.Series[int]") -> Array:
        return np.bincount(np.searchsorted(numbers, snapshots), minlength=len(numbers))

    return pd.DataFrame(
        {
            "snapshot": numbers,
            "clusters": count(clusters["snapshot"]),
            "births": np.r_[0, count(tracks["first_snapshot"])[1:]],
            "deaths": np.r_[0, count(tracks["last_snapshot"])[:-1]],
            "power_db": route.power_db,
            **whole.filter(like="_spread_"),
            "k_factor_db": 10
            * np.log10(route.shares[route.starts[:-1]] / np.where(others > 0, others, np.nan)),
        }
    )


def spread_samples(clusters: pd.DataFrame, snapshots: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The spreads of "snapshots", with their K factor, and of "clusters" that have more than one path."""
    return {
        "snapshots": snapshots.filter(regex="_spread_|k_factor"),
        "clusters": clusters[clusters["paths"] > 1].filter(like="_spread_"),
    }
