"""`chanest.simulate`: what the simulate job makes, in memory and without a server."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.paths.inputs import PathsLike, as_path_set
from chanest.geometry import Geometry
from chanest.paths import PathSet
from chanest.simulation import simulator
from chanest.simulation.presets import DEFAULT_PRESET, PRESETS
from chanest.simulation.route_study import study_route
from chanest.simulation.tally import Tally
from chanest.types import Channels


@dataclass(frozen=True, eq=False)
class Simulation:
    """The datasets and the result of one simulation.

    Attributes:
        channels: complex64, (sample, antenna[[, symbol], subcarrier]).
        paths: One record for each path, with angles in radians. None unless `paths_per_cluster` is above 0.
        responses: Impulse responses, (snapshot, tap) for one antenna or (snapshot, antenna, tap). None unless
            `response_antennas` is above 0.
        geometry: The array, the carrier and the spacings. `to_fields()` gives them as an upload's fields.
        seed: The seed that was used. Passing it to `chanest.simulate` gives the same data again.
        mean_power: The mean power per complex entry of `channels`.
        snapshots_by_state: How many snapshots are in line of sight (LOS), out of it (NLOS) and indoors (O2I).
        warnings: Sentences on settings that make the data less true to the model.
        standard_deviations: For a route, how much the snapshots' mean delay, AoD and EoD vary along it. There
            is a row with spatial consistency, one without, and one for each path set of `compare_with`.
    """

    channels: Channels = field(repr=False)
    paths: PathSet | None = field(repr=False)
    responses: Channels | None = field(repr=False)
    geometry: Geometry
    seed: int
    mean_power: float
    snapshots_by_state: dict[str, int]
    warnings: list[str]
    standard_deviations: list[dict[str, Any]]


def simulate(
    preset: str = DEFAULT_PRESET,
    *,
    seed: int | None = None,
    compare_with: Mapping[str, PathsLike] | None = None,
    **fields: object,
) -> Simulation:
    """Simulate channels with the IMT-2020 model (ITU-R M.2412, 3GPP TR 38.901).

    For more than fits in memory, `chanest.simulation.simulator.simulate(config, seed)` yields pieces, with a
    config such as `chanest.simulation.presets.PRESETS["uma-pedestrian"].replace(count=500)`. For your own
    paths, `chanest.simulation.from_paths.channels_from_paths` takes what `chanest.formats.paths.read_paths`
    gives, and a `PathChannelConfig` with the path-channels job's fields. There a pattern is a mapping or a
    file, as in `chanest.extract_paths`.

    Args:
        preset: The set-up to start from. docs/fields.md lists the presets.
        seed: The same seed gives the same data, here and in a job. Left out, a new one is drawn, so that a
            test set never repeats its training set.
        compare_with: Other path sets, as a dict from names to what `chanest.track` takes. They are added to a
            route's `standard_deviations`.
        **fields: The fields that differ from the preset, such as `count`, `bs_rows` or `subcarriers`. They
            are those of the simulate job in docs/fields.md.

    Returns:
        A `Simulation`, whose `channels` are (sample, antenna), or (sample, antenna, subcarrier) with several
        subcarriers, or (sample, antenna, symbol, subcarrier) with several symbols. Antennas are listed row by
        row from the top, one panel after another.

    Raises:
        InvalidInputError: A field is unknown, or outside the model's range.

    Example:
        >>> site = chanest.simulate("umi-4x16", count=100, subcarriers=12, seed=1)
        >>> site.channels.shape
        (100, 64, 12)
        >>> str(site.geometry.layout), site.geometry.subcarrier_spacing_hz
        ('4x16', 180000.0)
        >>> chanest.simulate("sionna-bench", count=2, max_speed_mps=30).channels.shape
        (2, 16, 14, 624)
    """
    if str(preset).lower() not in PRESETS:
        raise InvalidInputError(f"No preset is named {preset!r}. Choose from {', '.join(PRESETS)}.")
    config = PRESETS[preset.lower()].replace(**fields)
    if seed is not None and not (isinstance(seed, Integral | int) and 0 <= int(seed) < 2**63):
        raise InvalidInputError(
            f"seed must be a whole number from 0 to 2⁶³ − 1, not {seed!r}.", fields=["seed"]
        )
    seed = secrets.randbits(32) if seed is None else int(seed)
    if not isinstance(compare_with, Mapping | None):
        raise InvalidInputError(
            'compare_with gives each path set a name: {"measured": "route.csv"}.', fields=["compare_with"]
        )
    others = {name: as_path_set(paths) for name, paths in (compare_with or {}).items()}
    config.check_comparison(len(others))

    channels, tally = np.empty((config.count, *config.channel_shape), np.complex64), Tally(config)
    paths, responses = [], []
    for piece in simulator.simulate(config, seed):
        channels[tally.snapshots : tally.snapshots + len(piece.channels)] = piece.channels
        if piece.paths is not None:
            paths.append(piece.paths)
        if piece.responses is not None:
            responses.append(piece.responses)
        tally.add(piece)
    return Simulation(
        channels=channels,
        paths=np.concatenate(paths) if paths else None,
        responses=np.concatenate(responses) if responses else None,
        geometry=config.geometry,
        seed=seed,
        mean_power=tally.mean_power,
        snapshots_by_state=dict(tally.states),
        warnings=tally.warnings,
        standard_deviations=study_route(config, seed, others).deviations if config.is_route else [],
    )
