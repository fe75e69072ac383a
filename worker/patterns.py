"""Measured patterns as jobs name them: datasets of the kind pattern."""

import math
from typing import Annotated

from pydantic import BaseModel, Field

from chanest.errors import LimitExceededError
from chanest.patterns import MAX_PATTERN_VALUES, Pattern
from chanest.types import Array
from models_store.names import Name
from models_store.tables import Dataset, DatasetKind
from worker.context import JobContext
from worker.submission import Submission

PatternName = Annotated[Name, Field(json_schema_extra={"format": "dataset:pattern"})]


class PatternFields(BaseModel):
    bs_pattern: PatternName | None = Field(
        None, description="The base station's measured pattern, in place of its rows, columns and elements."
    )
    ut_pattern: PatternName | None = Field(
        None, description="The terminal's measured pattern, in place of its rows, columns and elements."
    )

    def patterns(self, inputs: Submission | JobContext) -> dict[str, Pattern]:
        """By field, for those that are given."""
        patterns = {}
        for field in PatternFields.model_fields:
            if name := getattr(self, field):
                dataset, response = small_dataset(inputs, name, "pattern")
                patterns[field] = Pattern.of(dataset.info | {"response": response})
        return patterns


def small_dataset(inputs: Submission | JobContext, name: str, *kinds: DatasetKind) -> tuple[Dataset, Array]:
    """A measurement of the sounder with its array, as a job is submitted or as it runs."""
    if isinstance(inputs, JobContext):
        return inputs.dataset(name), inputs.data(name)
    dataset = inputs.dataset(name, *kinds)
    if (values := math.prod(dataset.shape)) > MAX_PATTERN_VALUES:
        raise LimitExceededError(
            f"{name!r} has {values:,} values, but a pattern or a calibration may have {MAX_PATTERN_VALUES:,}."
        )
    return dataset, inputs.data(dataset)
