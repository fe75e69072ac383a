"""Makes stored.tar.xz and answers.json with the released code, which it takes from git.

    python tests/released/make.py

The archive holds a data folder, its backup and a model file of each kind, and answers.json what the released
code said of them. They stand for what users have stored, so do not make them again to get a test to pass.
"""

import hashlib
import io
import json
import os
import socket
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

COMMIT = "0a7bba5"
HERE = Path(__file__).resolve().parent
MODELS = Path("models")

FITS = {
    "full": ("fading", {"components": 4, "zero_mean": True}),
    "toeplitz": ("fading", {"components": 4, "covariance": "toeplitz"}),
    "circulant": ("fading", {"components": 4, "covariance": "circulant"}),
    "means": ("rician", {"components": 4, "zero_mean": False}),
    "cnn": ("fading", {"estimator": "cnn"}),
    "wideband-toeplitz": ("band", {"components": 4}),
    "wideband-full": ("filtered_band", {"components": 4}),
}


def make_models(api):
    """Returns what the released code answers with each model."""
    import sites

    import chanest

    def download(name):
        (MODELS / f"{name}.npz").write_bytes(api.http.get(f"/v1/models/{name}/file").content)
        return chanest.load_model(MODELS / f"{name}.npz")

    for site in ("fading", "rician"):
        api.upload(site, sites.channels(getattr(sites, site), 4000, seed=1), array="2x8")
    for site in ("band", "filtered_band"):
        channels = sites.channels(getattr(sites, site), 250, seed=1)
        api.upload(site, channels, array="2x4", axes="sample,antenna,subcarrier")
    models = {}
    for name, (site, fields) in FITS.items():
        report = api.run(kind="fit", dataset=site, name=name, **fields)["result"]
        assert report.get("frequency_covariance", name) == name.removeprefix("wideband-")
        models[name] = {"site": site, "nmse_db": sites.nmse_db(download(name), getattr(sites, site))}
    api.upload("route", sites.route_csv(), "route.csv", kind="paths")
    trees = api.run(kind="fit-gbdt", dataset="route", name="gbdt", clusters=2, rounds=3)
    api.http.delete(f"/v1/jobs/{trees['id']}").raise_for_status()  # its figures are large
    predictions = {name: each.tolist() for name, each in download("gbdt").predict(**sites.TWO_PATHS).items()}
    return {"models": models, "predictions": predictions}


def fill_store(api):
    """Leaves one small thing of each kind in the store."""
    import sites

    for name in ("fading", "rician", "band", "filtered_band"):
        api.http.delete(f"/v1/datasets/{name}").raise_for_status()
    for name in ("full", "toeplitz", "circulant", "means", "cnn", "wideband-full"):
        api.http.delete(f"/v1/models/{name}").raise_for_status()
    channels = sites.channels(lambda rng, count: sites.rays(rng, count, 2, 2).sum(axis=1), 100, seed=2)
    fields = {"axes": "antenna,sample", "array": "2x2", "antenna_order": "column-major", "test_share": 0.2}
    api.upload("site", channels.T, description="Roof, 2 × 2", **fields)
    for components in (1, 2):
        api.run(kind="fit", dataset="site", name="site", components=components)
    api.http.put("/v1/models/site/aliases/live", json={"version": 1}).raise_for_status()
    api.run(kind="mismatch", model="site@live", dataset="site-test")
    small = {"kind": "simulate", "preset": "rma-2x8", "count": 2, "bs_columns": 2}
    outputs = {"paths_per_cluster": 1, "response_antennas": 1, "response_taps": 8}
    api.run(**small, **outputs, name="rural", ut_columns=2, subcarriers=3, bs_row_spacing_wavelengths=0.8)
    job = api.run(**small, name="jobless", subcarriers=2, bandwidth_hz=60e3)
    api.http.delete(f"/v1/jobs/{job['id']}").raise_for_status()
    array = {"bs_rows": 1, "bs_columns": 2, "bs_polarization": "cross"}
    api.run(kind="path-channels", dataset="route", name="twin", test_share=0.2, **array)
    api.submit(**small, name="queued")


def contents(http):
    """What the API says of everything stored, and the hash of every download."""

    def items(route):
        return http.get(f"/v1/{route}").raise_for_status().json()["items"]

    datasets, jobs = items("datasets"), items("jobs")
    versions = [each for model in items("models") for each in items(f"models/{model['name']}/versions")]
    records = {f"datasets/{each['name']}": each for each in datasets}
    records |= {f"models/{each['ref']}": each for each in versions}
    records |= {f"jobs/{each['id']}": each for each in jobs}
    downloads = [f"datasets/{each['name']}/data" for each in datasets]
    downloads += [f"models/{each['ref']}/file" for each in versions]
    downloads += [f"jobs/{each['id']}/artifacts/{file}" for each in jobs for file in each["artifacts"]]
    files = {route: http.get(f"/v1/{route}").raise_for_status().content for route in downloads}
    hashes = {route: hashlib.sha256(content).hexdigest() for route, content in files.items()}
    return {"records": records, "sha256": hashes}


def make_with_released_code():
    socket.gethostname = lambda: "localhost"  # a queued message names its sender
    from models_store.backup import back_up
    from tests.in_process import in_process_api

    MODELS.mkdir()
    with in_process_api(Path("data")) as api:
        answers = make_models(api)
        fill_store(api)
        answers |= contents(api.http)
        back_up(api.store, Path("backup.zip"))
    with tarfile.open(HERE / "stored.tar.xz", "w:xz") as tar:
        for name in ("data", "backup.zip", MODELS):
            tar.add(name, filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))
    (HERE / "answers.json").write_text(json.dumps(answers, sort_keys=True) + "\n")


def run_in_checkout(commit, script):
    """Runs `script` with the argument --in-checkout, on the code of `commit`."""
    archive = subprocess.run(["git", "archive", commit], cwd=HERE.parents[1], capture_output=True, check=True)
    with tempfile.TemporaryDirectory() as checkout, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(checkout, filter="data")
        variables = {name: value for name, value in os.environ.items() if not name.startswith("CHANEST_")}
        command = [sys.executable, script, "--in-checkout"]
        subprocess.run(command, cwd=checkout, env=variables | {"PYTHONPATH": checkout}, check=True)


if __name__ == "__main__":
    make_with_released_code() if "--in-checkout" in sys.argv else run_in_checkout(COMMIT, HERE / "make.py")
