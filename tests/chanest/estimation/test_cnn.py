import numpy as np
import pytest

import chanest
from chanest.errors import InvalidInputError
from chanest.estimation.fitting.fit import fit_model
from chanest.estimation.settings import FitSettings
from chanest.estimation.vectors.cnn import error_and_gradient
from chanest.geometry import ArrayLayout, Geometry
from chanest.metrics import complex_noise, nmse_db
from tests.api import plane_waves
from tests.shared_data import shared_file

TRAIN, TEST = plane_waves(2000, 16), plane_waves(1000, 16, seed=1)


def fit(channels=TRAIN, layout=None, iterations=1, **arguments):
    settings = FitSettings(estimator="cnn", max_iterations=iterations)
    return fit_model(channels, Geometry(layout or ArrayLayout(1, 16)), settings, **arguments)


def error_db(model, truth, snr_db, method="cnn"):
    variance = model.power / 10 ** (snr_db / 10)
    y = truth + complex_noise(truth.shape, variance, 0)
    return nmse_db(model.estimate(y, snr_db=snr_db, method=method), truth)


def naive_estimate(network, y, variance):
    size = 2 * len(y)
    q = np.fft.fft(np.eye(size), norm="ortho")[:, : len(y)]
    shifts = (np.arange(size)[:, None] - np.arange(size)) % size
    a1, b1, a2, b2 = network
    w = a2[shifts] @ np.maximum(a1[shifts] @ (2 * np.abs(q @ y) ** 2 / variance) + b1, 0) + b2
    return q.conj().T @ (w * (q @ y))


@pytest.fixture(scope="module")
def model():
    return fit(iterations=8)


def test_the_gradient_matches_finite_differences_of_the_naive_error():
    network = np.random.default_rng(0).standard_normal((4, 10))
    truth, y = complex_noise((2, 6, 5), 1.0, 1).astype(complex)

    def naive_error(network):
        return np.sum(np.abs([naive_estimate(network, row, 0.3) for row in y] - truth) ** 2) / 6

    steps = 1e-6 * np.eye(40).reshape(40, 4, 10)
    differences = [(naive_error(network + step) - naive_error(network - step)) / 2e-6 for step in steps]
    error, gradient = error_and_gradient(network, y, truth, 0.3)
    assert error == pytest.approx(naive_error(network))
    np.testing.assert_allclose(gradient.ravel(), differences, rtol=1e-5, atol=1e-5)


def test_the_denoiser_is_that_of_the_published_parameters(model):
    parameters, y = model.parameters(), TEST[:8].astype(complex)
    variances = 1 / 10 ** (parameters["snr_db"] / 10)
    networks = np.stack([parameters[name] for name in ("kernel_1", "bias_1", "kernel_2", "bias_2")], axis=1)
    expected = [naive_estimate(*arguments) for arguments in zip(networks, y, variances, strict=True)]
    np.testing.assert_allclose(model.site.cnn(y, np.ones(8), variances).h, expected, atol=1e-6)


@pytest.mark.parametrize("snr_db", [-5, 0, 2.5, 10])
def test_it_beats_the_sample_covariance_on_clustered_channels(model, snr_db):
    assert error_db(model, TEST, snr_db) < error_db(model, TEST, snr_db, "sample-lmmse") - 0.3


@pytest.mark.parametrize("snr_db", [-60, -25, 25, 40, 80])
def test_outside_its_range_the_network_is_no_worse_than_zero_or_the_observation(model, snr_db):
    variance, ones = 10 ** (-snr_db / 10), np.ones(len(TEST))
    y = TEST + complex_noise(TEST.shape, model.power * variance, 0)
    h = model.site.cnn(y, model.power * ones, variance * ones).h
    assert nmse_db(h, TEST) < min(0, nmse_db(y, TEST)) + 0.02


@pytest.mark.parametrize(
    ("snr_db", "over_ls_db"), [(-60, -30), (-25, -24), (25, 0.02), (40, 0.02), (80, 0.02)]
)
def test_at_an_unknown_gain_it_removes_nearly_all_of_a_y_that_is_noise(model, snr_db, over_ls_db):
    assert error_db(model, TEST, snr_db) < error_db(model, TEST, snr_db, "ls") + over_ls_db


def test_no_noise_returns_the_observation(model):
    np.testing.assert_allclose(model.estimate(TEST, noise_variance=0), TEST, atol=1e-5)


def test_scale_and_antenna_order_do_not_matter():
    by_columns = np.arange(16).reshape(2, 8).T.ravel()
    plain = fit(layout=ArrayLayout(2, 8))
    other = fit(TRAIN[:, by_columns] * 2.0**-20, ArrayLayout(2, 8, "column-major"))
    h = other.estimate(TEST[:, by_columns] * 2.0**-20, snr_db=5) * 2.0**20
    assert nmse_db(h, plain.estimate(TEST, snr_db=5)[:, by_columns]) < -40


def test_a_saved_model_gives_the_same_estimates(model, tmp_path):
    model.save(tmp_path / "cnn")
    np.testing.assert_array_equal(chanest.load_model(tmp_path / "cnn").estimate(TEST), model.estimate(TEST))


def test_a_resumed_fit_gives_the_same_model():
    class Memory:
        def __init__(self, state=None):
            self.state, self.offers = state, []

        def load(self):
            return self.state

        def offer(self, state):
            self.offers.append(state())

    first = Memory()
    whole = fit(checkpoint=first)
    second = Memory(first.offers[5])
    np.testing.assert_array_equal(fit(checkpoint=second).site.cnn.networks, whole.site.cnn.networks)
    assert len(second.offers) == 2


def test_what_the_cnn_cannot_do_is_refused(model):
    with pytest.raises(InvalidInputError, match="every antenna"):
        model.estimate(TEST[:, :2], snr_db=0, observed=[0, 1])
    for setting in ({"components": 8}, {"covariance": "toeplitz"}, {"noise_variance": 0.1}):
        with pytest.raises(InvalidInputError, match=next(iter(setting))):
            chanest.fit(TRAIN, estimator="cnn", **setting)


def test_a_short_training_meets_the_target_on_the_reference_data():
    train, test = (np.load(shared_file(f"umi-4x16/{name}.npy")) for name in ("train", "test"))
    assert error_db(fit(train[:5000], ArrayLayout(4, 16), iterations=4), test, 0) < -6
