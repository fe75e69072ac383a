import pytest

from models_store import sign_ins
from tests.in_process import in_process_api

KEY = "a-key-for-tests"
BEARER = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture
def http(tmp_path):
    with in_process_api(tmp_path, KEY) as api:
        yield api.http


def test_the_page_allows_only_its_own_files(module_api):
    policy = module_api.http.get("/").headers["content-security-policy"]
    assert policy.startswith("default-src 'none'; script-src 'self'; style-src 'self';")
    assert "unsafe" not in policy


def test_only_the_consoles_scripts_styles_and_icon_are_served(module_api):
    script = module_api.http.get("/console/js/main.js")
    assert script.headers["content-type"].startswith("text/javascript")
    unchanged = module_api.http.get("/console/js/main.js", headers={"If-None-Match": script.headers["etag"]})
    assert unchanged.status_code == 304
    for path in ("index.html", "js", "%2e%2e/pages.py", "js/%00.js"):
        assert module_api.http.get(f"/console/{path}").status_code == 404


def test_the_key_guards_the_page_and_its_files(http):
    for path in ("/", "/console/js/main.js", "/console/icon.svg", "/sign-in", "/docs"):
        assert http.get(path).json()["status"] == 401
        in_browser = http.get(path, headers={"Accept": "text/html,*/*"})
        assert in_browser.status_code == 401
        assert "Sign in to chanest" in in_browser.text
        assert http.get(path, headers=BEARER).status_code == 200


def test_a_cookie_stands_for_the_key_until_sign_out(http):
    assert "set-cookie" not in http.post("/sign-in", headers={"Authorization": "Bearer wrong"}).headers
    cookie = http.post("/sign-in", headers=BEARER).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=strict"} <= set(cookie.split("; "))
    assert KEY not in cookie
    assert "Secure" not in cookie

    assert http.get("/v1/datasets").status_code == 200
    assert http.post("/sign-in").status_code == 401, "a cookie must not renew itself"
    assert http.post("/sign-out").status_code == 204
    assert http.get("/v1/datasets").status_code == 401


def test_a_sign_out_holds_for_a_copy_of_the_cookie_in_every_process(tmp_path):
    with in_process_api(tmp_path, KEY) as first, in_process_api(tmp_path, KEY) as second:
        for api in (first, second):
            api.http.post("/sign-in", headers=BEARER)
        copy = {"Cookie": "; ".join(f"{name}={value}" for name, value in first.http.cookies.items())}
        assert second.http.get("/v1/datasets", headers=copy).status_code == 200
        first.http.post("/sign-out")
        for api in (first, second):
            assert api.http.get("/v1/datasets", headers=copy).status_code == 401
            assert api.http.delete("/v1/datasets/site", headers=copy).status_code == 401
        assert second.http.get("/v1/datasets").status_code == 200, "another browser stays signed in"


def test_a_sign_in_lapses(tmp_path):
    with in_process_api(tmp_path, KEY) as api:
        lapsed = api.store.sign_ins.begin("api-key", seconds=-1)
        key = api.services.keys.all[0]
        cookie = {"Cookie": f"{key.cookie_name}={key.cookie_for(lapsed)}"}
        assert api.http.get("/v1/datasets", headers=cookie).status_code == 401


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_key_keeps_only_its_newest_sign_ins_and_ends_none_of_the_other(
    tmp_path, request, database, monkeypatch
):
    url = request.getfixturevalue("postgres").new_database() if database == "postgres" else None
    monkeypatch.setattr(sign_ins, "MOST_SIGN_INS", 3)
    with in_process_api(tmp_path, KEY, read_key="reader", database_url=url) as api:

        def sign_in(key):
            api.http.cookies.clear()
            answer = api.http.post("/sign-in", headers={"Authorization": f"Bearer {key}"})
            return {"Cookie": answer.headers["set-cookie"].partition(";")[0]}

        cookies = [sign_in(key) for key in (KEY, *["reader"] * 5)]
        statuses = [api.http.get("/v1/datasets", headers=cookie).status_code for cookie in cookies]
        assert statuses == [200, 401, 401, 200, 200, 200]


def test_no_answer_may_be_cached(http):
    for path, headers in (("/v1/datasets", BEARER), ("/v1/datasets", {}), ("/v1/jobs/absent", BEARER)):
        assert http.get(path, headers=headers).headers["cache-control"] == "no-store"


def test_the_cookie_is_secure_under_https_even_behind_a_proxy(http):
    direct = http.post("https://localhost/sign-in", headers=BEARER)
    proxied = http.post("/sign-in", headers=BEARER | {"Origin": "https://localhost"})
    assert all("Secure" in response.headers["set-cookie"] for response in (direct, proxied))
