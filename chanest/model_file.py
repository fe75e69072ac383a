"""Fitted models as files: an .npz of plain arrays, with the model's kind and the format's version."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any, Protocol, Self

import numpy as np

from chanest.errors import ChanestError, InvalidInputError
from chanest.types import Array

FORMAT_VERSION = 3

# Named, not imported, so that a process loads only the libraries of the models that it uses.
MODEL_KINDS = {
    **dict.fromkeys(("gmm", "cnn", "wideband-gmm"), "chanest.estimation.model:Model"),
    "gbdt": "chanest.tracking.gbdt.model:GbdtModel",
}
NOT_A_MODEL = "This is not a chanest model file. Model.save writes one, and /v1/models/{ref}/file gives one."


class StoredModel(Protocol):
    """What the store and the server need of any fitted model. A model is immutable and thread-safe."""

    @property
    def kind(self) -> str: ...

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], device: str = "cpu") -> Self:
        """The inverse of `to_arrays`. `arrays` also holds the file's `format_version`."""

    def to_arrays(self) -> dict[str, Array]:
        """Everything that defines the model, as numeric or string arrays."""

    def parameters(self) -> dict[str, Array]:
        """The parameters as users read them, in the data's own units and antenna order."""

    def describe(self) -> dict[str, Any]:
        """A few JSON values for listings, such as the number of antennas."""

    def warm(self) -> None:
        """Do the work that would otherwise slow the first request."""

    @property
    def memory_bytes(self) -> int:
        """About the most memory that the warm model holds, its caches included."""


def save_model(model: StoredModel, path: Path) -> None:
    """A file that is there is replaced only once the new one is whole."""
    header = {"format_version": np.array(FORMAT_VERSION), "kind": np.array(model.kind)}
    with TemporaryDirectory(dir=path.parent) as folder:
        np.savez(Path(folder, "model.npz"), allow_pickle=False, **header, **model.to_arrays())
        Path(folder, "model.npz").replace(path)


def load_model(file: str | os.PathLike[str], device: str = "cpu") -> Any:
    """Open a model, to use it in this process with no server.

    Args:
        file: What `Model.save`, `Client.download_model` or `chanest models download` wrote, in this version
            or an earlier one.
        device: Where to estimate: "cpu", or with the extra `gpu` "cuda", "cuda:1", "mps" or "torch:cpu".

    Returns:
        A `Model`, as `chanest.fit` gives it. For a fit-gbdt job's file, a model that has `predict`.

    Example:
        >>> model.save("site.npz")
        >>> chanest.load_model("site.npz").channel_shape
        (64,)
    """
    path = Path(file).expanduser()
    try:
        with path.open("rb") as opened, np.lib.npyio.NpzFile(opened, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError):
        raise InvalidInputError(f"{path} is cut off, or is not a model file. Download it again.") from None
    if "format_version" not in arrays:
        raise InvalidInputError(NOT_A_MODEL)
    with damage_refused():
        version, kind = int(arrays["format_version"]), str(arrays.pop("kind"))
        if version > FORMAT_VERSION or kind not in MODEL_KINDS:
            raise InvalidInputError(
                f"A newer chanest wrote this {kind[:40]} model (format {version}). Upgrade chanest."
            )
        return resolve_name(MODEL_KINDS[kind]).from_arrays(arrays, device)


@contextmanager
def damage_refused() -> Iterator[None]:
    """Turn any error from missing or mismatched arrays in the block into one refusal of a damaged file."""
    try:
        yield
    except (ChanestError, MemoryError, OSError, ImportError):
        raise
    except Exception as error:
        raise InvalidInputError(
            f"The model file is damaged ({type(error).__name__}: {str(error)[:100]}). Save it again."
        ) from error
