"""What is found, and how well, in soundings of known paths."""

import numpy as np
import pytest

from chanest.paths import error_field
from tests.measuring import TOLERANCES, by_snapshot
from tests.sounding import BANDWIDTH_HZ, FIELDS, Planar, matched, near_field, noise, trial

SOUNDER = Planar()


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def test_errors_meet_the_bound_and_the_standard_errors_are_honest(rng):
    paths = np.array([[203e-9, 0.3, -0.1], [91e-9, -0.7, 0.3], [410e-9, 0.0, -0.4]])
    weights = SOUNDER.weights([20] * 3, rng)
    found = by_snapshot(SOUNDER.response(paths, weights) + noise((80, 32, 128), rng), **SOUNDER.fields)
    assert {len(each) for each in found} == {3}
    found = np.array([each[matched(paths, each, (2e-9, 0.2, 0.2))] for each in found])
    errors = np.stack([found[name] for name in FIELDS], axis=-1) - paths
    stated = np.stack([found[error_field(name)] for name in FIELDS], axis=-1)
    assert np.sqrt(np.mean(errors**2, axis=0) / SOUNDER.cramer_rao(paths, weights) ** 2).max() < 1.5
    np.testing.assert_allclose(np.sqrt(np.mean((errors / stated) ** 2, axis=(0, 1))), 1, atol=0.15)
    power_errors = (found["power_db"] - 20 * np.log10(np.abs(weights))) / found["power_error_db"]
    assert power_errors.std() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("apart", [[0.5 / BANDWIDTH_HZ, 0, 0], [0, 0.125, 0], [0, 0, 0.25]])
def test_half_a_cell_is_resolved_at_any_phase(rng, apart):
    paths = np.array([200e-9, 0.0, 0.0]) + np.outer([-0.5, 0.5], apart)
    weights = np.c_[np.ones(12), np.exp(2j * np.pi * np.arange(12) / 12)] * 3
    h = np.array([SOUNDER.response(paths, each) for each in weights])
    for found in by_snapshot(h + noise(h.shape, rng), **SOUNDER.fields):
        assert len(found) == 2 and matched(paths, found, (1e-9, 0.05, 0.1)).min() >= 0


def test_fifteen_paths_over_28_db(rng):
    truths, h = zip(*(trial(rng) for _ in range(30)), strict=True)
    found = by_snapshot(np.array(h), **SOUNDER.fields)
    hits = sum(np.sum(matched(*pair, TOLERANCES) >= 0) for pair in zip(truths, found, strict=True))
    assert hits >= 0.97 * 15 * 30 and sum(map(len, found)) - hits <= 30


@pytest.mark.parametrize("sounder", [SOUNDER, Planar(1, 1, 64), Planar(1, 2, 12), Planar(8, 8, 4)])
def test_noise_gives_no_path(rng, sounder):
    h = noise((100, sounder.rows * sounder.columns, sounder.subcarriers), rng)
    assert not any(map(len, by_snapshot(h, **sounder.fields)))


def test_a_peak_is_judged_against_the_level_at_its_delay(rng):
    """The path is weaker than the diffuse power's peaks, which come earlier."""
    diffuse = np.fft.fft(
        noise((20, 32, 128), rng) * np.sqrt(np.roll(100 * np.exp(-np.arange(128) / 10) + 1, 10))
    )
    path = np.array([[500e-9, 0.2, 0.1]])
    h = diffuse + SOUNDER.response(path, np.sqrt(128) * SOUNDER.weights([21], rng))
    for found in by_snapshot(h, **SOUNDER.fields):
        assert len(found) == 1 and matched(path, found, (2e-9, 0.1, 0.2)) == 0


def test_a_spur_on_one_subcarrier_gives_no_path(rng):
    path = np.array([[100e-9, 0.3, 0.1]])
    h = SOUNDER.response(path, np.ones(1)) + 0.1 * noise((5, 32, 128), rng)
    h[..., 64] += 3
    assert [len(found) for found in by_snapshot(h, **SOUNDER.fields)] == [1] * 5


def test_gain_and_phase_errors_leave_one_path(rng):
    gains_db, phases_deg = rng.normal(size=(2, 10, 32)) * [[[1]], [[10]]]
    across = SOUNDER.across(0.3, 0.1) * 10 ** (gains_db / 20) * np.exp(1j * np.radians(phases_deg))
    h = across[:, :, None] * SOUNDER.along([1e-7]) + 0.03 * noise((10, 32, 128), rng)
    for found in by_snapshot(h, **SOUNDER.fields):
        assert found["power_db"] == pytest.approx([0], abs=0.7)


def test_phase_errors_leave_one_path(rng):
    across = SOUNDER.across(0.3, 0.1) * np.exp(1j * np.radians(5) * rng.normal(size=(10, 32)))
    h = across[:, :, None] * SOUNDER.along([1e-7]) + 0.03 * noise((10, 32, 128), rng)
    for found in by_snapshot(h, **SOUNDER.fields):
        assert found["power_db"] == pytest.approx([0], abs=0.1)


@pytest.mark.parametrize("range_wavelengths", [50, 150, 500])
def test_a_near_source_makes_no_pairs_that_cancel(rng, range_wavelengths):
    sounder = Planar(4, 32, 32)
    across = np.array(
        [near_field(sounder, range_wavelengths, azimuth) for azimuth in np.linspace(-0.8, 0.8, 7)]
    )
    h = across[:, :, None] * sounder.along([1e-7]) + 0.05 * noise((7, 128, 32), rng)
    for found in by_snapshot(h, **sounder.fields):
        assert 0.7 < np.sum(10 ** (found["power_db"] / 10)) < 1.3


def test_max_paths_keeps_the_strongest(rng):
    paths = np.c_[np.linspace(50e-9, 500e-9, 8), rng.uniform(-0.5, 0.5, (8, 2))]
    h = SOUNDER.response(paths, SOUNDER.weights(np.linspace(60, 30, 8), rng)) + noise((1, 32, 128), rng)
    (found,) = by_snapshot(h, max_paths=3, **SOUNDER.fields)
    assert matched(paths, found, TOLERANCES).tolist() == [0, 1, 2, *[-1] * 5]
