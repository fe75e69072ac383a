"""Channel estimation, simulation and cluster tracking as a plain library: arrays in, arrays out.

`Client` calls a chanest server, and `load_model` opens a model that was downloaded from one.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chanest.errors import ChanestError, InvalidInputError, LimitExceededError

if TYPE_CHECKING:
    from chanest.client import (
        Client,
        ConflictError,
        JobCancelledError,
        JobFailedError,
        NotFoundError,
        ServerError,
        ServerUnreachableError,
        UnauthorizedError,
        WaitTimeoutError,
        load_model,
    )

__all__ = [
    "ChanestError",
    "Client",
    "ConflictError",
    "InvalidInputError",
    "JobCancelledError",
    "JobFailedError",
    "LimitExceededError",
    "NotFoundError",
    "ServerError",
    "ServerUnreachableError",
    "UnauthorizedError",
    "WaitTimeoutError",
    "load_model",
]


def __getattr__(name: str) -> Any:
    """Imports the client on first use, so that importing a part of the library does not pay for it."""
    if name in __all__:
        return getattr(import_module("chanest.client"), name)
    raise AttributeError(f"module 'chanest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
