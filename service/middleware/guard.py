"""Who may call: the Host and Origin checks, and the API keys."""

import re

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from service.access import ApiKeys, is_loopback
from service.errors import error_response
from service.pages import sign_in_page

HEALTH_ROUTES = {"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"}
_POSTS_THAT_CHANGE_NOTHING = re.compile(
    r"/v1/estimate|/v1/models/[^/]+/(estimate|mismatch|predict)|/v2/models/.+/infer|/sign-in|/sign-out"
)


class Guard:
    """Any web page that the user opens can call a server on localhost, or rebind its own name to it."""

    def __init__(self, app: ASGIApp, keys: ApiKeys | None, allowed_hosts: str) -> None:
        self._app = app
        self._keys = keys
        self._allowed_hosts = set(allowed_hosts.lower().replace(",", " ").split())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._refusal(HTTPConnection(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    async def _refusal(self, request: HTTPConnection) -> Response | None:
        path, host = request.scope["path"], request.headers.get("host", "").lower()
        if not self._is_own_host(host):
            advice = "Call it as localhost, or add the name to CHANEST_ALLOWED_HOSTS."
            return error_response(path, 403, f"The Host header does not name this server. {advice}")
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return error_response(path, 403, "Pages from another Origin may not call this server.")
        if self._keys is None or path in HEALTH_ROUTES:
            return None
        if key := await self._keys.admitting(request):
            request.scope["credential"] = key.name + ("" if "authorization" in request.headers else " cookie")
            if key.may_change or _changes_nothing(request.scope["method"], path):
                return None
            return error_response(path, 403, "This key may only estimate and read. Use the API key.")
        if request.scope["method"] == "GET" and "text/html" in request.headers.get("accept", ""):
            return sign_in_page()
        detail = "The API key is missing or wrong. Send it in the header Authorization: Bearer KEY."
        return error_response(path, 401, detail, {"WWW-Authenticate": "Bearer"})

    def _is_own_host(self, host: str) -> bool:
        if self._keys and not self._allowed_hosts:
            return (
                True  # a lab reaches the server by names that it cannot know, and a rebound page has no key
            )
        name, colon, port = host.rpartition(":")
        name = name if colon and port.isdigit() else host
        return name in self._allowed_hosts or is_loopback(name.removeprefix("[").removesuffix("]"))


def _changes_nothing(method: str, path: str) -> bool:
    return method in ("GET", "HEAD") or (
        method == "POST" and bool(_POSTS_THAT_CHANGE_NOTHING.fullmatch(path))
    )
