"""What a job that is being submitted may look up and reserve."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError, concerning
from chanest.limits import Limits
from chanest.types import Array
from models_store.models import require_successor
from models_store.names import is_name
from models_store.store import Store
from models_store.tables import Dataset, DatasetKind, ModelVersion

_NO_INPUTS = ("kind", "name", "description")


class Submission:
    """Given to `JobSpec.check`. The running job can open exactly the inputs that were named here.

    A refusal of an input concerns the field of `spec` that holds its name, and one of an output `name`.
    """

    def __init__(self, store: Store, spec: Mapping[str, Any]) -> None:
        self._store = store
        self._inputs = {field: value for field, value in spec.items() if field not in _NO_INPUTS}
        self.limits: Limits = store.settings
        self.dataset_ids: dict[str, str] = {}
        self.models: dict[str, ModelVersion] = {}
        self.new_datasets: list[Dataset] = []

    def dataset(self, name: str, *kinds: DatasetKind) -> Dataset:
        fields = (field for field in _fields_holding(name, self._inputs) if not field.endswith("model"))
        with concerning(next(fields, None)):
            dataset = self._store.datasets.get(name)
            if dataset.kind not in kinds:
                needed = " or ".join(kinds)
                raise InvalidInputError(
                    f"The dataset {name!r} holds {dataset.kind}, but this job needs {needed}."
                )
        self.dataset_ids[name] = dataset.id
        return dataset

    def data(self, dataset: Dataset) -> Array:
        """A small dataset's whole array."""
        with self._store.files.local(dataset.file, f"the dataset {dataset.name!r}") as path:
            return np.asarray(np.load(path))

    def model(self, ref: str) -> ModelVersion:
        """The version that `ref` means now is the one that the job will use."""
        if ref not in self.models:
            fields = (field for field in _fields_holding(ref, self._inputs) if not field.endswith("dataset"))
            with concerning(next(fields, None)):
                self.models[ref] = self._store.models.get(ref)
        return self.models[ref]

    def load_model(self, ref: str) -> Any:
        return self._store.models.load(self.model(ref))

    @concerning("name")
    def new_dataset(self, name: str, kind: DatasetKind) -> None:
        """Reserve the name of a dataset that the job will create."""
        if not is_name(name):
            raise InvalidInputError(f"The job would create a dataset named {name!r}. Choose a shorter name.")
        self._store.datasets.require_unused(name)
        self.new_datasets.append(Dataset(name=name, kind=kind))

    @concerning("name")
    def new_model(
        self, name: str, kind: str, shape: Sequence[int] = (), allow_new_shape: bool = False
    ) -> None:
        """Refuse a version that the model's callers could not call. `shape` is that of one channel."""
        info = {"antennas": shape[0] if shape else None, "subcarriers": shape[-1] if shape[1:] else None}
        info["symbols"] = shape[1] if len(shape) == 3 else None
        for newest in self._store.models.versions(name)[:1]:
            require_successor(newest, kind, info, allow_new_shape)


def _fields_holding(name: str, value: object, path: str = "") -> Iterator[str]:
    """The paths within `value`, such as estimators[2].model, at which `name` stands."""
    if isinstance(value, dict):
        for field, part in value.items():
            yield from _fields_holding(name, part, f"{path}.{field}".removeprefix("."))
    elif isinstance(value, list):
        for index, part in enumerate(value):
            yield from _fields_holding(name, part, f"{path}[{index}]")
    elif value == name:
        yield path
