"""Chooses the generic model for an estimate that names no model, on a server or a command line."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from pydantic import BaseModel, PositiveInt

from chanest.errors import InvalidInputError
from chanest.keywords import checked

_SLOT_OPTIONS = ("pilots", "observed_symbols")


class ArrayOptions(TypedDict, total=False):
    """The keywords of `chanest.generic_model` that describe the array, and are not options of an estimate."""

    array: str | None
    antennas: int | None
    antenna_order: str | None
    polarizations: int | None
    terminal_antennas: int | None
    row_spacing_wavelengths: float | None
    column_spacing_wavelengths: float | None
    carrier_hz: float | None


ARRAY_OPTIONS = tuple(ArrayOptions.__annotations__)


class _Stated(BaseModel):
    antennas: PositiveInt


def antennas_of(y_shape: tuple[int, ...], options: Mapping[str, Any]) -> int:
    """How many antennas the array has, by the option `antennas` or else by the shape of complex y."""
    if (stated := options.get("antennas")) is not None:
        return checked(_Stated, {"antennas": stated}).antennas
    if options.get("observed") is not None:
        raise InvalidInputError("With observed, say how many antennas there are in all.", fields=["antennas"])
    if np.ndim(matrix := options.get("observation_matrix", ())) > 1:
        return int(np.shape(matrix)[1])
    if not 2 <= len(y_shape) <= 4 or 0 in y_shape:
        raise InvalidInputError(
            f"y has shape {y_shape}, but the generic model needs (sample, antenna[, symbol], subcarrier)."
        )
    is_one_slot = len(y_shape) == 3 and any(options.get(name) is not None for name in _SLOT_OPTIONS)
    return y_shape[0 if is_one_slot or len(y_shape) == 2 else 1]
