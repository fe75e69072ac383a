"""How large a simulation's outputs are, and how many snapshots to work on at a time."""

import math

from chanest.limits import Limits
from chanest.paths import FIELDS
from chanest.simulation.config import Radio, SimulationConfig

PIECE_BYTES = 16 * 2**20
MOST_AUTOMATIC_TAPS = 4096
_MOST_SNAPSHOTS = 1024
_MOST_CLUSTERS, _MOST_TAPS = 20, 25
_COMPLEX_BYTES = 8


def require_channels_within(limits: Limits, radio: Radio, count: int) -> None:
    limits.require("max_antennas", radio.layout.antennas, "The number of antennas")
    limits.require("max_subcarriers", radio.subcarriers, "The number of subcarriers")
    what = f"The size in bytes of {count:,} channels of {' × '.join(map(str, radio.channel_shape))} entries"
    limits.require("max_decoded_bytes", count * math.prod(radio.channel_shape) * _COMPLEX_BYTES, what)


def require_within(limits: Limits, config: SimulationConfig) -> None:
    """Refuse a simulation whose datasets could be larger than `limits` allow."""
    require_channels_within(limits, config, config.count)
    taps = config.response_taps or MOST_AUTOMATIC_TAPS
    what = (
        f"The size in bytes of {config.count:,} × {config.response_antennas} responses of up to {taps:,} taps"
    )
    limits.require("max_decoded_bytes", config.count * config.response_antennas * taps * _COMPLEX_BYTES, what)
    what = (
        f"The size in bytes of {config.count:,} snapshots with paths_per_cluster {config.paths_per_cluster}"
    )
    limits.require("max_decoded_bytes", config.count * _path_bytes(config), what)


def snapshots_per_piece(radio: Radio, taps: int, further_bytes: int = 0) -> int:
    """The largest power of two whose channels, made from `taps` taps each, fit in about `PIECE_BYTES`."""
    size = _COMPLEX_BYTES * (
        math.prod(radio.channel_shape) + taps * (radio.layout.antennas + radio.subcarriers)
    )
    return min(_MOST_SNAPSHOTS, 1 << (max(PIECE_BYTES // (size + further_bytes), 1).bit_length() - 1))


def simulated_snapshots_per_piece(config: SimulationConfig, response_taps: int) -> int:
    taps = _MOST_TAPS if config.subcarriers > 1 or response_taps else 1
    response_bytes = response_taps * (config.response_antennas * _COMPLEX_BYTES + taps * 4)
    return snapshots_per_piece(config, taps, response_bytes + _path_bytes(config))


def _path_bytes(config: SimulationConfig) -> int:
    return (_MOST_CLUSTERS * config.paths_per_cluster + bool(config.paths_per_cluster)) * len(FIELDS) * 8
