"""The web console: its page, its files, and signing in with the API key."""

from pathlib import PurePosixPath

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.staticfiles import StaticFiles

from service.access import SIGN_IN_SECONDS
from service.pages import FOLDER, MEDIA_TYPES, console_page
from service.services import Shared

router = APIRouter(include_in_schema=False)

_files = StaticFiles(directory=FOLDER)
_SERVED = {path.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("*") if path.suffix in MEDIA_TYPES}


@router.get("/")
async def page() -> Response:
    return console_page()


@router.get("/console/{path:path}")
async def file(path: str, request: Request) -> Response:
    if path not in _SERVED:
        raise HTTPException(404)
    response = await _files.get_response(path, request.scope)
    response.headers["Content-Type"] = f"{MEDIA_TYPES[PurePosixPath(path).suffix]}; charset=utf-8"
    response.headers["Cache-Control"] = "private, no-cache"
    return response


@router.get("/sign-in")
async def access(request: Request, services: Shared) -> dict[str, bool]:
    key = await services.keys.admitting(request) if services.keys else None
    return {"uses_key": services.keys is not None, "may_change": key is None or key.may_change}


@router.post("/sign-in", status_code=204)
async def sign_in(request: Request, response: Response, services: Shared) -> None:
    """Trades the key, which the guard has checked, for a cookie. A cookie cannot renew itself."""
    if services.keys is None or (key := await services.keys.admitting(request)) is None:
        return
    if not request.headers.get("authorization"):
        raise HTTPException(401, "Send the API key to sign in.", {"WWW-Authenticate": "Bearer"})
    # Behind a proxy that ends TLS, only the Origin tells what the browser uses.
    is_https = request.headers.get("origin", str(request.url)).startswith("https:")
    sign_in_id = await run_in_threadpool(services.store.sign_ins.begin, key.name, SIGN_IN_SECONDS)
    response.set_cookie(
        key.cookie_name,
        key.cookie_for(sign_in_id),
        max_age=SIGN_IN_SECONDS,
        secure=is_https,
        httponly=True,
        samesite="strict",
    )


@router.post("/sign-out", status_code=204)
def sign_out(request: Request, response: Response, services: Shared) -> None:
    """Ends the sign-in in the database, so that no copy of its cookie works in any API process."""
    for key in services.keys.all if services.keys else ():
        if sign_in_id := key.sign_in_of(request):
            services.store.sign_ins.end(sign_in_id)
        response.delete_cookie(key.cookie_name, httponly=True, samesite="strict")
