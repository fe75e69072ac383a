"""The Open Inference Protocol, which Triton's and KServe's clients speak."""

from importlib.metadata import version as package_version
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from chanest.errors import InvalidInputError
from chanest.estimation.options import EXTRAS
from service.answers import InferenceRoute
from service.compute import Steps
from service.estimating import SCALARS, channel_model, estimate, read_request, scalars_of
from service.json_text import WRITTEN_BYTES_PER_NUMBER
from service.services import services_of
from service.tensors import decode_request, encode_response

router = APIRouter(prefix="/v2", tags=["inference protocol"], route_class=InferenceRoute)

_OUTPUTS = ("h", *SCALARS, *EXTRAS)
_CLIENTS_OWN_PARAMETERS = {"binary_data_output", "priority", "timeout"}


def _ref(request: Request) -> str:
    """The version may be a number or an alias."""
    return "@".join(request.path_params.values())


def _sample_shapes(channel_shape: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """Of y and of h, with −1 for each length that a wideband call chooses by its pilots and its symbols."""
    if len(channel_shape) == 1:
        return list(channel_shape), list(channel_shape)
    antennas, *symbols, subcarriers = channel_shape
    return [-1] * len(channel_shape), [antennas, *[-1] * len(symbols), subcarriers]


@router.get("")
async def server_metadata() -> dict[str, Any]:
    return {"name": "chanest", "version": package_version("chanest"), "extensions": ["binary_tensor_data"]}


@router.get("/models/{name}/ready")
@router.get("/models/{name}/versions/{version}/ready")
async def model_ready(request: Request) -> dict[str, Any]:
    version, _ = await channel_model(services_of(request), _ref(request))
    return {"name": version.name, "ready": True}


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}")
async def model_metadata(request: Request) -> dict[str, Any]:
    services = services_of(request)
    version, model = await channel_model(services, _ref(request))
    versions = await run_in_threadpool(services.store.models.versions, version.name)
    y_shape, h_shape = _sample_shapes(model.channel_shape)
    return {
        "name": version.name,
        "versions": [str(each.version) for each in reversed(versions)],
        "platform": f"chanest_{version.kind}",
        "inputs": [{"name": "y", "datatype": "FP32", "shape": [-1, *y_shape, 2]}],
        "outputs": [{"name": "h", "datatype": "FP32", "shape": [-1, *h_shape, 2]}],
    }


@router.post("/models/{name}/infer")
@router.post("/models/{name}/versions/{version}/infer")
async def infer(request: Request) -> Response:
    services = services_of(request)
    version, model = await channel_model(services, _ref(request))

    def answer(body: bytes) -> Steps[Response]:
        call, arrays = yield from decode_request(body, request.headers, services.settings)
        if any(tensor.name == "y" and not tensor.datatype.startswith("FP") for tensor in call.inputs):
            raise InvalidInputError("y must be FP32 or FP64.")
        parameters = [item for item in call.parameters.items() if item[0] not in _CLIENTS_OWN_PARAMETERS]
        given = yield from read_request(model, arrays, parameters)
        names = [output.name for output in call.outputs] or ["h", *given.options.get("include", ())]
        if unknown := set(names) - set(_OUTPUTS):
            raise InvalidInputError(
                f"No output is named {unknown.pop()[:60]!r}. Choose from {', '.join(_OUTPUTS)}."
            )
        given.options["include"] = tuple(name for name in names if name in EXTRAS)
        copies = 2 if all(map(call.wants_binary, names)) else WRITTEN_BYTES_PER_NUMBER / 8
        result = yield from estimate(services, version, model, given, copies)
        header: dict[str, Any] = {"model_name": version.name, "model_version": str(version.version)}
        if scalars := scalars_of(result):
            header["parameters"] = scalars
        outputs = {name: np.asarray(value) for name in names if (value := getattr(result, name)) is not None}
        content, headers = encode_response(call, header, outputs)
        return Response(content, headers=headers | {"Chanest-Model": version.ref})

    return await services.compute.run(request, answer)
