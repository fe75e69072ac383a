"""What a narrowband model makes of a request: shapes, options, unknown noise and refusals."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chanest
from chanest.errors import InvalidInputError
from chanest.evaluation.mismatch import score_observations
from chanest.metrics import complex_noise, nmse_db
from tests.naive_gmm import VECTOR_EXTRAS, clustered_channels, worst_relative_error

TRAIN, TEST = 50 * clustered_channels(3000), 50 * clustered_channels(1000, seed=1)
VARIANCE = 250.0
Y = TEST + complex_noise(TEST.shape, VARIANCE, 0)


@pytest.fixture(scope="module")
def model():
    return chanest.fit(TRAIN, array="2x6", components=16)


def estimate(model, y, **options):
    return model.estimate_in_full(y, **options)


@pytest.mark.parametrize("method", ["gmm", "plain-gmm", "sample-lmmse", "omp", "ls"])
@pytest.mark.parametrize("dtype", ["c8", "c16", ">c8"])
def test_h_has_the_shape_and_precision_of_y(model, method, dtype):
    for y in (Y[:3], Y[0], Y[:1], Y[0, :, None], np.asfortranarray(Y[:12])):
        result = estimate(model, y.astype(dtype), method=method, snr_db=10)
        assert (result.h.shape, result.h.dtype) == (y.shape, np.dtype(dtype.lstrip(">")))
        assert result.noise_variance == pytest.approx(model.power / 10)


def test_the_baselines_are_the_textbook_ones(model):
    covariance = TRAIN.T.astype(complex) @ TRAIN.conj() / len(TRAIN)
    lmmse = Y @ (covariance @ np.linalg.inv(covariance + VARIANCE * np.eye(12))).T
    assert (
        worst_relative_error(estimate(model, Y, method="sample-lmmse", noise_variance=VARIANCE).h, lmmse)
        < 1e-5
    )
    np.testing.assert_array_equal(estimate(model, Y, method="ls").h, Y)
    tall = complex_noise((20, 12), 1, 0)
    assert (
        worst_relative_error(estimate(model, TEST @ tall.T, method="ls", observation_matrix=tall).h, TEST)
        < 1e-5
    )


def test_values_as_a_mat_file_holds_them(model):
    plain = estimate(model, Y[:3, [5, 0]], noise_variance=[1, 2, 3], observed=[5, 0])
    from_mat = estimate(
        model, Y[:3, [5, 0]], noise_variance=np.array([[1.0], [2], [3]]), observed=np.array([[5.0, 0]])
    )
    np.testing.assert_array_equal(from_mat.h, plain.h)
    pairs = np.stack([np.eye(12)[[5, 0]], np.zeros((2, 12))], axis=-1)
    np.testing.assert_array_equal(
        estimate(model, Y[:3, [5, 0]], noise_variance=[1, 2, 3], observation_matrix=pairs).h, plain.h
    )


@pytest.mark.parametrize("method", ["gmm", "plain-gmm", "sample-lmmse", "ls"])
def test_the_predicted_error_is_the_true_one(model, method):
    result = estimate(model, Y, method=method, noise_variance=VARIANCE, include=("error_variance",))
    assert result.error_variance.mean() == pytest.approx(np.mean(np.abs(result.h - TEST) ** 2), rel=0.1)


@pytest.mark.parametrize("snr_db", [0, 10, 20])
@pytest.mark.parametrize("observed", [None, [0, 1, 2, 3, 6, 7, 8, 9]])
def test_unknown_noise_is_found(model, snr_db, observed):
    variance = model.power / 10 ** (snr_db / 10)
    y = (TEST[:100] + complex_noise((100, 12), variance, 1))[:, observed or slice(None)]
    blind, told = (estimate(model, y, observed=observed, noise_variance=v) for v in (None, variance))
    assert blind.noise_variance == pytest.approx(variance, rel=0.2)
    assert nmse_db(blind.h, TEST[:100]) < nmse_db(told.h, TEST[:100]) + 0.1
    padded = estimate(model, np.concatenate([y, np.zeros_like(y)]), observed=observed)
    assert padded.noise_variance == blind.noise_variance


def test_unknown_noise_beside_more_observations_than_antennas(model):
    matrix = np.tile(np.eye(12), (2, 1))
    y = TEST @ matrix.T + complex_noise((1000, 24), VARIANCE, 1)
    assert estimate(model, y, observation_matrix=matrix).noise_variance == pytest.approx(VARIANCE, rel=0.05)


def test_clean_channels_and_single_vectors_need_no_noise_level(model):
    assert nmse_db(estimate(model, TEST).h, TEST) < -35
    for y in Y[:30]:
        assert VARIANCE / 10 < estimate(model, y).noise_variance < VARIANCE * 10


def test_noise_that_looks_like_signal_is_refused(model):
    white = chanest.fit(complex_noise((2000, 4), 1, 0))
    with pytest.raises(InvalidInputError, match="cannot be estimated"):
        estimate(white, complex_noise((200, 4), 1.1, 1))
    with pytest.raises(InvalidInputError, match="cannot be estimated"):
        estimate(model, Y[:, :1], observed=[0])


def test_held_out_scores_tell_the_site_from_another(model):
    def ranks(y):
        return score_observations(model, y, {"noise_variance": VARIANCE}).ranks

    assert ranks(Y).mean() == pytest.approx(0.5, abs=0.06)
    assert ranks(Y[:, np.random.default_rng(0).permutation(12)]).mean() < 0.1


def test_spectra_show_where_a_wave_comes_from():
    row, column = np.divmod(np.arange(12).reshape(2, 6).T.ravel(), 6)
    channels = complex_noise((50, 1), 1, 0) * np.exp(2j * np.pi * (0.25 * row - 0.125 * column))
    model = chanest.fit(channels, array="2x6", antenna_order="column-major", components=1)
    spectra = model.angular_spectra()
    _, vertical, horizontal = np.unravel_index(spectra["power"].argmax(), spectra["power"].shape)
    assert (spectra["vertical"][vertical], spectra["horizontal"][horizontal]) == (0.25, -0.125)
    assert spectra["power"].mean() == pytest.approx(1, rel=0.01)


def with_entry(value):
    y = Y[:2].astype(complex)
    y[1, 4] = value
    return y


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (with_entry(np.nan), {}, r"y holds NaN or infinity at index \[1, 4\]"),
        (with_entry(complex(0, -np.inf)), {}, "y holds NaN or infinity"),
        (with_entry(1e200), {}, "y reaches 1e.200"),
        (Y[:2, :11], {}, r"y has shape \(2, 11\), but the model has 12 antennas"),
        (Y[:5].T, {}, "Transpose"),
        (Y[:4].reshape(2, 2, 12), {}, "y has shape"),
        (Y[:0], {}, "y is empty"),
        ([["a"] * 12], {}, "y must hold numbers"),
        (0 * Y[:2], {}, "all zeros"),
        (Y[:2], {"noise_variance": -1}, "noise_variance is negative"),
        (Y[:2], {"noise_variance": np.nan}, "noise_variance holds NaN"),
        (Y[:2], {"noise_variance": 1e300}, "noise_variance is 1e.300"),
        (Y[:2], {"noise_variance": 1j}, "noise_variance must be real"),
        (Y[:2], {"noise_variance": [1, 2, 3]}, "noise_variance has 3 values, but y has 2"),
        (Y[:4], {"noise_variance": np.ones((2, 2))}, r"noise_variance has shape \(2, 2\)"),
        (Y[:2], {"snr_db": -1e4}, "snr_db must lie"),
        (Y[:2], {"snr_db": 1, "noise_variance": 1}, "noise_variance and snr_db"),
        (Y[:2], {"method": "cnn"}, "method 'cnn' is not one of"),
        (Y[:2], {"include": ("error",)}, "include may hold"),
        (Y[:2], {"include": ("responsibilities",), "method": "ls"}, "this method does not give"),
        (
            Y[:2, :2],
            {"include": VECTOR_EXTRAS[:1], "method": "ls", "observed": [0, 1], "snr_db": 0},
            "only if y",
        ),
        (Y[:2, :2], {"observed": [0, 12]}, "observed holds 12, out of range"),
        (Y[:2, :2], {"observed": [0, -1]}, "observed holds -1, out of range"),
        (Y[:2, :2], {"observed": [3, 3]}, "repeated index 3"),
        (Y[:2, :2], {"observed": [0, 1.5]}, "observed must hold whole numbers"),
        (Y[:2, :2], {"observed": np.arange(12) < 2}, "not a mask"),
        (Y[:2], {"observed": [0, 1, 2]}, "observed lists 3 antennas"),
        (Y[:2], {"observed_subcarriers": [0]}, "needs a wideband model"),
        (Y[:2, :1], {"observed": [0], "observation_matrix": np.ones((1, 12))}, "Give only one"),
        (Y[:2], {"observation_matrix": np.ones((12, 5))}, "observation_matrix has shape"),
        (Y[:2], {"observation_matrix": np.ones((5, 12))}, "observation_matrix has 5 rows"),
        (Y[:2], {"observation_matrix": np.zeros((12, 12))}, "largest entry of observation_matrix"),
        (Y[:2], {"noise_covariance": np.eye(3)}, "noise_covariance has shape"),
        (Y[:2], {"noise_covariance": np.ones((12, 12))}, "not positive definite"),
        (Y[:2], {"noise_covariance": -np.eye(12)}, "not positive definite"),
        (Y[:2], {"noise_covariance": np.tri(12)}, "not Hermitian"),
    ],
)
def test_bad_requests_are_refused_by_name(model, y, options, message):
    with pytest.raises(InvalidInputError, match=message):
        estimate(model, y, **options)


@pytest.mark.filterwarnings("error")
@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    y_exponent=st.integers(-45, 45) | st.integers(-320, 300),
    noise_exponent=st.none() | st.integers(-45, 45) | st.integers(-320, 300),
    matrix_exponent=st.none() | st.integers(-14, 14),
    dtype=st.sampled_from(["c8", "c16"]),
    rows=st.sampled_from([1, 130]),
    include=st.sampled_from([(), VECTOR_EXTRAS]),
)
def test_any_scale_gives_finite_values_or_a_refusal(
    model, y_exponent, noise_exponent, matrix_exponent, dtype, rows, include
):
    with np.errstate(over="ignore"):
        y = (Y[:rows].astype(complex) * 10.0**y_exponent).astype(dtype)
    variance = None if noise_exponent is None else 10.0**noise_exponent
    matrix = None if matrix_exponent is None else 10.0**matrix_exponent * np.tri(12)
    try:
        result = estimate(model, y, noise_variance=variance, observation_matrix=matrix, include=include)
    except InvalidInputError:
        return
    assert all(np.isfinite(value).all() for value in vars(result).values() if value is not None)


@pytest.mark.parametrize("antennas", [2, 4, 6])
def test_a_rich_sites_own_floor_is_not_taken_for_noise(antennas):
    rng = np.random.default_rng(0)
    angles = rng.uniform(-1, 1, (2400, 1, 1)) + 0.4 * rng.standard_normal((2400, 20, 1))
    rays = np.exp(1j * np.pi * np.sin(angles) * np.arange(antennas))
    h = (complex_noise(angles.shape, 0.05, 1) * rays).sum(axis=1)
    y = h[:400] + complex_noise((400, antennas), 1e-3, 2)
    assert nmse_db(chanest.fit(h[400:], components=8).estimate(y), h[:400]) < -29
