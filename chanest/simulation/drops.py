"""Terminals dropped at random in the base station's sector."""

import numpy as np

from chanest.simulation.clusters import Block, draw_clusters
from chanest.simulation.config import SimulationConfig
from chanest.simulation.draws import Draws, IndependentDraws, SpatialDraws, random_stream
from chanest.simulation.exact_spreads import with_exact_spreads
from chanest.simulation.large_scale import by_state, draw_large_scale
from chanest.simulation.links import Geometry, horizontal_vectors
from chanest.simulation.propagation import draw_indoor, draw_links
from chanest.types import Array, Reals

DROPS_PER_BLOCK = 1024
"""Each block has a random stream of its own and is always drawn whole. Changing this changes every result."""
FLOOR_HEIGHT_M = 3


def drop_blocks(config: SimulationConfig) -> int:
    return -(-config.count // (DROPS_PER_BLOCK * config.snapshots_per_drop))


def drop_block(config: SimulationConfig, seed: int, index: int) -> Block:
    stream = random_stream(seed, index)
    area, across, heading, facing = stream.random((4, DROPS_PER_BLOCK))
    distance_m = np.sqrt(
        config.min_distance_m**2 + area * (config.max_distance_m**2 - config.min_distance_m**2)
    )
    azimuth_rad = np.radians(config.bs_bearing_deg + (across - 0.5) * config.sector_deg)
    ground_m = distance_m * horizontal_vectors(azimuth_rad)[:2]
    draws: Draws = (
        SpatialDraws(seed, ground_m) if config.is_consistent else IndependentDraws(stream, DROPS_PER_BLOCK)
    )
    indoor = draw_indoor(config, draws)
    floor, height_m = np.zeros(DROPS_PER_BLOCK, int), np.full(DROPS_PER_BLOCK, config.ut_height_m)
    if config.indoor_floors and config.scenario in ("UMa", "UMi"):
        floor = draw_floors(stream, DROPS_PER_BLOCK) * indoor
        height_m = np.where(indoor, 1.5 + FLOOR_HEIGHT_M * floor, height_m)
    links = draw_links(config, Geometry(np.vstack([ground_m, height_m]), config.bs_height_m), indoor, draws)
    groups = []
    for table, members in by_state(config, links):
        own_draws = draws.of_links(members, table.state, floor[members])
        large_scale = draw_large_scale(config, table, links.take(members), own_draws)
        groups.append((members, with_exact_spreads(draw_clusters(large_scale, own_draws))))
    snapshots = DROPS_PER_BLOCK * config.snapshots_per_drop
    return Block(
        first_snapshot=index * snapshots,
        snapshots=min(snapshots, config.count - index * snapshots),
        groups=groups,
        velocity_mps=_speeds_mps(config, seed, index) * horizontal_vectors(2 * np.pi * heading),
        ut_bearing_rad=2 * np.pi * facing if config.random_ut_bearing else None,
    )


def draw_floors(stream: np.random.Generator, terminals: int) -> Array:
    """Floors, counted from 0, of buildings that have 4 to 8."""
    return stream.integers(stream.integers(4, 9, terminals))


def _speeds_mps(config: SimulationConfig, seed: int, index: int) -> Reals:
    """Each drop's speed, (drop,). Speeds have their own random stream, so they do not change the drops."""
    fastest_mps = config.max_speed_mps or config.speed_mps
    return random_stream(seed, index, 0).uniform(config.speed_mps, fastest_mps, DROPS_PER_BLOCK)
