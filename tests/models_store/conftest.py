import pytest

from models_store.settings import Settings
from models_store.store import Store


@pytest.fixture
def settings(tmp_path, backend):
    return Settings(data_dir=tmp_path / "data", **backend)


@pytest.fixture
def store(settings):
    store = Store(settings)
    yield store
    store.close()
