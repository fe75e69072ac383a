import os
import signal

import pytest

from tests.backends import S3, Postgres, Redis
from tests.in_process import in_process_api
from tests.known_misses import MISSES

for name in [name for name in os.environ if name.startswith("CHANEST_")]:
    del os.environ[name]  # tests must never reach the developer's own data

# A background job ignores SIGINT, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.name in MISSES:  # not strict, since some lie within a processor's rounding of their bound
            item.add_marker(pytest.mark.xfail(reason=MISSES[item.name], raises=AssertionError, strict=False))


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


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with S3() as server:
        yield server


@pytest.fixture
def deployed(postgres, redis, s3):
    """The settings of an empty installation on PostgreSQL, Redis and S3."""
    return {
        "database_url": postgres.new_database(),
        "broker_url": redis.emptied(),
        "artifact_url": s3.new_prefix(),
    }


@pytest.fixture(params=["embedded", "deployed"])
def backend(request):
    """The settings of an empty installation: first the defaults, then on real servers."""
    return request.getfixturevalue("deployed") if request.param == "deployed" else {}


@pytest.fixture
def any_api(tmp_path, backend):
    """`api` on each backend."""
    with in_process_api(tmp_path / "data", **backend) as api:
        yield api
