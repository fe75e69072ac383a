"""Bounds on the size of inputs, set above real use."""

from typing import Annotated

from pydantic import BaseModel, ByteSize, GetPydanticSchema, PositiveInt

from chanest.errors import LimitExceededError

GIB = 2**30

Bytes = Annotated[int, GetPydanticSchema(lambda _, schema_of: schema_of(ByteSize))]
"""A number of bytes, which a setting may also give as 2GiB or 500MB."""


class Limits(BaseModel):
    """The service reads each field from the environment, as CHANEST_MAX_ANTENNAS and so on."""

    max_body_bytes: Bytes = GIB // 2
    """A request other than an upload, before and after decoding."""
    max_json_bytes: Bytes = GIB // 16
    """A JSON request with arrays, which takes about ten times its size to parse."""
    max_spec_bytes: Bytes = 2**20
    """A job's spec."""
    max_answer_bytes: Bytes = GIB
    """The arrays of an estimate, which can be far larger than its request."""
    max_work_bytes: Bytes = 768 * 2**20
    """The memory that a request may take however small its body is."""
    max_work_seconds: PositiveInt = 600
    """The time that a request may take on one core, as predicted from the shapes of its arrays."""
    max_upload_bytes: Bytes = 8 * GIB
    max_decoded_bytes: Bytes = 8 * GIB
    """A dataset as stored, whether uploaded or simulated."""
    max_model_bytes: Bytes = 4 * GIB
    max_antennas: PositiveInt = 4096
    max_symbols: PositiveInt = 1024
    max_subcarriers: PositiveInt = 4096
    max_components: PositiveInt = 1024

    def to_json(self) -> dict[str, int]:
        """The limits alone, also of a subclass that has other settings."""
        return self.model_dump(include=set(Limits.model_fields))

    def require(self, limit: str, value: int, what: str) -> None:
        """Refuse `value`, described as `what`, if it is over the field named `limit`."""
        bound = getattr(self, limit)
        if value > bound:
            raise LimitExceededError(
                f"{what} is {value:,}, over the limit of {bound:,}. "
                f"Use less, or raise CHANEST_{limit.upper()}."
            )
