"""From a request's named values to an estimate, whatever protocol brought them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from chanest.errors import InvalidInputError
from chanest.estimation.cost import Cost, answer_cost, answer_numbers, reading_cost
from chanest.estimation.model import Model
from chanest.estimation.options import Estimate, Options
from chanest.formats.arrays import as_complex
from chanest.types import Array
from models_store.tables import ModelVersion
from service.compute import Steps
from service.services import Services

SCALARS = ("noise_variance", "unexplained_share")
_QUICK_PRODUCTS = 2**20
_OPTIONS = (*Options.__annotations__, "include")


class Call(NamedTuple):
    y: Array
    options: dict[str, Any]
    """The keywords of `Model.estimate_in_full`."""
    held: Cost
    """What these take."""


async def channel_model(services: Services, ref: str) -> tuple[ModelVersion, Model]:
    version, model = await services.models.get(ref)
    if not isinstance(model, Model):
        raise InvalidInputError(
            f"{version.ref} is a {version.kind}, which estimates no channels. Use /predict."
        )
    return version, model


def given_values(fields: Mapping[str, Any], query: Iterable[tuple[str, Any]]) -> tuple[Array, dict[str, Any]]:
    """y, and the other values of the body and the query."""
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
    return y, given


def read_request(model: Model, y: Array, given: Mapping[str, Any]) -> Steps[Call]:
    """A misspelt name is refused, not ignored."""
    if unknown := sorted(given.keys() - _OPTIONS):
        raise InvalidInputError(f"No option is named {unknown[0][:60]!r}. Choose from {', '.join(_OPTIONS)}.")
    options = {name: _option(name, value) for name, value in given.items()}
    yield (cost := reading_cost(model, options | {"y": y}))
    return Call(as_complex(y, "y"), options, Cost(cost.memory_bytes))


def estimate(
    services: Services, ref: str, model: Model, call: Call, copies_to_encode: float
) -> Steps[Estimate]:
    """The model's answer, within the server's limits and counted in its metrics."""
    y, options, method = call.y, call.options, call.options.get("method")
    request = model.read(y, cast(Options, options), options.get("include", ()))
    size = 8 * answer_numbers(model, request, method)
    services.settings.require("max_answer_bytes", size, "The answer's size in bytes")
    yield call.held + answer_cost(model, request, method) + Cost(copies_to_encode * size)
    result = model.answer(request, method)
    services.metrics.vectors.labels(ref).inc(len(request.grid.y))
    services.mismatch_watch.offer(ref, model, y, options, result)
    return result


def scalars_of(result: Estimate) -> dict[str, float]:
    """The numbers that hold for the whole batch, which also travel outside the arrays."""
    return {name: float(value) for name in SCALARS if isinstance(value := getattr(result, name), float)}


def is_quick(version: ModelVersion, y: Array, options: Mapping[str, Any]) -> bool:
    """Whether this is a vector or two for a mixture of modest size, with nothing to prepare or search."""
    return (
        version.kind == "gmm"
        and options.keys() in ({"noise_variance"}, {"snr_db"})
        and y.size * version.info["antennas"] * version.info["components"] <= _QUICK_PRODUCTS
    )


def _option(name: str, value: Any) -> Any:
    if name in ("include", "modulation"):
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
