"""The wideband estimators against LMMSE on the flattened channel, in float64."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chanest.cache import Cache
from chanest.estimation.answer import answer
from chanest.estimation.backends.cpu import CpuBackend
from chanest.estimation.baselines.lmmse import JointLmmse, SeparableLmmse
from chanest.estimation.estimator import interpolate
from chanest.estimation.mixture.basis import Basis
from chanest.estimation.mixture.mixture import Mixture, decompose
from chanest.estimation.observation import Observation, Sampling
from chanest.estimation.receiver.spectrum import refined
from chanest.estimation.request.request import read_request
from chanest.estimation.wideband.estimator import WidebandEstimator
from chanest.estimation.wideband.likelihood import link_log_likelihood
from chanest.estimation.wideband.prior import BandPrior
from chanest.geometry import ArrayLayout, Geometry

ANTENNAS, SYMBOLS, SUBCARRIERS = 4, 3, 6
BACKEND, GEOMETRY = CpuBackend(Cache(2**24)), Geometry(ArrayLayout(1, ANTENNAS))


def gaussian(rng, *shape):
    return rng.standard_normal((*shape, 2)) @ [1, 1j] / 2**0.5


def covariance(rng, size):
    factor = gaussian(rng, size, size) / size**0.5
    matrix = factor @ factor.conj().T + 0.1 * np.eye(size)
    return matrix * size / np.trace(matrix).real


def mixture_of(*covariances):
    weights, basis = (
        np.full(len(covariances), 1 / len(covariances)),
        Basis(ArrayLayout(1, len(covariances[0]))),
    )
    return Mixture(basis, weights, None, *decompose(np.array(covariances)))


def prior_of(space, frequency, **fields):
    over_antennas, over_band = mixture_of(space), mixture_of(frequency)
    return BandPrior(
        over_antennas, pooled_frequency=over_band, frequency=over_band, pooled_space=over_antennas, **fields
    )


def lmmse(prior, matrix, noise, y):
    """The estimate, its error variances and log p(y), for one flattened channel."""
    total = matrix @ prior @ matrix.conj().T + noise
    gain = prior @ matrix.conj().T @ np.linalg.inv(total)
    density = -(y.conj() @ np.linalg.solve(total, y)).real - np.linalg.slogdet(np.pi * total)[1]
    return gain @ y, (prior - gain @ matrix @ prior).diagonal().real, density


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    rows=st.integers(1, 6),
    symbols=st.lists(st.integers(0, SYMBOLS - 1), min_size=1, unique=True),
    pilots=st.lists(st.integers(0, SUBCARRIERS - 1), min_size=2, unique=True),
    noise=st.sampled_from(["by sample", "by subcarrier", "covariance", "covariances"]),
)
def test_separable_lmmse_is_that_of_the_kronecker_product(seed, rows, symbols, pilots, noise):
    rng = np.random.default_rng(seed)
    space, time, frequency = (covariance(rng, size) for size in (ANTENNAS, SYMBOLS, SUBCARRIERS))
    matrix, y = 3 * gaussian(rng, rows, ANTENNAS), gaussian(rng, 7, rows, len(symbols), len(pilots))
    colours, profiles = np.array([np.eye(rows)] * 7), np.ones((7, len(pilots)))
    if noise.startswith("covariance"):
        colours = np.array([0.1 * covariance(rng, rows) for _ in y])[:: 1 if noise == "covariances" else 7]
        options, colours = {"noise_covariance": colours}, np.broadcast_to(colours, (7, rows, rows))
    else:
        variances = 10 ** rng.uniform(-2, 1, (7, len(pilots) if noise == "by subcarrier" else 1))
        options, profiles = {"noise_variance": variances}, profiles * variances
    options |= {"observation_matrix": matrix, "observed_symbols": symbols, "observed_subcarriers": pilots}
    request = read_request(y, options, (ANTENNAS, SYMBOLS, SUBCARRIERS), 1.0, ("error_variance",))
    prior = replace(prior_of(space, frequency), pooled_time=time)
    result = answer(request, SeparableLmmse(mixture_of(space), prior, 1.0, BACKEND))

    whole = np.kron(matrix, np.kron(np.eye(SYMBOLS)[symbols], np.eye(SUBCARRIERS)[pilots]))
    for sample in range(7):
        noises = np.kron(colours[sample], np.kron(np.eye(len(symbols)), np.diag(profiles[sample])))
        h, errors, _ = lmmse(np.kron(space, np.kron(time, frequency)), whole, noises, y[sample].ravel())
        np.testing.assert_allclose(result.h[sample].ravel(), h, atol=1e-4)
        np.testing.assert_allclose(result.error_variance[sample].ravel(), errors, rtol=1e-3)


def test_joint_lmmse_is_that_of_one_covariance():
    rng = np.random.default_rng(0)
    joint, y, variances = covariance(rng, ANTENNAS * SUBCARRIERS), gaussian(rng, 2, 3), [0.1, 2, 0.3]
    options = {"observed": [3, 1], "observed_subcarriers": [5, 0, 2], "noise_variance": variances}
    request = read_request(y, options, (ANTENNAS, SUBCARRIERS), 1.0, ("error_variance",))
    result = answer(request, JointLmmse(mixture_of(joint), SUBCARRIERS, 1.0, BACKEND))
    whole = np.kron(np.eye(ANTENNAS)[[3, 1]], np.eye(SUBCARRIERS)[[5, 0, 2]])
    h, errors, _ = lmmse(joint, whole, np.diag(variances * 2), y.ravel())
    np.testing.assert_allclose(result.h.ravel(), h, atol=1e-4)
    np.testing.assert_allclose(result.error_variance.ravel(), errors, rtol=1e-3)


def test_the_likelihood_has_the_mean_and_the_white_part():
    rng = np.random.default_rng(0)
    space, frequency = covariance(rng, ANTENNAS), covariance(rng, SUBCARRIERS)
    mean, y = gaussian(rng, 2, ANTENNAS, SUBCARRIERS)
    prior, identity = (
        prior_of(space, frequency, white_power=0.2, mean=mean, centred_power=0.5),
        np.eye(mean.size),
    )
    *_, density = lmmse(
        0.5 * (np.kron(space, frequency) + 0.2 * identity), identity, 0.05 * identity, (y - mean).ravel()
    )
    assert link_log_likelihood(prior, 1.0, BACKEND, Observation.of(y[None], 0.05))[0] == pytest.approx(
        density, rel=1e-4
    )


def test_a_gaussian_link_with_a_mean_and_a_white_part_comes_near_its_lmmse():
    rng, size = np.random.default_rng(0), ANTENNAS * SUBCARRIERS
    space, frequency, mean = (
        covariance(rng, ANTENNAS),
        covariance(rng, SUBCARRIERS),
        gaussian(rng, ANTENNAS, SUBCARRIERS),
    )
    whole = 0.5 * (np.kron(space, frequency) + 0.2 * np.eye(size))
    h = mean + (gaussian(rng, 2000, size) @ np.linalg.cholesky(whole).T).reshape(-1, *mean.shape)
    observation = replace(
        Observation.of(h + 0.5**0.5 * gaussian(rng, *h.shape), 0.5), include=("error_variance",)
    )
    prior = prior_of(space, frequency, white_power=0.2, mean=mean, centred_power=0.5)
    result = WidebandEstimator(prior, GEOMETRY, 1.0, BACKEND).estimate(observation)
    least_error = lmmse(whole, np.eye(size), 0.5 * np.eye(size), np.zeros(size))[1].mean()
    assert np.mean(np.abs(result.h[:, :, 0] - h) ** 2) == pytest.approx(least_error, rel=0.06)
    assert result.error_variance.mean() == pytest.approx(least_error, rel=0.1)


@pytest.mark.parametrize("pilots", [[0, 1, 2, 3, 4, 5], [0, 2, 4], [0, 1, 3]])
def test_a_spectrum_takes_multiplicative_steps(pilots):
    rng, looks, noise = np.random.default_rng(2), 9, 0.1 * np.eye(len(pilots))
    start, y = 0.5 + rng.random(24), gaussian(rng, len(pilots), looks)
    waves, scatter = np.exp(2j * np.pi * np.outer(pilots, range(24)) / 24) / 24**0.5, y @ y.conj().T / looks
    expected = start
    for _ in range(3):
        whitened = np.linalg.solve(waves * expected @ waves.conj().T + noise, waves)
        ratios = (whitened.conj().T @ scatter @ whitened).diagonal() / (waves.conj().T @ whitened).diagonal()
        expected = expected * ((looks * ratios.real + 1) / (looks + 1)) ** 1.5
    fitted = refined(start[None], waves, noise, y[None] / looks**0.5, np.array([[looks]]), steps=3)
    np.testing.assert_allclose(fitted[0], expected, rtol=1e-3)


def test_repeating_a_pattern_prepares_nothing(monkeypatch):
    rng = np.random.default_rng(4)
    estimator = WidebandEstimator(
        prior_of(covariance(rng, ANTENNAS), covariance(rng, SUBCARRIERS)), GEOMETRY, 1.0, BACKEND
    )

    def estimate(pilots):
        options = {"observed": [0, 2], "observed_subcarriers": pilots, "noise_variance": rng.random()}
        return answer(
            read_request(gaussian(rng, 5, 2, 2), options, (ANTENNAS, SUBCARRIERS), 1.0), estimator
        ).h

    estimate([1, 4])
    monkeypatch.delattr("chanest.estimation.receiver.delay.Comb.__init__")
    assert estimate([1, 4]).any()
    with pytest.raises(TypeError):
        estimate([0, 4])


def test_interpolation_is_linear_and_flat_at_the_ends():
    h = interpolate(np.array([[2j, 4j, 1]]), Sampling(np.array([1, 3, 4]), 6), axis=1)
    np.testing.assert_allclose(h, [[2j, 2j, 3j, 4j, 1, 1]])
