"""The Python client of a chanest server, and models downloaded from one."""

from chanest.client.client import Client
from chanest.client.errors import (
    ConflictError,
    JobCancelledError,
    JobFailedError,
    NotFoundError,
    ServerError,
    ServerUnreachableError,
    UnauthorizedError,
    WaitTimeoutError,
)
from chanest.client.local import LocalModel, load_model
from chanest.client.records import Dataset, Job, ModelVersion

__all__ = [
    "Client",
    "ConflictError",
    "Dataset",
    "Job",
    "JobCancelledError",
    "JobFailedError",
    "LocalModel",
    "ModelVersion",
    "NotFoundError",
    "ServerError",
    "ServerUnreachableError",
    "UnauthorizedError",
    "WaitTimeoutError",
    "load_model",
]
