"""The formats in which arrays travel to and from a model. An answer takes the format of its request."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from fastapi import Request

from chanest.errors import InvalidInputError
from chanest.estimation.cost import Cost
from chanest.formats.arrays import read_arrays, read_npy, write_arrays, write_npy
from chanest.limits import Limits
from service.compute import Steps
from service.errors import UnsupportedFormatError
from service.json_text import WRITTEN_BYTES_PER_NUMBER, numbers, parse_json, parsing_bytes, write_json

Fields = dict[str, Any]

_MOST_INFLATION = 1032
"""Of deflate."""


def inflated_bytes(size: int, limits: Limits) -> int:
    """The most that a compressed body of this size is let grow to."""
    return min(_MOST_INFLATION * size, limits.max_body_bytes)


class BodyFormat(ABC):
    media_type: str
    holds_many_arrays = True
    decodes_quickly = True
    """A small body cannot inflate."""
    copies_to_encode = 1.0
    """The memory that encoding takes, over that of the arrays in double precision."""

    def read(self, body: bytes, main: str, limits: Limits) -> Steps[Fields]:
        yield Cost(self.decoding_bytes(len(body), limits))
        return self.decode(body, main, limits)

    def decoding_bytes(self, size: int, limits: Limits) -> int:
        return size

    @abstractmethod
    def decode(self, body: bytes, main: str, limits: Limits) -> Fields:
        """The named arrays and options in `body`. A body of one bare array is the field `main`."""

    @abstractmethod
    def encode(self, fields: Mapping[str, Any]) -> bytes:
        """Arrays, numbers and text. A format of one array takes the first."""


class Npy(BodyFormat):
    media_type = "application/x-npy"
    holds_many_arrays = False

    def decode(self, body: bytes, main: str, limits: Limits) -> Fields:
        try:
            return {main: read_npy(body)}
        except InvalidInputError as error:
            raise type(error)(f"{main}: {error}") from None

    def encode(self, fields: Mapping[str, Any]) -> bytes:
        return write_npy(next(iter(fields.values())))


class Archive(BodyFormat):
    decodes_quickly = False
    copies_to_encode = 2

    def __init__(self, media_type: str, suffix: str) -> None:
        self.media_type = media_type
        self._suffix = suffix

    def decoding_bytes(self, size: int, limits: Limits) -> int:
        return inflated_bytes(size, limits)

    def decode(self, body: bytes, main: str, limits: Limits) -> Fields:
        try:
            return read_arrays(body, self._suffix, limits)
        except InvalidInputError as error:
            raise type(error)(f"The body, read as {self._suffix}: {error}") from None

    def encode(self, fields: Mapping[str, Any]) -> bytes:
        return write_arrays({name: np.asarray(value) for name, value in fields.items()}, self._suffix)


class Json(BodyFormat):
    """A complex array is {"real": …, "imag": …}."""

    media_type = "application/json"
    copies_to_encode = WRITTEN_BYTES_PER_NUMBER / 8

    def decoding_bytes(self, size: int, limits: Limits) -> int:
        return parsing_bytes(size, limits)

    def decode(self, body: bytes, main: str, limits: Limits) -> Fields:
        return {name: _from_json(value, name[:60]) for name, value in parse_json(body, limits).items()}

    def encode(self, fields: Mapping[str, Any]) -> bytes:
        return write_json(fields)


FORMATS: dict[str, BodyFormat] = {
    body_format.media_type: body_format
    for body_format in (
        Json(),
        Npy(),
        Archive("application/x-npz", ".npz"),
        Archive("application/x-matlab-data", ".mat"),
    )
}


def openapi_content(json_example: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """OpenAPI's `content` table for a body in any of the formats."""
    binary = {media_type: {"schema": {"type": "string", "format": "binary"}} for media_type in FORMATS}
    example = {"example": json_example} if json_example else {}
    return binary | {Json.media_type: {"schema": {"type": "object"}, **example}}


def format_of(request: Request) -> BodyFormat:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in FORMATS:
        raise UnsupportedFormatError(f"Set Content-Type to one of {', '.join(FORMATS)}.")
    if request.headers.get("content-encoding", "identity") != "identity":
        raise UnsupportedFormatError("Send the body without a Content-Encoding.")
    return FORMATS[media_type]


def _from_json(value: Any, name: str) -> Any:
    if isinstance(value, str) or (
        isinstance(value, list) and value and all(isinstance(v, str) for v in value)
    ):
        return value
    if not isinstance(value, dict):
        return numbers(value, name, takes_booleans=name == "data")
    if value.keys() != {"real", "imag"}:
        raise InvalidInputError(f'{name} must have exactly the keys "real" and "imag".')
    real, imag = numbers(value["real"], f"{name}.real"), numbers(value["imag"], f"{name}.imag")
    if real.shape != imag.shape:
        raise InvalidInputError(f"{name}.real has the shape {real.shape}, but {name}.imag has {imag.shape}.")
    array = real.astype(np.complex128)
    array.imag = imag
    return array
