"""The API key, and the cookie that stands for it in a browser."""

import hmac
import ipaddress
import logging
import os
import secrets
import shlex
import time

from filelock import FileLock
from starlette.requests import HTTPConnection

from models_store.settings import Settings

SIGN_IN_SECONDS = 12 * 3600

log = logging.getLogger(__name__)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class ApiKey:
    def __init__(self, key: str) -> None:
        self._key = key.strip().encode()
        self.cookie_name = f"chanest-{self._sign('cookie name')[:8]}"  # servers on one host share cookies

    def admits(self, request: HTTPConnection) -> bool:
        if authorization := request.headers.get("authorization"):
            scheme, _, given = authorization.partition(" ")
            return scheme.lower() == "bearer" and hmac.compare_digest(
                given.strip().encode("latin-1"), self._key
            )
        expiry, _, signature = request.cookies.get(self.cookie_name, "").partition(".")
        return hmac.compare_digest(signature.encode(), self._sign(expiry).encode()) and time.time() < int(
            expiry
        )

    def new_cookie(self) -> str:
        """A signed expiry time, so that the browser never stores the key."""
        expiry = str(int(time.time()) + SIGN_IN_SECONDS)
        return f"{expiry}.{self._sign(expiry)}"

    def _sign(self, text: str) -> str:
        return hmac.new(self._key, text.encode(), "sha256").hexdigest()


def required_key(settings: Settings, host: str) -> str | None:
    """The key that is set or, for a server that listens beyond loopback, the one in the data folder."""
    if settings.api_key and (key := settings.api_key.get_secret_value().strip()):
        return key
    if is_loopback(host):
        return None
    path = settings.create_data_dir() / "api-key"
    with FileLock(f"{path}.lock"):
        if not path.exists() or not path.read_text().strip():
            with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                print(secrets.token_urlsafe(32), file=file)
    log.warning(
        "Listening beyond loopback, so requests need an API key. Read it with: cat %s", shlex.quote(str(path))
    )
    return path.read_text().strip()
