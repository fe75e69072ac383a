"""Channels for any array and band from a user's own paths, measured or ray-traced.

    h = Σ √power · element fields · exp(j phase + j 2π direction · position / λ − j 2π offset · delay)

The arrays, their antenna order, the sum and the Doppler phases over symbols are those of the simulator.
"""

from collections.abc import Generator

import numpy as np

from chanest.errors import InvalidInputError
from chanest.paths import PathSet, has_field, is_path
from chanest.simulation.antennas import panels
from chanest.simulation.coefficients import frequency_response, subcarrier_offsets_hz
from chanest.simulation.draws import LEVELS
from chanest.simulation.kernel import LANES, sum_rays
from chanest.simulation.links import horizontal_vectors
from chanest.simulation.path_config import FIRST_PATH_WITHIN_DB, PathChannelConfig, reading
from chanest.simulation.path_list import doppler_hz
from chanest.simulation.pattern_channels import pattern_channels
from chanest.simulation.pipeline import pipeline
from chanest.simulation.rays import SPECULAR_PHASES, Rays
from chanest.simulation.sizes import snapshots_per_piece
from chanest.simulation.slots import slot_channels
from chanest.simulation.tables import SPEED_OF_LIGHT_MPS
from chanest.types import Array, Channels, Reals

__all__ = ["PathChannelConfig", "PathChannels", "channels_from_paths"]

_PATHS_AT_ONCE = 32
_RAYS_PER_PIECE = 2**21
_FAINTEST_DB = -300
"""Paths further than this below the strongest add nothing, and would only slow the arithmetic."""
_KEPT_GAIN_DB = (-600, 600)
_PILOT_SNAPSHOTS = 2048
_NOTABLE_SHARE_BEHIND, _NOTABLE_SHARE_UNHEARD = 0.25, 0.01
_MOTION_PLACE = np.array([[2**28 - 1]])
"""An index that no path has, so its random numbers are free for a channel's heading and speed."""


class PathChannels:
    """The channels of a path set: `draws_per_snapshot` for each snapshot that has a path, in rising order."""

    def __init__(self, paths: PathSet, config: PathChannelConfig, seed: int = 0) -> None:
        self._paths, self.config, self._seed = paths, config, seed
        self.reading = reading(config, paths.dtype.names or ())
        rows = np.flatnonzero(is_path(paths))
        if len(rows) == 0:
            raise InvalidInputError("The path set holds only padding, and no path.")
        snapshots = paths["snapshot"][rows]
        order = np.argsort(snapshots, kind="stable")
        self._rows = rows[order]
        self.snapshots, self._starts, self._counts = np.unique(snapshots[order], True, False, True)
        power_db = paths["power_db"][self._rows]
        self._strongest_db = np.maximum.reduceat(power_db, self._starts)
        below_db = power_db - np.repeat(self._strongest_db, self._counts)
        self._total_db = self._strongest_db + 10 * np.log10(
            np.add.reduceat(10 ** (below_db / 10), self._starts)
        )
        heard_s = np.where(below_db >= -FIRST_PATH_WITHIN_DB, paths["delay_s"][self._rows], np.inf)
        self._origin_s = np.minimum.reduceat(heard_s, self._starts) * (config.delays == "relative")
        shares = 10 ** ((power_db - np.repeat(self._total_db, self._counts)) / 10)
        if config.bs_element == "sector":
            self._note_facing(shares, paths[self.reading.angle_fields[0]][self._rows])
        self._note_coverage(shares)
        if config.path_gain == "keep" and not _KEPT_GAIN_DB[0] < self._total_db.max() < _KEPT_GAIN_DB[1]:
            raise InvalidInputError(
                f"The strongest snapshot has {self._total_db.max():.0f} dB, which single precision cannot "
                "hold. Check the unit of power, or remove the path gain."
            )

    def _note_facing(self, power: Reals, azimuth_rad: Reals) -> None:
        behind = np.cos(azimuth_rad - np.radians(self.config.bs_bearing_deg)) < 0
        if (share := np.average(behind, weights=power)) > _NOTABLE_SHARE_BEHIND:
            centre_deg = np.angle(power @ np.exp(1j * azimuth_rad), deg=True)
            self.reading.notes.append(
                f"{share:.0%} of the power lies behind the sector elements. The paths centre on an "
                f"azimuth of {centre_deg:.0f}°: check bs_bearing_deg."
            )

    def _note_coverage(self, shares: Reals) -> None:
        fields = self.reading.angle_fields
        for end, names in (("bs", fields[:2]), ("ut", fields[2:])):
            if pattern := getattr(self.config, f"{end}_pattern"):
                angles_rad = np.column_stack([_column(self._paths, name)[self._rows] for name in names])
                angles_rad[:, 0] -= np.radians(getattr(self.config, f"{end}_bearing_deg"))
                if (
                    share := np.average(~pattern.covers(angles_rad), weights=shares)
                ) > _NOTABLE_SHARE_UNHEARD:
                    self.reading.notes.append(
                        f"{share:.0%} of the power comes from directions that {end}_pattern does not cover, "
                        f"and is left out. Check {end}_bearing_deg."
                    )

    def __len__(self) -> int:
        return len(self.snapshots) * self.config.draws_per_snapshot

    @property
    def _quick_count(self) -> int:
        """How many channels take only a moment, so that work on many paths can still be cancelled."""
        return max(LANES, _RAYS_PER_PIECE // int(self._counts.max()))

    def pieces(
        self, part: range | None = None, *, threads: int | None = None, piece_snapshots: int | None = None
    ) -> Generator[Channels, None, None]:
        """(channel, antenna[[, symbol], subcarrier]), complex64, a bounded number at a time.

        `part` picks consecutive channels, which keep the scale that they have in the whole.
        """
        config, wanted = self.config, range(len(self)) if part is None else part
        has_taps = config.subcarriers > 1 or config.bs_pattern or config.ut_pattern
        fitting = snapshots_per_piece(config, _PATHS_AT_ONCE, _PATHS_AT_ONCE if has_taps else 1)
        size = piece_snapshots or min(fitting, max(self._quick_count // config.symbols, 1))
        if config.path_gain == "keep":
            gains = 10 ** (self._total_db / 20)
        else:
            gains = np.full(
                len(self.snapshots), self._unit_power_scale() if config.path_gain == "normalize" else 1
            )

        def piece(start: int) -> Channels:
            numbers = np.arange(start, min(start + size, wanted.stop))
            channels = self._channels(config, numbers)
            channels *= gains[numbers // config.draws_per_snapshot].astype(np.float32)[:, None, None, None]
            return channels.reshape(-1, *config.channel_shape)

        with pipeline(threads) as workers:
            yield from workers.map(piece, wanted[::size])

    def _unit_power_scale(self) -> float:
        """The factor that gives unit mean power, measured at the carrier on a sample of the channels."""
        numbers = np.unique(
            np.linspace(0, len(self) - 1, min(_PILOT_SNAPSHOTS, self._quick_count)).astype(int)
        )
        channels = self._channels(self.config.model_copy(update={"subcarriers": 1, "symbols": 1}), numbers)
        power = float(np.mean(np.abs(channels) ** 2, dtype=float))
        if power < 1e-12:
            raise InvalidInputError(
                "The antennas receive nothing from these paths. If their polarisations are at right angles, "
                "give xpr_db.",
                fields=["xpr_db"],
            )
        return float(power**-0.5)

    def _channels(self, config: PathChannelConfig, numbers: Array) -> Channels:
        """(channel, antenna, symbol, subcarrier) for paths of unit total power."""
        shape = len(numbers), config.layout.antennas, config.symbols, config.subcarriers
        channels = np.zeros(shape, np.complex64)
        counts = self._counts[numbers // config.draws_per_snapshot]
        for first in range(0, counts.max(), _PATHS_AT_ONCE):
            # Paths come in whole batches, so that no sum depends on which snapshots share a piece.
            busy = np.flatnonzero(counts > first)
            places = np.arange(first, min(first + _PATHS_AT_ONCE, self._counts.max()))
            rays = self._rays(numbers[busy], places[:, None])
            shifts_hz = self._doppler_hz(numbers[busy], places[:, None], rays) if config.symbols > 1 else None
            if config.bs_pattern or config.ut_pattern:
                part = pattern_channels(config, (config.bs_pattern, config.ut_pattern), rays, shifts_hz)
            elif shifts_hz is not None:
                part = slot_channels(config, rays, shifts_hz)
            else:
                part = sum_rays(rays, *panels(config), rays.tap * (config.subcarriers > 1))
                if config.subcarriers > 1:
                    part = frequency_response(part, rays.delay_s, subcarrier_offsets_hz(config))
            channels[busy if len(busy) < len(numbers) else slice(None)] += part.reshape(-1, *shape[1:])
        return channels

    def _paths_at(self, numbers: Array, places: Array) -> PathSet:
        """(path, channel). A snapshot that has too few paths repeats its last."""
        snapshot = numbers // self.config.draws_per_snapshot
        rows = self._rows[self._starts[snapshot] + np.minimum(places, self._counts[snapshot] - 1)]
        paths: PathSet = self._paths[rows]
        return paths

    def _doppler_hz(self, numbers: Array, places: Array, rays: Rays) -> Reals:
        """(path, channel): the terminal's velocity along each path, in wavelengths per second."""
        config = self.config
        if config.velocity_mps is not None:
            velocity_mps = np.array([*config.velocity_mps, 0.0])[:3, None]
        elif config.speed_mps is not None:
            heading, share = _random_levels(self._seed, numbers, _MOTION_PLACE)[:2, 0] / LEVELS
            speed_mps = np.interp(share, [0, 1], [config.speed_mps, config.max_speed_mps or config.speed_mps])
            velocity_mps = speed_mps * horizontal_vectors(2 * np.pi * heading)
        else:
            return _column(self._paths_at(numbers, places), "doppler_hz")
        assert config.carrier_hz is not None
        return doppler_hz(rays.angles_rad, velocity_mps * config.carrier_hz / SPEED_OF_LIGHT_MPS)

    def _rays(self, numbers: Array, places: Array) -> Rays:
        """The paths at `places`, (path, 1), of the snapshots behind the channels `numbers`."""
        config, snapshot = self.config, numbers // self.config.draws_per_snapshot
        counts, paths = self._counts[snapshot], self._paths_at(numbers, places)
        angles_rad = np.stack([_column(paths, name) for name in self.reading.angle_fields])
        angles_rad[1::2] = np.pi / 2 - angles_rad[1::2]
        share_db = paths["power_db"] - self._total_db[snapshot]
        amplitude = np.where((places < counts) & (share_db > _FAINTEST_DB), 10 ** (share_db / 20), 0)
        levels = _random_levels(self._seed, numbers, places)
        turns = (
            levels[0] / LEVELS if self.reading.random_phases else _column(paths, "phase_rad") / (2 * np.pi)
        )
        if config.add_delay_phase and config.carrier_hz:
            turns = turns - config.carrier_hz * paths["delay_s"]
        levels[0] = 0
        if config.xpr_db is None:
            levels[:] = SPECULAR_PHASES[:, None, None]
        return Rays(
            angles_rad=angles_rad.astype(np.float32),
            amplitude=amplitude.astype(np.float32),
            cross=np.full(
                paths.shape, 0 if config.xpr_db is None else 10 ** (-config.xpr_db / 20), np.float32
            ),
            phases=levels,
            turns=(turns - np.rint(turns)).astype(np.float32),
            tap=np.arange(len(places)),
            delay_s=paths["delay_s"] - self._origin_s[snapshot],
        )


def channels_from_paths(paths: PathSet, config: PathChannelConfig, seed: int = 0) -> Channels:
    """Turn a path set into channels, (channel, antenna[[, symbol], subcarrier]), all in one array.

    `config` has the fields of the path-channels job in docs/fields.md. Each snapshot that has a path gives
    `config.draws_per_snapshot` channels.
    """
    source, done = PathChannels(paths, config, seed), 0
    channels = np.empty((len(source), *config.channel_shape), np.complex64)
    for piece in source.pieces():
        channels[done : done + len(piece)] = piece
        done += len(piece)
    return channels


def _column(paths: PathSet, name: str) -> Reals:
    """A column of the paths, with zero where the column or one of its cells is missing."""
    return np.nan_to_num(paths[name]) if has_field(paths, name) else np.zeros(paths.shape)


def _random_levels(seed: int, numbers: Array, places: Array) -> Array:
    """(4, path, channel): uniform below `LEVELS`, and a function of the seed, channel and path alone."""
    # SplitMix64 is a counter-based generator: any of its outputs can be had without the ones before.
    key = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    word = key + ((numbers.astype(np.uint64) << 28) + places.astype(np.uint64)) * 0x9E3779B97F4A7C15
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9
    word = (word ^ (word >> 27)) * 0x94D049BB133111EB
    word ^= word >> 31
    return np.stack([(word >> shift).astype(np.uint16) for shift in (0, 16, 32, 48)])
