"""From a request's named values to an estimate, whatever protocol brought them."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from chanest.errors import InvalidInputError
from chanest.estimation.base import ChannelModel
from chanest.estimation.options import Estimate, EstimateOptions
from chanest.formats.arrays import as_complex
from chanest.types import Array
from models_store.tables import ModelVersion
from service.services import Services

_QUICK_PRODUCTS = 2**20
_OPTIONS = tuple(field.name for field in dataclasses.fields(EstimateOptions))


async def channel_model(services: Services, ref: str) -> tuple[ModelVersion, ChannelModel]:
    version, model = await services.models.get(ref)
    if not isinstance(model, ChannelModel):
        raise InvalidInputError(
            f"{version.ref} is a {version.kind}, which estimates no channels. Use /predict."
        )
    return version, model


def read_request(
    fields: Mapping[str, Any], query: Iterable[tuple[str, Any]]
) -> tuple[Array, EstimateOptions]:
    """`y` and the options. An unknown name is refused, since a misspelt option would change the answer."""
    given = dict(fields)
    for name, value in query:
        if name in given:
            raise InvalidInputError(
                f"{name[:60]} is given twice. Give it once, with commas between several values."
            )
        given[name] = value
    y = given.pop("y", None)
    if not isinstance(y, np.ndarray):
        raise InvalidInputError("The body needs an array of numbers named y, which holds the observations.")
    if unknown := sorted(given.keys() - _OPTIONS):
        raise InvalidInputError(f"No option is named {unknown[0][:60]!r}. Choose from {', '.join(_OPTIONS)}.")
    return as_complex(y, "y"), EstimateOptions(
        **{name: _option(name, value) for name, value in given.items()}
    )


def estimate(
    services: Services, version: ModelVersion, model: ChannelModel, y: Array, options: EstimateOptions
) -> Estimate:
    services.settings.require(
        "max_answer_bytes", model.response_bytes(y.shape, options), "The answer's size in bytes"
    )
    result = model.estimate(y, options)
    services.metrics.vectors.labels(version.ref).inc(len(result.h) if result.h.ndim > 1 else 1)
    services.mismatch_watch.offer(version, model, y, options, result)
    return result


def is_quick(version: ModelVersion, y: Array, options: EstimateOptions) -> bool:
    """Whether this is a vector or two for a mixture of modest size, with nothing to prepare or search."""
    given = {name for name, value in vars(options).items() if value is not None and name != "include"}
    return (
        version.kind == "gmm"
        and given in ({"noise_variance"}, {"snr_db"})
        and not options.include
        and y.size * version.info["antennas"] * version.info["components"] <= _QUICK_PRODUCTS
    )


def _option(name: str, value: Any) -> Any:
    if name == "include":
        return tuple(word for word in _words(value) if word)
    if name == "method":
        return ",".join(_words(value))
    if isinstance(value, list):
        raise InvalidInputError(f"{name} must hold numbers, not text.")
    if not isinstance(value, str):
        return value
    try:
        numbers = [float(word) for word in value.split(",")]
    except ValueError:
        raise InvalidInputError(f"{name} must be a number, or numbers with commas between them.") from None
    return numbers if len(numbers) > 1 or name.startswith("observed") else numbers[0]


def _words(value: Any) -> list[str]:
    """The comma-separated words of a text, or of the first few in a list or array of texts."""
    texts = (
        value[:100]
        if isinstance(value, list)
        else [value]
        if isinstance(value, str)
        else np.ravel(value)[:100]
    )
    return [word.strip().lower() for text in texts for word in str(text)[: 2**16].split(",")]
