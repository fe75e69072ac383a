"""`chanest.sweep`. tests/worker/kinds compares it with the job."""

import json

import numpy as np
import pandas as pd
import pytest

import chanest
from tests.api import plane_waves
from tests.chanest.estimation.wideband.bands import moving
from tests.chanest.evaluation.sites import BY_COLUMNS, site_model
from tests.released import sites

TEST = plane_waves(500, seed=1)


def test_one_model_is_compared_with_its_baselines():
    report = chanest.sweep(TEST, site_model(), snr_db=range(10, -1, -10))
    assert report.nmse_db.index.tolist() == ["GMM", "sample LMMSE", "LS"]
    assert report.nmse_db.columns.tolist() == [0, 10]
    assert report.nmse_db[10].is_monotonic_increasing
    assert len(report.table) == 6 and (report.table["time_per_vector_s"] > 0).all()
    assert (report.samples, report.notes) == (500, [])


def test_joint_lmmse_is_among_the_baselines_of_a_small_band():
    model = chanest.fit(sites.channels(sites.band, 300, 0), components=2, max_iterations=3)
    report = chanest.sweep(sites.channels(sites.band, 50, 1), model, snr_db=10)
    assert report.nmse_db.index.tolist() == ["wideband GMM", "separable LMMSE", "joint LMMSE", "LS"]


def test_estimators_are_models_methods_or_dicts():
    other = chanest.fit(plane_waves(200), covariance="toeplitz", components=1)
    plain = {"model": other, "method": "plain-gmm"}
    report = chanest.sweep(TEST, [site_model(), plain, plain | {"label": "mine"}, "ls", "ls"], snr_db=10)
    labels = ["GMM (model 1)", "plain Toeplitz GMM (model 2)", "mine", "LS", "LS #5"]
    assert report.nmse_db.index.tolist() == labels
    assert "array of model 2 is 1x8" in report.notes[0]


def test_the_channels_are_read_as_an_upload_is():
    expected = chanest.sweep(TEST, [site_model()], snr_db=70).nmse_db
    spoilt = np.concatenate([np.zeros((1, 8)), TEST, np.full((1, 8), np.nan)]).astype(np.complex64)
    pd.testing.assert_frame_equal(
        chanest.sweep(spoilt.T, [site_model()], snr_db=70, axes="antenna,sample").nmse_db, expected
    )
    turned = chanest.sweep(TEST[:, BY_COLUMNS], [site_model()], snr_db=10, antenna_order="column-major")
    assert turned.nmse_db.loc["GMM", 10] < -15


def test_matrices_are_arrays_or_as_in_a_job():
    matrix = np.eye(8)[:4] + 1j * np.eye(8)[4:]
    as_array, as_lists = (
        chanest.sweep(TEST, [site_model()], snr_db=np.arange(2), observation_matrix=each, seed=np.int64(1))
        for each in (matrix, {"real": matrix.real.tolist(), "imag": matrix.imag.tolist()})
    )
    assert as_array.rows == as_lists.rows


def test_a_report_saves_the_jobs_files(tmp_path):
    report = chanest.sweep(TEST, site_model(), snr_db=[0, 10])
    report.save(tmp_path / "new")
    assert json.loads((tmp_path / "new/sweep.json").read_text()) == report.summary()
    assert {"sweep.csv", "nmse.png", "responsibilities.csv"} <= {p.name for p in (tmp_path / "new").iterdir()}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"h": plane_waves(50, 16)}, r"estimators\[0\]: The model has 8 antennas"),
        ({"h": TEST.real}, "real"),
        ({"h": 0 * TEST}, "nothing to test on"),
        ({"array": "4x2"}, "2x4 array, but the dataset is of a 4x2"),
        ({"estimators": []}, "a list of 1 to 24"),
        ({"estimators": "ls"}, "a list of 1 to 24"),
        ({"estimators": ["ls", "gmm"]}, r"estimators\[1\].*need a model"),
        ({"estimators": [{"model": "site"}]}, "instance of Model"),
        ({"estimators": [{"metod": "ls"}]}, "nearest is method"),
        ({"snr": 10}, "nearest is snr_db"),
        ({"snr_db": [0, 0]}, "repeated"),
        ({"observed": [8]}, "out of range"),
        ({"noise_covariance": -np.eye(8)}, "not positive definite"),
    ],
)
def test_a_wrong_argument_is_named(change, cause):
    with pytest.raises(chanest.InvalidInputError, match=cause):
        chanest.sweep(**{"h": TEST, "estimators": [site_model()]} | change)


def test_a_model_is_told_the_spacing_of_the_test_channels():
    """At three times the spacing, the paths come a whole alias period of the comb later than the site's."""

    def late_channels(count, stretch, seed):
        return moving(count, 0, symbols=1, seed=seed)[:, :, 0] * np.exp(
            -0.24j * np.pi * stretch * np.arange(48)
        )

    model = chanest.fit(late_channels(200, 1, 0), components=2, subcarrier_spacing_hz=15e3)
    comb = {"observed_subcarriers": range(0, 48, 4), "snr_db": 20, "subcarrier_spacing_hz": 45e3}
    assert chanest.sweep(late_channels(50, 3, 1), model, **comb).nmse_db.loc["wideband GMM", 20] < -10
