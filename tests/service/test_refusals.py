"""A refusal names its fields as data, and speaks plainly."""

import io
import re

import numpy as np
import pytest
import scipy.io

from tests.api import npy, plane_waves

ROUTE = b"snapshot,delay_ns,power_db,aod_deg\n0,10,-3,45\n0,30,-9,5\n1,20,-6,-90\n1,32,-8,7\n"
VALIDATOR_TEXT = re.compile(
    r"Input should|literal\[|constrained-|\^\[|Field required|fit\.|sweep\.|simulate\."
)
FIT = {"kind": "fit", "dataset": "site", "name": "new"}
SWEEP = {"kind": "sweep", "dataset": "site", "estimators": [{"method": "ls"}]}
SLOTS = SWEEP | {"dataset": "slots"}
SIMULATE = {"kind": "simulate", "name": "new"}
EXTRACT = {"kind": "extract-paths", "dataset": "band", "name": "new"}
TWIN = {"kind": "path-channels", "dataset": "route", "name": "new"}


@pytest.fixture(scope="module")
def api(module_api):
    module_api.upload("site", plane_waves(100))
    module_api.upload("larger", plane_waves(100, 16))
    module_api.upload("band", np.ones((9, 8, 12), complex), axes="sample,antenna,subcarrier")
    module_api.upload("slots", np.ones((9, 2, 14, 12), complex), axes="sample,antenna,symbol,subcarrier")
    module_api.upload("route", ROUTE, "route.csv", kind="paths")
    module_api.run(kind="fit", dataset="site", name="site", components=1)
    return module_api


def assert_refused(response, fields, words=""):
    problem = response.json()
    assert response.is_client_error
    assert problem.get("fields", []) == fields.split(), problem["detail"]
    assert words in problem["detail"]
    assert not VALIDATOR_TEXT.search(problem["detail"])


@pytest.mark.parametrize(
    ("spec", "fields", "words"),
    [
        (FIT | {"components": "many"}, "components", "components: must be 'auto' or a whole number."),
        (FIT | {"components": 0}, "components", "must be 'auto' or at least 1"),
        (FIT | {"components": 900}, "components", ""),
        (FIT | {"name": "a b", "seed": -1}, "seed name", "seed: must be at least 0; name: use"),
        (FIT | {"dataset": "absent"}, "dataset", ""),
        (FIT | {"dataset": "route"}, "dataset", ""),
        (FIT | {"dataset": "larger", "name": "site"}, "name allow_new_shape", ""),
        (FIT | {"estimator": "cnn", "dataset": "band"}, "estimator", ""),
        (FIT | {"estimator": "cnn", "components": 2}, "estimator components", ""),
        (FIT | {"covariance": "toeplitz", "forward_backward": False}, "forward_backward", ""),
        ({"kind": "fit", "dataset": "site"}, "name", "name: must be given"),
        (SWEEP | {"snr_db": [0, "high"]}, "snr_db[1]", "must be a number"),
        (SWEEP | {"snr_db": [0, 0]}, "snr_db", "repeated"),
        (SWEEP | {"estimators": []}, "estimators", "at least 1"),
        (SWEEP | {"estimators": [{"method": "ls", "label": "a\tb"}]}, "estimators[0].label", "one line"),
        (SWEEP | {"estimators": [{"method": "ls", "label": "a" * 61}]}, "estimators[0].label", "at most 60"),
        (SWEEP | {"estimators": [{"method": "ls"}, {"model": "absent"}]}, "estimators[1].model", ""),
        (SWEEP | {"estimators": [{"method": "ls"}, {"method": "gmm"}]}, "estimators[1]", ""),
        (SWEEP | {"observed": [8]}, "observed", ""),
        (
            SWEEP | {"observed": [1], "observation_matrix": {"real": [[1] * 8]}},
            "observed observation_matrix",
            "",
        ),
        (SWEEP | {"dmrs": {}}, "dmrs", ""),
        (SLOTS | {"dmrs": {"type": 3}}, "dmrs.type", "must be 1 or 2"),
        (SLOTS | {"dmrs": {"ports": [99]}}, "dmrs.ports", "has 4 ports"),
        (SLOTS | {"observed_symbols": [14]}, "observed_symbols", ""),
        ({"kind": "mismatch", "dataset": "larger", "model": "site"}, "model", ""),
        ({"kind": "study", "dataset": "site", "test_dataset": "larger"}, "test_dataset", ""),
        ({"kind": "study", "dataset": "site", "training_sizes": [500]}, "training_sizes", ""),
        (
            {
                "kind": "study",
                "dataset": "site",
                "components": [*range(1, 40)],
                "training_sizes": [*range(50, 70)],
            },
            "components training_sizes",
            "",
        ),
        (SIMULATE | {"carrier_hz": 3.5}, "carrier_hz", "3.5e9"),
        (SIMULATE | {"name": "site"}, "name", "in use"),
        (SIMULATE | {"count": 10**8}, "count", ""),
        (SIMULATE | {"subcarriers": 4000, "subcarrier_spacing_hz": 960e3}, "subcarriers", ""),
        (SIMULATE | {"preset": "uma-pedestrian", "waypoints_m": [[1, 1], [50, 0]]}, "waypoints_m", ""),
        (SIMULATE | {"min_distance_m": 900}, "min_distance_m max_distance_m", ""),
        (SIMULATE | {"preset": "uma-pedestrian", "compare_with": ["site"]}, "compare_with[0]", ""),
        (EXTRACT, "subcarrier_spacing_hz bandwidth_hz", ""),
        (EXTRACT | {"dataset": "site"}, "dataset", ""),
        (EXTRACT | {"bandwidth_hz": 1e8, "name": "route"}, "name", ""),
        (TWIN | {"phases": "given"}, "phases", ""),
        (TWIN | {"test_share": 0.01}, "test_share", ""),
        ({"kind": "track", "dataset": "route", "compare": True, "kalman": "off"}, "compare", ""),
        ({"kind": "fit-gbdt", "dataset": "route", "name": "new"}, "dataset", ""),
    ],
)
def test_of_a_job(api, spec, fields, words):
    assert_refused(api.http.post("/v1/jobs", json=spec), fields, words)


def two_variables():
    file = io.BytesIO()
    scipy.io.savemat(file, {"A": plane_waves(20), "B": plane_waves(30)})
    return "two.mat", file.getvalue()


@pytest.mark.parametrize(
    ("file", "given", "fields"),
    [
        (None, {"name": "site"}, "name"),
        (None, {"array": "4x4"}, "array"),
        (None, {"carrier_hz": "3,5"}, "carrier_hz"),
        (None, {"polarizations": "3"}, "polarizations"),
        (None, {"axes": "row,column"}, "axes"),
        (None, {"drop_antennas": "8"}, "drop_antennas"),
        (None, {"columns": "delay=a"}, "columns"),
        (two_variables(), {}, "variable"),
        (("square.npy", npy(plane_waves(8))), {}, "axes"),
        (("route.csv", ROUTE), {}, "kind"),
        (("axes.npy", b"not an array"), {}, "file"),
    ],
)
def test_of_an_upload(api, file, given, fields):
    files = {"file": file or ("site.npy", npy(plane_waves(20)))}
    assert_refused(api.http.post("/v1/datasets", files=files, data={"name": "new"} | given), fields)


def test_a_table_of_paths_offers_its_own_columns(api):
    files = {"file": ("route.csv", b"step,the lag,carrier_hz\n0,10,-3\n")}
    response = api.http.post("/v1/datasets", files=files, data={"name": "new", "kind": "paths"})
    assert_refused(response, "columns")
    choices = response.json()["choices"]
    assert [column["reference"] for column in choices["columns"]] == ["step", "2", "carrier_hz"]
    assert choices["units"]["aod"] == ["deg", "rad"]
