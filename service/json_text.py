"""Reading and writing JSON that holds arrays.

A parser or writer keeps every other thread waiting, the event loop's too. So what is parsed is bounded by
its number of values, and arrays are converted and written a piece at a time.
"""

import gc
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
import pydantic_core

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.limits import Limits
from chanest.threads import row_blocks
from chanest.types import Array

BYTES_PER_VALUE = 8
"""`max_json_bytes` over this is the most values."""
WRITTEN_BYTES_PER_NUMBER = 64
"""Its text, in the copies that writing makes."""
_PIECE_NUMBERS = 2**18
_WEIGHTS = {b",": 1, b"[": 4, b"{": 8, b'"': 4}
"""What each takes to parse, counted in numbers."""


def parsing_bytes(size: int, limits: Limits) -> int:
    """The most memory that `parse_json` and `numbers` take for a text of this size."""
    return 64 * min(2 * size, limits.max_json_bytes // BYTES_PER_VALUE)


def parse_json(body: bytes, limits: Limits) -> dict[str, Any]:
    """NaN and overflowing numbers pass here, so that the check of their field can name it."""
    limits.require("max_json_bytes", len(body), "The JSON's size in bytes")
    most = max(limits.max_json_bytes // BYTES_PER_VALUE, 2**16)
    if (values := sum(weight * body.count(mark) for mark, weight in _WEIGHTS.items())) > most:
        raise LimitExceededError(
            f"The JSON holds as much as {values:,} numbers, over the limit of {most:,}. "
            "Send .npy or .npz, or raise CHANEST_MAX_JSON_BYTES."
        )
    gc.disable()  # it would search the new lists again and again, for most of the time
    try:
        document = pydantic_core.from_json(body, allow_inf_nan=True)
    except ValueError as error:
        raise InvalidInputError(f"The body is cut off or not valid JSON: {error}.") from None
    finally:
        gc.enable()
    if not isinstance(document, dict):
        raise InvalidInputError("The body must be a JSON object.")
    return document


def numbers(value: Any, name: str, takes_booleans: bool = False) -> Array:
    """Nested JSON lists as a float64 array. NumPy alone would take "NaN", null and true for numbers."""
    types = {int, float, bool} if takes_booleans else {int, float}
    try:
        if not isinstance(value, list) or not value:
            return _as_floats(value, types)
        rows = _PIECE_NUMBERS // max(np.array(value[0], dtype=object).size, 8) + 1
        return np.concatenate([_as_floats(value[block], types) for block in row_blocks(len(value), rows)])
    except (ValueError, OverflowError):
        raise InvalidInputError(f"{name} must hold only finite numbers, in rows of equal length.") from None


def write_json(document: Mapping[str, Any]) -> bytes:
    """A complex array is {"real": …, "imag": …}."""
    return orjson.dumps(document, default=_written)


def _as_floats(value: Any, types: set[type]) -> Array:
    cells = np.array(value, dtype=object)
    if not set(map(type, cells.ravel())) <= types:
        raise ValueError
    return cells.astype(np.float64)


def _written(array: Array) -> Any:
    if np.iscomplexobj(array):
        return {"real": array.real, "imag": array.imag}
    return orjson.Fragment(_text_of(array)) if array.ndim and array.dtype.kind in "fiub" else array.tolist()


def _text_of(array: Array) -> bytes:
    if array.size <= _PIECE_NUMBERS:
        return orjson.dumps(np.ascontiguousarray(array), option=orjson.OPT_SERIALIZE_NUMPY)
    if rows := _PIECE_NUMBERS // array[0].size:
        pieces = [_text_of(array[block])[1:-1] for block in row_blocks(len(array), rows)]
    else:
        pieces = [_text_of(row) for row in array]
    return b"[%b]" % b",".join(pieces)
