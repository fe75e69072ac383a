"""How a route's clusters evolve, and how steady they are with SC-I, without it, and in other path sets.

Steadiness is measured on each snapshot's power-weighted mean delay (from its first path), AoD and EoD. That
needs no clustering, so the same figure can be had from a measured path set.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from chanest.paths import PathSet, has_field, is_path
from chanest.simulation.clusters import direct_share
from chanest.simulation.config import SimulationConfig
from chanest.simulation.links import AOD, ZOD, wrap_azimuth
from chanest.simulation.path_config import FIRST_PATH_WITHIN_DB
from chanest.simulation.routes import route_blocks
from chanest.simulation.tables import SPEED_OF_LIGHT_MPS
from chanest.types import Array, Progress, Reals, ignore_progress, progress_within

MOST_SNAPSHOTS = 20_000
"""A longer route is studied at evenly chosen snapshots."""
STRONGEST = 3


@dataclass(frozen=True)
class RouteTrace:
    """Arrays end in the snapshot axis."""

    travelled_m: Reals
    position_m: Reals
    path_loss_db: Reals
    shadowing_db: Reals
    power: Reals
    """(cluster, snapshot), with a direct ray counted in its cluster."""
    delay_s: Reals
    aod_rad: Reals
    eod_rad: Reals
    generation: Array
    """It rises where a cluster is born in the place of another."""

    @property
    def strongest(self) -> list[int]:
        """The clusters with the most power over the route."""
        return [int(cluster) for cluster in np.argsort(-self.power.sum(axis=1))[:STRONGEST]]


@dataclass(frozen=True)
class RouteStudy:
    config: SimulationConfig
    trace: RouteTrace
    deviations: list[dict[str, Any]]
    """Rows of `source`, `delay_std_ns`, `aod_std_deg` and `eod_std_deg`; None for angles a path set lacks."""


def study_route(
    config: SimulationConfig,
    seed: int,
    others: Mapping[str, PathSet] | None = None,
    progress: Progress = ignore_progress,
) -> RouteStudy:
    """The route that `simulate(config, seed)` walks, beside its twin with SC-I switched, and `others`."""
    traces = {
        on: trace_route(
            config.replace(spatial_consistency=on), seed, progress_within(progress, start, start + 0.5)
        )
        for on, start in ((True, 0), (False, 0.5))
    }
    rows = [{"source": name} | path_set_deviations(paths) for name, paths in (others or {}).items()]
    for on, trace in traces.items():
        snapshot = np.broadcast_to(np.arange(len(trace.travelled_m)), trace.power.shape)
        columns: tuple[Array, ...] = (snapshot, trace.power, trace.delay_s, trace.aod_rad, trace.eod_rad)
        source = "with SC-I" if on else "without SC-I"
        rows.append({"source": source} | _deviations(*(column.ravel() for column in columns)))
    return RouteStudy(config, traces[config.is_consistent], rows)


def trace_route(config: SimulationConfig, seed: int, progress: Progress = ignore_progress) -> RouteTrace:
    stride, parts = -(-config.count // MOST_SNAPSHOTS), []
    for block in route_blocks(config, seed, ray_phases=False):
        assert block.travelled_m is not None
        kept = np.arange(-block.first_snapshot % stride, block.snapshots, stride)
        clusters = block.groups[0][1].take(kept)
        large_scale, share = clusters.large_scale, direct_share(clusters.large_scale.k_db)
        parts.append(
            (
                block.travelled_m[kept],
                large_scale.geometry.position_m,
                large_scale.path_loss_db,
                large_scale.shadowing_db,
                clusters.power * (1 - share) + clusters.is_direct * share,
                clusters.length_m / SPEED_OF_LIGHT_MPS - clusters.first_delay_s,
                wrap_azimuth(clusters.angles_rad[AOD]),
                np.pi / 2 - clusters.angles_rad[ZOD],
                np.zeros(clusters.power.shape, int) if clusters.generation is None else clusters.generation,
            )
        )
        progress((block.first_snapshot + block.snapshots) / config.count)
    return RouteTrace(*(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)))


def path_set_deviations(paths: PathSet) -> dict[str, Any]:
    rows = np.flatnonzero(is_path(paths))
    numbers, snapshot = np.unique(paths["snapshot"][rows], return_inverse=True)
    power_db, delay_s = paths["power_db"][rows], paths["delay_s"][rows]
    strongest_db, first_s = np.full(len(numbers), -np.inf), np.full(len(numbers), np.inf)
    np.maximum.at(strongest_db, snapshot, power_db)
    power_db -= strongest_db[snapshot]
    np.minimum.at(first_s, snapshot, np.where(power_db >= -FIRST_PATH_WITHIN_DB, delay_s, np.inf))
    aod_rad, eod_rad = (
        paths[name][rows] if has_field(paths, name) else None for name in ("aod_rad", "eod_rad")
    )
    return _deviations(snapshot, 10 ** (power_db / 10), delay_s - first_s[snapshot], aod_rad, eod_rad)


def _deviations(
    snapshot: Array, power: Reals, delay_s: Reals, aod_rad: Reals | None, eod_rad: Reals | None
) -> dict[str, Any]:
    """Each argument has one entry for each path. Snapshots are numbered from 0, without gaps."""

    def mean(values: Reals) -> Reals:
        return np.bincount(snapshot, power * values) / np.bincount(snapshot, power)

    row = {"delay_std_ns": 1e9 * float(mean(delay_s).std()), "aod_std_deg": None, "eod_std_deg": None}
    if aod_rad is not None:
        azimuth_rad = np.arctan2(mean(np.sin(aod_rad)), mean(np.cos(aod_rad)))
        centre_rad = np.angle(np.exp(1j * azimuth_rad).mean())
        row["aod_std_deg"] = float(np.degrees(wrap_azimuth(azimuth_rad - centre_rad).std()))
    if eod_rad is not None:
        row["eod_std_deg"] = float(np.degrees(mean(eod_rad).std()))
    return row
