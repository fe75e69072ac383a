import io

import numpy as np
import pytest

from models_store.errors import ConflictError
from tests.api import npy, plane_waves


def stored(api, name):
    return np.load(io.BytesIO(api.http.get(f"/v1/datasets/{name}/data").content))


def post(api, channels, **fields):
    return api.http.post("/v1/datasets", files={"file": ("h.npy", npy(channels))}, data=fields)


def test_the_last_share_of_the_usable_samples_becomes_the_test_set(module_api):
    channels = plane_waves(100) * np.linspace(1, 3, 100, dtype=np.float32)[:, None]
    padded = np.concatenate([channels, np.zeros((30, 8), np.complex64)])
    answer = module_api.upload("site", padded, test_share="0.2", array="2x4", antenna_order="column-major")
    test = module_api.http.get("/v1/datasets/site-test").json()
    np.testing.assert_array_equal(stored(module_api, "site"), channels[:80])
    np.testing.assert_array_equal(stored(module_api, "site-test"), channels[80:])
    assert (answer["shape"], answer["test_dataset"]) == ([80, 8], "site-test")
    assert (test["shape"], test["array"], test["antenna_order"]) == ([20, 8], "2x4", "column-major")
    assert test["mean_power"] == pytest.approx(np.mean(np.abs(channels[80:]) ** 2), rel=1e-5)


@pytest.mark.parametrize("share", ["1", "20", "-0.1", "nan", "0.001", "0.999"])
def test_a_share_that_leaves_a_part_empty_stores_nothing(module_api, share):
    response = post(module_api, plane_waves(50), name="empty", test_share=share)
    assert response.status_code == 422 and "test_share" in response.json()["detail"]
    assert "empty" not in module_api.http.get("/v1/datasets").text


def test_both_parts_are_stored_or_neither(module_api, tmp_path):
    module_api.upload("taken-test", plane_waves(10))
    assert post(module_api, plane_waves(50), name="taken", test_share="0.2").status_code == 409
    parts = {name: (tmp_path / f"{name}.npy", {}) for name in ("taken", "taken-test")}
    for path, _ in parts.values():
        np.save(path, plane_waves(9))
    with pytest.raises(ConflictError, match="taken-test"):
        module_api.store.datasets.add_together("channels", parts)
    assert module_api.http.get("/v1/datasets/taken").status_code == 404
    assert len(stored(module_api, "taken-test")) == 10
