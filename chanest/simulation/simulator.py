"""Running a simulation: in pieces of bounded size, or all at once.

    from chanest.simulation.presets import PRESETS
    from chanest.simulation.simulator import simulate_channels

    channels = simulate_channels(PRESETS["umi-4x16"].replace(count=50_000), seed=1)

The result depends on the settings and the seed, but not on the size of the pieces or the number of threads.
"""

import math
from collections.abc import Generator
from functools import partial

import numpy as np

from chanest.simulation.config import SimulationConfig
from chanest.simulation.drops import DROPS_PER_BLOCK, drop_block, drop_blocks
from chanest.simulation.pieces import Piece, make_piece
from chanest.simulation.pipeline import pipeline
from chanest.simulation.routes import route_blocks
from chanest.simulation.sizes import MOST_AUTOMATIC_TAPS, simulated_snapshots_per_piece
from chanest.simulation.tables import SPEED_OF_LIGHT_MPS
from chanest.types import Channels, Progress, ignore_progress

_RESPONSE_POWER_SHARE = 0.99
_TAP_MULTIPLE = 32


def simulate(
    config: SimulationConfig, seed: int = 0, *, threads: int | None = None, piece_snapshots: int | None = None
) -> Generator[Piece, None, None]:
    """The simulation's pieces in order. Memory does not grow with `config.count`."""
    scale = _unit_power_scale(config, seed, threads) if config.path_gain == "normalize" else 1.0
    taps = (config.response_taps or _taps_needed(config, seed)) if config.response_antennas else 0
    size = piece_snapshots or simulated_snapshots_per_piece(config, taps)
    with pipeline(threads) as workers:
        if config.is_route:
            blocks = route_blocks(config, seed)
        else:
            blocks = workers.map(partial(drop_block, config, seed), range(drop_blocks(config)))
        spans = (
            (block, np.arange(start, min(start + size, block.snapshots)))
            for block in blocks
            for start in range(0, block.snapshots, size)
        )
        yield from workers.map(lambda span: make_piece(config, scale, taps, *span), spans)


def simulate_channels(
    config: SimulationConfig,
    seed: int = 0,
    *,
    threads: int | None = None,
    progress: Progress = ignore_progress,
) -> Channels:
    """All the channels in one array, (snapshot, antenna[[, symbol], subcarrier])."""
    channels, done = np.empty((config.count, *config.channel_shape), np.complex64), 0
    for piece in simulate(config.replace(paths_per_cluster=0, response_antennas=0), seed, threads=threads):
        channels[done : done + len(piece.channels)] = piece.channels
        done += len(piece.channels)
        progress(done / config.count)
    return channels


def _pilot(config: SimulationConfig, seed: int) -> tuple[SimulationConfig, int]:
    """The settings and seed of a short run with the same statistics.

    For independent drops it is the same run whatever the seed.
    """
    one_site = config.is_route or config.is_consistent
    pilot = config.replace(count=(1 if one_site else 8) * DROPS_PER_BLOCK, snapshots_per_drop=1)
    return pilot, seed if one_site else 0


def _unit_power_scale(config: SimulationConfig, seed: int, threads: int | None) -> float:
    """The factor that gives the channels a mean power of 1, to within a few percent."""
    pilot, seed = _pilot(config, seed)
    # An element's mean power does not depend on its place, so a part of a large array will do.
    few = {
        "bs_rows": min(config.bs_rows, 4),
        "bs_columns": min(config.bs_columns, 16),
        "ut_rows": 1,
        "ut_columns": 1,
    }
    pilot = pilot.replace(**few, subcarriers=1, symbols=1, path_gain="remove", response_antennas=0)
    power = np.mean(np.abs(simulate_channels(pilot, seed, threads=threads)) ** 2, dtype=float)
    return 1 / math.sqrt(power)


def _taps_needed(config: SimulationConfig, seed: int) -> int:
    pilot, seed = _pilot(config, seed)
    blocks = route_blocks(pilot, seed, ray_phases=False) if pilot.is_route else [drop_block(pilot, seed, 0)]
    delays_s, powers = [], []
    for _, clusters in (group for block in blocks for group in block.groups):
        origin_s = clusters.first_delay_s if config.delays == "relative" else 0
        delays_s.append((clusters.length_m / SPEED_OF_LIGHT_MPS - origin_s).ravel())
        powers.append(clusters.power.ravel())
    last_s = np.quantile(
        np.concatenate(delays_s), _RESPONSE_POWER_SHARE, weights=np.concatenate(powers), method="inverted_cdf"
    )
    return min(
        _TAP_MULTIPLE * math.ceil(last_s * config.tap_rate_hz / _TAP_MULTIPLE + 0.5), MOST_AUTOMATIC_TAPS
    )
