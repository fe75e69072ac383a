"""Bounds on the size of inputs, set above real use."""

from pydantic import BaseModel, PositiveInt

from chanest.errors import LimitExceededError

GIB = 2**30


class Limits(BaseModel):
    """The service reads each field from the environment, as CHANEST_MAX_ANTENNAS and so on."""

    max_body_bytes: PositiveInt = GIB // 2
    """A request other than an upload, before and after decoding."""
    max_json_bytes: PositiveInt = GIB // 16
    """A JSON request with arrays, which takes about ten times its size to parse."""
    max_spec_bytes: PositiveInt = 2**20
    """A job's spec."""
    max_answer_bytes: PositiveInt = GIB
    """The arrays of an estimate, which can be far larger than its request."""
    max_upload_bytes: PositiveInt = 8 * GIB
    max_decoded_bytes: PositiveInt = 8 * GIB
    """A dataset as stored, whether uploaded or simulated."""
    max_model_bytes: PositiveInt = 4 * GIB
    max_antennas: PositiveInt = 4096
    max_subcarriers: PositiveInt = 4096
    max_components: PositiveInt = 1024

    def require(self, limit: str, value: int, what: str) -> None:
        """Refuse `value`, described as `what`, if it is over the field named `limit`."""
        bound = getattr(self, limit)
        if value > bound:
            raise LimitExceededError(
                f"{what} is {value:,}, over the limit of {bound:,}. "
                f"Use less, or raise CHANEST_{limit.upper()}."
            )
