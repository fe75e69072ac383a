import numpy as np
import pytest

from chanest.estimation.baselines.omp import GenieOmp, Omp
from chanest.estimation.observation import Observation, ObservationMatrix
from chanest.geometry import ArrayLayout, Geometry
from tests.shared_data import shared_file


def gaussian(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def observation(y, variance, matrix):
    matrix = None if matrix is None else ObservationMatrix(matrix)
    return Observation(y[:, :, None, None], np.full(len(y), variance), matrix=matrix)


def omp_estimate(y, layout, variance, matrix=None):
    return Omp(Geometry(layout)).estimate_vectors(observation(y, variance, matrix)).h


def genie_omp_estimate(y, layout, truth, matrix=None):
    return GenieOmp(Geometry(layout), truth).estimate_vectors(observation(y, np.nan, matrix)).h


def naive_dictionary(layout):
    grid = layout.shape[1:] if layout.order == "row-major" else layout.shape[:0:-1]
    factor = 2 if min(grid) > 1 else 4
    slow, fast = (
        np.exp(2j * np.pi * np.outer(range(size), range(factor * size)) / (factor * size))
        if size > 1
        else np.ones((1, 1))
        for size in grid
    )
    return np.kron(slow, fast)


def naive_estimates(y, layout, matrix):
    """The estimate at every order from zero up, each by its own least squares."""
    atoms = naive_dictionary(layout)
    images = matrix @ atoms
    support, estimates = [], [np.zeros(layout.antennas, complex)]
    for _ in range(min(matrix.shape)):
        residual = y - matrix @ estimates[-1]
        support.append(np.argmax(np.abs(images.conj().T @ residual) / np.linalg.norm(images, axis=0)))
        estimates.append(atoms[:, support] @ np.linalg.lstsq(images[:, support], y)[0])
    return estimates


def naive_stopped(y, layout, variance, matrix):
    estimates = naive_estimates(y, layout, matrix)
    return next((h for h in estimates if np.mean(np.abs(y - matrix @ h) ** 2) <= variance), estimates[-1])


def naive_genie(y, layout, truth, matrix):
    return min(naive_estimates(y, layout, matrix), key=lambda h: np.linalg.norm(h - truth))


@pytest.mark.parametrize("observations", [None, 7, 15])
@pytest.mark.parametrize(
    "layout", [ArrayLayout(1, 12), ArrayLayout(12, 1), ArrayLayout(3, 4), ArrayLayout(3, 4, "column-major")]
)
def test_both_forms_match_naive_pursuit(layout, observations):
    rng = np.random.default_rng(0)
    truth = (gaussian(rng, 30, 48) * (rng.random((30, 48)) < 0.08)) @ naive_dictionary(layout).T
    given = None if observations is None else gaussian(rng, observations, 12)
    matrix = np.eye(12) if given is None else given
    variances = 10 ** rng.uniform(-2, 1, 30)
    y = truth @ matrix.T + np.sqrt(variances)[:, None] * gaussian(rng, 30, len(matrix))

    stopped = [naive_stopped(row, layout, v, matrix) for row, v in zip(y, variances, strict=True)]
    np.testing.assert_allclose(omp_estimate(y, layout, variances, given), stopped, atol=1e-8)
    genie = [naive_genie(row, layout, h, matrix) for row, h in zip(y, truth, strict=True)]
    np.testing.assert_allclose(genie_omp_estimate(y, layout, truth, given), genie, atol=1e-8)


@pytest.mark.parametrize("variance", [10, 0.1, 0.01])
def test_matches_naive_pursuit_on_the_reference_data(variance):
    layout, truth = ArrayLayout(4, 16), np.load(shared_file("umi-4x16/test.npy"))[:300]
    y = truth + np.sqrt(variance) * gaussian(np.random.default_rng(1), 300, 64)
    rows = [0, 1, 255, 256, 299]  # on both sides of a block's edge
    genie = [naive_genie(y[row], layout, truth[row], np.eye(64)) for row in rows]
    np.testing.assert_allclose(genie_omp_estimate(y, layout, truth)[rows], genie, atol=1e-7)
    stopped = [naive_stopped(y[row], layout, variance, np.eye(64)) for row in rows]
    np.testing.assert_allclose(omp_estimate(y, layout, variance)[rows], stopped, atol=1e-7)


@pytest.mark.parametrize("amplitude", [1e-6, 1, 1e4])
def test_one_plane_wave_is_recovered_at_unobserved_antennas(amplitude):
    layout = ArrayLayout(2, 8)
    truth = (amplitude * naive_dictionary(layout)[:, [21]].T).astype(np.complex64)
    observed = [0, 1, 3, 8, 12, 15]
    estimate = omp_estimate(truth[:, observed], layout, 1e-6 * amplitude**2, np.eye(16)[observed])
    assert estimate.dtype == np.complex64
    np.testing.assert_allclose(estimate, truth, atol=1e-5 * amplitude)


def test_no_noise_zero_rows_and_deficient_matrices_stay_finite():
    layout, y = ArrayLayout(2, 4), gaussian(np.random.default_rng(2), 3, 8)
    y[1] = 0
    np.testing.assert_allclose(omp_estimate(y, layout, 0.0), y, atol=1e-9)
    assert not omp_estimate(y, layout, 0.0, np.zeros((8, 8))).any()
    repeated = np.eye(8)[[0, 0, 1, 1, 2, 2, 5, 5]]
    fitted = omp_estimate(y, layout, 0.0, repeated) @ repeated.T
    np.testing.assert_allclose(fitted[:, ::2], (y[:, ::2] + y[:, 1::2]) / 2, atol=1e-9)
    assert omp_estimate(y[:0], layout, 1.0).shape == (0, 8)
