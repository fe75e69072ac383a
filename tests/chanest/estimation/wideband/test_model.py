"""Fitted wideband models: accuracy, unusual datasets and requests, and files."""

import json

import numpy as np
import pytest

import chanest
from chanest.errors import InvalidInputError
from chanest.estimation.fitting.fit import fit_model
from chanest.estimation.settings import FitSettings
from chanest.evaluation.mismatch import score_observations
from chanest.geometry import ArrayLayout, Geometry
from chanest.metrics import complex_noise, energy, nmse_db
from tests.chanest.estimation.wideband.bands import moving, multipath
from tests.shared_data import shared_file

TRAIN, TEST = multipath(300), multipath(200, seed=1)
NOISE = complex_noise(TEST.shape, 1.0, 2)
Y = TEST + 0.1**0.5 * NOISE


def fit(channels, **settings):
    return chanest.fit(channels, **settings)


def estimate(model, y, **options):
    return model.estimate_in_full(y, **options)


def error_db(model, channels, snr_db, spacing=1, **options):
    variance = energy(channels) / channels.size / 10 ** (snr_db / 10)
    y = (channels + complex_noise(channels.shape, 1.0, 3) * np.float64(variance**0.5))[:, :, ::spacing]
    pilots = np.arange(0, channels.shape[2], spacing)
    return nmse_db(
        estimate(model, y, noise_variance=variance, observed_subcarriers=pilots, **options).h, channels
    )


def gain_db(model, channels, snr_db, spacing=1):
    separable = error_db(model, channels, snr_db, spacing, method="separable-lmmse")
    return separable - error_db(model, channels, snr_db, spacing)


@pytest.fixture(scope="module")
def fitted():
    shares = []
    model = fit_model(TRAIN, Geometry(ArrayLayout(1, 6)), FitSettings(), shares.append)
    return model, model.report, shares


@pytest.fixture
def model(fitted):
    return fitted[0]


def test_report_and_progress(fitted):
    _, report, shares = fitted
    at_10_db = {row["method"]: row["nmse_db"] for row in report["held_out"] if row["snr_db"] == 10}
    assert sorted(at_10_db, key=at_10_db.get) == [
        "gmm",
        "separable-lmmse",
        "joint-lmmse",
        "subband-gmm",
        "ls",
    ]
    assert json.loads(json.dumps(report))["samples"] == 300
    assert shares == sorted(shares) and shares[-1] == 1


@pytest.mark.parametrize("spacing", [1, 4])
@pytest.mark.parametrize("snr_db", [-10, 0, 10, 20, 30])
def test_beats_separable_lmmse(model, snr_db, spacing):
    assert gain_db(model, TEST, snr_db, spacing) > (2 if snr_db >= 10 and spacing == 1 else 0)


def test_follows_delays_that_training_never_showed(model):
    late = multipath(100, seed=4, delay=0.45)
    assert error_db(model, late, 10) < -13 < -3 < error_db(model, late, 10, method="separable-lmmse")


@pytest.mark.parametrize("snr_db", [0, 10, 20])
def test_predicts_its_error(model, snr_db):
    y = TEST + 10 ** (-snr_db / 20) * NOISE
    result = estimate(model, y, noise_variance=10 ** (-snr_db / 10), include=("error_variance",))
    assert result.error_variance.sum() == pytest.approx(energy(result.h - TEST), rel=0.3)


@pytest.mark.parametrize(
    "method", ["gmm", "separable-lmmse", "joint-lmmse", "subband-gmm", "sample-lmmse", "omp", "ls"]
)
def test_every_method_takes_every_form_of_request(model, method):
    pattern = {"method": method, "observed": [4, 0, 1, 3], "observed_subcarriers": [9, 0, 15, 3, 6, 12]}
    y = Y[:20, [4, 0, 1, 3]][:, :, [9, 0, 15, 3, 6, 12]]
    batch = estimate(model, y, noise_variance=np.linspace(0.1, 0.2, 20), **pattern)
    assert batch.h.shape == TEST[:20].shape and batch.h.dtype == np.complex64
    assert batch.noise_variance.shape == (20,) and nmse_db(batch.h, TEST[:20]) < -2
    one = estimate(model, y[19].astype(complex), noise_covariance=0.2 * np.eye(4), **pattern)
    assert one.h.dtype == np.complex128 and one.noise_variance == pytest.approx(0.2)
    np.testing.assert_allclose(one.h, batch.h[19], atol=5e-3)


@pytest.mark.parametrize("variance", [1, 0.01])
def test_finds_unknown_noise(model, variance):
    assert estimate(model, TEST + variance**0.5 * NOISE).noise_variance == pytest.approx(variance, rel=0.05)


def test_refuses_noise_that_y_cannot_show(model):
    with pytest.raises(InvalidInputError, match="noise level cannot be estimated"):
        estimate(model, Y[:, :1, :1], observed=[0], observed_subcarriers=[0])
    with pytest.raises(InvalidInputError, match="all zeros"):
        estimate(model, 0 * Y)


@pytest.mark.parametrize("scale", [0, 1e-20, 1, 1e12])
@pytest.mark.parametrize("variance", [0, 1e-9, 1, 1e20])
def test_extremes_stay_finite(model, scale, variance):
    y, extras = scale * Y[:3], ("error_variance", "responsibilities")
    result = estimate(model, y, noise_variance=variance, include=extras)
    assert np.isfinite(result.error_variance).all() and (result.error_variance >= 0).all()
    np.testing.assert_allclose(result.responsibilities.sum(axis=1), 1, rtol=1e-4)
    assert np.isfinite(model.log_likelihood(y, variance)).all()
    assert energy(result.h) <= 1.01 * energy(y)
    if variance == 0 and scale >= 1:
        clean = scale * TEST[:3]  # the noise in y would be found, since a stated level is only a floor
        assert nmse_db(model.estimate(clean, noise_variance=0), clean) < -60


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (Y.mT, {}, "Swap its last two axes"),
        (Y[0, 0], {}, r"must be \(sample, 6, 16\)"),
        (Y, {"observed": [0, 1]}, "observed lists 2 antennas"),
        (Y[:, :, :2], {"observed_subcarriers": [0.5, 1]}, "whole numbers"),
        (Y, {"noise_variance": [1, 2]}, "200 samples"),
        (Y, {"noise_covariance": -np.eye(6)}, "not positive definite"),
        (Y, {"noise_covariance": np.eye(6), "snr_db": 3}, "only one"),
        (Y, {"method": "cnn"}, "separable-lmmse"),
        (Y, {"method": "separable-lmmse", "include": ("responsibilities",)}, "does not give"),
        (Y[:, :, :1], {"method": "ls", "observed_subcarriers": 0, "include": ("error_variance",)}, "between"),
    ],
)
def test_bad_requests_name_their_cause(model, y, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        estimate(model, y, **options)


def test_scores_tell_another_site_from_its_own(model):
    def ranks(channels):
        return score_observations(model, channels + 0.1**0.5 * NOISE, {"noise_variance": 0.1}).ranks.mean()

    assert 0.35 < ranks(TEST) < 0.65
    assert ranks(multipath(200, seed=5, delay=0.3)) < 0.15
    assert ranks(TEST.conj()[:, :, ::-1]) < 0.15


def test_file_and_parameters(model, tmp_path):
    model.save(tmp_path / "site")
    loaded = chanest.load_model(tmp_path / "site")
    loaded.warm()
    assert loaded.describe() == model.describe()
    for method in model.methods:
        both = [estimate(each, Y[:20], snr_db=10, method=method).h for each in (loaded, model)]
        np.testing.assert_array_equal(*both)
    parameters = model.parameters()
    space = np.einsum("saf,sbf->ab", TRAIN, TRAIN.conj()) / (300 * 16)
    frequency = np.einsum("saf,sag->fg", TRAIN, TRAIN.conj()) / energy(TRAIN) * 16
    np.testing.assert_allclose(parameters["separable_space_covariance"], space, atol=1e-4)
    np.testing.assert_allclose(parameters["separable_frequency_covariance"], frequency, atol=1e-4)
    assert parameters["covariances"].shape == (model.describe()["components"], 6, 6)
    assert parameters["frequency_covariances"].shape == (model.describe()["frequency_components"], 16, 16)


def test_scale_and_antenna_order_do_not_matter():
    by_column = [0, 3, 1, 4, 2, 5]
    rows = fit(TRAIN[:60], array="2x3")
    columns = fit(2**-20 * TRAIN[:60, by_column], array="2x3", antenna_order="column-major")
    expected = estimate(rows, Y, snr_db=10).h[:, by_column]
    assert nmse_db(2**20 * estimate(columns, 2**-20 * Y[:, by_column], snr_db=10).h, expected) < -35


def test_learns_from_noisy_observations(model):
    noisy = fit(TRAIN + complex_noise(TRAIN.shape, 0.1, 6), noise_variance=0.1)
    assert error_db(noisy, TEST, 10) < error_db(model, TEST, 10) + 0.5


@pytest.mark.parametrize("shape", [(1, 6, 16), (3, 6, 16), (200, 1, 16), (200, 6, 1), (50, 1, 1), (50, 2, 2)])
def test_small_datasets_are_no_worse_than_separable_lmmse(shape):
    samples, antennas, subcarriers = shape
    small = fit(TRAIN[:samples, :antennas, :subcarriers])
    for snr_db in (-10, 10, 30):
        assert gain_db(small, TEST[:, :antennas, :subcarriers], snr_db) > -0.1


def test_static_link_keeps_its_mean():
    link = multipath(1, seed=7)
    static = fit(link + 0.1 * TRAIN[:100])
    assert not static.describe()["zero_mean"]
    assert error_db(static, link + 0.1 * TEST, -10) < nmse_db(link + 0 * TEST, link + 0.1 * TEST) + 0.5


def test_settings_reach_the_spatial_mixture():
    model = fit(TRAIN[:60], components=3, covariance="circulant")
    assert (model.describe()["components"], model.describe()["covariance"]) == (3, "circulant")
    with pytest.raises(InvalidInputError, match="components"):
        fit(TRAIN[:2, :, :2], components=3)


def test_resumed_fit_gives_the_same_model(monkeypatch):
    class Memory:
        state = None

        def load(self):
            return self.state

        def offer(self, state):
            self.state = dict(state())

    memory, arguments = Memory(), (TRAIN[:40], Geometry(ArrayLayout(1, 6)), FitSettings())
    first = fit_model(*arguments, checkpoint=memory).to_arrays()
    monkeypatch.delattr("chanest.estimation.fitting.mixture.MixtureFit.run")
    np.testing.assert_equal(fit_model(*arguments, checkpoint=memory).to_arrays(), first)


def test_measured_channels():
    packets = np.load(shared_file("wifi-measured/csi.npy")).reshape(-1, 30, 3).mT
    measured = fit(packets[:2400:16])
    for snr_db in (-10, 10, 30):
        assert gain_db(measured, packets[2400:], snr_db) > -0.1
        assert error_db(measured, packets[2400:], snr_db) < -snr_db


def test_a_small_measured_mimo_link_is_ahead_of_joint_lmmse():
    packets = np.load(shared_file("wifi-measured/mimo.npy")).reshape(-1, 56, 6).mT
    measured = fit(packets[:320])
    assert measured.report["whole_vector_components"] > 0
    for snr_db in (0, 10, 20):
        assert error_db(measured, packets[320:], snr_db) < error_db(
            measured, packets[320:], snr_db, method="joint-lmmse"
        )


def test_a_synchronised_link_from_elsewhere_is_not_taken_for_an_alias_of_a_late_site():
    """The site's timing lies half the alias period of the comb from zero."""
    late_site = fit(moving(200, 0, symbols=1)[:, :, 0] * np.exp(-2j * np.pi * 0.125 * np.arange(48)))
    assert error_db(late_site, moving(50, 0, symbols=1, seed=1)[:, :, 0], 30, spacing=4) < -10


@pytest.mark.parametrize("spacing", [1, 4])
def test_the_vector_of_a_static_link_gives_way_for_a_link_from_another_radio(spacing):
    intel = np.load(shared_file("wifi-measured/csi.npy")).reshape(-1, 30, 3).mT
    atheros = np.load(shared_file("wifi-measured/mimo.npy")).reshape(-1, 56, 6).mT[::8, ::2, 13:43]
    measured = fit(intel[:2400:4])
    assert measured.report["whole_vector_components"] > 0
    assert (
        error_db(measured, atheros, 20, spacing) < error_db(measured, atheros, 20, spacing, method="ls") + 3
    )
