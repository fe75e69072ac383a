import numpy as np
import pytest
from numpy.lib.recfunctions import drop_fields

from chanest.errors import InvalidInputError
from chanest.paths import path_set
from chanest.simulation.from_paths import PathChannelConfig, PathChannels, channels_from_paths
from tests.chanest.simulation.naive import ray_coefficients, relative_error

COUNTS = {7: 3, -2: 70, 40: 1, 11: 33}


@pytest.fixture
def paths():
    rng = np.random.default_rng(0)
    snapshot = rng.permutation(np.repeat(list(COUNTS), list(COUNTS.values())))
    azimuths, elevations = (
        rng.uniform(-np.pi, np.pi, (3, len(snapshot))),
        rng.uniform(-1.5, 1.5, (2, len(snapshot))),
    )
    return path_set(
        snapshot=snapshot,
        delay_s=rng.uniform(1e-6, 2e-6, len(snapshot)),
        power_db=rng.uniform(-110, -90, len(snapshot)),
        aod_rad=azimuths[0],
        aoa_rad=azimuths[1],
        phase_rad=azimuths[2],
        eod_rad=elevations[0],
        eoa_rad=elevations[1],
    )


@pytest.mark.parametrize("subcarriers", [1, 5])
def test_channels_are_the_sum_of_their_paths(paths, subcarriers):
    config = PathChannelConfig(
        bs_rows=2,
        bs_columns=3,
        bs_polarization="cross",
        bs_element="sector",
        bs_bearing_deg=70,
        bs_tilt_deg=8,
        ut_columns=2,
        ut_polarization="vertical-horizontal",
        subcarriers=subcarriers,
        path_gain="keep",
        add_delay_phase=True,
        carrier_hz=28e9,
    )
    offsets_hz = 180e3 * (np.arange(subcarriers) - subcarriers // 2)
    for channel, snapshot in zip(channels_from_paths(paths, config), sorted(COUNTS), strict=True):
        own, truth = paths[paths["snapshot"] == snapshot], 0
        for path in own:
            angles = (
                path["aod_rad"],
                np.pi / 2 - path["eod_rad"],
                path["aoa_rad"],
                np.pi / 2 - path["eoa_rad"],
            )
            gain = 10 ** (path["power_db"] / 20) * np.exp(
                1j * path["phase_rad"] - 2j * np.pi * 28e9 * path["delay_s"]
            )
            phasors = np.exp(-2j * np.pi * offsets_hz * (path["delay_s"] - own["delay_s"].min()))
            truth += np.outer(ray_coefficients(config, angles, gain * np.diag([1, -1])), phasors)
        assert relative_error(channel, truth.reshape(config.channel_shape)) < 2e-5


def test_padding_and_the_level_of_power_change_nothing(paths):
    config = PathChannelConfig(subcarriers=4, draws_per_snapshot=3)
    padding = paths[:20].copy()
    padding["power_db"], padding["delay_s"], padding["aod_rad"], padding["snapshot"][:5] = (
        -np.inf,
        -1,
        np.nan,
        99,
    )
    messy = np.concatenate([padding, paths])
    messy["power_db"] -= 600
    assert relative_error(channels_from_paths(messy, config), channels_from_paths(paths, config)) < 1e-5


def test_draws_have_independent_phases_and_unit_power(paths):
    config = PathChannelConfig(bs_rows=1, bs_columns=8, draws_per_snapshot=2000)
    channels = channels_from_paths(paths, config)
    assert np.mean(np.abs(channels) ** 2) == pytest.approx(1, abs=0.03)
    own = paths[paths["snapshot"] == 7]
    steering = np.exp(1j * np.pi * np.outer(np.arange(8), np.sin(own["aod_rad"]) * np.cos(own["eod_rad"])))
    power = 10 ** (own["power_db"] / 10)
    draws = channels[2000:4000]
    assert (
        relative_error(draws.T @ draws.conj() / 2000, steering * power / power.sum() @ steering.T.conj())
        < 0.08
    )
    assert relative_error(channels_from_paths(paths, config, seed=1), channels) > 1


@pytest.mark.parametrize("subcarriers", [1, 3])
def test_pieces_and_threads_change_nothing(paths, subcarriers):
    config = PathChannelConfig(
        draws_per_snapshot=30, subcarriers=subcarriers, xpr_db=8, bs_polarization="cross"
    )
    cut = np.concatenate(list(PathChannels(paths, config).pieces(threads=3, piece_snapshots=7)))
    assert np.array_equal(cut, channels_from_paths(paths, config))


def test_missing_columns(paths):
    config = PathChannelConfig()
    arrivals = drop_fields(paths, ["aod_rad", "eod_rad"])
    expected = channels_from_paths(paths, PathChannelConfig(bs_end="arrival"))
    assert np.array_equal(channels_from_paths(arrivals, config), expected)
    flat = PathChannels(drop_fields(paths, ["eod_rad", "phase_rad"]), config)
    assert len(flat.reading.notes) == 2
    grids = next(flat.pieces()).reshape(-1, 4, 16)
    assert relative_error(grids[:, 0], grids[:, 3]) < 1e-5
    with pytest.raises(InvalidInputError, match="azimuths of departure"):
        PathChannels(arrivals, PathChannelConfig(ut_columns=2))
    with pytest.raises(InvalidInputError, match="no phase column"):
        PathChannels(drop_fields(paths, ["phase_rad"]), PathChannelConfig(phases="given"))


def test_hopeless_inputs_are_refused(paths):
    with pytest.raises(InvalidInputError, match="give xpr_db"):
        channels_from_paths(paths, PathChannelConfig(ut_polarization="horizontal"))
    paths["power_db"] -= 700
    with pytest.raises(InvalidInputError, match="single precision"):
        channels_from_paths(paths, PathChannelConfig(path_gain="keep"))
    paths["power_db"] = -np.inf
    with pytest.raises(InvalidInputError, match="only padding"):
        channels_from_paths(paths, PathChannelConfig())


def test_a_sector_that_faces_away_from_the_paths_is_noted(paths):
    paths["aod_rad"] = np.radians(120)
    away, facing = (
        PathChannels(paths, PathChannelConfig(bs_element="sector", bs_bearing_deg=deg)) for deg in (0, 90)
    )
    assert "azimuth of 120°" in away.reading.notes[0]
    assert not facing.reading.notes
