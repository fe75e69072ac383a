"""Checks the keywords of a library call with the class that checks the same job's fields."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from chanest.errors import InvalidInputError, concerning

Fields = TypeVar("Fields", bound=BaseModel)


def checked(fields: type[Fields], keywords: Mapping[str, object]) -> Fields:
    """`keywords` as an instance of `fields`. The first wrong one raises an `InvalidInputError`."""
    try:
        return fields.model_validate(dict(keywords))
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "extra_forbidden":
            name = str(first["loc"][-1])
            nearest = get_close_matches(name, fields.model_fields, n=1)
            advice = f"; the nearest is {nearest[0]}" if nearest else ""
            raise InvalidInputError(f"{name}: no such field{advice}.", fields=[name]) from None
        cause = first.get("ctx", {}).get("error") or f"{first['loc'][0]}: {first['msg']}."
        with concerning(str(first["loc"][0]) if first["loc"] else None):
            raise cause if isinstance(cause, InvalidInputError) else InvalidInputError(str(cause)) from None
