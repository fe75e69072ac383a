"""A steady path is a cluster, and paths with next to no power change nothing."""

from dataclasses import replace

import numpy as np
import pytest

import chanest
from chanest.paths import ANGLE_FIELDS, path_set
from tests.synthetic_routes import RECIPES, steady_clusters, synthetic_route


@pytest.mark.parametrize("snapshots", [3, 4, 7, 40])
@pytest.mark.parametrize(("most_paths", "faint"), [(1, 0), (3, 0), (1, 80), (3, 80)])
def test_six_steady_clusters_are_six_tracks(snapshots, most_paths, faint):
    for seed in range(100, 108 if snapshots < 40 else 102):
        report = chanest.track(steady_clusters(snapshots, seed, most_paths, faint))
        assert report.tracks["snapshots_seen"].tolist() == [snapshots] * 6, seed
        assert report.scores.rand_index == 1, seed


@pytest.mark.parametrize("seed", range(6))
def test_faint_paths_change_no_track(seed):
    rng = np.random.default_rng(seed)
    name = ["plain", "20 paths", "1.5x spread, crowded"][seed % 3]
    paths = synthetic_route(replace(RECIPES[name], snapshots=int(rng.integers(3, 30))), seed)
    faint = paths[rng.integers(len(paths), size=int(rng.integers(1, 3 * len(paths))))]
    faint["power_db"] = paths["power_db"].max() - rng.uniform(50, 90, len(faint))
    faint["delay_s"] = rng.uniform(0, 3e-6, len(faint))
    for field, half in zip(ANGLE_FIELDS, [np.pi, 1] * 2, strict=True):
        faint[field] = rng.uniform(-half, half, len(faint))
    alone, together = chanest.track(paths), chanest.track(np.concatenate([paths, faint]))
    assert np.array_equal(together.assignments()[: len(paths)], alone.assignments())
    assert len(together.tracks) == len(alone.tracks)


def test_a_faint_path_that_is_steady_is_a_cluster_too():
    steady = path_set(
        snapshot=np.arange(20), true_cluster=6, power_db=-50, delay_s=520e-9, aod_rad=0.1, eod_rad=0.3
    )
    report = chanest.track(np.concatenate([steady_clusters(20, faint=80), steady]))
    assert len(report.tracks) == 7 and set(report.assignments()[-20:]) == {6}
