"""JSON as MATLAB's `jsonencode` writes it, in which a list of one is its bare element."""

from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel


def with_lists_of_one(value: Any, expected: Any) -> Any:
    """`value`, with a list around each bare element where the type `expected` takes only a list."""
    origin, arguments = get_origin(expected), get_args(expected)
    if value is None or (isinstance(value, str) and "," in value):  # the latter is a list without brackets
        return value
    if origin is Annotated:
        return with_lists_of_one(value, arguments[0])
    if origin in (Union, UnionType):
        kinds = [kind for kind in arguments if kind is not type(None)]
        return with_lists_of_one(value, kinds[0]) if len(kinds) == 1 else value
    if origin is list:
        is_one_row = (
            get_origin(arguments[0]) is list and isinstance(value, list) and list not in map(type, value)
        )
        items = value if isinstance(value, list) and not (is_one_row and value) else [value]
        return [with_lists_of_one(item, arguments[0]) for item in items]
    if isinstance(value, dict) and isinstance(expected, type) and issubclass(expected, BaseModel):
        types = {field.alias or name: field.annotation for name, field in expected.model_fields.items()}
        return {name: with_lists_of_one(member, types.get(name)) for name, member in value.items()}
    return value
