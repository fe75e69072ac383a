"""Routes for operators and their probes."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import PlainTextResponse

from service.errors import OverloadedError
from service.services import Shared, services_of

router = APIRouter(tags=["operations"])


@router.get("/health/live")
@router.get("/v2/health/live", include_in_schema=False)
async def live() -> dict[str, str]:
    return {"status": "live"}


@router.get("/health/ready")
@router.get("/v2/health/ready", include_in_schema=False)
async def ready(request: Request) -> dict[str, str]:
    """200 once the models are warm. It stays so while the database is down, since they still answer."""
    models = services_of(request).models
    if not models.is_warm:
        raise OverloadedError("The server is still loading its models.")
    return {"status": "ready", "database": "up" if models.database_is_up else "down"}


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(services: Shared) -> Response:
    """This process's metrics, for Prometheus."""
    return Response(generate_latest(services.metrics.registry), media_type=CONTENT_TYPE_LATEST)
