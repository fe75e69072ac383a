"""Errors that the caller can mend. Each message names the cause and the way out."""


class ChanestError(Exception):
    """Base of every error whose message is meant for the user."""


class InvalidInputError(ChanestError, ValueError):
    """A file, array or option cannot be used as given."""


class LimitExceededError(InvalidInputError):
    """The input is larger than a stated limit."""
