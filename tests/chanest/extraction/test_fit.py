"""The Kronecker shortcuts, against the plain formulas on the whole Jacobian."""

import numpy as np
import pytest

from chanest.extraction.arrays import ElementArray
from chanest.extraction.axes import Subcarriers, SwitchedSymbols, Taps, Uniform
from chanest.extraction.fit import Data, Fit, refine
from chanest.extraction.model import Model, Squint
from chanest.extraction.whitening import Whitening
from tests.sounding import noise


def whole_responses(model, cells):
    """(entry, path)"""
    parts = [axis.responses(cells[:, own])[0] for axis, own in zip(model.axes, model.columns, strict=True)]
    return np.einsum("pa,pb,pc->abcp", *parts).reshape(-1, len(cells))


@pytest.mark.parametrize("seed", range(6))
def test_weights_residual_and_bounds(seed):
    rng = np.random.default_rng(seed)
    elements = ElementArray(rng.normal(0, 0.5, (5, 3)), rng.normal(0, 0.5, 5) if seed % 3 else None, 0.0)
    model = Model([elements, Uniform(4)], (Subcarriers, Taps)[seed % 2](9))
    cells, ports = rng.uniform([-1, -1, -1.5, 0], [1, 1, 1.5, 6], (3, 4)), 2
    y = noise((ports, 20, 9), rng)
    fit, responses = Fit(Data(model, y), cells), whole_responses(model, cells)

    weights = np.linalg.lstsq(responses, y.reshape(ports, -1).T)[0]
    np.testing.assert_allclose(fit.weights, weights, rtol=1e-7)
    np.testing.assert_allclose(
        fit.residual().reshape(ports, -1).T, y.reshape(ports, -1).T - responses @ weights, atol=1e-8
    )

    def signal(unknowns):
        return whole_responses(model, unknowns[:12].reshape(3, 4)) @ (
            unknowns[12:].reshape(3, ports, 2) @ [1, 1j]
        )

    unknowns = np.r_[cells.ravel(), weights.view(float).ravel()]
    jacobian = np.array(
        [(signal(unknowns + step) - signal(unknowns - step)).ravel() / 2e-5 for step in 1e-5 * np.eye(24)]
    )
    bound = np.linalg.inv(2 * (jacobian.conj() @ jacobian.T).real)
    powers = np.sum(np.abs(weights) ** 2, axis=1)
    for path in range(3):
        own, weight = slice(4 * path, 4 * path + 4), slice(12 + 4 * path, 16 + 4 * path)
        np.testing.assert_allclose(fit.covariances()[path], bound[own, own], rtol=1e-3, atol=1e-5)
        assert fit.weight_variances()[path] == pytest.approx(
            np.trace(bound[weight, weight]) / powers[path], rel=1e-3
        )
        slope = unknowns[weight] / powers[path]
        assert fit.amplitude_variances()[path] == pytest.approx(
            slope @ bound[weight, weight] @ slope, rel=1e-3
        )
    assert refine(fit, 0, 3).explained > fit.explained


def slopes_of(signal, cells):
    """(entry, parameter × path), by central differences."""
    steps = 1e-5 * np.eye(cells.size).reshape(-1, *cells.T.shape).mT
    return np.column_stack([(signal(cells + step) - signal(cells - step)) / 2e-5 for step in steps])


@pytest.mark.parametrize("seed", range(3))
def test_switching_and_squint_against_their_formula(seed):
    rng = np.random.default_rng(seed)
    lags, stretches = rng.uniform(-0.2, 0.2, 5), 1 + 0.02 * (np.arange(12) - 6)
    model = Model([Uniform(5), SwitchedSymbols(3, lags, 2)], Subcarriers(12), Squint.of(stretches, 2))
    cells, y = rng.uniform([-1.5, -1, 0], [1.5, 1, 9], (3, 3)), noise((1, 15, 12), rng)
    element, symbol, tone = np.indices((5, 3, 12)).reshape(3, -1, 1)

    def responses(cells):
        across, shift, delay = cells.T
        turns = (across * (element - 2) / 5 + shift * ((symbol - 1) / 3 + lags[element])) * stretches[tone]
        return np.exp(2j * np.pi * (turns - delay * (tone - 6) / 12))

    fit, weights = Fit(Data(model, y), cells), np.linalg.lstsq(responses(cells), y.ravel())[0]
    np.testing.assert_allclose(fit.weights[:, 0], weights, atol=1e-3)
    left = y.ravel() - responses(cells) @ weights
    np.testing.assert_allclose(fit.residual().ravel(), left, atol=1e-3)
    slopes = slopes_of(lambda cells: responses(cells) @ weights, cells)
    np.testing.assert_allclose(fit.gradient, (slopes.conj().T @ left).real, atol=0.02)


@pytest.mark.parametrize("empty", [[], [7, 8]])
def test_a_whitened_fit_is_generalised_least_squares(empty):
    rng = np.random.default_rng(len(empty))
    axis = Subcarriers(16, 1.0 * ~np.isin(np.arange(16), empty))
    model, bases = (
        Model([Uniform(2), Uniform(3)], axis),
        [np.linalg.qr(noise((n, n), rng))[0] for n in (2, 3)],
    )
    whitening = Whitening(bases, rng.exponential(size=6) ** 3, 50 * np.exp(-np.arange(16) / 3), 1.0, axis)
    metric = np.column_stack([whitening.weigh(each.reshape(1, 6, 16)).ravel() for each in np.eye(96) + 0j])
    np.testing.assert_allclose(metric, metric.conj().T, atol=1e-12)
    cells, y = rng.uniform([-1, -1, 0], [1, 1, 12], (3, 3)), noise((1, 6, 16), rng) * axis.gains
    fit, responses = Fit(Data(model, y, whitening), cells), whole_responses(model, cells)
    inverse = np.linalg.inv(responses.conj().T @ metric @ responses)
    weights = inverse @ responses.conj().T @ metric @ y.ravel()
    np.testing.assert_allclose(fit.weights[:, 0], weights, rtol=1e-7)
    slopes = slopes_of(lambda cells: whole_responses(model, cells) @ weights, cells)
    across = metric - metric @ responses @ inverse @ responses.conj().T @ metric
    np.testing.assert_allclose(fit.curvature, (slopes.conj().T @ across @ slopes).real, atol=1e-5)
