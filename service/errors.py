"""The one place where errors become HTTP statuses: RFC 9457 problem details, or {"error": …} under /v2."""

import json
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Scope

from chanest.errors import ChanestError, InvalidInputError, LimitExceededError, Suggestion
from models_store.errors import (
    DATABASE_ERRORS,
    ConflictError,
    DamagedFileError,
    NotFoundError,
    QueueFullError,
    StorageUnavailableError,
    is_disk_full,
)
from service.openapi import inline_schema
from service.refusals import describe_validation

PROBLEM = "application/problem+json"
_LONGEST_DETAIL = 1500

log = logging.getLogger(__name__)


class OverloadedError(ChanestError):
    """More requests are waiting than the server queues."""

    def __init__(self, cause: str = "The server is busy with other requests.") -> None:
        super().__init__(f"{cause} Try again after the Retry-After delay.")


class UnsupportedFormatError(ChanestError):
    """The body is in no format that the route reads."""


_STATUSES: dict[type[Exception], int] = {
    LimitExceededError: 413,
    InvalidInputError: 422,
    NotFoundError: 404,
    ConflictError: 409,
    UnsupportedFormatError: 415,
    QueueFullError: 429,
    DamagedFileError: 500,
    OverloadedError: 503,
    StorageUnavailableError: 503,
    ChanestError: 422,
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause and the way out, in words.")
    reason: str = Field(default="", description="`detail` without the `suggestions`, if there are any.")
    suggestions: list[Suggestion] = Field(default=[], description="Each is one way out.")
    fields: list[str] = Field(
        default=[], description="The request's fields that it concerns, such as `estimators[2].model`."
    )
    choices: dict[str, Any] = Field(
        default={},
        description="For a table of paths: its `columns`, and the `units` of each quantity. "
        "For an array: its `axes`, and the `names` that they may have.",
    )


PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "Refused. `detail` names the cause and the way out.",
        "content": {PROBLEM: {"schema": inline_schema(Problem)}},
    }
}


def error_response(
    path: str, status: int, detail: str, headers: Mapping[str, str] | None = None, **members: object
) -> Response:
    """`members` are further fields of a `Problem`. Empty ones are left out."""
    detail = detail[:_LONGEST_DETAIL]
    headers = {**(headers or {}), **({"Retry-After": "1"} if status in (429, 503) else {})}
    if path.startswith("/v2"):
        return Response(json.dumps({"error": detail}), status, headers, "application/json")
    problem = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    problem |= {name: value for name, value in members.items() if value and value != detail}
    return Response(json.dumps(problem), status, headers, PROBLEM)


def response_to(scope: Scope, error: Exception) -> Response:
    path = scope["path"]
    if is_disk_full(error) or is_disk_full(error.__cause__ or error):  # FastAPI wraps it during an upload
        return error_response(path, 507, "The server's disk is full, so nothing was stored. Free some space.")
    if isinstance(error, HTTPException):
        generic = error.detail == HTTPStatus(error.status_code).phrase
        detail = f"{error.detail}. /docs lists the routes." if generic else error.detail
        return error_response(path, error.status_code, detail, error.headers)
    if isinstance(error, RequestValidationError):
        refusal = describe_validation(error.errors())
        return error_response(path, 422, refusal.detail, fields=refusal.fields)
    if isinstance(error, ChanestError):
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        members = error.to_json() | {"fields": _fields_at_fault(error, scope)}
        members["reason"] = error.reason[:_LONGEST_DETAIL]
        return error_response(path, status, str(error), None, **members)
    if isinstance(error, ClientDisconnect):
        return error_response(path, 400, "The connection closed early. Send the request again.")
    if isinstance(error, DATABASE_ERRORS):
        log.warning("The database failed: %s", error.__cause__ or error)
        return error_response(
            path, 503, "The database is down, busy, read-only or out of disk space. Try again shortly."
        )
    if isinstance(error, MemoryError):
        return error_response(
            path, 503, "The server is short of memory. Send less at once, or try again later."
        )
    log.error("Unexpected error", exc_info=error)
    return error_response(path, 500, "An unexpected error. The server's log has it under the X-Request-Id.")


def _fields_at_fault(error: ChanestError, scope: Scope) -> list[str]:
    """Of a declared body, only its own. Bad input that names none is a fault of the data themselves."""
    if not (body := scope.get("body_fields")):
        return error.fields
    own = [path for path in error.fields if path.replace("[", ".").partition(".")[0] in body]
    return own or [
        name for name in ("file", "dataset") if name in body and isinstance(error, InvalidInputError)
    ]


def declare_body(request: Request, body: BaseModel) -> None:
    """Lets a refusal of this request say which of the body's fields it concerns."""
    request.scope["body_fields"] = list(type(body).model_fields)


def install_error_handlers(app: FastAPI) -> None:
    """Replaces FastAPI's own. All other errors reach `response_to` through the outermost middleware."""

    async def handle(request: Request, error: Exception) -> Response:
        return response_to(request.scope, error)

    app.add_exception_handler(HTTPException, handle)
    app.add_exception_handler(RequestValidationError, handle)
