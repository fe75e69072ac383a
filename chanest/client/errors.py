"""What can go wrong in a call to a server.

Input that the server refuses raises `chanest.errors.InvalidInputError`, as it does in a loaded model.
"""

from chanest.client.records import Job
from chanest.errors import ChanestError


class ServerUnreachableError(ChanestError, ConnectionError):
    """No server answers, or the connection broke."""


class UnauthorizedError(ChanestError):
    """The API key is missing or wrong, or the server does not accept the host name in the URL."""


class NotFoundError(ChanestError, LookupError):
    """No such dataset, model, job or artifact."""


class ConflictError(ChanestError):
    """The name is in use, or a job still needs what was to be deleted."""


class ServerError(ChanestError):
    """The server failed, stayed too busy, or is not a chanest server."""


class JobFailedError(ChanestError):
    """The job ended without a result."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        return f"The {self.job.kind} job {self.job.id} failed: {self.job.error}"


class JobCancelledError(JobFailedError):
    """The job was cancelled before it had a result."""

    def __str__(self) -> str:
        return f"The {self.job.kind} job {self.job.id} was cancelled."


class WaitTimeoutError(ChanestError, TimeoutError):
    """The time to wait ran out. The job goes on."""
