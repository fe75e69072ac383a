"""POST /v1/models: a model that was fitted elsewhere is served like any other."""

from pathlib import Path

import numpy as np
import pytest

import chanest
from models_store.backup import back_up
from models_store.check import check
from tests.in_process import in_process_api
from tests.released import sites

RELEASED = Path(__file__).parents[1] / "released" / "format-2"
FULL = (RELEASED / "full.npz").read_bytes()


def upload(api, content, **fields):
    return api.http.post(
        "/v1/models", files={"file": ("model.npz", content)}, data={"name": "site", **fields}
    )


def test_an_uploaded_model_is_a_version_like_any_other(api, tmp_path):
    answer = upload(api, FULL, description="From the GPU")
    assert (answer.status_code, answer.headers["location"]) == (201, "/v1/models/site@1")
    expected = {"kind": "gmm", "array": "2x8", "dataset": None, "job": None, "report": {}, "deleted": []}
    assert answer.json().items() >= (expected | {"description": "From the GPU"}).items()
    assert api.http.get("/v1/models").json()["items"] == [answer.json()]
    assert api.http.get("/v1/models/site/file").content == FULL

    h = sites.channels(sites.fading, 300, seed=5)
    local = chanest.load_model(RELEASED / "full.npz").estimate(h, snr_db=10)
    np.testing.assert_allclose(api.estimate("site", h, snr_db=10), local, atol=1e-5)
    api.upload("test", h, array="2x8")
    (row,) = api.run(kind="sweep", dataset="test", estimators=[{"model": "site"}], snr_db=[10])["result"][
        "rows"
    ]
    assert row["nmse_db"] < -15 and not row["trained_on_test_data"]
    assert api.run(kind="mismatch", dataset="test", model="site")["result"]["verdict"] == "match"

    wideband = (RELEASED / "wideband.npz").read_bytes()
    refused = upload(api, wideband)
    assert refused.status_code == 409 and refused.json()["fields"] == ["name", "allow_new_shape"]
    assert upload(api, wideband, allow_new_shape="true").json()["ref"] == "site@2"
    findings = check(api.store)
    assert (findings.lost, findings.strays) == ([], {})
    assert sum(key.endswith(".npz") for key in api.store.storage.sizes()) == 2
    back_up(api.store, tmp_path / "backup.zip")
    assert (tmp_path / "backup.zip").stat().st_size > len(FULL) + len(wideband)


@pytest.mark.parametrize(("content", "status"), [(FULL[:5000], 422), (FULL * 4, 413)], ids=["cut", "huge"])
def test_a_refused_file_leaves_nothing(tmp_path, content, status):
    with in_process_api(tmp_path, max_model_bytes=3 * len(FULL)) as api:
        assert upload(api, content).status_code == status
        assert api.http.get("/v1/models").json()["total"] == 0 and check(api.store).strays == {}
