"""From a path set to examples, and from examples to trees."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from chanest.errors import InvalidInputError
from chanest.paths import PathSet
from chanest.tracking.gbdt.directions import alike_pairs
from chanest.tracking.gbdt.features import LANDMARKS, features, landmarks, principal_basis
from chanest.tracking.gbdt.model import AZIMUTHS, GbdtModel
from chanest.tracking.gbdt.options import MIN_SNAPSHOTS, GbdtOptions, response_count_error
from chanest.tracking.gbdt.responses import Profiles, TapGrid
from chanest.tracking.route import Route
from chanest.tracking.tables import cluster_table
from chanest.tracking.tracker import track_clusters
from chanest.types import Array, Mask, Progress, Reals, ignore_progress, progress_within


@dataclass(frozen=True)
class Examples:
    """The training examples, one for each snapshot that has a cluster."""

    snapshots: Array
    profiles: Profiles
    targets: dict[str, Reals]
    """By quantity, (snapshot, cluster), in the options' order. NaN where a snapshot has no such cluster."""
    grid: TapGrid | None
    source: str
    """Where the targets come from: "tracking" or "truth"."""
    responses: Array
    """The first few impulse responses, as a user would send them."""
    pairs: Mask | None
    """The antennas between which the profiles' phase steps were taken."""


def make_examples(
    paths: PathSet, responses: Array | None, options: GbdtOptions, progress: Progress = ignore_progress
) -> Examples:
    """Row i of `responses` belongs to the i-th smallest snapshot number. With none, they are rebuilt."""
    route = Route.of(paths)
    numbers = route.per_snapshot("snapshot")
    has_truth = route.has("true_cluster") and bool(route.per_path("true_cluster").max() >= 0)
    options.check_sizes(len(route), has_truth, None if responses is None else len(responses))
    if responses is not None and responses.shape[2:] == (2,) and responses.dtype.kind != "c":
        responses = responses[..., 0] + 1j * responses[..., 1]
    grid, rows = None, np.arange(len(route))
    if responses is None:
        grid = TapGrid.covering(route, options.bandwidth_hz)
        responses = grid.rebuild(route, progress_within(progress, 0, 0.3))
    elif len(responses) != len(route):
        # Snapshots of padding alone may have their rows too.
        if len(responses) != len(all_numbers := np.unique(paths["snapshot"])):
            raise response_count_error(len(responses), len(route))
        rows = np.searchsorted(all_numbers, numbers)
    pairs = alike_pairs(responses) if options.directions else None
    profiles = Profiles.of(responses if len(responses) == len(route) else responses[rows], pairs)

    source = "truth" if has_truth and options.targets != "tracking" else "tracking"
    if source == "truth":
        truth = route.per_path("true_cluster")
        tracks = np.where(truth >= 0, np.unique(truth, return_inverse=True)[1], -1)
    else:
        tracks = track_clusters(paths, progress=progress_within(progress, 0.3, 1)).tracks
    clusters = cluster_table(route, tracks).sort_values(["snapshot", "power_share"], ascending=[True, False])
    clusters["rank"] = clusters.groupby("snapshot").cumcount()
    if options.order == "track":
        clusters["rank"] = clusters["track"].map(_places_for_life(clusters, options.clusters))
    # A rank that hardly any snapshot fills can be neither learned nor scored.
    filled = int(np.cumprod(np.bincount(clusters["rank"]) >= MIN_SNAPSHOTS).sum())
    if not filled:
        raise InvalidInputError(
            f"Fewer than {MIN_SNAPSHOTS} snapshots have a cluster. Upload a longer route."
        )
    clusters = clusters[clusters["rank"] < min(options.clusters, filled)]
    angles = ("aod_deg", "eod_deg") if "aod_deg" in clusters else ("aoa_deg", "eoa_deg")
    targets = {
        name: clusters.pivot(index="snapshot", columns="rank", values=name).to_numpy()
        for name in ("delay_s", *angles)
        if name in clusters
    }
    kept = np.searchsorted(numbers, clusters["snapshot"].unique())
    return Examples(
        numbers[kept], profiles[kept], targets, grid, source, np.array(responses[rows[:5]]), pairs
    )


def _places_for_life(clusters: pd.DataFrame, places: int) -> dict[int, int]:
    """Give each track the first output that no stronger track holds during its life, or else `places`."""
    moments = clusters.assign(moment=np.unique(clusters["snapshot"], return_inverse=True)[1])
    lives = moments.groupby("track").agg(
        first=("moment", "min"), last=("moment", "max"), power=("power_share", "sum")
    )
    is_taken, chosen = np.zeros((places + 1, lives["last"].max() + 1), bool), {}
    for track, first, last, _ in lives.sort_values("power", ascending=False, kind="stable").itertuples():
        chosen[track] = place = int(is_taken[:, first : last + 1].any(axis=1).argmin())
        is_taken[place, first : last + 1] = place < places
    return chosen


def fit_gbdt(
    examples: Examples,
    options: GbdtOptions,
    seed: int = 0,
    rows: Array | slice = slice(None),
    progress: Progress = ignore_progress,
) -> GbdtModel:
    """Trees fitted to the examples at `rows`."""
    import lightgbm

    profiles = examples.profiles[rows]
    basis = principal_basis(profiles) if options.features == "summary" else None
    inputs = features(profiles, basis)
    outputs: list[tuple[str, Reals]] = []
    for name, targets in examples.targets.items():
        for values in targets[rows].T:
            parts = (
                (np.cos(np.radians(values)), np.sin(np.radians(values))) if name in AZIMUTHS else (values,)
            )
            outputs += [(name, part) for part in parts]
    settings = {
        "objective": "regression",
        "max_depth": options.max_depth,
        "num_leaves": options.leaves,
        "learning_rate": options.learning_rate,
        "min_data_in_leaf": int(np.clip(len(inputs) // 50, 2, 20)),
        "min_data_in_bin": 1,
        "max_bin": 63,
        "feature_fraction": 0.5,
        "feature_pre_filter": False,
        "seed": int(np.random.default_rng(seed).integers(2**31)),
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    marks = landmarks(inputs, profiles, basis)
    lines, scales, trees = np.zeros((len(outputs), 1 + marks.shape[1])), np.zeros(len(outputs)), []
    for index, (name, values) in enumerate(outputs):
        known = np.isfinite(values)
        if not known.any():  # this cluster was seen only in held-out snapshots
            known, values = ~known, np.zeros(len(values))
        followed = (np.arange(marks.shape[1]) < LANDMARKS) == (name == "delay_s")
        slopes = _best_line(marks[known] * followed, values[known] - values[known].mean())
        lines[index] = np.r_[np.mean(values[known] - marks[known] @ slopes), slopes]
        own, residuals = inputs[known], values[known] - lines[index, 0] - marks[known] @ slopes
        scales[index] = residuals.std()
        stage = progress_within(progress, index / len(outputs), (index + 1) / len(outputs))
        booster = lightgbm.Booster(
            settings, lightgbm.Dataset(own, residuals / (scales[index] or 1.0), params=settings)
        )
        for done in range(1, options.rounds + 1):
            if booster.update():
                break
            stage(done / options.rounds)
        trees.append(booster.model_to_string())
    clusters, taps = examples.targets["delay_s"].shape[1], profiles.levels_db.shape[1]
    return GbdtModel(
        tuple(examples.targets),
        clusters,
        taps,
        examples.grid,
        basis,
        lines,
        scales,
        tuple(trees),
        examples.pairs,
    )


def _best_line(marks: Reals, values: Reals) -> Reals:
    """A slope for each landmark, (landmark,), which is zero for all but the one that best explains `values`.

    `values` are centred. If no landmark explains half of their variance, all slopes are zero.
    """
    centred = marks - marks.mean(axis=0)
    slopes = values @ centred / np.maximum(np.sum(centred**2, axis=0), 1e-9)
    explained = slopes * (values @ centred)
    return np.where(
        (np.arange(len(slopes)) == np.argmax(explained)) & (2 * explained > values @ values), slopes, 0.0
    )
