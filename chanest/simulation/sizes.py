"""How large a simulation's outputs are, and how many snapshots to work on at a time."""

import math

from chanest.errors import LimitExceededError, concerning
from chanest.limits import Limits
from chanest.paths import FIELDS
from chanest.simulation.config import Radio, SimulationConfig

PIECE_BYTES = 16 * 2**20
MOST_AUTOMATIC_TAPS = 4096
MOST_SLOT_ENTRIES = 2**24
"""A piece holds at least one whole slot. This is 128 MiB: room for 256 antennas × 14 × 4,096 subcarriers."""
SYMBOLS_AT_ONCE = 64
_MOST_SNAPSHOTS = 1024
_MOST_CLUSTERS = 20  # of any scenario
_COMPLEX_BYTES, _RAY_BYTES = 8, 64


def require_channels_within(limits: Limits, radio: Radio, count: int) -> None:
    with concerning("bs_columns"):
        limits.require("max_antennas", radio.layout.antennas, "The number of antennas")
    with concerning("subcarriers"):
        limits.require("max_subcarriers", radio.subcarriers, "The number of subcarriers")
    with concerning("symbols"):
        limits.require("max_symbols", radio.symbols, "The number of symbols")
    entries, shape = math.prod(radio.channel_shape), " × ".join(map(str, radio.channel_shape))
    if radio.symbols > 1 and entries > MOST_SLOT_ENTRIES:
        raise LimitExceededError(
            f"A slot of {shape} has {entries:,} entries, over the limit of {MOST_SLOT_ENTRIES:,}. "
            "Use fewer antennas, symbols or subcarriers.",
            fields=["bs_columns", "symbols", "subcarriers"],
        )
    what = f"The size in bytes of {count:,} channels of {shape} entries"
    with concerning("count"):
        limits.require("max_decoded_bytes", count * entries * _COMPLEX_BYTES, what)


def require_within(limits: Limits, config: SimulationConfig) -> None:
    """Refuse a simulation whose datasets could be larger than `limits` allow."""
    require_channels_within(limits, config, config.count)
    with concerning("count"):
        _require_route_within(limits, config)


def _require_route_within(limits: Limits, config: SimulationConfig) -> None:
    """The impulse responses and the paths that a simulation may store beside its channels."""
    taps = config.response_taps or MOST_AUTOMATIC_TAPS
    what = (
        f"The size in bytes of {config.count:,} × {config.response_antennas} responses of up to {taps:,} taps"
    )
    limits.require("max_decoded_bytes", config.count * config.response_antennas * taps * _COMPLEX_BYTES, what)
    what = (
        f"The size in bytes of {config.count:,} snapshots with paths_per_cluster {config.paths_per_cluster}"
    )
    limits.require("max_decoded_bytes", config.count * _path_bytes(config), what)


def snapshots_per_piece(radio: Radio, rays: int, taps: int, further_bytes: int = 0) -> int:
    """The largest power of two whose channels, each of so many rays and taps, fit in about `PIECE_BYTES`."""
    symbols = min(radio.symbols, SYMBOLS_AT_ONCE)
    size = _COMPLEX_BYTES * (
        math.prod(radio.channel_shape) + taps * (symbols * radio.layout.antennas + radio.subcarriers)
    )
    size += (symbols - 1) * rays * _RAY_BYTES  # each further symbol takes a copy of the rays
    return min(_MOST_SNAPSHOTS, 1 << (max(PIECE_BYTES // (size + further_bytes), 1).bit_length() - 1))


def simulated_snapshots_per_piece(config: SimulationConfig, response_taps: int) -> int:
    taps = _most_clusters(config) + 5 if config.subcarriers > 1 or response_taps else 1
    response_bytes = response_taps * (config.response_antennas * _COMPLEX_BYTES + taps * 4)
    return snapshots_per_piece(
        config, 20 * _most_clusters(config) + 1, taps, response_bytes + _path_bytes(config)
    )


def _most_clusters(config: SimulationConfig) -> int:
    return (config.parameters and config.parameters.cluster_count) or _MOST_CLUSTERS


def _path_bytes(config: SimulationConfig) -> int:
    return (
        (_most_clusters(config) * config.paths_per_cluster + bool(config.paths_per_cluster)) * len(FIELDS) * 8
    )
