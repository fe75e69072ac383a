"""Routes with known clusters, varied in the ways that make tracking hard. The benchmarks use them too."""

from dataclasses import dataclass

import numpy as np

from chanest.paths import ANGLE_FIELDS, PathSet, path_set

# Delay in ns, then AoD, EoD, AoA and EoA in degrees.
SPREADS = np.array([8.0, 2.0, 1.5, 6.0, 3.0])
MIDDLE = np.array([500.0, 0.0, -10.0, 180.0, 10.0])
HALF_RANGE = np.array([400.0, 70.0, 15.0, 180.0, 25.0])


@dataclass(frozen=True)
class Recipe:
    snapshots: int = 300
    paths: int = 100
    strays: int = 5
    stray_db: float = -20.0
    """A stray's power over the mean path's."""
    clusters: float = 5.0
    """Mean number alive. The first lives throughout; with 1 there is no other."""
    lifetime: float = 45.0
    """Median, in snapshots."""
    spread: float | tuple[float, ...] = 1.0
    """Factor on `SPREADS`."""
    spread_variety: float = 1.0
    """Each cluster's spreads are up to this factor wider or narrower."""
    room: float = 1.0
    """Factor on the range over which clusters are born."""
    separation: float = 8.0
    """Least distance, in spreads, from the other clusters at birth. They may drift closer."""
    speed: float = 0.02
    """Spreads per snapshot, in each dimension."""
    heavy_tails: bool = False
    """Exponential delays and Laplacian angles instead of normal ones."""
    path_fading_db: float = 3.0
    cluster_range_db: float = 10.0
    missing: tuple[str, ...] = ()
    gaps: int = 0
    """Stretches of 3 to 20 snapshots to leave out."""
    grid: tuple[float, float] | None = None
    """The steps, in ns and degrees, to which an estimator rounds delays and angles."""


def synthetic_route(recipe: Recipe, seed: int = 0) -> PathSet:
    """Clusters that are born, drift and die, with paths drawn afresh in every snapshot."""
    rng = np.random.default_rng(seed)
    spreads = SPREADS * recipe.spread
    seen = np.array([True] + [name not in recipe.missing for name in ANGLE_FIELDS])
    alive: list[dict] = []
    born, blocks = 0, []
    for snapshot in range(recipe.snapshots):
        alive = [cluster for cluster in alive if cluster["end"] > snapshot]
        births = (
            rng.poisson((recipe.clusters - 1) / recipe.lifetime / 1.13) if born else round(recipe.clusters)
        )
        for _ in range(births):
            others = np.array([cluster["centre"] for cluster in alive]).reshape(-1, 5)
            places = MIDDLE + recipe.room * HALF_RANGE * rng.uniform(-1, 1, (50, 5))
            offsets = places[:, None] - others
            offsets[..., 3] = (offsets[..., 3] + 180) % 360 - 180
            free = np.all(np.linalg.norm((offsets / spreads)[..., seen], axis=2) > recipe.separation, axis=1)
            if free.any() and 2 * len(alive) < recipe.paths - recipe.strays:
                life = recipe.lifetime * rng.lognormal(0, 0.5) if born else np.inf
                alive.append(
                    {
                        "label": born,
                        "end": snapshot + max(life, 3),
                        "centre": places[np.argmax(free)],
                        "velocity": recipe.speed * spreads * rng.normal(size=5),
                        "spreads": spreads * recipe.spread_variety ** rng.uniform(-1, 1),
                        "level_db": -rng.uniform(0, recipe.cluster_range_db) if born else 3.0,
                        "richness": rng.uniform(0.6, 1.4),
                    }
                )
                born += 1
        for cluster in alive:
            cluster["velocity"] += 0.02 * recipe.speed * spreads * rng.normal(size=5)
            # A pull towards the middle bends the tracks, and keeps long ones within range.
            pull = (recipe.speed * spreads / HALF_RANGE) ** 2 * (cluster["centre"] - MIDDLE)
            cluster["velocity"] -= pull * [4, 4, 4, 0, 4]
            cluster["centre"] = cluster["centre"] + cluster["velocity"]
        blocks.append(_snapshot(recipe, alive, snapshot, rng))
    table = np.concatenate(blocks)
    for start in rng.integers(recipe.snapshots, size=recipe.gaps):
        table = table[(table[:, 0] < start) | (table[:, 0] >= start + rng.integers(3, 21))]
    if recipe.grid:
        steps = np.repeat(recipe.grid, [1, 4])
        table[:, 3:] = steps * np.round(table[:, 3:] / steps)
    angles = np.radians(table[:, 4:])
    angles[:, ::2] = np.angle(np.exp(1j * angles[:, ::2]))
    angles[:, 1::2] = np.clip(angles[:, 1::2], -np.pi / 2, np.pi / 2)
    return path_set(
        snapshot=table[:, 0],
        distance_m=table[:, 0] * 0.025,
        true_cluster=table[:, 1],
        power_db=table[:, 2] - 90,
        delay_s=(table[:, 3] - min(table[:, 3].min(), 0)) * 1e-9,
        **{name: angles[:, index] for index, name in enumerate(ANGLE_FIELDS) if name not in recipe.missing},
    )


def _snapshot(recipe: Recipe, alive: list[dict], snapshot: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of snapshot, label, power and the five parameters."""
    column = {key: np.array([cluster[key] for cluster in alive]) for key in alive[0]}
    count = recipe.paths - recipe.strays
    drawn = rng.choice(len(alive), count - len(alive), p=column["richness"] / column["richness"].sum())
    owners = np.r_[np.arange(len(alive)), drawn]
    offsets = rng.normal(size=(count, 5))
    if recipe.heavy_tails:
        offsets = np.c_[rng.exponential(size=count) - 1, rng.laplace(0, 0.5**0.5, (count, 4))]
    members = column["centre"][owners] + offsets * column["spreads"][owners]
    strays = MIDDLE + HALF_RANGE * rng.uniform(-1, 1, (recipe.strays, 5))
    levels_db = column["level_db"][owners]
    levels_db = np.r_[levels_db, np.full(recipe.strays, levels_db.mean() + recipe.stray_db)]
    return np.c_[
        np.full(recipe.paths, snapshot),
        np.r_[column["label"][owners], np.full(recipe.strays, -1)],
        levels_db + recipe.path_fading_db * rng.normal(size=recipe.paths),
        np.r_[members, strays],
    ]


def close_clusters(apart: float, count: int, paths: int, level_step_db: float = 0, seed: int = 0) -> PathSet:
    """`count` clusters in a row, `apart` spreads from each other, that drift together through 200 snapshots.

    Every second one is `level_step_db` weaker. Each has `paths` paths, which fade by 3 dB.
    """
    rng = np.random.default_rng(seed)
    line, velocity = rng.normal(size=(2, 5))
    snapshot, cluster, _ = np.indices((200, count, paths)).reshape(3, -1, 1)
    places = cluster * apart * line / np.linalg.norm(line) + 0.02 * snapshot * velocity
    values = MIDDLE + SPREADS * (places + rng.normal(size=places.shape))
    return path_set(
        snapshot=snapshot[:, 0],
        true_cluster=cluster[:, 0],
        power_db=rng.normal(-level_step_db * (cluster[:, 0] % 2), 3),
        delay_s=values[:, 0] * 1e-9,
        **{name: np.angle(np.exp(1j * np.radians(values[:, at]))) for at, name in enumerate(ANGLE_FIELDS, 1)},
    )


def with_jitter(paths: PathSet, jitter_s: float, seed: int = 0) -> PathSet:
    """The paths as a sounder would give them whose clock is off by a new amount in every snapshot."""
    jittered = paths.copy()
    jittered["delay_s"] += np.random.default_rng(seed).normal(0, jitter_s, paths["snapshot"].max() + 1)[
        paths["snapshot"]
    ]
    return jittered


RECIPES = {
    "plain": Recipe(),
    "1.5x spread, closer clusters": Recipe(spread=1.5, room=0.35, separation=6),
    "1.5x spread, crowded": Recipe(spread=1.5, room=0.2, separation=5, clusters=7),
    "4x spread": Recipe(spread=4, separation=6),
    "indoor: 1 ns, wide angles": Recipe(spread=(0.125, 4, 3, 2, 2), separation=6),
    "spreads from 0.5x to 2x": Recipe(spread_variety=2, room=0.6),
    "heavy tails, 8 dB fading": Recipe(heavy_tails=True, path_fading_db=8, room=0.5),
    "30 strays as strong as the rest": Recipe(strays=30, stray_db=0),
    "clusters over 35 dB": Recipe(cluster_range_db=35),
    "20 paths": Recipe(paths=20, strays=2),
    "500 paths, 20 clusters": Recipe(paths=500, strays=25, clusters=20, snapshots=150),
    "one spread per snapshot": Recipe(speed=0.5, lifetime=25),
    "missing snapshots": Recipe(gaps=6),
    "no elevations": Recipe(missing=("eod_rad", "eoa_rad"), spread=1.5, separation=6),
    "delay and AoD only": Recipe(missing=("eod_rad", "aoa_rad", "eoa_rad"), strays=10),
    "a grid of 10 ns and 5°": Recipe(grid=(10, 5)),
    "one cluster": Recipe(clusters=1),
}


def steady_clusters(
    snapshots: int, seed: int = 0, most_paths: int = 1, faint: int = 0, faint_db: float = -50
) -> PathSet:
    """Six clusters, well apart and over 15 dB, of one to `most_paths` paths that drift slowly.

    Each snapshot also has `faint` paths anywhere, at about `faint_db`. The clusters do not depend on them.
    """
    rng = np.random.default_rng(seed)
    spans = ((40, 380), (-55, 55), (-18, 18))
    centres = np.column_stack([rng.permutation(np.linspace(*span, 6)) for span in spans])
    centres += rng.normal(size=(6, 3)) * [8, 3, 1]
    owners = np.repeat(np.arange(6), rng.integers(1, most_paths + 1, 6))
    starts = centres[owners] + rng.normal(size=(len(owners), 3)) * [3, 1.5, 1]
    drifts = (rng.normal(size=(6, 3)) * [0.2, 0.1, 0.05])[owners]
    places = starts + np.arange(snapshots)[:, None, None] * drifts
    places += rng.normal(size=places.shape) * [0.1, 0.1, 0.1]
    levels_db = rng.permutation(np.linspace(0, -15, 6))[owners] - 6 * rng.random(len(owners))
    levels_db = levels_db + rng.normal(0, 0.5, places.shape[:2])
    places = np.concatenate(
        [places, rng.uniform([0, -60, -25], [600, 60, 25], (snapshots, faint, 3))], axis=1
    )
    return path_set(
        snapshot=np.arange(snapshots)[:, None],
        true_cluster=np.r_[owners, np.full(faint, -1)],
        power_db=np.c_[levels_db, rng.normal(faint_db, 2, (snapshots, faint))],
        delay_s=1e-9 * places[..., 0],
        aod_rad=np.radians(places[..., 1]),
        eod_rad=np.radians(places[..., 2]),
    )
