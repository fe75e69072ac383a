import io

import numpy as np
import pytest

from models_store.errors import StorageUnavailableError
from tests.api import npy, plane_waves
from tests.chanest.estimation.wideband.bands import moving
from tests.in_process import in_process_api
from tests.records import stored_keys
from tests.servers import free_port
from worker import runner
from worker.kinds.fit import FitSpec

H = plane_waves(300)
FIT = {"kind": "fit", "dataset": "site", "name": "site", "components": 2}


def test_from_upload_to_estimate_and_back_to_empty(any_api):
    api, http = any_api, any_api.http
    api.upload("site", H)
    np.testing.assert_array_equal(np.load(io.BytesIO(http.get("/v1/datasets/site/data").content)), H)

    accepted = http.post("/v1/jobs", json=FIT)
    assert (accepted.status_code, accepted.json()["state"]) == (202, "queued")
    assert http.get(accepted.headers["Location"]).json()["spec"] == FIT
    assert accepted.json()["id"] in http.delete("/v1/datasets/site").json()["detail"]
    job = api.wait(accepted.json())
    assert (job["state"], job["progress"], job["result"]["model"]) == ("succeeded", 1, "site@1")
    first = api.estimate("site", H, snr_db=0)

    assert http.put("/v1/models/site/aliases/live", json={"version": 1}).json()["aliases"] == ["live"]
    api.run(**FIT | {"components": 1})
    api.run(**FIT | {"name": "twin"})
    assert not np.allclose(api.estimate("site", H, snr_db=0), first), "the new version is served at once"
    np.testing.assert_array_equal(api.estimate("site@live", H, snr_db=0), first)
    np.testing.assert_array_equal(api.estimate("twin", H, snr_db=0), first)
    assert [model["ref"] for model in http.get("/v1/models").json()["items"]] == ["twin@1", "site@2"]
    assert [model["version"] for model in http.get("/v1/models/site/versions").json()["items"]] == [2, 1]

    assert http.post(f"/v1/jobs/{job['id']}/cancel").status_code == 409
    for path in ("models/site", "models/twin", "datasets/site", f"jobs/{job['id']}"):
        assert http.delete(f"/v1/{path}?force=true&all_versions=true").status_code == 204
        assert http.get(f"/v1/{path}").status_code == 404
    assert http.get("/v2/models/site/ready").status_code == 404
    assert stored_keys(api.store) == set()


def test_an_idempotency_key_gives_one_job_and_a_duplicate_message_one_version(any_api):
    any_api.upload("site", H)
    first, again, other = (
        any_api.http.post("/v1/jobs", json=spec, headers={"Idempotency-Key": "k"})
        for spec in (FIT, FIT, FIT | {"seed": 1})
    )
    assert (first.status_code, again.status_code, other.status_code) == (202, 202, 409)
    assert first.json()["id"] == again.json()["id"]
    any_api.services.broker.publish([first.json()["id"]] * 2)
    assert any_api.wait(first.json())["attempt"] == 1
    assert len(any_api.store.models.versions("site")) == 1


def test_a_job_is_accepted_while_the_broker_is_down(tmp_path):
    with in_process_api(tmp_path, broker_url=f"redis://127.0.0.1:{free_port()}") as api:
        api.upload("site", H)
        assert api.submit(**FIT)["state"] == "queued"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dataset": "other"}, "No dataset is named 'other'"),
        ({"name": "../up"}, "name"),
        ({"name": "<script>"}, "name"),
        ({"description": "\0"}, "description"),
        ({"components": 0}, "components"),
        ({"components": 900}, "900"),
        ({"componets": 4}, "componets: no such field; the nearest is components"),
        ({"covariance": "diagonal"}, "toeplitz"),
        ({"kind": "guess"}, "fit"),
    ],
)
def test_a_wrong_job_is_refused_at_submission(site, change, cause):
    before = site.http.get("/v1/jobs").json()["total"]
    assert cause in site.refusal(**FIT | change)
    assert site.http.get("/v1/jobs").json()["total"] == before


def test_bodies_that_are_no_spec(site):
    json = {"Content-Type": "application/json"}
    assert "Content-Type" in site.http.post("/v1/jobs", data={"kind": "fit"}).json()["detail"]
    for body in (
        b"\xff",
        b"[" * 100_000,
        b'{"kind": NaN}',
        b'{"kind": "fit", "\\ud800": 1}',
        b'{"kind": []}',
        b"",
    ):
        assert site.http.post("/v1/jobs", content=body, headers=json).status_code in (400, 422)
    assert site.http.post("/v1/jobs", content=b" " * 2**21, headers=json).status_code == 413


def test_listings_are_paged_and_filtered(api):
    api.upload("site", H)
    ids = [api.submit(**FIT)["id"] for _ in range(5)]
    assert api.http.post(f"/v1/jobs/{ids[0]}/cancel").json()["state"] == "cancelled"
    seen, address = [], "/v1/jobs?state=queued&limit=3"
    while address:
        page = api.http.get(address).json()
        seen += [job["id"] for job in page["items"]]
        address = page["next"]
    assert (sorted(seen), page["total"]) == (sorted(ids[1:]), 4)


def test_upload_fields(api):
    def upload(filename="h.npy", **fields):
        return api.http.post(
            "/v1/datasets", files={"file": (filename, npy(H))}, data={"name": "site"} | fields
        )

    for fields, cause in (
        ({"name": "../x"}, "name"),
        ({"array": "3x3"}, "9 antennas"),
        ({"arary": "2x4"}, "arary"),
    ):
        assert cause in upload(**fields).json()["detail"]
    assert ".npy" in upload("h.exe").json()["detail"]
    stored = upload("../H.NPY", array="2 X 4", antenna_order="Column-Major", description="=1+1 <b>").json()
    assert (stored["array"], stored["antenna_order"], stored["description"]) == (
        "2x4",
        "column-major",
        "=1+1 <b>",
    )
    assert upload().status_code == 409
    assert api.http.get("/v1/datasets").json()["total"] == 1
    assert list(api.store.scratch.root.iterdir()) == []


@pytest.mark.parametrize(
    ("error", "cause", "attempts"),
    [
        (MemoryError(), "out of memory", 1),
        (KeyError("/secret/path"), "unexpected KeyError", 1),
        (StorageUnavailableError("The storage failed."), "3 attempts. The storage failed", 3),
    ],
)
def test_a_failure_is_recorded_with_its_cause(api, monkeypatch, error, cause, attempts):
    def run(*_):
        raise error

    monkeypatch.setattr(FitSpec, "run", run)
    monkeypatch.setattr(runner, "OUTAGE_PAUSE_S", 0)
    api.upload("site", H)
    job = api.wait(api.submit(**FIT))
    assert (job["state"], job["attempt"]) == ("failed", attempts)
    assert cause in job["error"]
    assert "secret" not in job["error"]


def test_a_job_over_a_limit_is_refused_with_the_setting_to_raise(site, monkeypatch):
    monkeypatch.setattr(site.services.settings, "max_components", 3)
    assert "CHANEST_MAX_COMPONENTS" in site.refusal(**FIT | {"components": 4})


def test_a_name_keeps_its_shape_unless_the_fit_means_to_change_it(api):
    api.upload("site", H), api.upload("other", plane_waves(300, antennas=4))
    first, raced = api.submit(**FIT), api.submit(**FIT | {"dataset": "other"})
    assert api.wait(first)["state"] == "succeeded"
    for refusal in (api.wait(raced)["error"], api.refusal(**FIT | {"dataset": "other"})):
        assert "takes 8 antennas, so a version for 4 antennas" in refusal
    assert api.run(**FIT | {"dataset": "other", "allow_new_shape": True})["result"]["model"] == "site@2"


@pytest.mark.parametrize(("symbols", "subcarriers"), [(4, 12), (1, 12), (4, 1)])
def test_a_name_keeps_its_symbols(api, symbols, subcarriers):
    for name, count in (("site", symbols), ("longer", symbols + 1)):
        slots = moving(40, 0.01, antennas=2, symbols=count, subcarriers=subcarriers)
        api.upload(name, slots, axes="sample,antenna,symbol,subcarrier")
    fit = FIT | {"max_iterations": 2}
    assert [api.run(**fit)["result"]["model"] for _ in range(2)] == ["site@1", "site@2"]
    assert f"a version for 2 antennas x {symbols + 1} symbols" in api.refusal(**fit | {"dataset": "longer"})
