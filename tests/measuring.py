"""What chanest finds in known paths and routes, in the form that tests and benchmarks both score."""

import numpy as np
import pandas as pd

import chanest
from chanest.paths import is_path
from chanest.tracking.route import Route
from chanest.tracking.tables import cluster_table

TOLERANCES = (0.5e-9, np.radians(1), np.radians(2))
"""Within which a path counts as found: in delay, azimuth and elevation."""


def by_snapshot(h: np.ndarray, **fields: object) -> list[np.ndarray]:
    paths = chanest.extract_paths(h, **fields).paths
    return [paths[is_path(paths) & (paths["snapshot"] == number)] for number in range(len(h))]


def shares_on_true_clusters(clusters: pd.DataFrame, true_paths: np.ndarray) -> list[float]:
    """For the five strongest tracks, the share of their snapshots within 10 ns and 5° of one true cluster."""
    route = Route.of(true_paths)
    truth, shares = cluster_table(route, route.per_path("true_cluster")), []
    for track in clusters.groupby("track")["power_share"].sum().nlargest(5).index:
        own = clusters[clusters["track"] == track]
        pairs = own.merge(truth, on="snapshot", suffixes=("", "_true"))
        limits = {"delay_s": 10e-9, "aod_deg": 5, "eod_deg": 5}
        is_near = np.all(
            [(pairs[name] - pairs[f"{name}_true"]).abs() < most for name, most in limits.items()], axis=0
        )
        shares.append(np.bincount(pairs["track_true"], is_near).max() / len(own))
    return shares


def drops_table(count: int, seed: int, **fields: object) -> dict:
    """The `parameters` that `chanest.track` measures on simulated drops at 3.5 GHz."""
    listed = {
        "paths_per_cluster": 20,
        "path_gain": "keep",
        "delays": "absolute",
        "bs_rows": 1,
        "bs_columns": 1,
    }
    paths = chanest.simulate(count=count, seed=seed, carrier_hz=3.5e9, **listed, **fields).paths
    return chanest.track(paths, absolute_delays=True).parameters
