"""Routes for operators and their probes."""

import asyncio

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import PlainTextResponse

from service.errors import OverloadedError
from service.services import Shared, services_of

router = APIRouter(tags=["operations"])


@router.get("/health/live")
async def live() -> dict[str, str]:
    return {"status": "live"}


@router.get("/health/ready")
async def ready(request: Request) -> dict[str, str]:
    """200 once the models are warm. It stays so while the database is down, since they still answer.

    `database` says "down" after 3 s of silence.
    """
    models = services_of(request).models
    if not models.is_warm:
        raise OverloadedError("The server is still loading its models.")
    return {"status": "ready", "database": "up" if models.database_is_up else "down"}


@router.get("/v2/health/live")
async def live_in_inference_protocol() -> dict[str, str | bool]:
    """Triton's client reads the status code, and KServe's this field."""
    return {**await live(), "live": True}


@router.get("/v2/health/ready")
async def ready_in_inference_protocol(request: Request) -> dict[str, str | bool]:
    return {**await ready(request), "ready": True}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(services: Shared) -> Response:
    """This process's metrics, for Prometheus."""
    # Not on the routes' own threads, all of which may be waiting for the database.
    text = await asyncio.to_thread(generate_latest, services.metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
