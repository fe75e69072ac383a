"""Schemas for the parts of the OpenAPI document that are given by hand."""

from typing import Any

from pydantic import BaseModel


def inline_schema(model: type[BaseModel]) -> dict[str, Any]:
    """With each definition in its place, since FastAPI does not collect those of such a schema."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def resolved(part: Any) -> Any:
        if isinstance(part, dict):
            target = definitions[part["$ref"].rpartition("/")[2]] if "$ref" in part else {}
            return {name: resolved(value) for name, value in (target | part).items() if name != "$ref"}
        return [resolved(each) for each in part] if isinstance(part, list) else part

    return dict(resolved(schema))
