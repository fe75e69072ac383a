"""Turning observations into estimates."""

from typing import Any, cast

from fastapi import APIRouter, Request, Response

from chanest.answers import named_values
from chanest.errors import InvalidInputError
from chanest.estimation.cost import scoring_cost
from chanest.estimation.model import Model
from chanest.estimation.options import Options
from chanest.evaluation.mismatch import score_observations
from chanest.types import Array
from service.bodies import format_of, openapi_content
from service.compute import Steps, at_once
from service.estimate_docs import ARRAY_PARAMETERS, ESTIMATE_RESPONSES, OPTION_PARAMETERS
from service.estimating import Call, channel_model, estimate, given_values, is_quick, read_request, scalars_of
from service.examples import OBSERVATION_EXAMPLE, SLOT_EXAMPLE
from service.generic_models import GENERIC
from service.json_text import write_json
from service.schemas import RefInPath
from service.services import services_of

router = APIRouter(prefix="/v1", tags=["estimates"])

_HEADERS = {"noise_variance": "Chanest-Noise-Variance", "unexplained_share": "Chanest-Unexplained-Share"}


def _openapi(parameters: list[dict[str, Any]], example: dict[str, Any]) -> dict[str, Any]:
    """Written out because the routes read the request themselves, which keeps arrays out of errors."""
    return {"parameters": parameters, "requestBody": {"required": True, "content": openapi_content(example)}}


@router.post(
    "/estimate",
    openapi_extra=_openapi(ARRAY_PARAMETERS + OPTION_PARAMETERS, SLOT_EXAMPLE),
    responses=ESTIMATE_RESPONSES,
)
async def estimate_without_a_model(request: Request) -> Response:
    """As a model's estimate route, with the generic model, which needs no training.

    `y` is (sample, antenna[, symbol], subcarrier). Saying what the `array` is improves the estimate.
    """
    services = services_of(request)
    format_of(request)  # an unknown one is refused before the body is read

    def work(body: bytes) -> Steps[Response]:
        y, given = yield from _given(request, body)
        model = yield from services.generic_models.take(y, given)
        return (yield from _answer(request, GENERIC, model, (yield from read_request(model, y, given))))

    return await services.compute.run(request, work)


@router.post(
    "/models/{ref}/estimate",
    openapi_extra=_openapi(OPTION_PARAMETERS, OBSERVATION_EXAMPLE),
    responses=ESTIMATE_RESPONSES,
)
async def estimate_channels(ref: RefInPath, request: Request) -> Response:
    """`y` is (sample, antenna), one vector, or (sample, antenna[, symbol], subcarrier) for a wideband model.

    The answer `h` has the request's format. Options go in the query string or in the body, which may also
    hold `observation_matrix`, `noise_covariance`, `pilots` and `data`. With `pilots` ([sample,] layer,
    symbol, subcarrier), `y` is the received grid, and `h` is (sample, layer, antenna, symbol, subcarrier).

    The header `Chanest-Model` names the version used, and `Chanest-Noise-Variance` gives σ² if the samples
    share one. With the default method, `Chanest-Unexplained-Share` gives the share of the samples that the
    model did not explain, whose estimates fell back toward least squares. An answer that is not .npy also
    holds both numbers, as `noise_variance` and `unexplained_share`.
    """
    services = services_of(request)
    body_format = format_of(request)
    version, model = await channel_model(services, ref)

    def work(body: bytes) -> Steps[Response]:
        return (yield from _answer(request, version.ref, model, (yield from _read(request, model, body))))

    def answer_if_quick(body: bytes) -> Response | None:
        if not body_format.decodes_quickly:
            return None
        call = at_once(_read(request, model, body))
        if not is_quick(version, call.y, call.options):
            return None
        return at_once(_answer(request, version.ref, model, call))

    return await services.compute.run(request, work, answer_if_quick)


@router.post(
    "/models/{ref}/mismatch",
    openapi_extra=_openapi(OPTION_PARAMETERS[:2], OBSERVATION_EXAMPLE),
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


def _given(request: Request, body: bytes) -> Steps[tuple[Array, dict[str, Any]]]:
    fields = yield from format_of(request).read(body, "y", services_of(request).settings)
    return given_values(fields, request.query_params.multi_items())


def _read(request: Request, model: Model, body: bytes) -> Steps[Call]:
    return (yield from read_request(model, *(yield from _given(request, body))))


def _answer(request: Request, ref: str, model: Model, call: Call) -> Steps[Response]:
    body_format = format_of(request)
    if call.options.get("include") and not body_format.holds_many_arrays:
        raise InvalidInputError(
            "include needs room for several arrays. Send y as npz, MAT or JSON.", fields=["include"]
        )
    result = yield from estimate(services_of(request), ref, model, call, body_format.copies_to_encode)
    fields = named_values(result)
    headers = {"Chanest-Model": ref} | {
        _HEADERS[name]: str(each) for name, each in scalars_of(result).items()
    }
    if body_format.media_type == "application/json":
        fields |= {"model": ref, "method": call.options.get("method", model.methods[0])}
    return Response(body_format.encode(fields), headers=headers, media_type=body_format.media_type)
