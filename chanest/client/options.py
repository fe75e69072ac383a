"""The keywords of a call to a model, which mean the same to a server and to a local model."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from chanest.errors import InvalidInputError
from chanest.types import Array


class Options(TypedDict, total=False):
    """`chanest.estimation.options.EstimateOptions` describes each."""

    noise_variance: ArrayLike | None
    snr_db: ArrayLike | None
    method: str | None
    observed: ArrayLike | None
    observed_subcarriers: ArrayLike | None
    observation_matrix: ArrayLike | None
    noise_covariance: ArrayLike | None


def given_options(options: Mapping[str, Any], include: str | Iterable[str] = ()) -> dict[str, Any]:
    """The options that are set: `method` as a word, `include` as a tuple of words, the others as arrays."""
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        advice = f"Choose from {', '.join(Options.__annotations__)}; estimate_in_full also takes include."
        raise InvalidInputError(f"No option is named {unknown[0]!r}. {advice}")
    given: dict[str, Any] = {
        name: str(value).strip().lower() if name == "method" else numbers(value, name)
        for name, value in options.items()
        if value is not None
    }
    text = include if isinstance(include, str) else ",".join(include)
    if words := tuple(text.lower().replace(",", " ").split()):
        given["include"] = words
    return given


def prediction_inputs(
    responses: ArrayLike | None, delay_s: ArrayLike | None, power_db: ArrayLike | None
) -> dict[str, Array]:
    values = {"responses": responses, "delay_s": delay_s, "power_db": power_db}
    given = {name: numbers(value, name) for name, value in values.items() if value is not None}
    if given.keys() not in ({"responses"}, {"delay_s", "power_db"}):
        raise InvalidInputError("Give either responses, or delay_s and power_db.")
    return given


def numbers(value: ArrayLike, name: str) -> Array:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InvalidInputError(f"{name} must be a rectangular array of numbers.") from None
    if array.dtype.kind not in "biufc" and not array.dtype.names:
        raise InvalidInputError(f"{name} must be a number or an array of numbers.")
    return array
