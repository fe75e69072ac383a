"""`chanest serve` on its own: SQLite, the embedded broker and a supervised worker."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from models_store.settings import Settings
from models_store.store import Store
from tests.api import Api, npy, plane_waves
from tests.in_process import in_process_api
from tests.servers import CHANEST, Server, environment, is_alive, wait_until

H = plane_waves(300)
LONG_DATA = plane_waves(60_000, antennas=32)
QUICK_FIT = {"kind": "fit", "dataset": "site", "name": "quick", "components": 2}
LONG_FIT = {"kind": "fit", "dataset": "long", "name": "long", "components": 200}


def under_way(api, spec):
    job = api.submit(**spec)
    wait_until(lambda: api.job(job)["progress"] > 0, "the job to start")
    assert api.job(job)["state"] == "running"
    return job


def logged(server):
    return [json.loads(line) for line in server.log.read_text().splitlines() if line.startswith("{")]


def test_a_day_in_a_folder_with_the_users_own_modules(tmp_path):
    for module in ("worker", "service", "chanest", "models_store", "random"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit('imported a file of the user')")
    with Server(tmp_path / "data", cwd=tmp_path, lease_seconds=4, drain_seconds=0) as server:
        api = Api(server.http)
        api.upload("site", H), api.upload("long", LONG_DATA)
        first = api.run(**QUICK_FIT)
        assert api.estimate("quick", H, snr_db=10).shape == H.shape

        cancelled = under_way(api, LONG_FIT)
        assert server.http.post(f"/v1/jobs/{cancelled['id']}/cancel").json()["state"] == "cancelled"
        api.run(**QUICK_FIT)
        assert server.http.get("/v1/models/long").status_code == 404

        (worker,) = [process for process in server.family() if "worker.main" in process.cmdline()]
        if (
            sys.platform == "linux"
        ):  # on Windows, a thread that waits on a shared pipe hangs the job processes
            inputs = [
                str(Path(f"/proc/{each.pid}/fd/0").readlink()) for each in (worker, *server.job_processes())
            ]
            assert inputs[0] == os.devnull and len(set(inputs)) == len(inputs) > 1
        worker.kill()
        assert api.run(**QUICK_FIT)["result"]["model"] == "quick@3"

        metrics = server.http.get("/metrics").text
        assert 'chanest_jobs{state="succeeded"} 3.0' in metrics
        assert 'chanest_vectors_total{model="quick@1"} 300.0' in metrics
        assert 'route="/v1/models/{ref}/estimate",status="200"} 1.0' in metrics
        assert "chanest_queue_seconds_count 1.0" in metrics

        interrupted = under_way(api, LONG_FIT)
        family = server.family()
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait() == 0
        wait_until(lambda: not any(map(is_alive, family)), "every process to end", seconds=5)

    about_first = [line for line in logged(server) if line.get("job_id") == first["id"]]
    assert {line["logger"] for line in about_first if "request_id" in line} == {"service.routes.jobs"}
    assert any(line["logger"] == "worker.runner" for line in about_first)
    assert "Traceback" not in server.log.read_text()
    store = Store(Settings(data_dir=tmp_path / "data"))
    assert (store.jobs.get(interrupted["id"]).state, store.jobs.get(interrupted["id"]).lost_attempts) == (
        "queued",
        0,
    )
    store.close()


def test_an_odd_folder_on_a_read_only_system_and_the_log_of_changes(tmp_path):
    data = tmp_path / "a%20b?c;d#e [f]::g"
    settings = {"api_key": "k", "log_level": "ERROR", "artifact_url": data / "files"}
    server = Server(data, **settings)
    server.environment |= {
        "NUMBA_CACHE_DIR": "/proc/none",
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    with server:
        api = Api(server.http)
        api.upload("site", H), api.run(**QUICK_FIT), api.run(**QUICK_FIT)
        for version in (1, 2):
            api.http.put("/v1/models/quick/aliases/live", json={"version": version})
        assert api.http.delete("/v1/models/quick").status_code == 409
        api.http.delete("/v1/models/quick?force=true&all_versions=true"), api.http.delete("/v1/datasets/site")
        server.process.terminate()
        assert server.process.wait() == 0
    assert list(tmp_path.iterdir()) == [data]
    assert not any(log.stat().st_size for log in data.glob("chanest.db-wal"))
    assert {(line["client"], line["credential"]) for line in logged(server)} == {("127.0.0.1", "api-key")}
    assert [line["message"] for line in logged(server)] == [
        "Pointed quick@live to quick@1",
        "Pointed quick@live to quick@2, from quick@1",
        "Deleted the model quick@2 and its alias live",
        "Deleted the model quick@1",
        "Deleted the dataset site",
    ]


def test_after_kill_9_of_everything_a_fit_resumes_and_commits_once(tmp_path):
    with Server(tmp_path, lease_seconds=4, checkpoint_seconds=0) as server:
        api = Api(server.http)
        api.upload("long", LONG_DATA)
        job = under_way(api, LONG_FIT | {"components": 64})
        store = Store(Settings(data_dir=tmp_path))
        wait_until(lambda: store.jobs.get(job["id"]).checkpoint, "a checkpoint")
        server.kill()
        assert store.jobs.get(job["id"]).state == "running"
        store.close()

        server.start()
        assert [api.wait(job)[field] for field in ("state", "attempt")] == ["succeeded", 2]
        assert server.http.get("/v1/models/long/versions").json()["total"] == 1
        assert "Resuming from a checkpoint" in server.log.read_text()

        family = server.family()
        server.process.kill()
        wait_until(lambda: not any(map(is_alive, family)), "the worker to follow the API")


def test_sigterm_lets_a_request_under_way_finish(tmp_path):
    with in_process_api(tmp_path) as api:
        api.upload("site", H), api.run(**QUICK_FIT)
    body = npy(H)
    with (
        Server(tmp_path, "--no-worker") as server,
        socket.create_connection(("127.0.0.1", server.port)) as client,
    ):
        client.sendall(
            b"POST /v1/models/quick/estimate?snr_db=0 HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
            b"Content-Type: application/x-npy\r\nContent-Length: %d\r\n\r\n" % len(body)
        )
        assert b"100 Continue" in client.recv(100)
        server.process.terminate()
        wait_until(lambda: not server.is_ready(), "new connections to be refused")
        client.sendall(body)
        assert client.recv(100).startswith(b"HTTP/1.1 200")
        assert server.process.wait() == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "--port"),
        ({"device": "gpu"}, "CHANEST_DEVICE: device must be cpu, cuda"),
        ({"broker_url": "localhost:6379"}, "CHANEST_BROKER_URL: it must start with redis://"),
    ],
)
def test_a_bad_start_is_explained_without_a_traceback(tmp_path, settings, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [CHANEST, "serve", "--data-dir", tmp_path, "--port", str(taken.getsockname()[1])]
        ended = subprocess.run(command, env=environment(**settings), capture_output=True, text=True)
    assert ended.returncode == 1
    assert cause in ended.stderr
    assert "Traceback" not in ended.stderr
