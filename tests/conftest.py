import os

import pytest

from tests.in_process import in_process_api

for name in [name for name in os.environ if name.startswith("CHANEST_")]:
    del os.environ[name]  # tests must never reach the developer's own data


@pytest.fixture
def api(tmp_path):
    """An empty service: `api.upload(...)`, `api.run(kind=...)`, and `api.http` for any other request."""
    with in_process_api(tmp_path / "data") as api:
        yield api


@pytest.fixture(scope="module")
def module_api(tmp_path_factory):
    """The same, shared by the tests of one file."""
    with in_process_api(tmp_path_factory.mktemp("data")) as api:
        yield api
