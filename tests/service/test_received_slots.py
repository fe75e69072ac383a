"""Received slots through /v1 and /v2: every option and extra, with a model and without, and learning."""

import io
import json

import numpy as np
import pytest
import scipy.io

import chanest
from chanest.answers import MEASUREMENTS, named_values
from chanest.estimation.options import EXTRAS, Options
from chanest.metrics import complex_noise, nmse_db
from models_store.backup import back_up, restore
from models_store.check import check
from models_store.settings import Settings
from service.mismatch_watch import LEAST_SLOTS
from tests.in_process import in_process_api
from tests.received import SPACINGS, received
from tests.released import sites

Y, PILOTS, H, BITS = received(3, seed=9)
DATA = ~PILOTS[0].any(axis=(0, 2))[None, :, None] & np.ones((2, 14, 12), bool)
DATA[:, 13] = False
ARRAYS = {"y": Y, "pilots": PILOTS, "data": DATA}
WORDS = SPACINGS | {"modulation": "qpsk,qpsk", "bundle_subcarriers": 12, "first_subcarrier": 0}
INCLUDE = "error_variance,noise_covariance,measurements,llr"


def npz(**arrays):
    np.savez(body := io.BytesIO(), **arrays)
    return body.getvalue()


def post(api, route, arrays, **query):
    headers = {"Content-Type": "application/x-npz"}
    return api.http.post(route, content=npz(**arrays), params=query, headers=headers)


@pytest.fixture(scope="module")
def site(module_api):
    """Has the slots `heard` and the model of that name."""
    y, pilots, *_ = received(60)
    module_api.upload("heard", npz(y=y, pilots=pilots), "slots.npz", kind="slots", array="2x4", **SPACINGS)
    module_api.run(kind="fit", dataset="heard", name="heard")
    return module_api


def in_python(model):
    return named_values(model.estimate_in_full(Y, pilots=PILOTS, data=DATA, include=INCLUDE, **WORDS))


@pytest.fixture(scope="module")
def generic_answer():
    return in_python(chanest.generic_model(array="2x4"))


def assert_same(answer, expected):
    assert expected.keys() >= {"h", "error_variance", "noise_covariance", "llr", *MEASUREMENTS}
    for name, values in expected.items():
        scale = np.abs(values).max()
        np.testing.assert_allclose(
            np.squeeze(answer[name]), np.squeeze(values), atol=2e-3 * scale, err_msg=name
        )


def test_the_generic_route_answers_as_python_does_in_npz(module_api, generic_answer):
    answer = post(module_api, "/v1/estimate", ARRAYS, array="2x4", include=INCLUDE, **WORDS)
    assert answer.headers["chanest-model"] == "generic", answer.text
    arrays = np.load(io.BytesIO(answer.content))
    assert_same(arrays, generic_answer)
    assert nmse_db(arrays["h"], H) < -15
    assert np.mean((arrays["llr"] > 0)[:, DATA] == BITS[:, DATA]) > 0.97 and not arrays["llr"][:, ~DATA].any()


def test_in_mat_with_every_option_in_the_body(module_api, generic_answer):
    fields = ARRAYS | WORDS | {"array": "2x4", "antennas": 8, "include": INCLUDE}
    scipy.io.savemat(body := io.BytesIO(), fields)
    headers = {"Content-Type": "application/x-matlab-data"}
    answer = module_api.http.post("/v1/estimate", content=body.getvalue(), headers=headers)
    assert answer.is_success, answer.text
    assert_same(scipy.io.loadmat(io.BytesIO(answer.content)), generic_answer)


def test_in_json_and_as_the_docs_describe_it(module_api, generic_answer):
    parts = {name: {"real": each.real.tolist(), "imag": each.imag.tolist()} for name, each in ARRAYS.items()}
    body = parts | WORDS | {"data": DATA.tolist(), "modulation": ["qpsk", "QPSK"], "include": INCLUDE}
    answer = module_api.http.post("/v1/estimate?array=2x4", json=body).json()
    joined = {
        name: np.add(each["real"], 1j * np.array(each["imag"])) if isinstance(each, dict) else each
        for name, each in answer.items()
    }
    assert_same(joined, generic_answer)
    route = module_api.http.get("/openapi.json").json()["paths"]["/v1/estimate"]["post"]
    described = route["responses"]["200"]["content"]["application/json"]["schema"]["properties"]
    assert described.keys() == {*answer, *EXTRAS} - {"measurements"}
    in_query = {parameter["name"] for parameter in route["parameters"]}
    assert Options.__optional_keys__ - in_query == {
        "pilots",
        "data",
        "observation_matrix",
        "noise_covariance",
    }


@pytest.mark.parametrize(
    ("arrays", "shape"),
    [
        ({"y": Y[0], "pilots": PILOTS[0]}, H.shape[1:]),
        ({"y": np.stack([Y.real, Y.imag], axis=-1), "pilots": PILOTS}, H.shape),
        ({"y": H[:, 0, :, 0]}, (3, 8, 12)),
        ({"y": H[0, 0, :, 0]}, (8, 12)),
    ],
)
def test_y_tells_how_many_antennas_there_are(module_api, arrays, shape):
    answer = post(module_api, "/v1/estimate", arrays, noise_variance=0.05)
    assert np.load(io.BytesIO(answer.content))["h"].shape == shape


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ({"array": "4x4"}, 422, "array 4x4 has 16 antennas"),
        ({"array": "64x64x64"}, 422, "rows x columns"),
        ({"antennas": "many"}, 422, "antennas: "),
        ({"antennas": 0}, 422, "antennas: "),
        ({"antennas": 10**6}, 413, "CHANEST_MAX_ANTENNAS"),
        ({"antennas": 4096}, 413, "CHANEST_MAX_WORK"),
        ({"observed": "0,1"}, 422, "how many antennas"),
        ({"polarizations": 3}, 422, "polarizations"),
        ({"carrier_hz": -1}, 422, "carrier_hz"),
        ({"modulation": "8psk"}, 422, "modulation"),
        ({"include": "llr"}, 422, "modulation"),
        ({"arary": "2x4"}, 422, "No option is named 'arary'"),
    ],
)
def test_refusals_of_the_generic_route(module_api, query, status, cause):
    answer = post(module_api, "/v1/estimate", {"y": Y, "pilots": PILOTS}, **query)
    assert answer.status_code == status and cause in answer.json()["detail"], answer.text


def test_a_stored_model_answers_alike_in_v1_and_v2(site):
    expected = in_python(site.store.models.load(site.store.models.get("heard")))
    answer = post(site, "/v1/models/heard/estimate", ARRAYS, include=INCLUDE, **WORDS)
    assert_same(np.load(io.BytesIO(answer.content)), expected)

    def tensor(name, values):
        values = np.stack([values.real, values.imag], -1) if np.iscomplexobj(values) else values
        datatype = "BOOL" if values.dtype == bool else "FP32"
        return {"name": name, "datatype": datatype, "shape": values.shape, "data": values.ravel().tolist()}

    def infer(**more):
        body = {"inputs": [tensor(*each) for each in ARRAYS.items()], "parameters": WORDS} | more
        answer = site.http.post("/v2/models/heard/infer", content=json.dumps(body)).json()
        return {each["name"]: np.reshape(each["data"], each["shape"]) for each in answer["outputs"]}

    outputs = infer(parameters=WORDS | {"include": INCLUDE})
    outputs |= {name: outputs[name] @ [1, 1j] for name in ("h", "noise_covariance")}
    assert_same(outputs, {name: expected[name] for name in outputs})
    assert infer(outputs=[{"name": "sinr_db"}]).keys() == {"sinr_db"}
    assert site.http.get("/v2/models/heard").json()["inputs"][0]["shape"] == [-1, 8, -1, -1, 2]


def test_a_fit_learns_from_slots_and_goes_on_as_a_new_version(site):
    first = site.http.get("/v1/models/heard@1").json()
    assert {row["method"] for row in first["report"]["held_out"]} == {"gmm", "starting-model"}
    errors_db = [
        nmse_db(np.load(io.BytesIO(post(site, route, {"y": Y, "pilots": PILOTS}, **query).content))["h"], H)
        for route, query in (("/v1/models/heard/estimate", {}), ("/v1/estimate", SPACINGS | {"array": "2x4"}))
    ]
    assert errors_db[0] < errors_db[1]
    result = site.run(kind="fit", dataset="heard", name="heard", start_from="heard")["result"]
    assert (result["model"], result["start_from"]) == ("heard@2", "heard@1")
    assert result["gain_db"] < first["report"]["gain_db"]


def test_what_does_not_suit_slots_or_their_model_is_refused(site):
    site.upload("clean", sites.channels(sites.slots, 40, seed=3), axes="sample,antenna,symbol,subcarrier")
    site.upload("narrow", sites.channels(sites.band, 300, seed=3)[..., 0])
    site.run(kind="fit", dataset="narrow", name="narrow", components=1)
    fit = {"kind": "fit", "name": "new"}
    assert "needs received slots" in site.refusal(**fit, dataset="clean", start_from="heard")
    assert "wideband mixture" in site.refusal(**fit, dataset="heard", start_from="narrow")
    assert "No model is named" in site.refusal(**fit, dataset="heard", start_from="nothing")
    assert "zero means" in site.refusal(**fit, dataset="heard", zero_mean=False)
    assert "CNN" in site.refusal(**fit, dataset="heard", estimator="cnn")
    assert "break its callers" in site.refusal(kind="fit", dataset="heard", name="narrow")
    assert "holds slots" in site.refusal(kind="sweep", dataset="heard", estimators=[{"method": "ls"}])
    assert "no subcarriers" in site.refusal(kind="sweep", dataset="narrow", estimators=[{"model": "heard"}])
    assert "held-out channels" in site.refusal(kind="mismatch", dataset="clean", model="heard")
    assert "held-out channels" in post(site, "/v1/models/heard/mismatch", {"y": H[:, 0]}).json()["detail"]

    estimators = [{"model": "heard"}, {"method": "generic"}, {"method": "smoother"}]
    rows = site.run(kind="sweep", dataset="clean", estimators=estimators, snr_db=[0], dmrs={})["result"][
        "rows"
    ]
    assert rows[0]["nmse_db"] < rows[1]["nmse_db"] < rows[2]["nmse_db"]
    for preview in ("spectra", "trial?dataset=clean", "parameters"):
        assert site.http.get(f"/v1/models/heard/{preview}").is_success, preview


def test_slots_feed_the_mismatch_gauge(site):
    site.upload(
        "bands", sites.channels(sites.band, 150, seed=1), axes="sample,antenna,subcarrier", array="2x4"
    )
    ref = site.run(kind="fit", dataset="bands", name="bands", components=4)["result"]["model"]

    def gauge_after(y, pilots):
        for half in np.split(np.arange(len(y)), 2):
            post(
                site,
                f"/v1/models/{ref}/estimate",
                {"y": y[half], "pilots": pilots[half]},
                noise_variance=0.05,
            )
        return site.services.metrics.registry.get_sample_value("chanest_model_mismatch", {"model": ref})

    y, pilots, *_ = received(LEAST_SLOTS, seed=4)
    assert gauge_after(y, pilots) < 0.2
    assert gauge_after(y * np.exp(1j * np.angle(complex_noise((8, 1, 1), 1.0, 0))), pilots) > 0.5


def test_slots_download_and_outlast_a_backup(site, tmp_path):
    dataset = site.http.get("/v1/datasets/heard").json()
    assert (dataset["shape"], dataset["layers"], dataset["array"]) == ([60, 8, 14, 12], 2, "2x4")
    assert site.http.get("/v1/datasets/heard/preview").json()["rows_used"] == 60
    back_up(site.store, tmp_path / "backup.zip")
    restore(Settings(data_dir=tmp_path / "data"), tmp_path / "backup.zip")
    with in_process_api(tmp_path / "data") as api:
        stored = np.load(io.BytesIO(api.http.get("/v1/datasets/heard/data").content))
        assert api.http.get("/v1/datasets/heard").json() == dataset and check(api.store).lost == []
    y, pilots, *_ = received(60)
    assert np.array_equal(stored["y"], y) and np.array_equal(stored["pilots"], pilots)
