"""What a kind of job is."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from models_store.names import Name
from worker.context import JobContext
from worker.submission import Submission

# The formats tell the console to offer a list of what is stored.
ChannelsName = Annotated[Name, Field(json_schema_extra={"format": "dataset:channels"})]
TrainingName = Annotated[Name, Field(json_schema_extra={"format": "dataset:channels,slots"})]
PathsName = Annotated[Name, Field(json_schema_extra={"format": "dataset:paths"})]
ResponsesName = Annotated[Name, Field(json_schema_extra={"format": "dataset:responses"})]
ModelRef = Annotated[str, Field(min_length=1, max_length=257, json_schema_extra={"format": "model"})]


class JobSpec(BaseModel, ABC):
    """A job as the user submits it. A subclass narrows `kind` to one Literal, which is also its default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    child_only: ClassVar[bool] = False
    """Only a parent job can start this kind."""

    kind: str
    seed: int = Field(default=0, ge=0, lt=2**63, description="The same seed gives the same result.")

    def check(self, submission: Submission) -> None:
        """In the API: name every input and output to `submission`, and refuse what is known to be wrong."""

    @abstractmethod
    def run(self, job: JobContext) -> dict[str, Any]:
        """In a worker: do the work and return the job's result. It may be run more than once."""

    def as_submitted(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True, by_alias=True) | {"kind": self.kind}


Spec = TypeVar("Spec", bound=JobSpec)
REGISTERED: dict[str, type[JobSpec]] = {}
"""The kinds that have been imported so far. `worker.registry.job_kinds` gives all."""


def job_kind(spec: type[Spec]) -> type[Spec]:
    """Registers a spec class of a module in `worker.kinds`."""
    REGISTERED[spec.model_fields["kind"].default] = spec
    return spec
