"""The Open Inference Protocol's bodies: a JSON header, and tensors either in it or as bytes after it."""

import math
import zlib
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from chanest.errors import InvalidInputError
from chanest.estimation.cost import Cost
from chanest.limits import Limits
from chanest.types import Array
from service.bodies import inflated_bytes
from service.compute import Steps
from service.errors import UnsupportedFormatError
from service.json_text import numbers, parse_json, parsing_bytes, write_json
from service.refusals import describe_validation

HEADER_LENGTH = "Inference-Header-Content-Length"

_DTYPES: dict[str, np.dtype[Any]] = {
    "FP32": np.dtype("<f4"),
    "FP64": np.dtype("<f8"),
    "INT32": np.dtype("<i4"),
    "INT64": np.dtype("<i8"),
    "UINT8": np.dtype("u1"),
    "BOOL": np.dtype("u1"),
}
Parameters = dict[str, bool | int | float | str]


class InputTensor(BaseModel):
    name: str
    shape: list[NonNegativeInt] = Field(max_length=8)
    datatype: Literal["FP32", "FP64", "INT32", "INT64", "UINT8", "BOOL"]
    parameters: Parameters = {}
    data: Any = None


class RequestedOutput(BaseModel):
    name: str
    parameters: Parameters = {}


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: Parameters = {}
    inputs: list[InputTensor] = Field(max_length=16)
    outputs: list[RequestedOutput] = Field(default=[], max_length=16)

    def wants_binary(self, name: str) -> bool:
        named = next((output.parameters for output in self.outputs if output.name == name), {})
        return named.get("binary_data", self.parameters.get("binary_data_output")) is True


def decode_request(
    body: bytes, headers: Mapping[str, str], limits: Limits
) -> Steps[tuple[InferenceRequest, dict[str, Array]]]:
    inflated = 0
    if (encoding := headers.get("Content-Encoding", "identity").lower()) != "identity":
        yield Cost(inflated_bytes(len(body), limits))
        inflated = len(body := _decompressed(body, encoding, limits))
    length = headers.get(HEADER_LENGTH, str(len(body)))
    if not (length.isdecimal() and len(length) < 20 and int(length) <= len(body)):
        raise InvalidInputError(f"{HEADER_LENGTH} must be a number of bytes within the body.")
    yield Cost(inflated + len(body) + parsing_bytes(int(length), limits))
    try:
        request = InferenceRequest.model_validate(parse_json(body[: int(length)], limits))
    except ValidationError as error:
        raise InvalidInputError(describe_validation(error.errors()).detail) from None

    arrays, binary = {}, memoryview(body)[int(length) :]
    for tensor in request.inputs:
        name, dtype, count = tensor.name[:60], _DTYPES[tensor.datatype], math.prod(tensor.shape)
        if name in arrays:
            raise InvalidInputError(f"The input {name} is given twice.")
        if "binary_data_size" in tensor.parameters:
            size = count * dtype.itemsize
            if tensor.parameters["binary_data_size"] != size or size > len(binary):
                raise InvalidInputError(
                    f"{name} is cut off, or its binary_data_size does not suit its shape."
                )
            values, binary = np.frombuffer(binary[:size], dtype).copy(), binary[size:]  # the copy is aligned
        else:
            with np.errstate(over="ignore"):  # the model refuses the infinity
                values = numbers(tensor.data, name, takes_booleans=tensor.datatype == "BOOL")
                values = values.astype(dtype if dtype.kind == "f" else np.float64)
        if values.size != count or count == 0:
            raise InvalidInputError(
                f"{name} has {values.size} values, which is none or not what its shape says."
            )
        arrays[name] = values.reshape(tensor.shape)
    if binary:
        raise InvalidInputError(f"The body has {len(binary)} bytes that belong to no input.")
    return request, arrays


def encode_response(
    request: InferenceRequest, header: dict[str, Any], outputs: Mapping[str, Array]
) -> tuple[bytes, dict[str, str]]:
    """The body and its headers. A complex output gains a last axis of 2."""
    tensors, binary = [], []
    for name, array in outputs.items():
        values = np.ascontiguousarray(array)
        if np.iscomplexobj(values):
            values = values.view(values.real.dtype).reshape(*values.shape, 2)
        tensor: dict[str, Any] = {"name": name, "datatype": f"FP{8 * values.itemsize}", "shape": values.shape}
        if request.wants_binary(name):
            tensor["parameters"] = {"binary_data_size": values.nbytes}
            binary.append(values.tobytes())
        else:
            tensor["data"] = values.ravel()
        tensors.append(tensor)
    identity = {} if request.id is None else {"id": request.id}
    text = write_json(header | identity | {"outputs": tensors})
    if not binary:
        return text, {"Content-Type": "application/json"}
    return b"".join([text, *binary]), {
        "Content-Type": "application/octet-stream",
        HEADER_LENGTH: str(len(text)),
    }


def _decompressed(body: bytes, encoding: str, limits: Limits) -> bytes:
    if encoding not in ("gzip", "deflate"):
        raise UnsupportedFormatError("Content-Encoding must be gzip, deflate or absent.")
    # The first pass only counts, so that a body which inflates past the limit takes no memory.
    window = zlib.MAX_WBITS + (16 if encoding == "gzip" else 0)
    stream, size = zlib.decompressobj(window), 0
    try:
        for start in range(0, len(body), 2**14):
            size += len(stream.decompress(body[start : start + 2**14]))
            limits.require("max_body_bytes", size, "The inflated body's size in bytes")
            if stream.eof:
                break
        return zlib.decompress(body, window, max(size, 1))
    except zlib.error:
        raise InvalidInputError(f"The body is cut off, or not valid {encoding}.") from None
