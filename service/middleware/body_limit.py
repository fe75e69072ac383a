"""Refuses a body that is too large, before reading it where its length is declared, or that stalls."""

import asyncio

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chanest.errors import LimitExceededError
from chanest.limits import Limits

STALL_S = 60


class BodyLimit:
    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app = app
        self._limits = limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        limits = _limits_on(scope["path"], headers.get("content-type", "").lower())
        received, complete = 0, False

        def check(size: int) -> None:
            try:
                for limit in limits:
                    self._limits.require(limit, size, "The body's size in bytes")
            except LimitExceededError as error:
                raise HTTPException(
                    413, str(error)
                ) from None  # the one kind that FastAPI's parsers let through

        async def receive_within_limit() -> Message:
            nonlocal received, complete
            try:
                async with asyncio.timeout(None if complete else STALL_S):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(
                    408, f"The body stopped arriving for {STALL_S} s. Send it again."
                ) from None
            received += len(message.get("body", b""))
            complete = not message.get("more_body", False)
            check(received)
            return message

        check(int(headers.get("content-length", 0)))
        await self._app(scope, receive_within_limit, send)


def _limits_on(path: str, content_type: str) -> tuple[str, ...]:
    if path == "/v1/datasets" and content_type.startswith("multipart/form-data"):
        return ("max_upload_bytes",)
    if path == "/v1/models" and content_type.startswith("multipart/form-data"):
        return ("max_upload_bytes", "max_model_bytes")
    if not path.endswith(("/estimate", "/predict", "/mismatch", "/infer")):
        return ("max_body_bytes", "max_spec_bytes")
    return ("max_body_bytes", "max_json_bytes") if "json" in content_type else ("max_body_bytes",)
