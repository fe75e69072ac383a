"""Large uploads and downloads hold up nobody, and end with their clients."""

import contextlib
import io
import signal
import socket

import httpx
import numpy as np
import psutil
import pytest

from service import paced, uploads
from tests.api import Api, npy, plane_waves
from tests.servers import is_alive, wait_until
from tests.threaded_server import threaded_server

H = plane_waves(300)
EMPTY_LISTS = b"[" + b"[]," * 400_000 + b"[]]"


def form(name, filename, content, **fields):
    return {"files": {"file": (filename, content)}, "data": {"name": name, **fields}}


def readers():
    with contextlib.suppress(psutil.Error):
        return [each for each in psutil.Process().children() if "chanest-reader" in each.cmdline()]
    return []


def test_a_file_read_apart_gives_the_same_dataset_or_refusal(api, monkeypatch):
    archive = io.BytesIO()
    np.savez(archive, h=H, other=H[:9])

    def outcomes(name):
        dataset = api.upload(name, archive.getvalue(), "h.npz", variable="h", array="2x4", carrier_hz=3.5e9)
        refusal = api.http.post("/v1/datasets", **form("x", "h.npz", archive.getvalue(), variable="none"))
        return dataset | {"name": "", "created_at": ""}, refusal.status_code, refusal.json()

    here = outcomes("here")
    monkeypatch.setattr(uploads, "_LARGE_BYTES", 0)
    monkeypatch.setattr(uploads, "read_file", None)
    assert outcomes("apart") == here
    assert here[1] == 422


@pytest.mark.parametrize(
    ("owner", "limit", "setting"),
    [("budget", "largest_share", "REQUEST_MEMORY_BYTES"), ("settings", "max_json_bytes", "MAX_JSON_BYTES")],
)
def test_a_reader_keeps_to_the_servers_limits(api, monkeypatch, owner, limit, setting):
    budget = api.services.compute.budget
    monkeypatch.setattr(budget if owner == "budget" else api.services.settings, limit, 2**20)
    answer = api.http.post("/v1/datasets", **form("x", "a.json", EMPTY_LISTS, kind="paths"))
    assert (answer.status_code, f"CHANEST_{setting}" in answer.text) == (413, True), answer.text
    assert (readers(), budget.held_bytes) == ([], 0)


@pytest.fixture
def server(tmp_path):
    with threaded_server(tmp_path) as server, httpx.Client(base_url=server.url, trust_env=False) as http:
        http.timeout = 60
        yield Api(http)


def sent(request):
    """A connection that has sent `request`, and reads nothing."""
    client = socket.create_connection((request.url.host, request.url.port))
    headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    head = f"{request.method} {request.url.path} HTTP/1.1\r\n{headers}\r\n"
    client.sendall(head.encode() + request.read())
    return client


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="freezes processes")
def test_stuck_uploads_block_no_small_one_and_end_with_their_clients(server, tmp_path):
    request = server.http.build_request(
        "POST", "/v1/datasets", **form("x", "a.json", EMPTY_LISTS, kind="paths")
    )
    with contextlib.ExitStack() as connections:
        frozen = set()
        for _ in range(2):
            connections.enter_context(sent(request))
            (reader,) = wait_until(lambda: set(readers()) - frozen, "a reader", pause=0.01)
            reader.suspend()
            frozen.add(reader)
        for _ in range(45):  # more than the routes have threads
            connections.enter_context(sent(request))
        server.upload("small", H)
        assert server.http.get("/v1/datasets").json()["total"] == 1
    wait_until(lambda: not any(map(is_alive, frozen)), "the readers to be killed")
    wait_until(lambda: not any((tmp_path / "scratch").iterdir()), "their folders to go")


def test_a_download_that_is_not_read_is_dropped(server, monkeypatch, caplog):
    monkeypatch.setattr(paced, "STALL_S", 0.5)
    server.upload("large", npy(np.resize(H, (400_000, 8))))
    with sent(server.http.build_request("GET", "/v1/datasets/large/data")):
        wait_until(lambda: "its answer was dropped" in caplog.text, "the server to give up", seconds=30)
