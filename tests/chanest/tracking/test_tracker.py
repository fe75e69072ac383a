import json
from dataclasses import replace

import numpy as np
import pytest

from chanest.formats.paths import read_paths
from chanest.paths import path_set
from chanest.simulation.presets import PRESETS
from chanest.simulation.simulator import simulate
from chanest.tracking.options import TrackingOptions
from chanest.tracking.report import TrackReport
from chanest.tracking.scores import score_tracks
from chanest.tracking.tracker import track_clusters
from tests.shared_data import shared_file
from tests.synthetic_routes import RECIPES, Recipe, close_clusters, synthetic_route, with_jitter


def cluster(snapshots, aoa_deg, delay_s=2e-7, paths=12, seed=0):
    """One cluster in these snapshots, whose azimuth of arrival may be given for each."""
    snapshots = np.array(snapshots)[:, None]
    noise = np.random.default_rng(seed).normal(size=(4, len(snapshots), paths))
    return path_set(
        snapshot=snapshots,
        delay_s=delay_s + 5e-9 * noise[0],
        power_db=3 * noise[1],
        aod_rad=np.radians(2 * noise[2]),
        aoa_rad=np.angle(np.exp(1j * np.radians(np.reshape(aoa_deg, (-1, 1)) + 4 * noise[3]))),
    )


def count_tracks(*parts, **options):
    return track_clusters(np.concatenate(parts), TrackingOptions(**options)).tracks.max() + 1


def test_known_clusters():
    scores = score_tracks(track_clusters(read_paths(shared_file("routes/known-clusters.csv"))))
    assert scores.rand_index >= 0.97 and scores.switches_per_cluster <= 0.1
    assert scores.median_lifetime_snapshots == pytest.approx(scores.true_median_lifetime_snapshots, rel=0.15)


@pytest.mark.parametrize("name", ["parking-lot", "v2i-ds1-right", "v2i-ds2-right", "v2i-ds7-right"])
def test_direct_path_keeps_one_track(name):
    paths = read_paths(shared_file(f"routes/{name}.csv"))
    order = np.lexsort((paths["delay_s"], paths["snapshot"]))
    earliest = order[np.unique(paths["snapshot"][order], return_index=True)[1]]
    tracks = track_clusters(paths).assignments()
    assert set(tracks[earliest]) == {0} and tracks.max() > 3


@pytest.mark.parametrize("name", RECIPES)
def test_generated_routes(name):
    recipe = replace(RECIPES[name], snapshots=RECIPES[name].snapshots // 3, gaps=RECIPES[name].gaps // 3)
    scores = score_tracks(track_clusters(synthetic_route(recipe, seed=7)))
    assert scores.rand_index >= 0.95 and scores.switches_per_cluster <= 0.2


@pytest.mark.parametrize(("paths", "level_step_db", "least"), [(8, 0, 0.83), (20, 6, 0.9)])
def test_clusters_3_6_spreads_apart(paths, level_step_db, least):
    """With equal powers, no rule can reach more than 0.86."""
    found = [track_clusters(close_clusters(3.6, 2, paths, level_step_db, seed)) for seed in range(3)]
    assert [tracking.tracks.max() for tracking in found] == [1, 1, 1]
    assert np.mean([score_tracks(tracking).rand_index for tracking in found]) > least


def test_a_jumping_clock_is_taken_out_and_a_steady_one_left_alone():
    steady = synthetic_route(Recipe(snapshots=80, paths=50), seed=3)
    jumping = with_jitter(steady, 50e-9)
    expected, aligned = track_clusters(steady), track_clusters(jumping)
    assert expected.delay_offsets_s is None
    assert aligned.tracks.max() == expected.tracks.max() and score_tracks(aligned).rand_index > 0.99
    true_offsets_s = (jumping["delay_s"] - steady["delay_s"])[::50]
    assert np.diff(aligned.delay_offsets_s - true_offsets_s).std() < 4e-9
    assert score_tracks(track_clusters(jumping, TrackingOptions(align_delays="off"))).switches_per_cluster > 1


def test_a_clock_that_steps_now_and_then_is_taken_out():
    steady = synthetic_route(Recipe(snapshots=80, paths=50), seed=3)
    stepping = steady.copy()
    stepping["delay_s"] += 200e-9 * (steady["snapshot"] // 30)
    aligned = track_clusters(stepping)
    assert aligned.tracks.max() == track_clusters(steady).tracks.max()
    np.testing.assert_allclose(
        np.diff(aligned.delay_offsets_s), 200e-9 * np.diff(np.arange(80) // 30), atol=1e-8
    )


def test_a_majority_of_weak_strays_makes_no_tracks():
    paths = synthetic_route(Recipe(paths=400, strays=280, snapshots=16), seed=1)
    tracking = track_clusters(paths)
    assert score_tracks(tracking).rand_index > 0.99
    assert tracking.tracks.max() == paths["true_cluster"].max()


def test_simulated_route_with_corners():
    config = PRESETS["uma-pedestrian"].replace(count=300, bs_rows=1, bs_columns=1, line_of_sight="los")
    scores = score_tracks(track_clusters(np.concatenate([piece.paths for piece in simulate(config, 1)])))
    assert scores.rand_index >= 0.95 and scores.switches_per_cluster <= 0.2


@pytest.mark.parametrize(
    "changes",
    [
        {"paths": 1},
        {"paths": 4},
        {"heavy_tails": True},
        {"spread": 3},
        {"spread": 6.5},
        {"spread": 0},
        {"snapshots": 1},
        {"strays": 10},
    ],
)
def test_one_cluster_in_gives_one_out(changes):
    paths = synthetic_route(replace(Recipe(clusters=1, strays=0, snapshots=25, paths=60), **changes))
    tracks = track_clusters(paths).assignments()
    assert tracks.max() == 0
    assert np.mean(tracks == paths["true_cluster"]) > 0.99


def test_evenly_filled_cluster_stays_whole():
    paths = cluster(range(30), 0, paths=100)
    paths["aoa_rad"] = np.random.default_rng(0).uniform(-0.2, 0.2, len(paths))
    assert count_tracks(paths) == 1


@pytest.mark.parametrize("seed", range(3))
def test_rotation_level_and_row_order_change_nothing(seed):
    rng = np.random.default_rng(seed)
    paths = synthetic_route(replace(RECIPES["1.5x spread, crowded"], snapshots=30), seed)
    paths["power_db"] = paths["power_db"].round()  # so that there are ties
    order = rng.permutation(len(paths))
    changed = paths[order]
    changed["power_db"] += rng.uniform(-700, 100)
    for name in ("aod_rad", "aoa_rad"):
        changed[name] = np.angle(np.exp(1j * (changed[name] + rng.uniform(0, 2 * np.pi))))
    assert np.array_equal(track_clusters(changed).assignments(), track_clusters(paths).assignments()[order])


@pytest.mark.parametrize("kalman", ["scaled", "identity"])
def test_azimuth_through_180_degrees(kalman):
    paths = cluster(range(40), np.linspace(160, 200, 40))
    report = TrackReport.of(track_clusters(paths, TrackingOptions(kalman=kalman, delay_weight=5)))
    assert len(report.tracks) == 1
    assert report.clusters["aoa_deg"].abs().min() > 150 and report.clusters["aoa_spread_deg"].max() < 9


def test_a_death_here_and_a_birth_there_are_two_tracks():
    assert count_tracks(cluster(range(20), 0), cluster(range(20, 40), 50)) == 2
    assert count_tracks(cluster(range(20), 0), cluster(range(2000, 2020), 70)) == 2


def test_a_track_coasts_over_a_short_gap_only():
    steady, blocked = cluster(range(40), 0), cluster([*range(15), *range(19, 40)], 90, seed=1)
    assert count_tracks(steady, blocked) == 2
    assert count_tracks(steady, blocked, max_gap=3) == 3


def test_prediction_spans_missing_snapshots():
    snapshots = np.r_[0:30, 45:70]
    assert count_tracks(cluster(snapshots, 3.0 * snapshots)) == 1


def test_crossing_clusters_keep_their_tracks():
    one, two = (
        cluster(range(40), np.linspace(-90, 90, 40)),
        cluster(range(40), np.linspace(90, -90, 40), seed=1),
    )
    tracks = track_clusters(np.concatenate([one, two])).assignments().reshape(2, 40, -1)
    assert np.array_equal(tracks[:, :5], tracks[:, -5:]) and tracks[0, 0, 0] != tracks[1, 0, 0]


def test_the_filter_lengthens_lifetimes():
    paths = synthetic_route(Recipe(snapshots=60, spread=1.5, room=0.35, separation=6))
    with_filter, alone = (
        score_tracks(track_clusters(paths, TrackingOptions(kalman=k))) for k in ("scaled", "off")
    )
    assert alone.rand_index > 0.6 and alone.switches_per_cluster > with_filter.switches_per_cluster
    assert alone.median_lifetime_snapshots < with_filter.median_lifetime_snapshots


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(18))
def test_any_path_set_gives_a_whole_report(seed):
    rng = np.random.default_rng(seed)
    count = [1, 2, 3, 30, 300, 600][seed % 6]

    def values(size):
        return size * rng.uniform(-1, 1, count).round(rng.choice([0, 9])) * (rng.random() < 0.8)

    paths = path_set(
        snapshot=rng.choice(rng.integers(-5, 10 ** rng.integers(1, 12), rng.integers(1, 8)), count),
        delay_s=1e-6 + values(1e-6),
        power_db=values(rng.choice([1, 700])),
        aod_rad=values(np.pi),
        eod_rad=values(np.pi / 2),
    )
    options = TrackingOptions(
        kalman=["scaled", "identity", "off"][seed // 6], delay_weight=[None, 1][rng.integers(2)]
    )
    report = TrackReport.of(track_clusters(paths, options))
    summary = report.summary()
    assert json.dumps(summary, allow_nan=False)
    assert np.isfinite(report.clusters.to_numpy(float)).all()
    assert report.clusters["paths"].sum() + summary["stray_paths"] == count
    assert report.tracks["track"].tolist() == list(range(summary["tracks"])) != []


@pytest.mark.parametrize("steps", [(5, 5), (20, 2), (50, 10)])
@pytest.mark.parametrize("clusters", [1, 5])
def test_cells_of_a_search_grid_are_no_clusters(steps, clusters):
    paths = synthetic_route(Recipe(snapshots=40, clusters=clusters, grid=steps), seed=2)
    tracking = track_clusters(paths)
    assert score_tracks(tracking).rand_index >= 0.95
    assert tracking.tracks.max() == paths["true_cluster"].max()


def test_tracks_on_a_grid_are_unchanged_by_rotation_and_row_order():
    paths = synthetic_route(replace(RECIPES["1.5x spread, crowded"], snapshots=20, grid=(5, 5)))
    turned = paths[::-1].copy()
    for name in ("aod_rad", "aoa_rad"):
        turned[name] = np.angle(np.exp(1j * (turned[name] + 3.0)))
    assert np.array_equal(track_clusters(turned).assignments()[::-1], track_clusters(paths).assignments())


def test_evenly_spaced_taps_are_no_grid():
    taps = [cluster(range(20), 0, seed=tap) for tap in range(4)]
    for tap, paths in enumerate(taps):
        paths["delay_s"] = 50e-9 * tap
    assert count_tracks(*taps) == 4


def test_reflections_from_all_around_are_not_one_wide_cluster():
    rng = np.random.default_rng(0)
    paths = path_set(
        snapshot=np.arange(30)[:, None],
        delay_s=np.linspace(1e-7, 4e-7, 8) + 2e-10 * rng.normal(size=(30, 8)),
        power_db=rng.normal(size=8),
        aoa_rad=rng.permutation(np.linspace(-1, 1, 8)) + 0.003 * rng.normal(size=(30, 8)),
    )
    assert count_tracks(paths) == 8
