"""Errors that the caller can mend. Each names the cause in words, and the way out as data."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Suggestion:
    """A value for one field of the request that would settle a refusal.

    Attributes:
        field: The field's name.
        value: The field's whole new value. It needs no quotes in a shell.
        note: When it is right, or what it does: "if the carrier comes first", "to leave them out".
        blanks: Empty if `value` can be sent as it is. Otherwise a sentence that says what to put in place of
            its words in capitals, which stand for what only the user knows.
    """

    field: str
    value: str
    note: str
    blanks: str = ""


class ChanestError(Exception):
    """Base of every error whose message is meant for the user. `str` gives the reason and the suggestions.

    Attributes:
        fields: The request's fields that it concerns, such as "name" or "estimators[2].model". They include
            those of the suggestions.
        suggestions: Values for fields. Any one of them would settle the refusal.
        choices: JSON values that a form can offer to the user, such as a file's columns.
    """

    def __init__(
        self,
        reason: object = "",
        *,
        fields: Iterable[str] = (),
        suggestions: Iterable[Suggestion] = (),
        choices: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(reason)
        self.suggestions, self.choices = list(suggestions), dict(choices or {})
        self.fields = list(dict.fromkeys([*fields, *(each.field for each in self.suggestions)]))

    @property
    def reason(self) -> str:
        """The message without the suggestions."""
        return str(self.args[0]) if self.suggestions else str(self)

    def __str__(self) -> str:
        if not self.suggestions:
            return super().__str__()
        ways = ", or ".join(f"{each.field}={each.value} {each.note}" for each in self.suggestions)
        return " ".join([self.reason, f"Send {ways}.", *self.blanks])

    @property
    def blanks(self) -> list[str]:
        """The sentences that explain what the suggestions leave open."""
        return list(dict.fromkeys(each.blanks for each in self.suggestions if each.blanks))

    def to_json(self) -> dict[str, Any]:
        suggestions = [asdict(each) for each in self.suggestions]
        return {
            "reason": self.reason,
            "fields": self.fields,
            "suggestions": suggestions,
            "choices": self.choices,
        }

    @classmethod
    def from_json(cls, members: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`. Only the reason must be there."""
        return cls(
            members["reason"],
            fields=members.get("fields", ()),
            suggestions=[Suggestion(**each) for each in members.get("suggestions", ())],
            choices=members.get("choices"),
        )


class InvalidInputError(ChanestError, ValueError):
    """A file, array or option cannot be used as given."""


class LimitExceededError(InvalidInputError):
    """The input is larger than a stated limit."""


def refusal(reason: str, field: str, notes: Mapping[str, str], blanks: str = "") -> InvalidInputError:
    """Make an error that suggests values for one field. `notes` maps each value to when it is right."""
    return InvalidInputError(reason, suggestions=[Suggestion(field, *way, blanks) for way in notes.items()])


@contextmanager
def concerning(field: str | None, choices: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Mark any error that the block raises as concerning `field`, and give it `choices` if it has none."""
    try:
        yield
    except ChanestError as error:
        if field:
            error.fields = list(dict.fromkeys([field, *error.fields]))
        error.choices = error.choices or dict(choices or {})
        raise
