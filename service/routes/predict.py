"""Predicting the strongest clusters from impulse responses."""

from typing import TYPE_CHECKING

import numpy as np
from fastapi import APIRouter, Request, Response

from chanest.errors import InvalidInputError
from chanest.estimation.cost import Cost
from chanest.limits import Limits
from chanest.types import Reals
from service.answers import Prediction
from service.bodies import Fields, format_of, openapi_content
from service.compute import Steps
from service.openapi import inline_schema
from service.schemas import RefInPath
from service.services import services_of

if TYPE_CHECKING:
    from chanest.tracking.gbdt.model import GbdtModel

router = APIRouter(prefix="/v1/models", tags=["estimates"])

_SECONDS_PER_SNAPSHOT = 2e-4
_EXAMPLE = {"delay_s": [1e-7, 3e-7], "power_db": [-80, -86]}
_OPENAPI = {"requestBody": {"required": True, "content": openapi_content(_EXAMPLE)}}
_ANSWER = openapi_content() | {"application/json": {"schema": inline_schema(Prediction)}}


@router.post("/{ref}/predict", openapi_extra=_OPENAPI, responses={200: {"content": _ANSWER}})
async def predict_clusters(ref: RefInPath, request: Request) -> Response:
    """`responses` holds amplitudes, real or complex: (tap), (snapshot, tap) or (snapshot, antenna, tap).

    A model that learned from rebuilt responses also takes paths instead: `delay_s` and `power_db`, both
    (snapshot, path). The answer has the request's format, with `delay_s`, `aod_deg` and `eod_deg` as
    (snapshot, cluster), strongest first. An .npy answer stacks them on a last axis, in the order that the
    header `Chanest-Quantities` gives. Paths without angles of departure train a model of the arrival angles.
    """
    services = services_of(request)
    body_format = format_of(request)
    version, model = await services.models.get(ref)
    if version.kind != "gbdt":
        raise InvalidInputError(
            f"{version.ref} is a {version.kind}, which predicts no clusters. Use /estimate."
        )

    def answer(body: bytes) -> Steps[Response]:
        given = yield from body_format.read(body, "responses", services.settings)
        predicted = yield from _predict(model, given, services.settings, body_format.copies_to_encode)
        headers = {"Chanest-Model": version.ref, "Chanest-Quantities": ",".join(predicted)}
        fields: Fields = dict(predicted)
        if not body_format.holds_many_arrays:
            fields = {"clusters": np.stack(list(predicted.values()), axis=-1)}
        elif body_format.media_type == "application/json":
            fields["model"] = version.ref
        return Response(body_format.encode(fields), headers=headers, media_type=body_format.media_type)

    return await services.compute.run(request, answer)


def _predict(
    model: "GbdtModel", fields: Fields, limits: Limits, copies_to_encode: float
) -> Steps[dict[str, Reals]]:
    if fields.keys() not in ({"responses"}, {"delay_s", "power_db"}):
        raise InvalidInputError(
            "The body needs either the array responses, or delay_s and power_db, and no other."
        )
    for name, value in fields.items():
        kinds, wanted = ("iufc", "numbers") if name == "responses" else ("iuf", "real numbers")
        if not isinstance(value, np.ndarray) or value.dtype.kind not in kinds:
            raise InvalidInputError(f"{name} must be an array of {wanted}.")
    given = fields["responses" if "responses" in fields else "delay_s"]
    snapshots = 1 if given.ndim < 2 else len(given)
    answer_bytes = 8 * snapshots * model.clusters * len(model.quantities)
    limits.require("max_answer_bytes", answer_bytes, "The answer's size in bytes")
    if "delay_s" in fields:
        limits.require(
            "max_body_bytes", 8 * snapshots * model.taps, "The size of the rebuilt responses in bytes"
        )
    numbers = sum(value.size for value in fields.values()) + snapshots * model.taps
    yield Cost(48 * numbers + (1 + copies_to_encode) * answer_bytes, snapshots * _SECONDS_PER_SNAPSHOT)
    return model.predict(**fields)
