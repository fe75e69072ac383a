"""One installation's part of the artifact storage: a local folder or a prefix in S3. It knows no records.

The folder is v1/<installation id>. The id lets installations share a bucket.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

import fsspec

from chanest.errors import ChanestError
from models_store.errors import StorageUnavailableError, is_disk_full
from models_store.privacy import make_private, private_folder
from models_store.scratch import Scratch
from models_store.settings import Settings

LAYOUT_VERSION = "v1"
_PARTIAL = ".partial"


class Storage(Protocol):
    def put(self, source: Path, key: str) -> None:
        """Store a local file durably. The source may be moved away."""

    def local(self, key: str) -> AbstractContextManager[Path]:
        """A local path of the file, which does not exist if the file does not."""

    def has(self, key: str) -> bool: ...

    def sizes(self) -> dict[str, int]:
        """The size of every file, by key."""

    def remove(self, key: str) -> None: ...


def open_storage(settings: Settings, installation_id: str, scratch: Scratch) -> Storage:
    url = settings.artifact_url or str(settings.data_dir / "artifacts")
    if settings.artifact_url and "://" in url and not url.startswith("file://"):
        return Bucket(f"{url.rstrip('/')}/{LAYOUT_VERSION}/{installation_id}", scratch)
    return Folder(Path(url.removeprefix("file://"), LAYOUT_VERSION, installation_id).expanduser().absolute())


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root
        make_private(root)

    def put(self, source: Path, key: str) -> None:
        target = private_folder(self._root) / key
        partial = private_folder(target.parent) / f"{target.name}{_PARTIAL}"
        try:
            shutil.move(source, partial)
            make_private(partial)
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        sync_folder(target.parent)

    @contextmanager
    def local(self, key: str) -> Iterator[Path]:
        yield self._root / key

    def has(self, key: str) -> bool:
        return any((self._root / name).is_file() for name in (key, key + _PARTIAL))

    def sizes(self) -> dict[str, int]:
        """The size of every file, by key. A half-written file is listed under the key that it was to get."""
        sizes = {}
        for path in filter(Path.is_file, self._root.rglob("*")):
            with suppress(FileNotFoundError):
                sizes[path.relative_to(self._root).as_posix().removesuffix(_PARTIAL)] = path.stat().st_size
        return sizes

    def remove(self, key: str) -> None:
        for name in (key, key + _PARTIAL):
            (self._root / name).unlink(missing_ok=True)


class Bucket:
    def __init__(self, url: str, scratch: Scratch) -> None:
        try:
            self._fs, self._root = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise ChanestError(
                f"CHANEST_ARTIFACT_URL must be a folder or, with the s3 extra, s3://bucket/prefix: {error}"
            ) from error
        self._scratch = scratch

    def put(self, source: Path, key: str) -> None:
        with _remote_call():
            self._fs.put_file(str(source), f"{self._root}/{key}")

    @contextmanager
    def local(self, key: str) -> Iterator[Path]:
        with self._scratch.folder() as folder:
            with _remote_call(), suppress(FileNotFoundError):
                self._fs.get_file(f"{self._root}/{key}", str(folder / "copy"))
            yield folder / "copy"

    def has(self, key: str) -> bool:
        with _remote_call(), suppress(FileNotFoundError):
            return bool(self._fs.info(f"{self._root}/{key}")["type"] == "file")
        return False

    def sizes(self) -> dict[str, int]:
        with _remote_call():
            listing = self._fs.find(self._root, detail=True)
        return {
            path.removeprefix(f"{self._root}/"): info["size"]
            for path, info in listing.items()
            if info["type"] == "file" and not path.endswith("/")  # S3 can list folders
        }

    def remove(self, key: str) -> None:
        with _remote_call(), suppress(FileNotFoundError):
            self._fs.rm_file(f"{self._root}/{key}")


def sync_folder(path: Path) -> None:
    """Make a new name in the folder outlast a power cut."""
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def _remote_call() -> Iterator[None]:
    """Gives one name to the many errors of the storage's client libraries."""
    try:
        yield
    except Exception as error:
        if is_disk_full(error):
            raise
        raise StorageUnavailableError(
            f"The artifact storage failed ({type(error).__name__}). Check that it runs, that the bucket of "
            "CHANEST_ARTIFACT_URL exists and that the credentials are right, then try again."
        ) from error
