"""What a refusal says in plain words, and which of the request's fields it concerns."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from chanest.errors import ChanestError
from worker.registry import job_kinds

MAX_FINDINGS = 5

# By pydantic's type of error: what the value must be. The braces take the error's context.
_MUST_BE = {
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "a number (with no comma and no unit)"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    **dict.fromkeys(("list_type", "tuple_type"), "a list"),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "an object of named fields"),
    "finite_number": "a finite number",
    "string_type": "text",
    "literal_error": "{expected}",
    "greater_than": "above {gt}",
    "greater_than_equal": "at least {ge}",
    "less_than": "below {lt}",
    "less_than_equal": "at most {le}",
    "too_short": "a list of at least {min_length}",
    "too_long": "a list of at most {max_length}",
    "string_too_short": "given",
    "string_too_long": "at most {max_length} characters long",
    "missing": "given",
}
# Where a field has several types, pydantic adds the type's name to the location.
_TYPE_NAME = re.compile(r"int|float|str|bool|constrained-\w+|[\w-]+\[.*")


class Refusal(NamedTuple):
    detail: str
    fields: list[str]
    """As paths, such as `snr_db` or `estimators[2].label`."""


def describe_validation(errors: Sequence[Mapping[str, Any]]) -> Refusal:
    """Pydantic's findings without the input, which may be huge or not even text."""
    by_field: dict[str, list[Mapping[str, Any]]] = {}
    known: Collection[str] = ()
    for error in errors[: 4 * MAX_FINDINGS]:
        location = list(error["loc"])
        if location[:1] in (["body"], ["query"], ["path"], ["header"]):
            location = location[1:]
        is_unknown_field = error["type"] == "extra_forbidden" and len(location) == 1
        if location and not is_unknown_field and (spec := job_kinds().get(location[0])):
            known, location = spec.model_fields, location[1:]
        if error["type"] == "json_invalid":
            return Refusal(f"The body is not valid JSON: {error['ctx']['error']}.", [])
        if not location and isinstance(error.get("input"), bytes):
            return Refusal("Send the body as JSON, with the header Content-Type: application/json.", [])
        by_field.setdefault(_path(location), []).append(error)

    findings, fields = [], []
    for field, own in list(by_field.items())[:MAX_FINDINGS]:
        cause = own[0].get("ctx", {}).get("error")
        if not field and isinstance(cause, ChanestError):  # a check of several fields together
            findings.append(str(cause)[:400].rstrip("."))
            fields += cause.fields
        else:
            findings.append(f"{field or 'body'}: {_finding(field, own, known)}")
            fields += [field] if field else []
    return Refusal("; ".join(findings) + ".", fields)


def _path(location: Sequence[str | int]) -> str:
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step[:60]}"
        for step in location
        if isinstance(step, int) or not _TYPE_NAME.fullmatch(step)
    )
    return "".join(steps).removeprefix(".")


def _finding(field: str, errors: Sequence[Mapping[str, Any]], known: Collection[str]) -> str:
    """A field of several types has an error for each."""
    if errors[0]["type"] == "extra_forbidden":
        nearest = difflib.get_close_matches(field, known if field.isidentifier() else (), n=1)
        return f"no such field; the nearest is {nearest[0]}" if nearest else "no such field"
    if unknown := [error for error in errors if error["type"] not in _MUST_BE]:
        return str(unknown[0]["msg"]).removeprefix("Value error, ")[:400].rstrip(".")
    wanted = (
        _MUST_BE[error["type"]].format_map({name: _as_text(v) for name, v in error.get("ctx", {}).items()})
        for error in errors
    )
    return f"must be {' or '.join(dict.fromkeys(wanted))}"


def _as_text(bound: object) -> str:
    return f"{bound:g}" if isinstance(bound, float) else str(bound)
