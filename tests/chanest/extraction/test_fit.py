"""The Kronecker shortcuts, against the plain formulas on the whole Jacobian."""

import numpy as np
import pytest

from benchmarks.sounding import noise
from chanest.extraction.arrays import ElementArray
from chanest.extraction.axes import Subcarriers, Taps, Uniform
from chanest.extraction.fit import Data, Fit, refine
from chanest.extraction.model import Model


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
