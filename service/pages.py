"""The console's files as responses, under a policy that lets a page run and load nothing but its own."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from string import Template

from starlette.responses import HTMLResponse

FOLDER = Path(__file__).with_name("console")
# Spelt out because Windows may register .js as plain text, which a browser refuses to run.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_SIGN_IN_STYLES = ("theme", "controls", "sign-in")


def console_page() -> HTMLResponse:
    return HTMLResponse(_read("index.html"), headers=_headers("'self'", "'self'"))


def sign_in_page() -> HTMLResponse:
    """A 401 that holds its own style and script, since the key guards every other file."""
    style = "".join(_read(f"css/{name}.css") for name in _SIGN_IN_STYLES)
    script = _read("js/sign-in.js")
    html = Template(_read("sign-in.html")).substitute(style=style, script=script, icon=_read("icon.svg"))
    return HTMLResponse(html, 401, _headers(_hash(script), _hash(style)) | {"WWW-Authenticate": "Bearer"})


@cache
def _read(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _headers(scripts: str, styles: str) -> dict[str, str]:
    policy = (
        f"default-src 'none'; script-src {scripts}; style-src {styles}; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"  # so no text can be parsed as markup
    )
    return {"Content-Security-Policy": policy, "Cache-Control": "no-store", "Referrer-Policy": "same-origin"}
