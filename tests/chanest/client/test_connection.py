"""Retries and errors, against a scripted server on loopback."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

import chanest
from chanest.client import connection
from tests.servers import free_port

JOB = {
    **{"id": "j1", "kind": "fit", "state": "queued", "progress": 0, "result": None, "error": None},
    **{"artifacts": [], "spec": {}, "created_at": "2030-01-01T00:00:00Z"},
}
DATASET = {"name": "a", "kind": "channels", "shape": [4, 2], "description": "", "created_at": 0}
HANG_UP = None


def problem(status, **headers):
    return status, {"detail": "the cause"}, {"Content-Type": "application/problem+json", **headers}


def ok(body, **headers):
    return 200, body, headers


@pytest.fixture
def server(monkeypatch):
    """Gives `answers` in turn, and keeps the `requests` and the client's `pauses`."""
    script = SimpleNamespace(answers=[], requests=[], pauses=[])
    monkeypatch.setattr(connection, "time", SimpleNamespace(sleep=script.pauses.append))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            script.requests.append(SimpleNamespace(method=self.command, headers=self.headers, body=body))
            if answer := script.answers.pop(0):
                status, content, headers = answer
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

        do_POST = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        script.url = f"http://127.0.0.1:{http.server_port}"
        with chanest.Client(script.url) as script.client:
            yield script
        http.shutdown()


def test_a_job_is_sent_again_under_one_idempotency_key(server):
    server.answers = [HANG_UP, problem(503, **{"Retry-After": "7"}), ok(JOB), ok(JOB)]
    server.client.submit("fit", snr_db=np.arange(2))
    server.client.submit("fit")
    keys = [request.headers["Idempotency-Key"] for request in server.requests]
    assert keys[0] == keys[1] == keys[2] != keys[3]
    assert server.pauses == [0.25, 7]
    assert json.loads(server.requests[2].body) == {"kind": "fit", "snr_db": [0, 1]}


@pytest.mark.parametrize("doubtful", [HANG_UP, (502, b"gateway", {}), problem(500)])
def test_an_upload_that_may_have_arrived_is_not_sent_again(server, doubtful):
    server.answers = [problem(404), doubtful]
    with pytest.raises((chanest.ServerUnreachableError, chanest.ServerError)):
        server.client.upload("a", np.ones((4, 2), complex))
    assert [request.method for request in server.requests] == ["GET", "POST"]


def test_an_upload_that_was_turned_away_is_sent_again_whole(server):
    server.answers = [problem(404), problem(503, **{"Retry-After": "1"}), ok(DATASET)]
    channels = np.arange(8).reshape(4, 2) * 1j
    assert server.client.upload("a", channels).shape == (4, 2)
    assert channels.tobytes() in server.requests[2].body


def test_a_delete_that_may_have_arrived_is_not_sent_again(server):
    server.answers = [HANG_UP]
    with pytest.raises(chanest.ServerUnreachableError, match="may have had its effect"):
        server.client.delete_model("a")


@pytest.mark.parametrize(("retry_after", "requests"), [("1", 5), ("3600", 1)])
def test_retries_end(server, retry_after, requests):
    server.answers = [problem(429, **{"Retry-After": retry_after})] * 9
    with pytest.raises(chanest.ServerError, match="the cause"):
        server.client.job("j1")
    assert len(server.requests) == requests


def test_waiting_outlasts_a_restart_and_reports_a_failure(server):
    server.answers = [ok(JOB), *[HANG_UP] * 7, ok(JOB | {"state": "failed", "error": "out of memory"})]
    with pytest.raises(chanest.JobFailedError, match="j1 failed: out of memory") as raised:
        server.client.wait("j1")
    assert raised.value.job.state == "failed"


def test_a_cut_off_download_leaves_the_old_file(server, tmp_path):
    (tmp_path / "model.npz").write_text("old")
    server.answers = [ok(b"half", **{"Content-Length": "1000"})]
    with pytest.raises(chanest.ServerUnreachableError):
        server.client.download_model("a", tmp_path / "model.npz")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model.npz", "old")]


@pytest.mark.parametrize("answer", [ok(b"<html>"), ok({"data": []}), (404, {"detail": "Not Found"}, {})])
def test_another_kind_of_server_is_named_as_such(server, answer):
    server.answers = [answer]
    with pytest.raises(chanest.ServerError, match="not as chanest does"):
        server.client.datasets()


def test_the_environment_gives_address_and_key_but_no_proxy_for_loopback(server, monkeypatch):
    monkeypatch.setenv("CHANEST_URL", server.url.removeprefix("http://") + "/")
    monkeypatch.setenv("CHANEST_API_KEY", "secret\n")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    server.answers = [ok(JOB)]
    with chanest.Client() as client:
        client.job("j1")
        assert "secret" not in repr(client)
    assert server.requests[0].headers["Authorization"] == "Bearer secret"


def test_no_server_says_how_to_start_one_and_hides_a_password():
    with pytest.raises(chanest.ServerUnreachableError, match="chanest serve") as raised:
        chanest.Client(f"http://me:hidden@127.0.0.1:{free_port()}", retries=0).models()
    assert "hidden" not in str(raised.value)


@pytest.mark.parametrize("alias", ["..", ".", "", "a/../..", "a\n"])
def test_a_name_never_leads_to_another_route(server, alias):
    with pytest.raises(chanest.InvalidInputError):
        server.client.delete_alias("site", alias)
    assert not server.requests


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://", "http://127.0.0.1:port", "127.0.0.1:99999"])
def test_a_wrong_address_is_refused(url):
    with pytest.raises(chanest.InvalidInputError, match="CHANEST_URL"):
        chanest.Client(url)


def test_importing_the_package_loads_no_library():
    code = "import sys, chanest; assert not {'numpy', 'httpx', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
