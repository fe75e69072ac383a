"""HTTP to one server: its address and key, the retries that are safe, and its refusals as exceptions."""

import ipaddress
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import quote

import httpx

from chanest.client.errors import (
    ConflictError,
    NotFoundError,
    ServerError,
    ServerUnreachableError,
    UnauthorizedError,
)
from chanest.errors import ChanestError, InvalidInputError, LimitExceededError

DEFAULT_URL = "http://127.0.0.1:8000"
FIRST_PAUSE_S = 0.25
MAX_PAUSE_S = 60

_NOTHING_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_ERRORS: dict[int, type[ChanestError]] = {
    400: InvalidInputError,
    401: UnauthorizedError,
    403: UnauthorizedError,
    404: NotFoundError,
    409: ConflictError,
    413: LimitExceededError,
    415: InvalidInputError,
    422: InvalidInputError,
}


def route(*parts: str) -> str:
    """The path /v1/part/part. A part such as `..` or `a/b` would reach another route, and is refused."""
    for part in parts:
        if not part or part.startswith(".") or "/" in part or not part.isprintable():
            raise InvalidInputError(f"{part[:128]!r} is not a name. Use letters, digits, '.', '_' and '-'.")
    return "/".join(["/v1", *(quote(part, safe="@") for part in parts)])


class Connection:
    """Sends the requests of a `Client`, which describes the arguments."""

    def __init__(self, url: str | None, api_key: str | None, timeout_s: float | None, retries: int) -> None:
        address = _parse_url(url or os.environ.get("CHANEST_URL") or DEFAULT_URL)
        key = (api_key or os.environ.get("CHANEST_API_KEY", "")).strip()
        if not key.isprintable():
            raise InvalidInputError("The API key holds a line break or a control character. Copy it again.")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._retries = retries
        self._http = httpx.Client(
            base_url=address,
            headers={b"Authorization": f"Bearer {key}".encode()} if key else {},
            timeout=httpx.Timeout(timeout_s, connect=10),
            trust_env=not _is_this_machine(address.host),  # a proxy would look for the server on itself
        )

    def close(self) -> None:
        self._http.close()

    def json(self, method: str, path: str, *, expected: str = "created_at", **request: Any) -> Any:
        """Return the answer's JSON object.

        One that lacks the field `expected` came from some other program.
        """
        response = self.send(method, path, **request)
        with suppress(ValueError):
            if isinstance(answer := response.json(), dict) and expected in answer:
                return answer
        raise self._not_chanest_error(response)

    def pages(self, path: str, **filters: str | None) -> Iterator[Any]:
        """Every item of a listing, fetched as needed."""
        query = httpx.QueryParams({name: value for name, value in filters.items() if value})
        following = f"{path}?{query}"
        while following:
            page = self.json("GET", following, expected="items")
            yield from page["items"]
            following = page["next"] and f"{path}?{httpx.URL(page['next']).params}"

    @contextmanager
    def stream(self, path: str) -> Iterator[httpx.Response]:
        """The answer to a GET, with its body still to be read."""
        with closing(self.send("GET", path, stream=True)) as response:
            try:
                yield response
            except httpx.RequestError as error:
                raise self._unreachable_error(error, repeatable=True) from None

    def send(
        self, method: str, path: str, *, repeatable: bool = True, stream: bool = False, **request: Any
    ) -> httpx.Response:
        """Return a successful answer.

        A request that may have had its effect is repeated only if `repeatable`.
        """
        attempt = 0
        while True:
            is_last, pause_s = attempt >= self._retries, FIRST_PAUSE_S * 2**attempt
            try:
                response = self._http.send(self._http.build_request(method, path, **request), stream=stream)
                if response.is_success:
                    return response
                response.read()
            except httpx.RequestError as error:
                may_retry = repeatable and not isinstance(error, httpx.ReadTimeout)
                if is_last or not (may_retry or isinstance(error, _NOTHING_SENT)):
                    raise self._unreachable_error(error, repeatable) from None
            else:
                retry_after = response.headers.get("retry-after", "")
                is_busy = response.status_code in (429, 503) and retry_after.isdecimal()
                if is_busy:
                    pause_s = max(pause_s, int(retry_after))
                may_retry = is_busy or (repeatable and response.status_code in (429, 502, 503, 504))
                if is_last or not may_retry or (is_busy and int(retry_after) > MAX_PAUSE_S):
                    raise self._refusal_error(response)
            time.sleep(min(pause_s, MAX_PAUSE_S))
            attempt += 1

    def _refusal_error(self, response: httpx.Response) -> ChanestError:
        if response.status_code == 401:
            return UnauthorizedError(
                f"The server at {self.url} needs its API key, which is missing or wrong. Set CHANEST_API_KEY."
            )
        if response.headers.get("content-type", "").startswith("application/problem+json"):
            with suppress(ValueError, KeyError, TypeError):
                problem = response.json()
                kind = _ERRORS.get(response.status_code, ServerError)
                return kind.from_json({"reason": problem["detail"]} | problem)
        return self._not_chanest_error(response)

    def _not_chanest_error(self, response: httpx.Response) -> ServerError:
        return ServerError(
            f"{self.url} answered {response.status_code} {response.reason_phrase}, and not as chanest does. "
            "Check CHANEST_URL, and any proxy in between."
        )

    def _unreachable_error(self, error: httpx.RequestError, repeatable: bool) -> ServerUnreachableError:
        cause = str(error) or type(error).__name__
        if isinstance(error, _NOTHING_SENT):
            return ServerUnreachableError(
                f"No server answers at {self.url} ({cause}). "
                "Start one with `chanest serve`, or set CHANEST_URL to the address of yours."
            )
        advice = (
            "Try again." if repeatable else "The request may have had its effect: look before repeating it."
        )
        return ServerUnreachableError(f"The connection to {self.url} broke ({cause}). {advice}")


def _parse_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text.strip() if "://" in text else f"http://{text.strip()}")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    raise InvalidInputError(f"The server's address (CHANEST_URL) must look like {DEFAULT_URL}.")


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
