import logging
import re

import pytest

from models_store.settings import Settings
from service.access import required_key
from tests.in_process import in_process_api


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "127.0.0.1:8000", "Origin": "http://127.0.0.1:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "LOCALHOST"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "127.0.0.1.example:80"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(module_api, headers, status):
    assert module_api.http.get("/v1/models", headers=headers).status_code == status


def test_further_host_names_can_be_allowed(tmp_path):
    with in_process_api(tmp_path, allowed_hosts="lab.example, Other.example") as api:
        assert api.http.get("/v1/models", headers={"Host": "other.example:8000"}).is_success


def test_the_key_guards_all_but_the_health_routes(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "service")
    with in_process_api(tmp_path, api_key="s3cret") as api:
        documented = api.http.get("/openapi.json", headers={"Authorization": "Bearer s3cret"}).json()["paths"]
        routes = [(method, re.sub("{.*?}", "x", path)) for path in documented for method in documented[path]]
        routes += [("get", path) for path in ("/", "/docs", "/openapi.json")]
        for wrong in (
            {},
            {"Authorization": "Bearer s3cre"},
            {"Authorization": b"Bearer \xff"},
            {"Authorization": "s3cret"},
        ):
            unguarded = {
                path
                for method, path in routes
                if api.http.request(method, path, headers=wrong).status_code != 401
            }
            assert unguarded == {"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"}
        assert "error" in api.http.get("/v2").json()
        assert api.http.get(
            "/metrics", headers={"Authorization": "bearer s3cret", "Host": "lab.example"}
        ).is_success
    assert "s3cret" not in caplog.text


def test_listening_beyond_loopback_generates_a_private_key_once(tmp_path, caplog):
    settings = Settings(data_dir=tmp_path)
    assert required_key(settings, "127.0.0.1") is None
    key = required_key(settings, "0.0.0.0")
    assert len(key) > 40
    assert required_key(settings, "::") == key == (tmp_path / "api-key").read_text().strip()
    assert (tmp_path / "api-key").stat().st_mode & 0o077 == 0
    assert "api-key" in caplog.text
    assert key not in caplog.text
    assert required_key(Settings(data_dir=tmp_path, api_key="mine"), "127.0.0.1") == "mine"


def test_the_read_key_may_only_estimate_and_read(tmp_path):
    with in_process_api(tmp_path, api_key="admin", read_key="reader") as api:
        reader = {"Authorization": "Bearer reader"}
        documented = api.http.get("/openapi.json", headers=reader).json()["paths"]
        routes = [(method, re.sub("{.*?}", "x", path)) for path in documented for method in documented[path]]
        routes.append(("post", "/v2/models/x/versions/1/infer"))
        assert api.http.post("/sign-in", headers=reader).is_success
        for headers in (reader, {}):  # the second time, with the cookie
            answers = {route: api.http.request(*route, headers=headers).status_code for route in routes}
            assert {answers[route] for route in routes if route[0] == "get"}.isdisjoint({401, 403})
            allowed = {
                path for (method, path), status in answers.items() if method != "get" and status != 403
            }
            assert {path.rpartition("/")[2] for path in allowed} == {
                "estimate",
                "mismatch",
                "predict",
                "infer",
            }
    assert required_key(Settings(data_dir=tmp_path, read_key="reader"), "127.0.0.1") not in (None, "reader")
