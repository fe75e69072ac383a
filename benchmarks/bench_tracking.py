"""Cluster tracking: accuracy on known clusters, ray-traced routes, speed against scikit-learn, and GBDT.

The adjusted Rand index is averaged over snapshots, without strays. A switch is a change in the track that
holds most of a true cluster. A generated kind of route is the mean of three routes, and a row of close
clusters of six. The kinds are crowded, or have strays, heavy tails, gaps or values on a grid.
known-clusters.csv has 300 snapshots of 100 paths, in 22 clusters.

The GBDT is scored on four held-out blocks of the route, and on a random split. Its RMSE is that of the three
strongest clusters, from one antenna. The table of directions has the first cluster from 4 × 4 antennas, over
five walks of 2,000 snapshots.
"""

import time
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

import chanest
from benchmarks.harness import median_wall, print_table, shared_file
from chanest.formats.paths import read_paths
from chanest.paths import PathSet
from chanest.simulation.presets import PRESETS
from chanest.simulation.simulator import simulate
from chanest.simulation.tables import fading_table
from chanest.tracking.gbdt.evaluation import PREDICTORS, SPLITS, evaluate
from chanest.tracking.gbdt.options import GbdtOptions
from chanest.tracking.gbdt.training import make_examples
from chanest.tracking.mcd import embed, paper_scales
from chanest.tracking.options import TrackingOptions
from chanest.tracking.report import TrackReport
from chanest.tracking.route import Route
from chanest.tracking.scores import score_tracks
from chanest.tracking.tracker import track_clusters
from tests.measuring import drops_table
from tests.synthetic_routes import (
    RECIPES,
    Recipe,
    close_clusters,
    steady_clusters,
    synthetic_route,
    with_jitter,
)

LINE_OF_SIGHT = ("parking-lot", "v2i-ds1-right", "v2i-ds2-right", "v2i-ds7-right")
OBSTRUCTED = ("v2i-ds1-front", "v2i-ds2-front", "v2i-ds7-front")
SEEDS = (1001, 1002, 1003)


def reference_route(name: str) -> PathSet:
    return read_paths(shared_file(f"routes/{name}.csv"))


def simulated_route(line_of_sight: str, count: int) -> tuple[PathSet, np.ndarray]:
    config = PRESETS["uma-pedestrian"].replace(
        count=count, line_of_sight=line_of_sight, bs_rows=1, bs_columns=1
    )
    pieces = list(simulate(config, 3))
    return np.concatenate([piece.paths for piece in pieces]), np.concatenate(
        [piece.responses for piece in pieces]
    )


def mean_scores(routes: list[PathSet], options: TrackingOptions | None = None) -> np.ndarray:
    """The Rand index, the switches per cluster, and the relative error of the median lifetime."""
    scores = [score_tracks(track_clusters(paths, options)) for paths in routes]
    return np.mean(
        [
            (
                s.rand_index,
                s.switches_per_cluster,
                s.median_lifetime_snapshots / s.true_median_lifetime_snapshots - 1,
            )
            for s in scores
        ],
        axis=0,
    )


def score_cells(rand_index: float, switches: float, lifetime_error: float) -> list[str]:
    return [f"{rand_index:.4f}", f"{switches:.2f}", f"{100 * lifetime_error:+.0f} %"]


def score_row(routes: list[PathSet], options: TrackingOptions | None = None) -> list[str]:
    return score_cells(*mean_scores(routes, options))


def synthetic_accuracy() -> None:
    kinds = {
        name: mean_scores([synthetic_route(recipe, seed) for seed in SEEDS])
        for name, recipe in RECIPES.items()
    }
    header = ["Route", "Rand index", "Switches per cluster", "Median lifetime error"]
    rows = [[name, *score_cells(*scores)] for name, scores in kinds.items()]
    print_table("Generated routes (target at 1.5x spread and closer clusters: 0.95 and 0.2)", header, rows)

    rand_indices, switches, errors = np.transpose(list(kinds.values()))
    worst = score_cells(rand_indices.min(), switches.max(), max(errors, key=abs))
    rows = [[f"worst of {len(kinds)} generated kinds", *worst]]
    rows += [
        [f"uma-pedestrian, {sight.upper()}", *score_row([simulated_route(sight, 1000)[0]])]
        for sight in ("los", "nlos")
    ]
    rows.append(["uma-births", *score_row([chanest.simulate("uma-births", seed=1).paths])])
    print_table("Tracks of generated and simulated routes", header, rows)


def close_accuracy() -> None:
    rows = []
    for count, paths, step_db in ((2, 20, 0), (2, 8, 0), (2, 20, 6), (4, 20, 0), (4, 20, 6)):
        routes = [close_clusters(3.6, count, paths, step_db, seed) for seed in range(6)]
        # Knowing the clusters exactly, the best rule still errs in the tail beyond the middle.
        tail = ndtr(-np.hypot(3.6, step_db / 3) / 2)
        limit = f"{(1 - 2 * tail) ** 2:.2f}" if count == 2 else ""
        rows.append([count, paths, step_db, *score_row(routes)[:2], limit])
    header = ["Clusters", "Paths each", "Step in power (dB)", "Rand index", "Switches per cluster", "Limit"]
    print_table("Clusters 3.6 spreads apart (aim: 0.9)", header, rows)


def few_and_faint(seeds: int = 50) -> None:
    cases = {"six single paths": (1, 0), "six clusters of one to three paths": (3, 0)}
    cases["the same, and 80 paths a snapshot at −50 dB"] = (3, 80)
    lengths, rows = (3, 4, 10, 40), []
    for name, shape in cases.items():
        routes = ([steady_clusters(length, seed, *shape) for seed in range(seeds)] for length in lengths)
        rows.append(
            [name, *(sum(track_clusters(each).tracks.max() == 5 for each in same) for same in routes)]
        )
    print_table(
        f"Routes of {seeds} that give six tracks", ["Route", *(f"{n} snapshots" for n in lengths)], rows
    )


def tables() -> None:
    rows, names = [], [f"lg_{name}_mean" for name in ("ds", "asd", "asa", "zsa")]
    for scenario, height_m in (("UMi", 10), ("UMa", 25)):
        for state in ("LOS", "NLOS"):
            standard = fading_table(scenario, "B", 3.5e9, state)
            measured = drops_table(300, 1, scenario=scenario, bs_height_m=height_m, line_of_sight=state)
            again = drops_table(300, 2, parameters=measured)
            cells = (
                f"{getattr(standard, name):.2f} / {measured[name]:.2f} ± "
                f"{np.ptp(measured['intervals'][name]) / 2:.2f} / {again[name]:.2f}"
                for name in names
            )
            rows.append([f"{scenario}, {state}", *cells])
    header = ["Scenario", "lg DS", "lg ASD", "lg ASA", "lg ZSA"]
    print_table(
        "The standard's mean / measured on 300 drops / measured on drops made from that", header, rows
    )


def jitter() -> None:
    rows = []
    for name in ("known-clusters", "v2i-ds1-right", "v2i-ds2-front", "parking-lot"):
        clean = reference_route(name)
        runs = ((clean, "auto"), (with_jitter(clean, 50e-9), "off"), (with_jitter(clean, 50e-9), "auto"))
        rows.append(
            [
                name,
                *(
                    track_clusters(paths, TrackingOptions(align_delays=how)).tracks.max() + 1
                    for paths, how in runs
                ),
            ]
        )
    print_table("Tracks under 50 ns of jitter", ["Route", "Without jitter", "Not aligned", "Aligned"], rows)


def reference_accuracy() -> None:
    known = reference_route("known-clusters")
    settings = {
        "defaults": {},
        "the paper's filter and distance": {"kalman": "identity", "delay_weight": 5},
        "K-power means alone": {"kalman": "off"},
    }
    print_table(
        "known-clusters.csv (target for the defaults: 0.97, 0.1 and ±15 %)",
        ["Options", "Rand index", "Switches per cluster", "Median lifetime error"],
        [[name, *score_row([known], TrackingOptions(**options))] for name, options in settings.items()],
    )
    rows = []
    for name in LINE_OF_SIGHT + OBSTRUCTED:
        tracking = track_clusters(reference_route(name))
        summary, route = TrackReport.of(tracking).summary(), tracking.route
        delays_s = route.per_path("delay_s")
        direct = {
            tracking.tracks[span][np.argmin(delays_s[span])] for span in map(route.span, range(len(route)))
        }
        rows.append(
            [
                name,
                summary["tracks"],
                f"{summary['clusters_per_snapshot']:.1f}",
                f"{100 * summary['stray_power_share']:.2f} %",
                len(direct) if name in LINE_OF_SIGHT else "",
            ]
        )
    header = ["Route", "Tracks", "Clusters per snapshot", "Power in strays", "Tracks of the direct path"]
    print_table("Ray-traced routes (target: the direct path keeps 1 track)", header, rows)


def baseline_seconds_per_snapshot(paths: PathSet, sample: int = 60) -> float:
    """One KMeans, weighted by power, for each K from 2 to 10, on the points of the paper's MCD."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    route = Route.of(paths)
    space, points = embed(route)
    points /= paper_scales(space, route, 5.0)[space.term_of]

    def cluster_sample() -> None:
        for span in map(route.span, np.linspace(0, len(route) - 1, sample).astype(int)):
            for count in range(2, 11):
                KMeans(count, n_init=1, random_state=0).fit(points[span], sample_weight=route.shares[span])

    with threadpool_limits(1):  # its quickest on so few points
        return median_wall(cluster_sample) / sample


def speed() -> None:
    paths = synthetic_route(replace(Recipe(), snapshots=12_000), SEEDS[0])
    track_clusters(paths[:2000])
    baseline_s, rows = baseline_seconds_per_snapshot(paths), []
    for snapshots in (3000, 6000, 12_000):
        start = time.perf_counter()
        track_clusters(paths[: 100 * snapshots])
        seconds = time.perf_counter() - start
        each_ms = f"{1e3 * seconds / snapshots:.2f}"
        rows.append(
            [
                snapshots,
                f"{seconds:.1f}",
                each_ms,
                f"{1e3 * baseline_s:.1f}",
                f"{baseline_s * snapshots / seconds:.0f}x",
            ]
        )
    header = ["Snapshots", "Seconds", "ms per snapshot", "scikit-learn, ms per snapshot", "Speed-up"]
    print_table("Tracking 100 paths a snapshot (target: 10x, and linear time)", header, rows)


def gbdt_cells(paths: PathSet, responses: np.ndarray | None = None) -> dict[str, list[str]]:
    """For each split, the predictors' RMSE in delay, AoD and EoD."""
    options, factors = GbdtOptions(), {"delay_s": 1e9, "aod_deg": 1.0, "eod_deg": 1.0}

    def rounded(value: float) -> str:
        return f"{value:.1f}" if value < 9.95 else f"{value:.0f}"

    return {
        split: [" / ".join(rounded(rmse[p][q] * factor) for p in PREDICTORS) for q, factor in factors.items()]
        for split, rmse in evaluate(make_examples(paths, responses, options), options).rmse().items()
    }


def gbdt() -> None:
    nlos, responses = simulated_route("nlos", 12_000)
    routes = {
        "uma-pedestrian LOS, 12,000 snapshots": gbdt_cells(simulated_route("los", 12_000)[0]),
        "the same, NLOS": gbdt_cells(nlos),
        "the same, with fading": gbdt_cells(nlos, responses),
        "ray-traced, obstructed": gbdt_cells(reference_route("v2i-ds2-front")),
        "ray-traced, LOS": gbdt_cells(reference_route("v2i-ds2-right")),
    }
    for split in SPLITS:
        print_table(
            f"RMSE of GBDT / nearest response / training mean, {split} split",
            ["Route", "Delay (ns)", "AoD (°)", "EoD (°)"],
            [[name, *cells[split]] for name, cells in routes.items()],
        )


def gbdt_directions() -> None:
    rows, array = [], {"bs_rows": 4, "bs_columns": 4, "bs_polarization": "vertical", "response_antennas": 16}
    for sight, order in (("los", "power"), ("nlos", "power"), ("nlos", "track")):
        ratios = []
        for seed in range(5):
            route = chanest.simulate("uma-pedestrian", count=2000, seed=seed, line_of_sight=sight, **array)
            both = [GbdtOptions(clusters=1, order=order, directions=each) for each in (True, False)]
            errors = [
                evaluate(make_examples(route.paths, route.responses, each), each).rmse()["blocked"]
                for each in both
            ]
            ratios.append([each["gbdt"]["aod_deg"] / each["mean"]["aod_deg"] for each in errors])
        rows.append(
            [sight.upper(), order, *(f"{min(each):.2f} to {max(each):.2f}" for each in np.transpose(ratios))]
        )
    header = ["Route", "`order`", "`directions=true`", "`directions=false`"]
    print_table("Blocked AoD error of the first cluster over the training mean's (target: 0.5)", header, rows)


def main() -> None:
    speed()
    synthetic_accuracy()
    close_accuracy()
    few_and_faint()
    tables()
    gbdt_directions()
    # These need reference data, and end the run without it.
    reference_accuracy()
    jitter()
    gbdt()


if __name__ == "__main__":
    main()
