"""Arrays that are known by their measured patterns, in `extract_paths` and in path-channels."""

import numpy as np
import pytest
import scipy.io

import chanest
from chanest.paths import path_set
from chanest.patterns import Pattern
from chanest.simulation.from_paths import PathChannelConfig, channels_from_paths
from tests.real_sounders import pattern_of
from tests.sounding import BANDWIDTH_HZ, Planar, directions

SOUNDER = Planar(3, 4, 32)
PATHS = path_set(
    snapshot=0,
    delay_s=[20e-9, 75e-9],
    power_db=[0, -6],
    phase_rad=[0.4, -2],
    aod_rad=[0.5, -0.3],
    eod_rad=[-0.2, 0.1],
    aoa_rad=[3.1, -1.2],
    eoa_rad=[0.3, -0.25],
)
BAND = {"subcarriers": 32, "bandwidth_hz": BANDWIDTH_HZ}
SPHERE = np.arange(0, 361, 10.0), np.arange(-90, 91, 10.0)
FRONT = pattern_of(SOUNDER.across)


def channels(**fields):
    return channels_from_paths(
        PATHS, PathChannelConfig(**fields, **BAND, path_gain="keep", delays="absolute")
    )


def lumpy(azimuth, elevation):
    """Six dual-polarised elements in a cloud, each slanted in its own way."""
    rng = np.random.default_rng(0)
    waves = np.exp(2j * np.pi * directions(azimuth, elevation) @ rng.uniform(-0.4, 0.4, (3, 6)))
    slants = rng.uniform(-np.pi, np.pi, 6)
    return waves[..., None] * np.c_[np.cos(slants), np.sin(slants)]


@pytest.mark.parametrize("seed", range(3))
def test_splines_give_the_response_and_its_slopes_anywhere(seed):
    pattern = Pattern.of(pattern_of(SOUNDER.across, np.arange(0, 361, 5.0), np.arange(-90, 91, 5.0)))
    angles = np.random.default_rng(seed).uniform([-7, -1.3], [7, 1.3], (50, 2))
    np.testing.assert_allclose(pattern.at(angles)[0], SOUNDER.across(*angles.T), atol=1e-4)
    for order in ((1, 0), (0, 1)):
        after, before = (SOUNDER.across(*(angles + step * np.array(order)).T) for step in (1e-6, -1e-6))
        np.testing.assert_allclose(pattern.at(angles, order)[0], (after - before) / 2e-6, atol=2e-3)


def test_path_channels_on_a_pattern_are_those_on_its_array():
    moving = {
        "symbols": 3,
        "velocity_mps": [9, 4],
        "carrier_hz": 3.5e9,
        "bs_bearing_deg": 15,
        "ut_columns": 2,
    }
    np.testing.assert_allclose(
        channels(bs_pattern=FRONT, **moving), channels(bs_rows=3, bs_columns=4, **moving), atol=1e-4
    )


def test_patterns_at_both_ends_undo_path_channels():
    fields = {"bs_pattern": pattern_of(SOUNDER.across, *SPHERE), "ut_pattern": pattern_of(lumpy, *SPHERE)}
    found = chanest.extract_paths(
        channels(**fields, ut_bearing_deg=40), **fields, ut_bearing_deg=40, **BAND
    ).paths
    np.testing.assert_allclose(found["delay_s"], PATHS["delay_s"], atol=1e-11)
    for name in PATHS.dtype.names[2:]:
        np.testing.assert_allclose(found[name], PATHS[name], atol=5e-3, err_msg=name)


def test_a_pattern_of_two_polarisations_gives_both_weights():
    h = np.outer(lumpy(2.0, 0.2)[0] @ [0.6, 0.8j], SOUNDER.along([50e-9]))
    found = chanest.extract_paths(h[None], bs_pattern=pattern_of(lumpy, *SPHERE), **BAND).table()
    names = ["aod_deg", "power_db", "weight_vv_real", "weight_vv_imag", "weight_hv_real", "weight_hv_imag"]
    assert found[names].to_numpy().tolist() == [pytest.approx([np.degrees(2), 0, 0.6, 0, 0, 0.8], abs=0.01)]


def test_a_row_or_a_single_cut_gives_the_azimuth_alone():
    row = Planar(1, 6, 32)
    h = row.response(np.array([[50e-9, 0.4, 0]]), np.ones(1))[None]
    for pattern in (pattern_of(row.across), pattern_of(row.across, SPHERE[0], np.zeros(1))):
        found = chanest.extract_paths(h, bs_pattern=pattern, **BAND)
        assert found.summary["measured"] == ["delay_s", "aod_deg"]
        assert found.paths["aod_rad"] == pytest.approx([0.4], abs=1e-3)


@pytest.mark.parametrize(
    "save", [lambda file: np.savez(file, **FRONT), lambda file: scipy.io.savemat(file, FRONT)]
)
def test_a_pattern_may_be_a_file(tmp_path, save):
    save(tmp_path / "array")
    (file,) = tmp_path.iterdir()
    file = file.rename(file.with_suffix(file.suffix or ".mat"))
    found = chanest.extract_paths(channels(bs_pattern=file), bs_pattern=str(file), **BAND).paths
    np.testing.assert_allclose(found["aod_rad"], PATHS["aod_rad"], atol=1e-3)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ({"response": FRONT["response"]}, "lacks azimuth_deg and elevation_deg"),
        (FRONT | {"response": FRONT["response"].mT}, r"\(antenna, 41, 61\)"),
        (FRONT | {"response": FRONT["response"][:5]}, "the data have 12"),
        (FRONT | {"response": np.nan * FRONT["response"]}, "finite"),
        (FRONT | {"response": FRONT["response"].real - 20}, "in dB"),
        (FRONT | {"azimuth_deg": np.radians(FRONT["azimuth_deg"])}, "not radians"),
        (FRONT | {"elevation_deg": 90 - FRONT["elevation_deg"]}, "from the horizon"),
        (pattern_of(Planar(1, 12).across, np.arange(0, 360, 20.0), np.zeros(1)), "finer steps"),
        ("nowhere.npz", "no file"),
    ],
)
def test_a_wrong_pattern_is_refused(pattern, message):
    with pytest.raises(chanest.InvalidInputError, match=message):
        chanest.extract_paths(channels(bs_rows=3, bs_columns=4), bs_pattern=pattern, **BAND)
