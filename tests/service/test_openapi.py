"""The OpenAPI page works offline, and so does every example on it."""

import re

import pytest

from tests.api import plane_waves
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


def test_every_route_has_a_schema_that_its_answer_keeps(demo):
    jsonschema_rs = pytest.importorskip("jsonschema_rs")
    document = demo.http.get("/openapi.json").json()
    for path, operations in document["paths"].items():
        for operation in operations.values():
            for answer in operation["responses"].values():
                schema = answer.get("content", {}).get("application/json", {"schema": "none"})["schema"]
                assert schema not in ({}, {"type": "object"}), path
    demo.upload("uploaded", plane_waves(20), drop_antennas="3")
    demo.run(kind="simulate", name="grids", preset="sionna-bench", count=1, bs_rows=1, subcarriers=12)
    for path, method, address in (
        ("/v2", "get", "/v2"),
        ("/v2/health/ready", "get", "/v2/health/ready"),
        ("/v2/models/{name}", "get", "/v2/models/demo"),
        ("/v2/models/{name}/versions/{version}/ready", "get", "/v2/models/demo/versions/1/ready"),
        ("/v2/models/{name}/infer", "post", "/v2/models/demo/infer"),
        ("/v1/datasets/{name}", "get", "/v1/datasets/uploaded"),
        ("/v1/datasets/{name}/preview", "get", "/v1/datasets/demo/preview"),
        ("/v1/models/{ref}/spectra", "get", "/v1/models/demo/spectra"),
        ("/v1/models/{ref}/trial", "get", "/v1/models/demo/trial?dataset=demo-test"),
        ("/v1/trial", "get", "/v1/trial?dataset=grids&dmrs={}&modulation=qpsk&interference={}"),
    ):
        operation = document["paths"][path][method]
        assert {each["name"] for each in operation.get("parameters", ())} >= {*re.findall(r"{(\w+)}", path)}
        example = (
            operation["requestBody"]["content"]["application/json"]["example"] if method == "post" else None
        )
        answer = demo.http.request(method, address, json=example).raise_for_status().json()
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema_rs.validate(schema | {"components": document["components"]}, answer)
