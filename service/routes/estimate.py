"""Turning observations into estimates."""

from typing import Any, cast

from fastapi import APIRouter, Request, Response

from chanest.errors import InvalidInputError
from chanest.estimation.cost import scoring_cost
from chanest.estimation.model import Model
from chanest.estimation.options import Options
from chanest.evaluation.mismatch import score_observations
from service.bodies import format_of, openapi_content
from service.compute import Steps, at_once
from service.estimating import Call, channel_model, estimate, is_quick, read_request, scalars_of
from service.examples import OBSERVATION_EXAMPLE
from service.json_text import write_json
from service.schemas import RefInPath
from service.services import services_of

router = APIRouter(prefix="/v1/models", tags=["estimates"])

_HEADERS = {"noise_variance": "Chanest-Noise-Variance", "unexplained_share": "Chanest-Unexplained-Share"}
_QUERY_OPTIONS = {
    "noise_variance": "σ² per complex entry, in the units of y. The body may hold one per sample "
    "or subcarrier, or (sample, subcarrier).",
    "snr_db": "Instead: σ² = P / 10^(snr/10), with P the training power. With neither, σ² is estimated.",
    "method": "One of the model's `methods`. The default, its own, adapts to each sample. `plain-gmm` is "
    "the paper's formula on a narrowband mixture. Baselines: `sample-lmmse`, `omp` and `ls`; for wideband "
    "also `separable-lmmse`, `subband-gmm` and, on a small band, `joint-lmmse`.",
    "include": "Any of `error_variance` and `responsibilities`, comma-separated.",
    "observed": "Zero-based indices of the antennas that y holds, comma-separated.",
    "observed_subcarriers": "Zero-based indices of the subcarriers that y holds, comma-separated.",
    "observed_symbols": "Zero-based indices of the symbols that y holds, comma-separated.",
    "symbols": "How many symbols, from zero, h covers. Those after the last observed are predictions.",
}
# Written out because the routes read the request themselves, which is quicker and keeps arrays out of errors.
_OPENAPI: dict[str, Any] = {
    "parameters": [
        {"name": name, "in": "query", "description": description, "schema": {"type": "string"}}
        for name, description in _QUERY_OPTIONS.items()
    ],
    "requestBody": {"required": True, "content": openapi_content(OBSERVATION_EXAMPLE)},
}


@router.post("/{ref}/estimate", openapi_extra=_OPENAPI, responses={200: {"content": openapi_content()}})
async def estimate_channels(ref: RefInPath, request: Request) -> Response:
    """`y` is (sample, antenna), one vector, or (sample, antenna[, symbol], subcarrier) for a wideband model.

    The answer `h` has the request's format. Options go in the query string or in the body, which may also
    hold `observation_matrix`, `noise_covariance` and `pilots`. With `pilots` (layer, symbol, subcarrier), `y`
    is the whole received grid, and `h` is (sample, layer, antenna, symbol, subcarrier).

    The header `Chanest-Model` names the version used, and `Chanest-Noise-Variance` gives σ² if the samples
    share one. With the default method, `Chanest-Unexplained-Share` gives the share of the samples that the
    model did not explain, whose estimates fell back toward least squares. An answer that is not .npy also
    holds both numbers, as `noise_variance` and `unexplained_share`.
    """
    services = services_of(request)
    body_format = format_of(request)
    version, model = await channel_model(services, ref)

    def answer(call: Call) -> Steps[Response]:
        if call.options.get("include") and not body_format.holds_many_arrays:
            raise InvalidInputError(
                "include needs room for several arrays. Send y as npz, MAT or JSON.", fields=["include"]
            )
        result = yield from estimate(services, version, model, call, body_format.copies_to_encode)
        fields = {name: value for name, value in vars(result).items() if value is not None}
        headers = {"Chanest-Model": version.ref}
        headers |= {_HEADERS[name]: str(value) for name, value in scalars_of(result).items()}
        if body_format.media_type == "application/json":
            fields |= {"model": version.ref, "method": call.options.get("method", model.methods[0])}
        return Response(body_format.encode(fields), headers=headers, media_type=body_format.media_type)

    def work(body: bytes) -> Steps[Response]:
        return (yield from answer((yield from _read(request, model, body))))

    def answer_if_quick(body: bytes) -> Response | None:
        if not body_format.decodes_quickly:
            return None
        call = at_once(_read(request, model, body))
        return at_once(answer(call)) if is_quick(version, call.y, call.options) else None

    return await services.compute.run(request, work, answer_if_quick)


@router.post(
    "/{ref}/mismatch",
    openapi_extra=_OPENAPI | {"parameters": _OPENAPI["parameters"][:2]},
    response_model=dict[str, Any],
)
async def check_mismatch(ref: RefInPath, request: Request) -> Response:
    """Whether a batch of observations, sent as for an estimate, looks like the model's own site."""
    services = services_of(request)
    format_of(request)  # an unknown one is refused before the body is read
    version, model = await channel_model(services, ref)

    def work(body: bytes) -> Steps[Response]:
        call = yield from _read(request, model, body)
        yield call.held + scoring_cost(model, call.y.size)
        result = score_observations(model, call.y, cast(Options, call.options)).summary()
        if result["verdict"] != "too-few-samples":
            services.metrics.mismatch.labels(version.ref).set(result["distance"])
        content = write_json({"model": version.ref} | result)
        return Response(content, headers={"Chanest-Model": version.ref}, media_type="application/json")

    return await services.compute.run(request, work)


def _read(request: Request, model: Model, body: bytes) -> Steps[Call]:
    fields = yield from format_of(request).read(body, "y", services_of(request).settings)
    return (yield from read_request(model, fields, request.query_params.multi_items()))
