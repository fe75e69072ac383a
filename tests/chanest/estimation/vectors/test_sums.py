"""Both forms of the sums against one inverse in float64 for each component, SNR and floor."""

from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import chanest
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.estimation.observation import ObservationMatrix
from chanest.estimation.vectors.compiled import LEAST_SHARE, CompiledSums
from chanest.estimation.vectors.posterior import shapes_of
from chanest.estimation.vectors.sums import Beliefs, DenseSums, Figures
from chanest.estimation.vectors.tables import LEVELS, SNRS, LevelTables
from chanest.metrics import complex_noise
from tests.naive_gmm import clustered_channels, worst_relative_error

ANTENNAS, COMPONENTS, VECTORS = 6, 4, 16
KINDS = {
    "real": {"forward_backward": True},
    "complex": {"forward_backward": False},
    "circulant": {"covariance": "circulant"},
}


def naive_sums(weights, covariances, matrix, y, log_priors, other_noise, other_odds, unexplained_odds):
    """Of one vector, with a term for each component, SNR and kind of floor."""
    size, terms = len(y), defaultdict(list)
    for (k, covariance), (level, snr) in product(enumerate(covariances), enumerate(SNRS)):
        total = snr * matrix @ covariance @ matrix.conj().T + np.eye(size)
        gain = snr * covariance @ matrix.conj().T @ np.linalg.inv(total)
        distance = (y.conj() @ np.linalg.solve(total, y)).real
        in_noise = log_priors[level] - max(other_odds, 0)
        for kind, floor, log_prior in (
            ("plain", 1, in_noise),
            ("other", other_noise, in_noise + other_odds),
            ("foreign", max(distance / size, 1), unexplained_odds),
        ):
            density = -distance / floor - np.linalg.slogdet(floor * total)[1]
            term = {"k": k, "snr": snr, "floor": floor, "kind": kind, "h": gain @ y}
            term["errors"] = snr * (covariance - gain @ matrix @ covariance).diagonal().real
            for name, value in (term | {"score": np.log(weights[k]) + log_prior + density}).items():
                terms[name].append(value)
    k, snr, floor, kind, h, errors, score = map(np.array, terms.values())
    shares = softmax(score)
    foreign = shares * (kind == "foreign")
    passed, white = foreign * (1 - 1 / floor), foreign * (floor - 1)
    filtered, of_component = shares - passed, k == np.arange(len(weights))[:, None]
    mean, masses = filtered @ h / filtered.sum(), of_component @ filtered
    means = of_component * filtered @ h / (masses[:, None] + 1e-300)
    return {
        "h": mean,
        "passed_h": passed @ h / (passed.sum() + 1e-300),
        "errors": np.where(kind == "foreign", filtered, shares * floor) @ errors,
        "passed_errors": (white + passed) @ errors,
        "responsibilities": of_component @ shares,
        "log_likelihood": logsumexp(score),
        "other": shares @ (kind == "other"),
        "unexplained": foreign.sum(),
        "passed": passed.sum(),
        "white": white.sum(),
        "squared_floor": foreign @ floor**2,
        "cubed_floor": foreign @ floor**3,
        "log_snr": shares @ np.log(snr),
        "spread": masses @ np.sum(np.abs(means - mean) ** 2, axis=1),
    }


@cache
def case(kind, observations):
    """Vectors of the site at SNRs from −10 to 30 dB, every fourth from elsewhere, and their naive sums."""
    rng, settings = np.random.default_rng(0), {"components": COMPONENTS, "max_iterations": 4} | KINDS[kind]
    shapes = shapes_of(chanest.fit(clustered_channels(400, 2, 3), array="2x3", **settings).site.mixture)
    observed, matrix = ObservedMixture.whole(shapes), np.eye(ANTENNAS)
    if observations:
        matrix = complex_noise((observations, ANTENNAS), 1 / ANTENNAS, 1).astype(complex)
        observed = ObservedMixture.through(shapes, ObservationMatrix(matrix))
    h = clustered_channels(VECTORS, 2, 3, seed=1)
    h[3::4] = complex_noise(h[3::4].shape, 1, 2)
    y = np.geomspace(0.3, 30, VECTORS)[:, None] * h @ matrix.T + complex_noise((VECTORS, len(matrix)), 1, 3)
    beliefs = Beliefs(
        np.log(rng.dirichlet(np.full(LEVELS, 3), 2)).astype(np.float32),
        np.arange(VECTORS) % 2,
        rng.uniform(1, 4, VECTORS).astype(np.float32),
        rng.uniform(-3, 3, VECTORS).astype(np.float32),
        -6.0,
    )
    site = shapes.weights, shapes.antenna_covariances(), matrix
    each = zip(y, beliefs.log_priors[beliefs.rows], beliefs.other_noise, beliefs.other_odds, strict=True)
    sums = [naive_sums(*site, *own, beliefs.unexplained_odds) for own in each]
    z = (y if observations else observed.basis.forward(y)).astype(np.complex64)
    return observed, z, beliefs, {name: np.array([one[name] for one in sums]) for name in sums[0]}


@pytest.mark.parametrize("observations", [None, 4])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["dense", "compiled"])
def test_the_sums_are_the_naive_ones(form, kind, observations):
    observed, z, beliefs, expected = case(kind, observations)
    tables = LevelTables.of(observed)
    if form == "dense":
        sums, tolerance = DenseSums(observed, tables, np)(z, beliefs, True), 1e-3
    else:  # it may leave out any level of less than the least share
        everything = np.ones((VECTORS, COMPONENTS), bool)
        sums, tolerance = CompiledSums(observed, tables)(z, beliefs, True, everything), LEVELS * LEAST_SHARE
    h, figures = observed.basis.backward(sums.h), Figures(*sums.figures.T)._asdict()
    is_passed = expected["passed"] > LEAST_SHARE
    assert 0 < is_passed.sum() < VECTORS
    for name, values, rows in (
        ("h", h[:, 0], slice(None)),
        ("errors", sums.errors[:, 0], slice(None)),
        ("passed_h", h[:, 1], is_passed),
        ("passed_errors", sums.errors[:, 1], is_passed),
    ):
        assert worst_relative_error(values[rows], expected[name][rows]) < tolerance, name
    np.testing.assert_allclose(sums.responsibilities, expected["responsibilities"], atol=1e-3)
    error_power = (expected["errors"] + expected["passed_errors"]).sum(axis=1) + expected["spread"]
    np.testing.assert_array_less(abs(figures.pop("spread") - expected["spread"]), tolerance * error_power)
    for name, values in figures.items():
        np.testing.assert_allclose(values, expected[name], rtol=2e-3, atol=1e-3, err_msg=name)


def test_a_component_that_is_not_listed_has_no_share():
    observed, z, beliefs, expected = case("complex", None)
    is_listed = expected["responsibilities"] < expected["responsibilities"].max(axis=1, keepdims=True)
    sums = CompiledSums(observed, LevelTables.of(observed))(z, beliefs, False, is_listed)
    rest = expected["responsibilities"] * is_listed
    np.testing.assert_allclose(sums.responsibilities, rest / rest.sum(axis=1, keepdims=True), atol=1e-3)
