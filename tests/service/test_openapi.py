"""The OpenAPI page works offline, and so does every example on it."""

import re

import pytest

from worker.registry import job_kinds


@pytest.fixture(scope="module")
def demo(module_api):
    for name, count in (("demo", 600), ("demo-test", 400)):
        module_api.run(kind="simulate", name=name, preset="umi-4x16", count=count, seed=count)
    module_api.run(kind="fit", dataset="demo", name="demo", components=2)
    return module_api


def test_the_page_needs_no_other_host(demo):
    assets = re.findall(r'(?:src|href)="([^"]+)"', demo.http.get("/docs").text)
    assert assets
    assert all(asset.startswith("/") and demo.http.get(asset).is_success for asset in assets)


def test_every_example_works(demo):
    paths = demo.http.get("/openapi.json").json()["paths"]

    def content(path):
        return paths[path]["post"]["requestBody"]["content"]["application/json"]

    kinds = {demo.run(**example["value"])["kind"] for example in content("/v1/jobs")["examples"].values()}
    assert kinds == {kind for kind, spec in job_kinds().items() if not spec.child_only}
    assert demo.http.post("/v1/estimate", json=content("/v1/estimate")["example"]).is_success
    for route, model in (("estimate", "demo"), ("mismatch", "demo"), ("predict", "trees")):
        answer = demo.http.post(
            f"/v1/models/{model}/{route}", json=content(f"/v1/models/{{ref}}/{route}")["example"]
        )
        assert answer.is_success, answer.text
