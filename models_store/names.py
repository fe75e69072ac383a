"""The names and free text that users give to datasets, models and aliases."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

_NAME = r"[A-Za-z0-9_][A-Za-z0-9._-]{0,127}"


def is_name(text: str) -> bool:
    return re.fullmatch(_NAME, text) is not None


def _checked_name(text: str) -> str:
    if not is_name(text):
        raise ValueError("use 1 to 128 letters, digits, '.', '_' and '-', not starting with '.' or '-'")
    return text


def _checked_alias(text: str) -> str:
    if text.isdigit():
        raise ValueError("an alias of digits alone would read as a version number")
    return text


def _checked_text(text: str) -> str:
    if "\0" in text:
        raise ValueError("remove the NUL character")
    return text


Name = Annotated[str, AfterValidator(_checked_name), Field(json_schema_extra={"pattern": f"^{_NAME}$"})]
AliasName = Annotated[Name, AfterValidator(_checked_alias)]
Description = Annotated[
    str,
    Field(max_length=4000, description="A note of your own, which is kept with it."),
    AfterValidator(_checked_text),
]
