"""The query of a trial, which takes a sweep's fields for the pilots."""

from typing import Annotated, Any

import orjson
from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator

from chanest.evaluation.pilots import DmrsPattern
from chanest.evaluation.traffic import Interference
from chanest.previews.scenes import TrialSettings
from models_store.names import Name


def _from_json(text: Any) -> Any:
    try:
        return orjson.loads(text) if isinstance(text, str) else text
    except orjson.JSONDecodeError:
        raise ValueError("must be a JSON object, or {} for its defaults") from None


_READ_AS_JSON, _SHOWN_AS_TEXT = BeforeValidator(_from_json), WithJsonSchema({"type": "string"})


class TrialQuery(TrialSettings):
    """A list is written as 2,11. An unknown name is refused."""

    dataset: Name = Field(
        description="Channels or received slots, to take the row from.", examples=["demo-test"]
    )
    row: int = Field(
        default=0, ge=0, description="Counted from 0. With several ports, the next rows are the other layers."
    )
    layer: int = Field(default=0, ge=0, description="The one that is drawn, counted from 0.")
    dmrs: Annotated[DmrsPattern | None, _READ_AS_JSON, _SHOWN_AS_TEXT] = Field(
        default=None, description='NR\'s pilots, in JSON as a sweep takes them: {"ports": [0, 1]}.'
    )
    interference: Annotated[Interference | None, _READ_AS_JSON, _SHOWN_AS_TEXT] = Field(
        default=None, description='With dmrs: a neighbour, in JSON as a sweep takes it: {"inr_db": 10}.'
    )

    @field_validator("observed_symbols", "observed_subcarriers", mode="before")
    @classmethod
    def _split_at_commas(cls, texts: Any) -> Any:
        return [word for text in texts for word in str(text).split(",")] if isinstance(texts, list) else texts
