"""Bytes to text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import chardet

from chanest.errors import InvalidInputError

# A table of numbers has too few letters to tell other code pages apart: left open, µs passes for Chinese.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]
_EXAMINED_BYTES = 2**25


def encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        found = chardet.detect(
            file.read(_EXAMINED_BYTES + 1), max_bytes=_EXAMINED_BYTES, include_encodings=_ENCODINGS
        )
    if found["encoding"] is None:
        raise not_text()
    return found["encoding"]


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding) as file:
            yield file
    except UnicodeError:
        raise not_text() from None


def not_text() -> InvalidInputError:
    return InvalidInputError(
        "The file is binary, or text in an unknown or mixed encoding. Save text as UTF-8. "
        "Decode a binary capture with its own tool, and save it as .npy or .mat."
    )
