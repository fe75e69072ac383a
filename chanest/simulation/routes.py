"""One terminal on a route. It keeps the LOS state of the route's start.

Shadowing and the other large-scale parameters are fields over the ground. Without SC-I, each snapshot draws
new clusters from them; with it, the first snapshot's clusters move with the terminal, and with
`cluster_lifetime_m` others take their places.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from chanest.simulation.clusters import Block, Clusters, cluster_powers, draw_clusters, los_delay_correction
from chanest.simulation.config import SimulationConfig
from chanest.simulation.draws import Draws, IndependentDraws, SpatialDraws, random_stream
from chanest.simulation.exact_spreads import with_exact_spreads
from chanest.simulation.large_scale import LargeScale, by_state, draw_large_scale
from chanest.simulation.links import AOA, ZOA, Geometry, unit_vectors
from chanest.simulation.lives import Lives
from chanest.simulation.motion import move_clusters
from chanest.simulation.propagation import draw_links
from chanest.simulation.rays import ray_angles
from chanest.simulation.tables import SPEED_OF_LIGHT_MPS
from chanest.types import Array, Reals

STEPS_PER_BLOCK = 512
LONGEST_STEP_M = 1.0


class Route:
    """Snapshot i lies i × `spacing_m` along the waypoints, so the last is one spacing short of the end."""

    def __init__(self, config: SimulationConfig, seed: int) -> None:
        self.config, self.seed = config, seed
        corners_m = np.array(config.corners_m, float)
        legs_m = np.linalg.norm(np.diff(corners_m, axis=0), axis=1)
        self._corners_m = corners_m[np.append(True, legs_m > 0)].T
        self._milestones_m = np.append(0, np.cumsum(legs_m[legs_m > 0]))
        self.length_m = float(self._milestones_m[-1])
        self.spacing_m = self.length_m / config.count
        start = self.geometry(np.zeros(1))
        draws = SpatialDraws(seed, start.position_m[:2])
        self._start = draw_links(config, start, np.array([config.indoor_share == 1]), draws)
        self.table = next(by_state(config, self._start))[0]

    def geometry(self, travelled_m: Reals) -> Geometry:
        position_m = [np.interp(travelled_m, self._milestones_m, axis) for axis in self._corners_m]
        return Geometry(np.array(position_m), self.config.bs_height_m)

    def fields(self, geometry: Geometry) -> Draws:
        everyone = np.arange(len(geometry))
        return SpatialDraws(self.seed, geometry.position_m[:2]).of_links(everyone, self.table.state)

    def large_scale(self, geometry: Geometry) -> LargeScale:
        links = replace(self._start.take(np.zeros(len(geometry), int)), geometry=geometry)
        return draw_large_scale(self.config, self.table, links, self.fields(geometry))

    def block(self, snapshots: Array, clusters: Clusters) -> Block:
        travelled_m = snapshots * self.spacing_m
        headings = np.diff(self._corners_m) / np.diff(self._milestones_m)
        leg = np.searchsorted(self._milestones_m[1:-1], travelled_m, side="right")
        velocity_mps = self.config.speed_mps * headings[:, leg]
        groups = [(np.arange(len(snapshots)), clusters)]
        return Block(int(snapshots[0]), len(snapshots), groups, velocity_mps, travelled_m=travelled_m)


def route_blocks(config: SimulationConfig, seed: int, ray_phases: bool = True) -> Iterator[Block]:
    """Without `ray_phases`, the blocks are quicker to make, and good for clusters but not for channels."""
    route = Route(config, seed)
    return _moving_blocks(route, ray_phases) if config.is_consistent else _redrawn_blocks(route)


def _redrawn_blocks(route: Route) -> Iterator[Block]:
    for index, first in enumerate(range(0, route.config.count, STEPS_PER_BLOCK)):
        snapshots = np.arange(first, min(first + STEPS_PER_BLOCK, route.config.count))
        large_scale = route.large_scale(route.geometry(snapshots * route.spacing_m))
        draws = IndependentDraws(random_stream(route.seed, index), len(snapshots))
        yield route.block(snapshots, with_exact_spreads(draw_clusters(large_scale, draws)))


def _moving_blocks(route: Route, ray_phases: bool) -> Iterator[Block]:
    steps_per_snapshot = int(route.spacing_m // LONGEST_STEP_M) + 1
    origin = route.geometry(np.zeros(1))
    drop = with_exact_spreads(draw_clusters(route.large_scale(origin), route.fields(origin)))
    signs = route.fields(origin).of_clusters(drop.identity)
    coin = signs.normal("mirror", route.table.mirror_distance_m, route.table.clusters)
    mirror, direct = np.where((coin > 0) | drop.is_direct, 1.0, -1.0)[:, 0], drop.is_direct[:, 0]
    length_m, angles_rad = drop.length_m, drop.angles_rad
    turns: Reals = np.zeros(drop.ray_draws.shape[1:])
    lifetime_m = route.config.cluster_lifetime_m
    lives = Lives(route.seed, direct, lifetime_m, route.length_m) if lifetime_m else None
    end = (route.config.count - 1) * steps_per_snapshot + 1
    for first in range(0, end, STEPS_PER_BLOCK):
        steps = np.arange(first, min(first + STEPS_PER_BLOCK, end) + 1)  # the last starts the next block
        geometry = route.geometry(travelled_m := steps / steps_per_snapshot * route.spacing_m)
        steps_m = np.diff(geometry.position_m)
        length_m, angles_rad = move_clusters(
            length_m[:, -1].copy(), angles_rad[..., -1].copy(), mirror, steps_m
        )
        generation = lives.generations(travelled_m) if lives else None
        if generation is not None:
            for place, step in np.argwhere(np.diff(generation)).tolist():
                born = _newborn(
                    route, drop, geometry.take(np.array([step + 1])), place, generation[place, step + 1]
                )
                own, later = slice(place, place + 1), slice(step + 1, None)
                moves = move_clusters(*born, mirror[own], np.ascontiguousarray(steps_m[:, later]))
                length_m[own, later], angles_rad[:, own, later] = moves
            length_m = np.maximum(length_m, geometry.distance_m)  # delays count from the direct path's
        # The direct path is known exactly, so it need not gather the steps' error.
        length_m[direct], angles_rad[:, direct] = geometry.distance_m, geometry.direct_angles_rad[:, None]
        moved = replace(
            drop.take(np.zeros(len(steps), int)),
            length_m=length_m,
            angles_rad=angles_rad,
            generation=generation,
        )
        if ray_phases:
            turns = _accumulate_turns(moved, turns[..., -1:], steps_m / route.config.wavelength_m)
            moved = replace(moved, ray_turns=turns)
        kept = np.flatnonzero(steps[:-1] % steps_per_snapshot == 0)
        if len(kept):
            visibility = lives.visibility(travelled_m[kept]) if lives else 1.0
            clusters = _with_local_powers(route, moved.take(kept), geometry.take(kept), visibility)
            yield route.block(steps[kept] // steps_per_snapshot, clusters)


def _newborn(
    route: Route, drop: Clusters, geometry: Geometry, place: int, generation: int
) -> tuple[Reals, Reals]:
    """The length, (1,), and angles, (angle, 1), of a scattered cluster of a new drop like `drop`."""
    stream = random_stream(route.seed, place, int(generation))
    large_scale = replace(drop.large_scale, geometry=geometry)
    clusters = with_exact_spreads(draw_clusters(large_scale, IndependentDraws(stream, 1)))
    chosen = stream.choice(
        np.flatnonzero(~clusters.is_direct & ((clusters.power > 0) | (clusters.power[1] == 0)))
    )
    return clusters.length_m[chosen].copy(), clusters.angles_rad[:, chosen].copy()


def _accumulate_turns(clusters: Clusters, start: Reals, steps_wavelengths: Reals) -> Reals:
    """Each ray's phase at each position: a step adds its part along the ray's direction of arrival."""
    directions = unit_vectors(ray_angles(clusters, AOA), ray_angles(clusters, ZOA))[..., :-1]
    gained = np.einsum("xrcs,xs->rcs", directions, steps_wavelengths.astype(np.float32))
    turns: Reals = np.cumsum(np.concatenate([start, gained], axis=-1), axis=-1)
    return turns - np.rint(turns)


def _with_local_powers(
    route: Route, clusters: Clusters, geometry: Geometry, visibility: Reals | float
) -> Clusters:
    """Moved clusters with the loss, K factor and powers of their place. The drop's spreads stay in force."""
    drop, local, table = clusters.large_scale, route.large_scale(geometry), route.table
    delay_s = clusters.length_m / SPEED_OF_LIGHT_MPS
    if table.state == "LOS":
        delay_s = delay_s * los_delay_correction(drop.k_db)
    fields = route.fields(geometry).of_clusters(clusters.identity)
    shadowing = fields.normal("shadowing", table.cluster_distance_m, table.clusters)
    # A place whose first cluster was too weak to keep holds later ones all the same.
    kept = clusters.power > 0 if clusters.generation is None else np.asarray(visibility) > 0
    power = np.maximum(cluster_powers(drop, np.where(kept, delay_s, np.inf), shadowing), 1e-30 * kept)
    if clusters.generation is not None:
        power *= visibility / np.sum(power * visibility, axis=0)
    large_scale = replace(
        drop,
        geometry=geometry,
        path_loss_db=local.path_loss_db,
        shadowing_db=local.shadowing_db,
        k_db=local.k_db,
    )
    return replace(clusters, large_scale=large_scale, power=power * clusters.power.sum(axis=0))
