"""Small, legal requests that would take gigabytes, for a test and a benchmark."""

import io

import numpy as np

from chanest.estimation.mixture.basis import FourierBasis
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.model import Model
from chanest.estimation.scores import LEVELS, ScoreDistribution
from chanest.estimation.site import Site
from chanest.geometry import ArrayLayout, Geometry
from chanest.model_file import save_model
from models_store.leases import Outputs
from tests.api import npy, plane_waves
from tests.records import running_job

NPY, NPZ, JSON = ({"Content-Type": f"application/{name}"} for name in ("x-npy", "x-npz", "json"))


def compressed(**arrays):
    body = io.BytesIO()
    np.savez_compressed(body, **arrays)
    return body.getvalue()


def add_circulant_model(store, name, antennas=1024, components=256):
    """With random spectra, since fitting one this large takes long."""
    layout, rng = ArrayLayout(1, antennas), np.random.default_rng(0)

    def mixture(count):
        return Mixture(
            FourierBasis(layout), np.full(count, 1 / count), None, rng.random((count, antennas)), None
        )

    white = Mixture.gaussian(layout, np.eye(antennas, dtype=complex))
    scores = ScoreDistribution(np.zeros(1), LEVELS[None], 1)
    model = Model(
        Site(Geometry(layout), (antennas,), 1.0, white, mixture(components), "circulant", scores=scores)
    )
    job = running_job(store)
    with store.scratch.folder() as folder:
        save_model(model, folder / "model.npz")
        file = store.files.put(folder / "model.npz", f"jobs/{job.id}")
    record = {"name": name, "kind": "gmm", "description": "", "info": model.describe(), "file": file}
    record |= {"dataset_name": "", "dataset_sha256": "", "job_id": job.id}
    store.leases.succeed(job, Outputs({}, model=record))


def add_models(api):
    """`site` has 64 antennas, `circulant` 1,024, and `band` 8 on 24 subcarriers."""
    api.upload("site", plane_waves(600, 64)), api.run(kind="fit", dataset="site", name="site", components=2)
    band = plane_waves(100, 8)[:, :, None] * plane_waves(100, 24, seed=1)[:, None]
    api.upload("band", band, axes="sample,antenna,subcarrier")
    api.run(kind="fit", dataset="band", name="band", components=1, max_iterations=2)
    add_circulant_model(api.store, "circulant")


def slot(pilots, **options):
    """The body of a request to `band`."""
    return compressed(y=np.ones((1, 8, pilots.shape[1], 24, 2), np.int8), pilots=pilots, **options)


def costly_requests():
    """Each one's route, body and headers, for the models of `add_models`."""
    observed = ",".join(map(str, range(0, 1024, 4)))
    tall = compressed(y=np.ones((400_000, 2), np.int8), observation_matrix=np.ones((400_000, 64), np.int8))
    many = compressed(y=np.ones((10**6, 64, 2), np.int8))
    return {
        "int8 observation_matrix, 400,000 x 64": ("site/estimate?snr_db=0", tall, NPZ),
        "int8 y, 1 M x 64 x 2, to /mismatch": ("site/mismatch?snr_db=0", many, NPZ),
        "the same to /estimate": ("site/estimate?snr_db=0", many, NPZ),
        "60 MB of empty JSON lists": ("site/estimate", b'{"y": [' + b"[]," * 20_000_000 + b"[]]}", JSON),
        "circulant, one vector with 256 observed": (
            f"circulant/estimate?snr_db=0&observed={observed}",
            npy(np.ones(256, complex)),
            NPY,
        ),
    }
