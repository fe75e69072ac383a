"""What the released version stored opens whole, and estimates no worse. make.py made the files."""

import hashlib
import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

import chanest
from tests.in_process import in_process_api
from tests.released import sites
from tests.servers import CHANEST, environment

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "answers.json").read_text())

UNKNOWN = {
    "polarizations": 1,
    "terminal_antennas": 1,
    "carrier_hz": None,
    "subcarrier_spacing_hz": None,
    "symbol_interval_s": None,
    "row_spacing_wavelengths": 0.5,
    "column_spacing_wavelengths": 0.5,
}
NARROWBAND = UNKNOWN | {"stored_axes": "sample,antenna"}
WIDEBAND = UNKNOWN | {"stored_axes": "sample,antenna,subcarrier"}
RURAL = {"polarizations": 2, "terminal_antennas": 2, "carrier_hz": 0.7e9, "row_spacing_wavelengths": 0.8}
GEOMETRIES = {
    "datasets/site": NARROWBAND,
    "datasets/site-test": NARROWBAND,
    "datasets/rural": WIDEBAND | RURAL | {"subcarrier_spacing_hz": 180e3},
    "datasets/jobless": WIDEBAND | {"subcarrier_spacing_hz": 30e3},
    "datasets/twin": NARROWBAND | {"polarizations": 2},
    "datasets/twin-test": NARROWBAND | {"polarizations": 2},
    "models/site@1": UNKNOWN,
    "models/site@2": UNKNOWN,
    "models/wideband-toeplitz@1": UNKNOWN,
}


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(HERE / "stored.tar.xz") as tar:
        for member in tar:
            if member.isfile():
                (file := tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(tar.extractfile(member).read())
    return tmp_path


def named_but_not_stored(route, record):
    if route.startswith("jobs/"):
        named = {"datasets": record["spec"].get("dataset"), "models": (record["result"] or {}).get("model")}
    else:
        named = {"datasets": record.get("dataset"), "jobs": record["job"]}
    return [name for kind, name in named.items() if name and f"{kind}/{name}" not in RELEASED["records"]]


def assert_whole(api):
    for route, record in RELEASED["records"].items():
        expected = record | GEOMETRIES.get(route, {})
        if record["kind"] == "gmm":
            expected["methods"] = [*record["methods"], "plain-gmm"]
        expected["deleted"] = named_but_not_stored(route, record)
        if route.startswith("models/"):
            expected["test_dataset"] = "site-test" if record["dataset"] == "site" else None
            expected["other_aliases"] = {"live": 1} if route == "models/site@2" else {}
        assert api.http.get(f"/v1/{route}").json() == expected, route
    for route, sha256 in RELEASED["sha256"].items():
        assert hashlib.sha256(api.http.get(f"/v1/{route}").content).hexdigest() == sha256, route
    assert api.http.get("/v1/models/site@live").json()["ref"] == "site@1"


def assert_usable(api):
    for ref, shape in {"site@live": (3, 4), "wideband-toeplitz": (3, 8, sites.SUBCARRIERS)}.items():
        assert api.estimate(ref, np.ones(shape, complex), snr_db=10).shape == shape
        version = api.store.models.get(ref)
        assert version.info["methods"] == list(api.store.models.load(version).methods)
    assert api.run(kind="fit", dataset="site", name="site", components=1)["result"]["model"] == "site@3"
    assert api.http.get("/v1/datasets/rural/preview").json()["rows_used"] == 2


def test_a_data_folder_opens_and_its_queued_job_runs(stored):
    with in_process_api(stored / "data") as api:
        assert_whole(api)
    with in_process_api(stored / "data") as api:  # a second start migrates nothing again
        assert_whole(api)
        assert_usable(api)
        assert api.http.get("/v1/datasets/queued").json()["carrier_hz"] == 0.7e9


def test_the_check_passes_after_the_upgrade_and_can_free_old_checkpoints(stored):
    def check(*options):
        return subprocess.check_output(
            [CHANEST, "check", *options], env=environment(data_dir=stored / "data")
        )

    assert b"Unused checkpoints" in check()
    assert b"Clean." in check("--remove-strays", "--yes")
    assert not list(stored.rglob("*checkpoint*"))


@pytest.mark.parametrize("server_has_started", [False, True])
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_backup_restores(stored, request, database, server_has_started):
    settings = {"data_dir": stored / "restored"}
    if database == "postgres":
        settings["database_url"] = request.getfixturevalue("postgres").new_database()
    if server_has_started:
        with in_process_api(**settings) as api:
            assert api.http.get("/v1/datasets").json()["total"] == 0
    subprocess.run([CHANEST, "restore", stored / "backup.zip"], env=environment(**settings), check=True)
    with in_process_api(**settings) as api:
        assert_whole(api)
        assert_usable(api)


LOSE_TO_UNKNOWN_GAIN = ("cnn", "full", "toeplitz")
"""Their channels are nearly of rank one, so a sample tells little of its own gain."""


def loss_db(stored, name, **options):
    released, model = RELEASED["models"][name], chanest.load_model(stored / f"models/{name}.npz")
    return np.subtract(sites.nmse_db(model, getattr(sites, released["site"]), **options), released["nmse_db"])


@pytest.mark.parametrize("name", RELEASED["models"])
def test_a_model_file_estimates_no_worse(stored, name, request):
    if name in LOSE_TO_UNKNOWN_GAIN:
        request.applymarker(pytest.mark.xfail(reason="the unknown gain costs up to 0.15 dB", strict=True))
    np.testing.assert_array_less(loss_db(stored, name), 0.2 if "wideband" in name else 0.05)


@pytest.mark.parametrize("name", LOSE_TO_UNKNOWN_GAIN)
def test_the_unknown_gain_costs_no_more_than_the_changelog_says(stored, name):
    np.testing.assert_array_less(loss_db(stored, name), 0.155)


@pytest.mark.parametrize("name", ["circulant", "full", "means", "toeplitz"])
def test_the_plain_method_gives_the_released_estimates(stored, name):
    np.testing.assert_allclose(loss_db(stored, name, method="plain-gmm"), 0, atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "Give either"),
        ({"delay_s": [1e-7]}, "Give either"),
        ({"responses": [1.0], **sites.TWO_PATHS}, "Give either"),
        ({"responses": "responses.npy"}, "numbers"),
        ({"delay_s": [1e-7j], "power_db": [-80]}, "real numbers"),
    ],
)
def test_loaded_trees_name_a_wrong_argument(stored, arguments, cause):
    with pytest.raises(chanest.InvalidInputError, match=cause):
        chanest.load_model(stored / "models/gbdt.npz").predict(**arguments)


def test_trees_predict_the_same(stored):
    predictions = chanest.load_model(stored / "models/gbdt.npz").predict(**sites.TWO_PATHS)
    assert predictions.keys() == RELEASED["predictions"].keys()
    for name, values in RELEASED["predictions"].items():
        np.testing.assert_allclose(predictions[name], values, rtol=1e-6)
