"""A real server that runs out of disk or memory, or is sent more than it has."""

import gzip
import io
import resource
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import psutil
import pytest
import scipy.io

from tests.api import Api, npy, plane_waves
from tests.backends import lacking, program
from tests.in_process import in_process_api
from tests.servers import Server

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's namespaces and memory limits")

H = plane_waves(300)
FIT = {"kind": "fit", "dataset": "site", "name": "site", "components": 2}


def test_a_full_disk_fails_clearly_and_loses_nothing(tmp_path):
    own_mounts = [program("unshare"), "--user", "--map-root-user", "--mount"]
    if subprocess.run([*own_mounts, "mount", "-t", "tmpfs", "disk", tmp_path]).returncode:
        lacking("a small disk cannot be mounted here")
    server = Server(tmp_path, lease_seconds=4)
    server.command = [
        *own_mounts,
        "sh",
        "-c",
        'mount -t tmpfs -o size=12m disk "$0" && exec "$@"',
        str(tmp_path),
        *server.command,
    ]
    with server:
        api = Api(server.http)
        api.upload("site", H), api.run(**FIT)
        expected = api.estimate("site", H, snr_db=0)

        for rows in (100_000, 300_000):  # full while copying, and while receiving
            upload = api.http.post(
                "/v1/datasets", files={"file": ("h.npy", npy(np.resize(H, (rows, 8))))}, data={"name": "big"}
            )
            assert upload.status_code == 507, upload.text
        job = api.wait(api.submit(kind="simulate", name="big", preset="umi-4x16", count=50_000))
        assert "disk is full" in job["error"]

        ballast = Path(f"/proc/{server.process.pid}/root{tmp_path}/ballast")
        with pytest.raises(OSError, match="No space"):
            ballast.write_bytes(bytes(2**24))
        submissions = [api.http.post("/v1/jobs", json=FIT) for _ in range(3)]
        assert {answer.status_code for answer in submissions} <= {202, 503}
        np.testing.assert_array_equal(api.estimate("site@1", H, snr_db=0), expected)
        ballast.unlink()

        ended = [api.wait(answer.json()) for answer in submissions if answer.is_success] + [api.run(**FIT)]
        assert all(job["state"] == "succeeded" or "disk is full" in job["error"] for job in ended)
        succeeded = sum(job["state"] == "succeeded" for job in ended)
        assert api.http.get("/v1/models/site/versions").json()["total"] == 1 + succeeded
        assert [dataset["name"] for dataset in api.http.get("/v1/datasets").json()["items"]] == ["site"]


def test_a_job_over_its_memory_fails_once_with_that_cause(tmp_path):
    with Server(tmp_path, job_memory_bytes=400 * 2**20) as server:
        api = Api(server.http)
        api.upload("site", H), api.upload("wide", plane_waves(2000, antennas=768))
        job = api.wait(api.submit(**FIT | {"dataset": "wide", "components": 64}))
        assert (job["state"], job["attempt"]) == ("failed", 1)
        assert "out of memory" in job["error"]
        api.run(**FIT)


def inflating_npz(size):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<c8", "fortran_order": False, "shape": (size // 64, 8)}
    )
    body = io.BytesIO()
    with (
        zipfile.ZipFile(body, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("y.npy", "w") as member,
    ):
        member.write(header.getvalue() + bytes(size))
    return body.getvalue()


def inflating_mat(size):
    plain = io.BytesIO()
    scipy.io.savemat(plain, {"y": np.zeros((size // 64, 8), np.complex64)})
    packed = zlib.compress(plain.getbuffer()[128:], 1)
    return bytes(plain.getbuffer()[:128]) + np.array([15, len(packed)], np.uint32).tobytes() + packed


def test_oversized_and_inflating_inputs_are_refused_under_a_memory_cap(tmp_path):
    with in_process_api(tmp_path) as api:
        api.upload("site", H), api.run(**FIT)
    limit, size = 2**23, 2**28
    with Server(
        tmp_path, "--no-worker", max_body_bytes=limit, max_upload_bytes=limit, max_decoded_bytes=limit
    ) as server:
        http, api = server.http, Api(server.http)
        api.estimate("site", H, snr_db=0), api.upload("warm", H)
        process = psutil.Process(server.process.pid)
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + size // 2,) * 2)

        def estimate(body, media_type):
            return http.post(
                "/v1/models/site/estimate?snr_db=0", content=body, headers={"Content-Type": media_type}
            )

        def upload(filename, body):
            return http.post("/v1/datasets", files={"file": (filename, body)}, data={"name": "big"})

        npz, mat = inflating_npz(size), inflating_mat(size)
        answers = [
            estimate(npz, "application/x-npz"),
            estimate(mat, "application/x-matlab-data"),
            estimate((bytes(2**20) for _ in range(size >> 20)), "application/x-npy"),
            http.post(
                "/v2/models/site/infer",
                content=gzip.compress(bytes(size), 1),
                headers={"Content-Encoding": "gzip"},
            ),
            upload("h.npz", npz),
            upload("h.mat", mat),
            upload("h.npy", bytes(2 * limit)),
        ]
        assert [answer.status_code for answer in answers] == [413] * len(answers)
        assert api.estimate("site", H, snr_db=0).shape == H.shape
