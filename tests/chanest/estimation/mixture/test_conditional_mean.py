"""Estimates against the naive formulas, on every path that the estimator can take."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import chanest
from chanest.cache import Cache
from chanest.estimation.backends.cpu import CpuBackend, kernels
from chanest.estimation.backends.cpu.common import PRUNING_TOLERANCE
from chanest.estimation.backends.reference import ReferenceBackend
from chanest.estimation.mixture.conditional_mean import ConditionalMean
from chanest.estimation.observation import ObservationMatrix
from chanest.metrics import complex_noise
from tests.naive_gmm import VECTOR_EXTRAS, clustered_channels, naive_posterior, worst_relative_error

AMPLITUDE = 3e-4
LAYOUT = {"array": "3x5", "antenna_order": "column-major"}
KINDS = {
    "real": {"forward_backward": True},
    "complex": {"forward_backward": False},
    "toeplitz": {"covariance": "toeplitz"},
    "circulant": {"covariance": "circulant"},
}


def channels(count, seed):
    return AMPLITUDE * (clustered_channels(count, 5, 3, seed) + 0.3)


@cache
def fitted(kind, zero_mean):
    return chanest.fit(
        channels(700, 0), components=7, zero_mean=zero_mean, max_iterations=4, **LAYOUT, **KINDS[kind]
    )


def plain(model, y, **options):
    return model.estimate_in_full(y, method="plain-gmm", **options)


@pytest.fixture(params=[(kind, zero_mean) for kind in KINDS for zero_mean in (True, False)], ids=str)
def model(request):
    return fitted(*request.param)


def observe(count, variance, seed=1):
    return channels(count, seed) + complex_noise((count, 15), variance, seed)


def assert_matches(estimate, reference):
    assert worst_relative_error(estimate.h, reference["h"]) < 1e-3
    if estimate.error_variance is not None:
        assert worst_relative_error(estimate.error_variance, reference["error_variance"]) < 2e-3
        np.testing.assert_allclose(estimate.responsibilities, reference["responsibilities"], atol=2e-3)


@pytest.mark.parametrize("snr_db", [-40, -15, 0, 10, 20, 30, 45, 60, 90])
def test_every_row_is_that_of_the_stored_mixture(model, snr_db):
    variance, options = model.power / 10 ** (snr_db / 10), {"snr_db": snr_db}
    y = observe(600, variance)
    reference = naive_posterior(model.parameters(), y, variance)
    assert_matches(plain(model, y, **options), reference)
    assert_matches(plain(model, y, snr_db=snr_db, include=VECTOR_EXTRAS), reference)
    assert worst_relative_error(plain(model, y[0], **options).h, reference["h"][0]) < 1e-3
    scores = model.log_likelihood(y, variance) - 15 * np.log(model.power)
    np.testing.assert_allclose(scores, reference["log_likelihood"], atol=0.05)


@pytest.mark.parametrize("gain", [1e-9, 1e-3, 30, 1e4, 1e12])
def test_observations_far_from_the_training_power(model, gain):
    y, variance = observe(150, model.power / 10) * gain, model.power / 10 * gain**2
    h = plain(model, y, noise_variance=variance).h
    assert worst_relative_error(h, naive_posterior(model.parameters(), y, variance)["h"]) < 1e-3


@pytest.mark.parametrize("include", [(), VECTOR_EXTRAS])
def test_a_variance_for_each_sample(model, include):
    common, rare = [0.1] * 300 + [1.0] * 260, np.geomspace(1e-6, 30, 20)
    variances = model.power * np.random.default_rng(0).permutation([*common, *rare])
    y = channels(len(variances), 1) + np.sqrt(variances, dtype="f")[:, None] * complex_noise((580, 15), 1, 1)
    estimate = plain(model, y, noise_variance=variances, include=include)
    parameters = model.parameters()
    for variance in np.unique(variances):
        rows = variances == variance
        reference = naive_posterior(parameters, y[rows], variance)
        assert worst_relative_error(estimate.h[rows], reference["h"]) < 1e-3
        if include:
            assert worst_relative_error(estimate.error_variance[rows], reference["error_variance"]) < 2e-3


@pytest.mark.parametrize("observations", [1, 6, 15, 24])
@pytest.mark.parametrize("snr_db", [0, 50])
def test_a_general_matrix_in_coloured_noise(model, observations, snr_db):
    matrix = 40 * complex_noise((observations, 15), 1 / 15, 2).astype(complex)
    colour = 40 * complex_noise(
        (observations, observations + 2), model.power / 10 ** (snr_db / 10), 3
    ).astype(complex)
    y = channels(140, 4) @ matrix.T + complex_noise((140, observations + 2), 1, 5) @ colour.T
    covariance = colour @ colour.conj().T
    reference = naive_posterior(model.parameters(), y, covariance, matrix)
    for include in ((), VECTOR_EXTRAS):
        options = {"observation_matrix": matrix, "noise_covariance": covariance, "include": include}
        assert_matches(plain(model, y, **options), reference)


def test_observed_antennas_in_any_order_reuse_their_filters(model, monkeypatch):
    observed = [14, 2, 3, 9]
    y, options = observe(140, model.power / 10)[:, observed], {"snr_db": 10, "observed": observed}
    first = plain(model, y, **options)
    assert_matches(first, naive_posterior(model.parameters(), y, model.power / 10, np.eye(15)[observed]))
    monkeypatch.delattr(np.linalg, "eigh")
    np.testing.assert_array_equal(plain(model, y, **options).h, first.h)


def test_without_noise_the_estimate_is_the_observation(model):
    y = channels(5, 1)
    assert worst_relative_error(plain(model, y, noise_variance=0).h, y) < 1e-5


@pytest.mark.parametrize("snr_db", [-10, 5, 15])
def test_pruning_stays_within_its_bound(snr_db):
    model = fitted("real", True)
    variance = model.power / 10 ** (snr_db / 10)
    y = observe(1000, variance)
    h = plain(model, y, snr_db=snr_db).h
    assert worst_relative_error(h, naive_posterior(model.parameters(), y, variance)["h"]) < PRUNING_TOLERANCE


def test_pruning_drops_much_but_no_more_than_the_budget():
    rng = np.random.default_rng(0)
    shares = np.ascontiguousarray(rng.dirichlet(np.full(100, 0.05), 500).T, np.float32)
    budgets, kept = np.geomspace(1e-6, 0.1, 500, dtype=np.float32), np.empty_like(shares)
    kernels.prune(shares, budgets, kept)
    assert (np.where(kept == 0, shares, 0).sum(axis=0) <= budgets * 1.0001).all()
    assert (kept == 0).mean() > 0.5
    np.testing.assert_allclose(kept.sum(axis=0), 1, atol=1e-5)


def test_concurrent_requests_get_their_own_answers_and_leave_blas_as_it_was():
    model, y = fitted("real", True), observe(1500, AMPLITUDE**2 / 10)

    def answer(snr_db):
        return model.estimate(y, snr_db=snr_db)

    threads_before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(answer, range(18)))
    assert [library["num_threads"] for library in threadpool_info()] == threads_before
    for snr_db, h in enumerate(answers):
        np.testing.assert_array_equal(h, answer(snr_db))


@pytest.mark.parametrize("forward_backward", [True, False])
def test_an_array_wider_than_a_tile(forward_backward):
    settings = {"components": 3, "zero_mean": True, "forward_backward": forward_backward, "max_iterations": 2}
    model = chanest.fit(clustered_channels(200, 1, 67), **settings)
    y = clustered_channels(131, 1, 67, seed=1) + complex_noise((131, 67), 1.0, 1)
    assert_matches(plain(model, y, noise_variance=1), naive_posterior(model.parameters(), y, 1.0))


@pytest.mark.parametrize("observations", [None, 6])
def test_the_back_ends_agree_with_each_other_and_the_formulas(model, observations):
    matrix = None if observations is None else complex_noise((observations, 15), 1 / 15, 2).astype(complex)
    y, mixture = observe(200, model.power / 10) / model.power**0.5, model.site.mixture
    y = y if matrix is None else y @ matrix.T
    parameters = {
        "weights": mixture.weights,
        "means": mixture.antenna_means(),
        "covariances": mixture.antenna_covariances(),
    }
    moments = []
    for backend in (ReferenceBackend(Cache(2**24)), CpuBackend(Cache(2**24))):
        denoise = ConditionalMean(mixture, backend, None if matrix is None else ObservationMatrix(matrix))
        posterior = denoise(y, np.ones(200), np.full(200, 0.1), VECTOR_EXTRAS)
        assert_matches(posterior, naive_posterior(parameters, y, 0.1, matrix))
        shares = np.random.default_rng(0).uniform(0.1, 1, (3, 200)).astype(np.float32)
        moments.append(
            backend.moments(mixture.basis.forward(channels(200, 1) / AMPLITUDE), shares, mixture.basis)
        )
    for name, values in vars(moments[0]).items():
        np.testing.assert_allclose(getattr(moments[1], name), values, rtol=2e-3, atol=2e-3)
