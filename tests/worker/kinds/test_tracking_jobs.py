"""The track and fit-gbdt jobs and the predict route, through the API."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import scipy.io

from chanest.formats.paths import paths_csv
from chanest.model_file import load_model
from tests.api import npy
from tests.synthetic_routes import Recipe, synthetic_route

PATHS = synthetic_route(Recipe(snapshots=40, paths=30, strays=2, clusters=3, lifetime=15), seed=1)
TABLE = pd.read_csv(io.BytesIO(b"".join(paths_csv(PATHS))))


def upload(api, name, table):
    return api.upload(name, table.to_csv(index=False).encode(), "route.csv", kind="paths")


@pytest.fixture(scope="module")
def api(module_api):
    upload(module_api, "route", TABLE)
    return module_api


@pytest.fixture(scope="module")
def trees(api):
    return api.run(kind="fit-gbdt", dataset="route", name="trees", rounds=10, clusters=2)


def predict(api, body, media_type="application/x-npy", ref="trees"):
    return api.http.post(f"/v1/models/{ref}/predict", content=body, headers={"Content-Type": media_type})


def test_track_answers_for_every_uploaded_row(api):
    padding = TABLE.head(5).assign(delay_s=-1.0, true_cluster=-1)
    table = pd.concat([TABLE, padding]).sample(frac=1, random_state=0, ignore_index=True)
    upload(api, "shuffled", table)
    job = api.run(kind="track", dataset="shuffled", compare=True)

    assignments = pd.read_csv(io.BytesIO(api.artifact(job, "assignments.csv")))
    assert list(assignments) == ["snapshot", "track"]
    assert assignments.snapshot.equals(table.snapshot)
    assert (assignments.track[table.delay_s == -1] == -1).all()
    assert assignments.track[table.true_cluster == 0].value_counts(normalize=True).max() > 0.99

    result = job["result"]
    assert result["scores"]["rand_index"] > 0.97
    assert result["without_filter"]["tracks"] > result["tracks"] == result["scores"]["true_clusters"]
    assert result["lifetime_m"]["median"] == pytest.approx(0.025 * result["lifetime_snapshots"]["median"])
    document = json.loads(api.artifact(job, "tracks.json"))
    clusters = pd.read_csv(io.BytesIO(api.artifact(job, "clusters.csv")))
    np.testing.assert_allclose(
        document["tracks"][1]["course"]["aod_deg"], clusters.aod_deg[clusters.track == 1]
    )
    for name in ("cluster-power", "cluster-tracks", "births-deaths", "lifetimes"):
        assert api.artifact(job, f"{name}.png").startswith(b"\x89PNG")


def test_other_routes_share_the_figures(api, trees):
    upload(api, "other", TABLE[TABLE.snapshot < 25].drop(columns=["aoa_deg", "eoa_deg"]))
    job = api.run(kind="track", dataset="route", compare_with=["other"])
    alone = api.run(kind="track", dataset="other")["result"]
    (row,) = job["result"]["routes"]
    assert (row["route"], row["tracks"], row["births_per_m"]) == (
        "other",
        alone["tracks"],
        alone["births"]["per_m"],
    )
    assert all(b"<!-- other: " in api.artifact(job, f"{name}.svg") for name in ("lifetimes", "spreads"))
    job = api.run(kind="fit-gbdt", dataset="other", name="more", rounds=2, compare_with=["trees@1"])
    assert b"<!-- trees@1 -->" in api.artifact(job, "rmse.svg")


def test_track_of_a_single_path(api):
    upload(api, "single", TABLE.head(1)[["snapshot", "delay_s", "power_db", "aoa_deg"]])
    result = api.run(kind="track", dataset="single")["result"]
    assert (result["tracks"], result["censored_tracks"], result["scores"]) == (1, 1, None)


def test_what_cannot_work_is_refused_at_submission(api):
    upload(api, "short", TABLE[TABLE.snapshot < 5])
    upload(api, "unlabelled", TABLE.drop(columns="true_cluster"))
    api.upload("few", np.ones((7, 16)), kind="responses")
    assert "at least 20" in api.refusal(kind="fit-gbdt", dataset="short", name="x")
    assert "true_cluster" in api.refusal(kind="fit-gbdt", dataset="unlabelled", name="x", targets="truth")
    assert "7 responses for 40" in api.refusal(kind="fit-gbdt", dataset="route", name="x", responses="few")
    assert "needs paths" in api.refusal(kind="track", dataset="few")
    assert "kalman" in api.refusal(kind="track", dataset="route", kalman="off", compare=True)


def test_rmse_is_that_of_the_listed_predictions(api, trees):
    table = pd.read_csv(io.BytesIO(api.artifact(trees, "predictions.csv")))
    for split in ("blocked", "random"):
        rows = table[table.split == split]
        assert rows.snapshot.nunique() == 8
        for predictor in ("gbdt", "nearest", "mean"):
            for name in ("delay_s", "aod_deg", "eod_deg"):
                errors = rows[f"{predictor}_{name}"] - rows[name]
                assert trees["result"]["rmse"][split][predictor][name] == pytest.approx(
                    np.sqrt(np.mean(errors**2))
                )


def test_predict_gives_the_same_in_every_format(api, trees, tmp_path):
    responses = np.load(io.BytesIO(api.artifact(trees, "example-responses.npy")))
    (tmp_path / "trees.npz").write_bytes(api.http.get("/v1/models/trees/file").content)
    expected = load_model(tmp_path / "trees.npz").predict(responses)
    assert expected["aod_deg"].shape == (5, 2)

    answer = predict(api, npy(1j * responses))
    assert answer.headers["Chanest-Model"] == "trees@1"
    stacked = np.moveaxis(np.load(io.BytesIO(answer.content)), -1, 0)
    answers = [dict(zip(answer.headers["Chanest-Quantities"].split(","), stacked, strict=True))]
    answers.append(predict(api, json.dumps({"responses": responses.tolist()}), "application/json").json())
    paths = {name: PATHS[name][:150].reshape(5, 30).tolist() for name in ("delay_s", "power_db")}
    answers.append(predict(api, json.dumps(paths), "application/json").json())
    scipy.io.savemat(body := io.BytesIO(), {"responses": responses})
    answers.append(
        scipy.io.loadmat(io.BytesIO(predict(api, body.getvalue(), "application/x-matlab-data").content))
    )
    for fields in answers:
        for name, values in expected.items():
            np.testing.assert_allclose(fields[name], values, rtol=1e-6)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"responses": [1, 2, 3]}, "3 taps"),
        ({"responses": []}, "shape"),
        ({"responses": "text"}, "array of numbers"),
        ({"y": [1]}, "responses"),
        ({"delay_s": [1e-7], "power_db": [0, 0]}, "shape"),
        ({"delay_s": [1e-7], "power_db": [float("nan")]}, "finite"),
        ({"delay_s": [100], "power_db": [0]}, "seconds"),
    ],
)
def test_bad_predict_requests(api, trees, body, message):
    answer = predict(api, json.dumps(body), "application/json")
    assert answer.is_client_error and message in answer.json()["detail"]


def test_uploaded_responses_and_tracked_targets_add_a_version(api, trees):
    responses = np.random.default_rng(0).normal(size=(40, 2, 16, 2)) @ [1, 1j]
    api.upload("measured", responses, kind="responses")
    spec = {
        "dataset": "route",
        "responses": "measured",
        "targets": "tracking",
        "features": "taps",
        "rounds": 2,
    }
    result = api.run(kind="fit-gbdt", name="trees", clusters=1, **spec)["result"]
    assert (result["model"], result["taps"], result["targets"]) == ("trees@2", 16, "tracking")
    assert np.load(io.BytesIO(predict(api, npy(responses), ref="trees@2").content)).shape == (40, 1, 3)
    assert "Row 1" in predict(api, npy(np.nan * responses), ref="trees@2").json()["detail"]
