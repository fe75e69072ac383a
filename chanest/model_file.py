"""Fitted models as files: an .npz of plain arrays, with the model's kind and the format's version."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any, ClassVar, Protocol, Self

import numpy as np

from chanest.errors import InvalidInputError
from chanest.types import Array

FORMAT_VERSION = 1

# Named, not imported, so that a process loads only the libraries of the models that it uses.
MODEL_KINDS = {
    "gmm": "chanest.estimation.gmm.model:GmmModel",
    "cnn": "chanest.estimation.cnn.model:CnnModel",
    "wideband-gmm": "chanest.estimation.wideband.model:WidebandModel",
    "gbdt": "chanest.tracking.gbdt.model:GbdtModel",
}


class Model(Protocol):
    """What the store and the server need of any fitted model. A model is immutable and thread-safe."""

    kind: ClassVar[str]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """The inverse of `to_arrays`."""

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


def model_class(kind: str) -> Any:
    return resolve_name(MODEL_KINDS[kind])


def save_model(model: Model, file: Path | IO[bytes]) -> None:
    header = {"format_version": np.array(FORMAT_VERSION), "kind": np.array(model.kind)}
    np.savez(file, allow_pickle=False, **header, **model.to_arrays())


def load_model(file: str | Path | IO[bytes]) -> Any:
    """The model that `save_model` wrote, as an instance of its kind's class."""
    with np.load(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    if "format_version" not in arrays:
        raise InvalidInputError("This is not a chanest model file. Download one from /v1/models/{ref}/file.")
    version, kind = int(arrays.pop("format_version")), str(arrays.pop("kind"))
    if version > FORMAT_VERSION or kind not in MODEL_KINDS:
        raise InvalidInputError(
            f"A newer chanest wrote this {kind} model (format {version}). Upgrade chanest."
        )
    return model_class(kind).from_arrays(arrays)
