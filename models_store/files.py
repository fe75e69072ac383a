"""Artifact files, in a local folder or in S3. A file is written once and checked whenever it is read."""

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

import fsspec
from fsspec.implementations.local import LocalFileSystem

from chanest.errors import ChanestError
from models_store.errors import DamagedFileError, StorageUnavailableError, is_disk_full
from models_store.scratch import Scratch

LAYOUT_VERSION = "v1"

log = logging.getLogger(__name__)


class StoredFile(TypedDict):
    key: str
    sha256: str
    size: int


class Files:
    def __init__(self, url: str, installation_id: str, scratch: Scratch) -> None:
        try:
            self._fs, base = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise ChanestError(
                f"CHANEST_ARTIFACT_URL must be a folder or, with the s3 extra, s3://bucket/prefix: {error}"
            ) from error
        self._root = f"{base.rstrip('/')}/{LAYOUT_VERSION}/{installation_id}"
        self._is_local = isinstance(self._fs, LocalFileSystem)
        self.scratch = scratch

    def put(self, source: Path, key: str) -> StoredFile:
        """Store a local file durably under `key`. The source may be moved away."""
        stored = StoredFile(key=key, sha256=_sha256(source), size=source.stat().st_size)
        if self._is_local:
            _move_durably(source, Path(self._root, key))
        else:
            with _remote_call():
                self._fs.put_file(str(source), f"{self._root}/{key}")
        return stored

    @contextmanager
    def local(self, stored: StoredFile, what: str) -> Iterator[Path]:
        """A local path with exactly the recorded content. `what` names the file in errors."""
        path = f"{self._root}/{stored['key']}"
        if self._is_local:
            yield _verified(Path(path), stored, what)
            return
        with self.scratch.folder() as folder:
            copy = folder / "copy"
            with _remote_call(), suppress(FileNotFoundError):
                self._fs.get_file(path, str(copy))
            yield _verified(copy, stored, what)

    def discard(self, keys: Iterable[str]) -> None:
        """Remove files that no record names any more. What fails now goes later, as an orphan."""
        for key in keys:
            try:
                with suppress(FileNotFoundError):
                    self._fs.rm_file(f"{self._root}/{key}")
            except Exception as error:
                log.warning("Could not remove %s: %s", key, error)

    def keys_older_than(self, seconds: float) -> set[str]:
        with _remote_call():
            listing = self._fs.find(self._root, detail=True)
        files = {
            path: info for path, info in listing.items() if info["type"] == "file"
        }  # S3 can list folders
        return {
            path.removeprefix(f"{self._root}/")
            for path, info in files.items()
            if time.time() - (info["mtime"] if self._is_local else info["LastModified"].timestamp()) > seconds
        }


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _verified(path: Path, stored: StoredFile, what: str) -> Path:
    if not path.is_file() or _sha256(path) != stored["sha256"]:
        raise DamagedFileError(
            f"The stored file of {what} is {'damaged' if path.is_file() else 'missing'}. "
            "Restore it from a backup, or delete it and make it again."
        )
    return path


def _move_durably(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.partial")
    try:
        os.utime(source)  # an orphan's age counts from now
        shutil.move(source, partial)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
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
