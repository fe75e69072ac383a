import numpy as np
import pytest

import chanest
from chanest.evaluation.conditions import Conditions
from chanest.evaluation.estimators import SweptEstimator
from chanest.evaluation.samples import Samples
from chanest.evaluation.sweep import SweepSettings, measure_curves, nmse_with_interval
from chanest.geometry import ArrayLayout, Geometry
from chanest.metrics import complex_noise
from tests.api import plane_waves
from tests.chanest.evaluation.sites import BY_COLUMNS, COLUMN_MAJOR, LAYOUT, site_model
from tests.shared_data import shared_file

TEST = plane_waves(4000, seed=1)
MATRIX = complex_noise((5, 8), 1 / 8, 0).astype(complex)
COLOUR = (0.8 * np.exp(0.7j)) ** np.abs(np.subtract.outer(range(8), range(8)))
COLOUR = np.triu(COLOUR) + np.triu(COLOUR, 1).conj().T


def as_json(matrix):
    return {"real": matrix.real.tolist(), "imag": matrix.imag.tolist()}


def run(methods, channels=TEST, layout=LAYOUT, model=None, **settings):
    estimators = [SweptEstimator(method, method, model or site_model()) for method in methods]
    return measure_curves(
        Samples(channels, Geometry(layout)), estimators, SweepSettings(**{"snr_db": [10]} | settings)
    )


def nmses(curves):
    return np.array([[point["nmse_db"] for point in curve.points] for curve in curves])


def test_least_squares_rows_match_a_naive_evaluation():
    h = 1e-6 * TEST.astype(complex)
    (point,) = run(["ls"], h, seed=3)[0].points
    variance = np.mean(np.abs(h) ** 2) / 10
    y = Conditions().observe(h, variance, np.random.default_rng((3, 1))).y
    gains = np.abs(np.sum(y.conj() * h, axis=1)) ** 2 / np.sum(np.abs(y) ** 2, axis=1)
    assert point["nmse_db"] == pytest.approx(
        10 * np.log10(np.sum(np.abs(y - h) ** 2) / np.sum(np.abs(h) ** 2))
    )
    assert point["nmse_low_db"] < -10 < point["nmse_high_db"]
    assert point["spectral_efficiency"] == pytest.approx(np.mean(np.log2(1 + gains / variance)))
    perfect = np.mean(np.log2(1 + np.sum(np.abs(h) ** 2, axis=1) / variance))
    assert point["perfect_spectral_efficiency"] == pytest.approx(perfect)


def test_noise_is_shared_and_follows_the_seed_alone():
    first, _, again = run(["ls", "gmm", "ls"], snr_db=[0, 10])
    assert first.points == again.points
    assert run(["ls"])[0].points == first.points[1:]
    assert run(["ls"], seed=1)[0].points != first.points[1:]


def test_the_interval_covers_the_truth_even_where_neighbours_are_copies():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(400):
        errors, energies = np.repeat(rng.exponential([[0.1], [1]], (2, 400)), 10, axis=1)
        result = nmse_with_interval(errors, energies)
        covered += result["nmse_low_db"] < -10 < result["nmse_high_db"]
    assert 0.91 < covered / 400 < 0.98
    assert nmse_with_interval(np.ones(1), np.ones(1))["nmse_low_db"] is None


@pytest.mark.parametrize(
    ("settings", "matrix", "colour"),
    [
        ({}, np.eye(8), np.eye(8)),
        ({"observed": [6, 0, 1, 3]}, np.eye(8)[[6, 0, 1, 3]], np.eye(4)),
        ({"noise_covariance": as_json(50 * COLOUR)}, np.eye(8), COLOUR),
        (
            {"observation_matrix": as_json(MATRIX), "noise_covariance": as_json(COLOUR[:5, :5])},
            MATRIX,
            COLOUR[:5, :5],
        ),
    ],
)
@pytest.mark.parametrize(("order", "layout"), [(np.arange(8), LAYOUT), (BY_COLUMNS, COLUMN_MAJOR)])
def test_lmmse_reaches_its_theoretical_error(settings, matrix, colour, order, layout):
    h = TEST[:, order]
    covariance = h.T @ h.conj() / len(h)
    noise = colour * np.mean(np.abs(h) ** 2) / 10
    seen = matrix @ covariance
    error = covariance - seen.conj().T @ np.linalg.solve(seen @ matrix.conj().T + noise, seen)
    expected_db = 10 * np.log10(np.trace(error).real / np.trace(covariance).real)
    lmmse, gmm = (
        c.points[0] for c in run(["sample-lmmse", "gmm"], h, layout, predict_error=True, **settings)
    )
    assert lmmse["nmse_db"] == pytest.approx(expected_db, abs=0.2)
    assert gmm["nmse_db"] < lmmse["nmse_db"] - 0.5
    for point in (lmmse, gmm):
        assert point["predicted_nmse_db"] == pytest.approx(point["nmse_db"], abs=0.5)


def test_the_genie_bounds_omp_and_only_mixtures_have_responsibilities():
    genie, stopped, gmm = curves = run(["omp", "omp-noise-stopped", "gmm"], TEST[:500], snr_db=[0, 12, 30])
    assert (nmses(curves)[0] < nmses(curves)[1]).all()
    assert genie.responsibilities == stopped.responsibilities == {}
    assert gmm.responsibilities["snr_db"] == 12
    assert gmm.responsibilities["components_in_use"] == pytest.approx(4, abs=0.1)
    assert gmm.responsibilities["mean"] == sorted(gmm.responsibilities["mean"], reverse=True)
    assert gmm.responsibilities["mean"] == pytest.approx([0.25] * 4, abs=0.06)


def test_unknown_noise_is_estimated_from_each_batch():
    estimators = [
        SweptEstimator("", "gmm", site_model(), estimates_noise) for estimates_noise in (False, True)
    ]
    curves = measure_curves(
        Samples(TEST[:1000], Geometry(LAYOUT)), estimators, SweepSettings(snr_db=[10], batch_size=100)
    )
    known, unknown = (curve.points[0] for curve in curves)
    assert 0 < abs(unknown["nmse_db"] - known["nmse_db"]) < 0.1
    assert unknown["estimated_snr_db"] == pytest.approx(10, abs=0.4)


def test_narrowband_estimators_take_wideband_channels_per_subband():
    methods = ["gmm", "omp", "ls"]
    band = TEST[:, BY_COLUMNS].reshape(800, 5, 8).mT
    np.testing.assert_allclose(
        nmses(run(methods, band, COLUMN_MAJOR))[::2], nmses(run(methods))[::2], atol=0.25
    )
    # Channels that are linear in frequency lose nothing to the interpolation between pilots.
    ramp = TEST[:200, :, None] + TEST[200:400, :, None] * np.linspace(0, 1, 9)
    assert (nmses(run(methods, ramp, snr_db=[70], observed_subcarriers=[8, 0, 4])) < -65).all()


def test_a_narrowband_model_finds_the_noise_of_wideband_channels():
    estimators = [
        SweptEstimator("", "gmm", site_model(), estimates_noise) for estimates_noise in (False, True)
    ]
    band = TEST[:1000].reshape(200, 5, 8).mT
    curves = measure_curves(
        Samples(band, Geometry(LAYOUT)), estimators, SweepSettings(snr_db=[10], batch_size=20)
    )
    known, unknown = (curve.points[0] for curve in curves)
    assert unknown["nmse_db"] == pytest.approx(known["nmse_db"], abs=0.1)
    assert unknown["estimated_snr_db"] == pytest.approx(10, abs=0.4)


def test_baselines_match_the_reference_table():
    train, test = (np.load(shared_file(f"umi-4x16/{name}.npy")) for name in ("train", "test"))
    layout = ArrayLayout(4, 16)
    model = chanest.fit(train, array=str(layout), components=1, covariance="circulant", max_iterations=1)
    measured = nmses(run(["ls", "sample-lmmse"], test, layout, model, snr_db=[-10, 0, 10, 20]))
    np.testing.assert_allclose(
        measured, [[10.05, 0.05, -9.95, -19.95], [-1.37, -6.37, -13.95, -22.44]], atol=0.1
    )
