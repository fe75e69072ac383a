"""The generic models that requests without a model have asked for, in bounded memory."""

from typing import Any, NamedTuple

import numpy as np

from chanest.cache import ENTRY_BYTES, Cache
from chanest.errors import InvalidInputError
from chanest.estimation.api import generic_model
from chanest.estimation.cost import Cost
from chanest.estimation.mixture.sectors import MOST_COMPONENTS, MOST_ENTRIES
from chanest.estimation.model import Model
from chanest.generic_calls import ARRAY_OPTIONS, antennas_of
from chanest.types import Array
from models_store.settings import Settings
from service.compute import Steps

GENERIC = "generic"
"""Its name in answers and metrics. That of a stored model always has a version, as in site@3."""
MEMORY_SHARE = 1 / 4
"""Of `model_memory_bytes`, and in addition to it. A larger model is kept alone."""
_BYTES_PER_ENTRY, _PRODUCTS_PER_SECOND = 64, 3e9


class _Kept(NamedTuple):
    model: Model
    nbytes: int


class GenericModels:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._room = int(MEMORY_SHARE * settings.model_memory_bytes)
        self._cache = Cache(self._room + ENTRY_BYTES)

    def take(self, y: Array, given: dict[str, Any]) -> Steps[Model]:
        """The model for a request, from whose `given` values this removes those that describe the array."""
        geometry = {name: _one_value(name, given.pop(name)) for name in ARRAY_OPTIONS if name in given}
        shape = y.shape if np.iscomplexobj(y) else y.shape[:-1]
        geometry["antennas"] = antennas = antennas_of(shape, given | geometry)
        self._settings.require("max_antennas", antennas, "The number of antennas")
        key = tuple(sorted(geometry.items()))
        if key not in self._cache.values:
            yield _building_cost(antennas)

        def build() -> _Kept:
            model = generic_model(device=self._settings.device, **geometry)
            return _Kept(model, min(model.memory_bytes, self._room))

        return self._cache.get(key, build).model


def _one_value(name: str, sent: Any) -> Any:
    """From a query, or from a body in any format. `generic_model` checks it, and reads numbers from text."""
    if np.size(sent) != 1:
        raise InvalidInputError(f"{name} must be one value.", fields=[name])
    value = np.ravel(sent)[0].item()
    return value.strip() if isinstance(value, str) else value


def _building_cost(antennas: int) -> Cost:
    """Each component's covariance is made, in a few copies, and decomposed."""
    entries = min(MOST_COMPONENTS * antennas**2, max(MOST_ENTRIES, antennas**2))
    return Cost(_BYTES_PER_ENTRY * entries, entries * (antennas + 200) / _PRODUCTS_PER_SECOND)
