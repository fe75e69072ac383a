import zipfile

import pytest

from chanest.errors import ChanestError
from models_store.backup import back_up, restore
from models_store.errors import ConflictError
from models_store.settings import Settings
from models_store.store import Store
from models_store.tables import Dataset
from tests.records import add_dataset, add_model, queued_job


@pytest.fixture
def original(tmp_path):
    store = Store(Settings(data_dir=tmp_path / "original"))
    dataset = add_dataset(store)
    add_model(store), add_model(store)
    store.models.set_alias("site", "live", 1)
    queued_job(store, [Dataset(name="coming", kind="paths")], dataset_ids={"site": dataset.id})
    assert back_up(store, tmp_path / "backup.zip") == []
    yield store
    store.close()


def contents(store):
    def read(stored):
        with store.files.local(stored, "it") as path:
            return path.read_bytes()

    return (
        [
            (row.name, row.shape, row.created_at, read(row.file))
            for row in store.datasets.page(None, 9, 0).items
        ],
        [
            (row.ref, [alias.alias for alias in row.aliases], read(row.file))
            for row in store.models.versions("site")
        ],
        [
            (row.id, row.state, row.result, [*map(read, row.artifacts.values())])
            for row in store.jobs.page(9, 0).items
        ],
    )


def test_a_backup_moves_to_any_backend_and_back(original, settings, tmp_path):
    restore(settings, tmp_path / "backup.zip")
    moved = Store(settings)
    assert contents(moved) == contents(original)
    with pytest.raises(ConflictError, match="still needs"):
        moved.datasets.delete("site")

    assert add_model(moved).ref == "site@3"
    back_up(moved, tmp_path / "second.zip")
    home = Store(Settings(data_dir=tmp_path / "home"))  # a server has already started here once
    restore(home.settings, tmp_path / "second.zip")
    assert contents(home) == contents(moved)
    home.close(), moved.close()


def test_nothing_is_overwritten(original, tmp_path):
    with pytest.raises(ConflictError, match="in use"):
        restore(original.settings, tmp_path / "backup.zip")
    with pytest.raises(ConflictError, match="exists"):
        back_up(original, tmp_path / "backup.zip")


def test_a_damaged_backup_restores_nothing(original, tmp_path):
    with zipfile.ZipFile(tmp_path / "backup.zip") as whole, zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        for name in whole.namelist():
            bad.writestr(name, whole.read(name).replace(b"a,b", b"a;b"))
    settings = Settings(data_dir=tmp_path / "new")
    with pytest.raises(ChanestError, match="damaged"):
        restore(settings, tmp_path / "bad.zip")
    restore(settings, tmp_path / "backup.zip")


def test_a_damaged_file_is_named_and_the_rest_is_saved(original, tmp_path):
    key = original.datasets.get("site").file["key"]
    original.files.discard([key])
    assert back_up(original, tmp_path / "rest.zip") == [key]
    restore(Settings(data_dir=tmp_path / "new"), tmp_path / "rest.zip")
