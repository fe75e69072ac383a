"""Dense multipath, and the flaws of a real sounder with and without the fields that describe them."""

from functools import partial

import numpy as np
import pytest

import chanest
from tests import real_sounders as real
from tests.real_sounders import OFFSETS_HZ, SOUNDER, scattered, score, six_clusters, undescribed
from tests.sounding import BANDWIDTH_HZ, noise, trial

FLAWS = real.FLAWS | {
    "switching in one symbol": partial(real.switched, symbols=1),
    "switching in the antennas' order": partial(real.switched, is_shuffled=False),
}


@pytest.mark.parametrize(("share", "rays"), [(0.2, None), (0.3, None), (0.5, None), (0.3, 1500)])
def test_paths_amid_dense_multipath(share, rays):
    h, fields = real.diffuse(scene := scattered(8, seed=2), share, rays=rays)
    found = chanest.extract_paths(h, **fields)
    result, typical = score(scene, found.paths), found.snapshots.median()
    assert result.found >= 9.5 and result.false <= 2
    np.testing.assert_allclose(result.error_ratios, 1, atol=0.3)
    assert typical["diffuse_share"] == pytest.approx(share, abs=0.04)
    assert typical["diffuse_decay_s"] == pytest.approx(60e-9, rel=0.15)
    assert typical["diffuse_onset_s"] == pytest.approx(30e-9, abs=5e-9)
    assert typical[["diffuse_aod_deg", "diffuse_aod_spread_deg"]].tolist() == pytest.approx([20, 10], abs=2)


@pytest.mark.parametrize(
    "shape", [{}, {"rays": 1500}, {"spread_deg": 1}, {"decay_s": 20e-9}, {"spread_deg": 30}]
)
def test_dense_multipath_alone_gives_next_to_no_paths(shape):
    h, fields = real.diffuse(scattered(6), 1, **shape)
    summary = chanest.extract_paths(h, **fields).summary
    assert summary["paths_per_snapshot"] <= 2 and summary["diffuse_share"] > 0.85


def test_dense_multipath_beside_empty_subcarriers_and_in_taps():
    h, fields = real.diffuse(scene := scattered(4))
    taps = np.fft.ifft(np.fft.ifftshift(h, axes=-1))
    for values, kind in ((h * (np.abs(OFFSETS_HZ) > 2e6), "channels"), (taps, "responses")):
        result = score(scene, chanest.extract_paths(values, kind=kind, **fields).paths)
        assert result.found >= 9.5 and result.false <= 0.5


def test_an_ideal_sounder_is_taken_for_one():
    rng = np.random.default_rng(3)
    for _ in range(24):  # one snapshot at a time, so that a close pair can dominate the survey
        found = chanest.extract_paths(trial(rng)[1][None], carrier_hz=3.5e9, **SOUNDER.fields)
        assert not found.summary["notes"] and not found.summary["diffuse_share"]
        assert found.snapshots["diffuse_decay_s"].isna().all()


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_that_is_described_costs_nothing(flaw):
    h, fields = FLAWS[flaw](scene := scattered(6, seed=4))
    result = score(scene, chanest.extract_paths(h, **fields).paths)
    assert result.found >= 11.7 and result.false <= 0.5
    np.testing.assert_allclose(result.error_ratios, 1, atol=0.4)


@pytest.mark.parametrize("flaw", [name for name in FLAWS if "coupling" in name or "band" in name])
def test_a_flaw_that_is_not_described_makes_no_paths(flaw):
    h, fields = FLAWS[flaw](scene := scattered(3, seed=4))
    found = chanest.extract_paths(h, **undescribed(h, fields))
    result = score(scene, found.paths)
    assert result.found >= 10 and result.false <= 1 and result.error_ratios.max() < 2.5
    assert found.summary["notes"]


@pytest.mark.parametrize(
    ("flaw", "field"),
    [
        ("a 10° horn", "bs_pattern"),
        ("switching over 5 ms at 14 m/s", "antenna_times_s"),
        ("switching in one symbol", "antenna_times_s"),
    ],
)
def test_data_that_fit_no_direction_are_refused(flaw, field):
    h, fields = FLAWS[flaw](scattered(3, seed=4))
    with pytest.raises(chanest.InvalidInputError, match=field) as refusal:
        chanest.extract_paths(h, **undescribed(h, fields))
    assert field in refusal.value.fields


def test_a_response_that_is_not_smooth_needs_its_calibration():
    scene, echo = scattered(3), 1 + 0.2 * np.exp(-2j * np.pi * OFFSETS_HZ * 90e-9)
    with pytest.raises(chanest.InvalidInputError, match="calibration"):
        chanest.extract_paths(scene.noisy(scene.heard() * echo), **SOUNDER.fields)
    cables = 1e-3 * echo * np.exp(2j * np.pi * scene.rng.random((32, 1)) * (1 + OFFSETS_HZ / 4e7))
    h = scene.noisy(scene.heard() * cables)
    for kind, form in (
        ("channels", np.asarray),
        ("responses", lambda x: np.fft.ifft(np.fft.ifftshift(x, -1))),
    ):
        found = chanest.extract_paths(form(h), kind=kind, calibration=form(cables), **SOUNDER.fields).paths
        assert (result := score(scene, found)).found == 12 and not result.false
        first = 10 ** (found["power_db"][0] / 20) * np.exp(1j * found["phase_rad"][0])
        assert first == pytest.approx(scene.weights[0, 0], abs=0.01)


@pytest.mark.parametrize("flaw", [real.diffuse, real.coupled, partial(real.coupled, is_regular=False)])
def test_a_route_gives_its_six_tracks(flaw):
    h, _ = flaw(six_clusters(12, seed=5))
    tracks = chanest.track(chanest.extract_paths(h, **SOUNDER.fields).paths).tracks
    assert len(tracks) == 6 and tracks["mean_power_share"].min() > 0.01


def test_switching_gives_doppler_shifts_beyond_the_symbols_own_range():
    times_s = 5e-3 / 32 * np.random.default_rng(0).permutation(32)
    one = SOUNDER.response(np.array([[100e-9, 0.3, 0.1]]), np.array([1j]))
    h = one[:, None] * np.exp(2j * np.pi * 160 * (times_s[:, None] + 5e-3 * np.arange(4)))[..., None]
    found = chanest.extract_paths(h[None], antenna_times_s=times_s, symbol_interval_s=5e-3, **SOUNDER.fields)
    assert found.table()[["doppler_hz", "phase_deg"]].to_numpy().tolist() == [
        pytest.approx([160, 90], abs=0.1)
    ]


def test_tones_on_no_grid():
    scene = scattered(2)
    offsets_hz = 3e7 + scene.rng.uniform(-BANDWIDTH_HZ / 2, BANDWIDTH_HZ / 2, 96)
    along = np.exp(-2j * np.pi * scene.paths[..., :1] * offsets_hz)
    across = np.array([SOUNDER.across(*paths.T[1:]) for paths in scene.paths])
    h = np.einsum("sp,spa,spf->saf", scene.weights, across, along) + 0.05 * noise((2, 32, 96), scene.rng)
    found = chanest.extract_paths(h, array="4x8", frequencies_hz=offsets_hz).paths
    assert (result := score(scene, found)).found == 12 and not result.false
    assert found["phase_rad"][0] == pytest.approx(np.angle(scene.weights[0, 0]), abs=0.02)
