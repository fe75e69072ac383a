"""The GMM paper's experiments, and the images of docs/comparing.md: `python -m benchmarks.paper_figures`.

docs/papers.md has the commands that draw each of the paper's figures. This script runs the experiments on the
reference channels of umi-4x16, with plain-gmm, K = 64, and a Toeplitz grid of 4× where the paper has 2×. The
results agree with these claims of the paper:

- Full covariances are best, then Toeplitz, then circulant. OMP and LS are far behind.
- A model of another site does badly, and uses fewer of its components.
- Structure costs little spectral efficiency, and needs less data.
- More components help given enough data, and K = 16 does well.

They do not agree that even the circulant GMM beats every other estimator, or that the CNN comes after all
three.
"""

import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.gmm_peer import umi_channels
from benchmarks.harness import print_table, shared_file
from tests.in_process import in_process_api

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
STRUCTURES = ("full", "toeplitz", "circulant")
OTHER_SITE = {"scenario": "UMa", "bs_height_m": 25, "max_distance_m": 100}


def keep_image(api, job, stem):
    image = Image.open(io.BytesIO(api.artifact(job, f"{stem}.png"))).convert("RGB")
    image.quantize(64, Image.Quantize.FASTOCTREE).save(IMAGES / f"comparing-{stem}.png", optimize=True)


def sweep(api, dataset, estimators, keys=("nmse_db",), **fields):
    job = api.run(kind="sweep", dataset=dataset, estimators=estimators, **fields)
    rows = job["result"]["rows"]
    labels, snrs_db = (list(dict.fromkeys(row[key] for row in rows)) for key in ("label", "snr_db"))
    for key in keys:
        table = [[label, *(f"{row[key]:.2f}" for row in rows if row["label"] == label)] for label in labels]
        print_table(
            f"{key} of {len(labels)} estimators on {dataset}",
            ["Estimator", *(f"{snr_db:g} dB" for snr_db in snrs_db)],
            table,
        )
    print(f"\nWidest interval: ±{max(row['nmse_high_db'] - row['nmse_db'] for row in rows):.2f} dB")
    for entry in job["result"]["responsibilities"]:
        print(f"Components in use, {entry['label']}: {entry['components_in_use']:.0f}", flush=True)
    return job


def estimators_on_one_site(api):
    for name, channels in zip(("train", "test"), umi_channels(), strict=True):
        api.upload(name, channels, array="4x16")
    for name in STRUCTURES:
        api.run(kind="fit", dataset="train", name=name, covariance=name, components=64)
    api.run(kind="fit", dataset="train", name="cnn", estimator="cnn")
    estimators = [
        {"method": "ls"},
        {"model": "full", "method": "sample-lmmse", "label": "sample LMMSE"},
        *({"model": name, "method": "plain-gmm", "label": f"{name.capitalize()} GMM"} for name in STRUCTURES),
        {"model": "cnn", "label": "CNN"},
        {"method": "omp"},
        {"method": "omp-noise-stopped"},
    ]
    keys = ("nmse_db", "spectral_efficiency", "perfect_spectral_efficiency")
    job = sweep(api, "test", estimators, keys)
    keep_image(api, job, "nmse")
    sweep(api, "test", [estimators[0], estimators[1], estimators[5]], snr_db=[-25, 25, 30, 40])


def models_of_other_sites(api):
    simulate = {"kind": "simulate", "preset": "umi-4x16"}
    api.run(**simulate, name="replica", count=50_000, seed=0)
    api.run(**simulate, **OTHER_SITE, name="other", count=50_000, seed=1)
    api.run(**simulate, **OTHER_SITE, name="other-test", count=5_000, seed=2)
    for name in ("replica", "other"):
        api.run(kind="fit", dataset=name, name=name, components=64)
    labels = {
        "full": "GMM of the reference site",
        "replica": "GMM of its replica",
        "other": "GMM of the other site",
    }
    estimators = [{"model": name, "method": "plain-gmm", "label": label} for name, label in labels.items()]
    for dataset in ("test", "other-test"):
        sweep(api, dataset, estimators, snr_db=[10])
        check = api.run(kind="mismatch", model="full", dataset=dataset)
        print(f"Distance of {dataset} from the reference site: {check['result']['distance']:.2f}")
    keep_image(api, check, "mismatch")


def components_and_training_size(api):
    grid = {"components": [1, 4, 16, 64], "training_sizes": [200, 2_000, 20_000], "covariances": STRUCTURES}
    job = api.wait(api.submit(kind="study", dataset="train", test_dataset="test", **grid), seconds=3600)
    columns = ("covariance", "training_size", "components", "nmse_db")
    print_table("Study", columns, [[row[key] for key in columns] for row in job["result"]["rows"]])
    keep_image(api, job, "components")


def measured_channels(api):
    api.upload("wifi", np.load(shared_file("wifi-measured/csi.npy")), test_share="0.2")
    api.run(kind="fit", dataset="wifi", name="wifi")
    api.run(kind="fit", dataset="wifi", name="wifi-cnn", estimator="cnn")
    estimators = [{"model": "wifi", "method": method} for method in ("plain-gmm", "sample-lmmse")]
    sweep(api, "wifi-test", [*estimators, {"model": "wifi-cnn"}, {"method": "omp"}], snr_db=[0, 10, 20])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, in_process_api(Path(folder)) as api:
        estimators_on_one_site(api)
        models_of_other_sites(api)
        components_and_training_size(api)
        measured_channels(api)
