"""The sweep, study and mismatch jobs, and the CNN's fit, through the API."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import chanest
from tests.api import plane_waves

TRAIN, TEST = plane_waves(1500), plane_waves(600, seed=1)


@pytest.fixture(scope="module")
def site(module_api):
    module_api.upload("site", TRAIN, array="2x4")
    module_api.upload("copy", TRAIN)
    module_api.upload("mixed", np.concatenate([TEST, TRAIN[-200:]]).astype(complex), array="2x4")
    module_api.upload("test", TEST, array="2x4")
    module_api.upload("tall", TEST, array="4x2")
    module_api.upload("larger", plane_waves(50, 16))
    module_api.run(kind="fit", dataset="site", name="site", components=4, max_iterations=10)
    module_api.run(kind="fit", dataset="site", name="cnn", estimator="cnn", max_iterations=1)
    return module_api


def table(api, job, file):
    return pd.read_csv(io.BytesIO(api.artifact(job, file)))


def assert_figures(api, job, *stems):
    for stem in stems:
        assert api.artifact(job, f"{stem}.png").startswith(b"\x89PNG")
        assert b"<svg" in api.artifact(job, f"{stem}.svg")


def test_a_sweep_gives_rows_tables_and_figures(site):
    estimators = [
        {"method": "ls", "label": r"=1+1 $\oops$"},
        {"model": "site", "method": "sample-lmmse"},
        {"model": "site"},
        {"model": "cnn@1"},
        {"method": "omp"},
    ]
    job = site.run(kind="sweep", dataset="test", snr_db=[10, 0], estimators=estimators, predict_error=True)
    result = job["result"]
    at_10_db = {row["method"]: row for row in result["rows"] if row["snr_db"] == 10}
    assert [(row["model"], row["version"]) for row in at_10_db.values()] == [
        (None, None),
        ("site", "site@1"),
        ("site", "site@1"),
        ("cnn@1", "cnn@1"),
        (None, None),
    ]
    assert at_10_db["gmm"]["nmse_db"] < at_10_db["sample-lmmse"]["nmse_db"] < at_10_db["ls"]["nmse_db"]
    assert at_10_db["omp"]["label"] == "OMP, genie-aided"
    assert result["notes"] == []
    assert json.loads(site.artifact(job, "sweep.json")) == result
    rows = table(site, job, "sweep.csv")
    np.testing.assert_allclose(rows["nmse_db"], [row["nmse_db"] for row in result["rows"]])
    assert rows["label"][0].startswith("'=")
    assert (rows["time_per_vector_s"] > 0).all()
    assert table(site, job, "responsibilities.csv")["mean_responsibility"].sum() == pytest.approx(1)
    assert_figures(site, job, "nmse", "spectral-efficiency", "cost", "responsibilities", "predicted-error")


def test_the_library_call_gives_the_jobs_rows(site):
    model = site.store.models.load(site.store.models.get("site"))
    fields = {"snr_db": [0, 10], "samples": 300, "observed": [0, 1, 2, 5], "predict_error": True, "seed": 4}
    methods = ("gmm", "plain-gmm", "omp")
    estimators = [{"model": "site", "method": method} for method in methods]
    result = site.run(kind="sweep", dataset="test", estimators=estimators, **fields)["result"]
    report = chanest.sweep(TEST, [each | {"model": model} for each in estimators], **fields)
    assert report.summary().keys() == result.keys()
    assert [row["label"] for row in result["rows"][:4:2]] == ["GMM (site)", "plain GMM (site)"]
    names = ["label", "model", "version"]
    pd.testing.assert_frame_equal(
        pd.DataFrame(report.rows).drop(columns=names), pd.DataFrame(result["rows"]).drop(columns=names)
    )


@pytest.mark.parametrize(("dataset", "part"), [("copy", ""), ("mixed", "25% of ")])
def test_a_sweep_on_the_training_data_says_so(site, dataset, part):
    result = site.run(kind="sweep", dataset=dataset, snr_db=[0], estimators=[{"model": "site"}])["result"]
    assert result["rows"][0]["trained_on_test_data"]
    assert f"site@1 was trained on {part}the data it is tested on" in result["notes"][0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dataset": "larger"}, "8 antennas, but the dataset has 16"),
        ({"dataset": "tall"}, "2x4 array, but the dataset is of a 4x2"),
        ({"estimators": [{"model": "nobody"}]}, "nobody"),
        ({"estimators": [{"model": "site", "method": "cnn"}]}, "not one of gmm"),
        ({"estimators": [{"method": "sample-lmmse"}]}, "need a model"),
        ({"estimators": [{}]}, "needs a model, a method"),
        ({"estimators": [{"model": "cnn"}], "observed": [0, 1]}, "every antenna"),
        (
            {"estimators": [{"model": "site", "estimate_noise": True}], "observed": [3]},
            "estimate_noise needs",
        ),
        ({"estimators": []}, "estimators"),
        ({"snr_db": []}, "snr_db"),
        ({"snr_db": [1000]}, "snr_db"),
        ({"snr_db": [0, 0]}, "repeated"),
        ({"snr_db": np.linspace(0, 9, 500).tolist()}, "snr_db"),
        ({"observed": [1, 8]}, "out of range"),
        ({"observed": [10**30]}, "observed"),
        ({"observed_subcarriers": [0]}, "subcarrier axis"),
        ({"observation_matrix": {"real": [[1, 0]]}}, "one column for each"),
        ({"observation_matrix": {"real": [[1, 0], [1]]}}, "rectangular"),
        ({"observed": [0, 1], "noise_covariance": {"real": [[1, 2], [2, 1]]}}, "not positive definite"),
    ],
)
def test_a_wrong_sweep_is_refused_at_submission(site, change, cause):
    assert cause in site.refusal(
        **{"kind": "sweep", "dataset": "test", "estimators": [{"model": "site"}]} | change
    )


def test_unknown_noise_is_found_from_whole_batches(site):
    spec = {"kind": "sweep", "dataset": "test", "snr_db": [0], "observed": [0, 1], "predict_error": True}
    spec["estimators"] = [{"model": "site", "estimate_noise": True, "label": "blind"}]
    (row,) = site.run(**spec, batch_size=599)["result"]["rows"]  # not 599 and 1
    assert row["estimated_snr_db"] == pytest.approx(0, abs=1.5)
    assert row["predicted_nmse_db"] == pytest.approx(row["nmse_db"], abs=1)
    job = site.submit(**spec, batch_size=1)
    site.work()
    error = site.job(job)["error"]
    assert error.startswith("blind, at 0 dB SNR") and "raise samples or batch_size" in error


def test_a_study_runs_its_grid_as_child_jobs(site):
    grid = {"components": [1, 4], "training_sizes": [3, 1000], "covariances": ["full", "circulant"]}
    job = site.run(kind="study", dataset="site", max_iterations=10, **grid)
    result = job["result"]
    nmse_db = {(r["covariance"], r["training_size"], r["components"]): r["nmse_db"] for r in result["rows"]}
    assert nmse_db["full", 1000, 4] < nmse_db["full", 1000, 1] < nmse_db["full", 3, 1]
    assert nmse_db["full", 1000, 4] < nmse_db["circulant", 1000, 4]
    assert [(point["training_size"], point["components"]) for point in result["skipped"]] == [(3, 4), (3, 4)]
    children = site.http.get("/v1/jobs", params={"parent": job["id"]}).json()["items"]
    assert len(children) == len(table(site, job, "study.csv")) == 6
    assert_figures(site, job, "components", "training-size")


def test_a_study_says_when_its_held_out_rows_are_copies(site):
    site.upload("twice", np.tile(TRAIN[:70], (3, 1)))
    grid = {"components": [1], "training_sizes": [50]}
    (note,) = site.run(kind="study", dataset="twice", **grid)["result"]["notes"]
    assert "the data it is tested on" in note
    assert site.run(kind="study", dataset="site", **grid)["result"]["notes"] == []


def waiting_study(api):
    """A study whose first run has ended, with its children still queued."""
    job = api.submit(
        kind="study", dataset="site", test_dataset="test", components=[1, 2], training_sizes=[50]
    )
    api.run_job(job["id"])
    assert api.job(job)["state"] == "running"
    return job, api.http.get("/v1/jobs", params={"parent": job["id"]}).json()["items"]


def test_cancelling_a_study_cancels_its_children(site):
    job, children = waiting_study(site)
    site.http.post(f"/v1/jobs/{job['id']}/cancel").raise_for_status()
    site.work()
    assert [site.job(each)["state"] for each in (job, *children)] == ["cancelled"] * 3


def test_a_study_outlives_a_cancelled_child(site):
    job, children = waiting_study(site)
    site.http.post(f"/v1/jobs/{children[0]['id']}/cancel").raise_for_status()
    result = site.wait(job)["result"]
    assert [row["components"] for row in result["rows"]] == [2]
    assert [point["reason"] for point in result["skipped"]] == ["Its job was cancelled."]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"training_sizes": [1300]}, "1,200 samples to train on"),
        ({"components": [5000]}, "components is"),
        ({"components": [0]}, "components"),
        ({"components": list(range(1, 101))}, "300 fits"),
        ({"test_dataset": "larger"}, "8 antennas (2x4), but 'larger' has 16"),
        ({"kind": "study-point"}, "kind"),
    ],
)
def test_a_wrong_study_is_refused_at_submission(site, change, cause):
    assert cause in site.refusal(**{"kind": "study", "dataset": "site"} | change)


def test_the_mismatch_job_tells_a_changed_site_and_its_cost(site):
    site.upload("moved", TEST * np.exp(0.6j * np.arange(8)), array="2x4")
    same = site.run(kind="mismatch", model="site", dataset="test")["result"]
    job = site.run(kind="mismatch", model="site", dataset="moved")
    assert (same["verdict"], job["result"]["verdict"]) == ("match", "mismatch")
    assert same["nmse_db"] == pytest.approx(same["held_out_nmse_db"], abs=1.2)  # from 600 and 300 samples
    assert job["result"]["nmse_db"] > same["nmse_db"] + 3
    assert len(table(site, job, "sections.csv")) == 24
    assert_figures(site, job, "mismatch")
    assert "16" in site.refusal(kind="mismatch", model="site", dataset="larger")
