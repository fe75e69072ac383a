"""The conjugate gradients against a dense solve in float64."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from chanest.cache import Cache
from chanest.estimation.receiver import joint
from chanest.estimation.receiver.delay import SiteDelays
from chanest.estimation.receiver.doppler import usual_spread_weights
from chanest.estimation.receiver.link import SitePrior
from chanest.estimation.receiver.noise import Noise
from chanest.estimation.receiver.plan import BLOCK, link_grids
from chanest.estimation.receiver.rounds import next_round
from chanest.estimation.receiver.whitening import whitening
from chanest.metrics import complex_noise
from tests.chanest.estimation.wideband.bands import moving

SAMPLES, LAYERS, ANTENNAS, SYMBOLS, SUBCARRIERS = 3, 2, 3, np.array([2, 11]), 24


def last_round():
    """Two layers on one comb with a cover code and a hole, in noise of uneven level and colour."""
    rng, cache, tones = np.random.default_rng(0), Cache(2**24), np.arange(SUBCARRIERS)
    codes = (tones % 2 == 0) * (tones != 10) * (-1) ** np.outer(range(LAYERS), tones // 2)
    pilots = (codes[:, None] * 1j ** rng.integers(4, size=(len(SYMBOLS), SUBCARRIERS))).astype(np.complex64)
    pilots[:, 1, 4] = 0
    h = moving(SAMPLES * LAYERS, 0.01, ANTENNAS, subcarriers=SUBCARRIERS)[:, :, SYMBOLS]
    y = np.einsum("ltf,slatf->satf", pilots, h.reshape(SAMPLES, LAYERS, *h.shape[1:]))
    is_used = pilots.any(axis=0)[None].astype(np.float32)
    y = (y + complex_noise(y.shape, 0.05, 1)) * is_used
    grids = link_grids(pilots != 0, pilots, SYMBOLS, 14, SUBCARRIERS, np, cache)
    sent = [grid.cut(own[None, None]) for grid, own in zip(grids, pilots, strict=True)]
    colours = complex_noise((SAMPLES, SUBCARRIERS // BLOCK, ANTENNAS, ANTENNAS), 0.05, 2)
    noise = Noise(
        np.array([0.05, 0.1, 0.3], np.float32),
        rng.uniform(0.1, 1, (SAMPLES, SUBCARRIERS)).astype(np.float32),
        np.eye(ANTENNAS, dtype=np.complex64) + colours,
    )
    prior = SitePrior(SiteDelays(), usual_spread_weights(), np.eye(ANTENNAS, dtype=np.complex64))
    return next_round(
        joint.Received(y, sent, grids, is_used, is_full=False, is_shared=True), noise, None, prior, cache
    ), pilots


def dense_system(latest, pilots, sample):
    """Λ⁻¹ + Bᴴ Xᴴ Q⁻¹ X B and Bᴴ Xᴴ Q⁻¹ y, with the grid flattened as (subcarrier, symbol, antenna)."""
    columns, variances, noise = [], [], latest.noise
    for link, x in zip(latest.links, pilots, strict=True):
        in_time, in_band = link.in_time.in_slot[sample][..., SYMBOLS], link.in_band.in_band[sample]
        modes = np.einsum("tf,mjt,mf,ab->ftamjb", x.astype(complex), in_time, in_band, np.eye(ANTENNAS))
        columns.append(modes.reshape(x.size * ANTENNAS, -1))
        variances.append(np.repeat(link.in_time.snrs[sample].ravel(), ANTENNAS))
    colours = noise.whitening[sample].conj().mT @ noise.whitening[sample]
    scales = noise.weights[sample] / noise.level[sample]
    precision = block_diag(*(scale * colours[f // BLOCK] for f, scale in enumerate(scales) for _ in SYMBOLS))
    matrix = np.hstack(columns)
    weighted = matrix.conj().T @ precision
    return np.diag(1 / np.concatenate(variances)) + weighted @ matrix, weighted @ latest.received.y[
        sample
    ].T.ravel()


@pytest.mark.parametrize(
    ("limits", "most_error"), [({"TOLERANCE": 1e-9, "MOST_STEPS": 200}, 1e-6), ({}, 0.01)]
)
def test_the_coefficients_are_those_of_a_dense_solve(monkeypatch, limits, most_error):
    """Errors are measured in posterior variances, so 0.01 adds 1 % to the estimate's error."""
    for name, value in limits.items():
        monkeypatch.setattr(joint, name, value)
    latest, pilots = last_round()
    for sample in range(SAMPLES):
        matrix, projection = dense_system(latest, pilots, sample)
        found = np.concatenate([each[sample].ravel() for each in latest.coefficients])
        error = found - np.linalg.solve(matrix, projection)
        assert (error.conj() @ matrix @ error).real / len(error) < most_error


@pytest.mark.parametrize("size", [1, 2, 14, 60])
@pytest.mark.parametrize("part", [np.real, np.asarray])
def test_whitening_is_the_inverse_of_the_cholesky_factor(size, part):
    roots = part(complex_noise((3, 2, size, size), 1, 0).astype(complex)) * np.geomspace(1e4, 0.1, size)
    covariances = roots @ roots.conj().mT + np.eye(size)
    expected = np.linalg.inv(np.linalg.cholesky(covariances))
    np.testing.assert_allclose(whitening(covariances), expected, atol=1e-6)
