"""What the commands that call a server share: their common options, and the client."""

import dataclasses
import functools
import inspect
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from chanest.errors import InvalidInputError
from service.cli.group import app
from service.cli.terminal import printable, remark, say, say_table

if TYPE_CHECKING:
    from chanest.client import Client

COMMON = "Common options"
WORK = "Daily work"
STORED = "What the server holds"

AllowNewShape = Annotated[
    bool,
    typer.Option("--allow-new-shape", help="Add the version even if its antennas or subcarriers differ."),
]
Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


@dataclasses.dataclass
class Session:
    """Each field is an option of every command that takes a session."""

    url: Annotated[
        str | None,
        typer.Option(
            help="The server's address. Its key comes from CHANEST_API_KEY.",
            show_default="CHANEST_URL, or http://127.0.0.1:8000",
            rich_help_panel=COMMON,
        ),
    ] = None
    as_json: Annotated[
        bool, typer.Option("--json", help="Print only JSON, for scripts.", rich_help_panel=COMMON)
    ] = False

    @functools.cached_property
    def client(self) -> "Client":
        from chanest.client import Client

        return Client(self.url)

    def answer(self, value: Any, for_people: str | Callable[[], None]) -> None:
        """The command's outcome: `value` as JSON, or else a sentence or what a function prints."""
        if self.as_json:
            print(json.dumps(value, indent=2, default=_as_json))
        elif isinstance(for_people, str):
            say(for_people)
        else:
            for_people()

    def listing(self, records: list[Any], row: Callable[[Any], dict[str, Any]], if_empty: str) -> None:
        self.answer(
            records, (lambda: say_table([row(record) for record in records])) if records else if_empty
        )


def with_session(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of the first parameter, a `Session`, as further options of the command."""
    first, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(first.annotation).parameters

    def run(**arguments: Any) -> None:
        session = first.annotation(**{name: arguments.pop(name) for name in shared})
        try:
            command(session, **arguments)
        except KeyboardInterrupt as interrupt:
            remark(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", [])]))
            raise typer.Exit(130) from None
        finally:
            if "client" in vars(session):
                session.client.close()

    parameters = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in (*own, *shared.values())]
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(run)["__signature__"] = inspect.Signature(parameters)
    return run


class _ListingGroup(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        names_no_command = not args or (args[0].startswith("-") and args[0] != "--help")
        return super().parse_args(ctx, ["list", *args] if names_no_command else args)


def listing_group(name: str, help: str, default: Callable[..., None]) -> typer.Typer:
    """A group of commands whose name alone, such as `chanest models`, lists what the server holds."""
    group = typer.Typer(cls=_ListingGroup, help=help)
    group.command("list")(default)
    app.add_typer(group, name=name, rich_help_panel=STORED)
    return group


def confirm(question: str, yes: bool) -> None:
    """Asks only a person: a script means what it says."""
    if not yes and sys.stdin.isatty():
        typer.confirm(printable(question), abort=True, err=True)


def check_target(path: Path, force: bool) -> None:
    if path.is_dir():
        raise InvalidInputError(f"{path} is a folder. Name the file to write.")
    if path.exists() and not force:
        raise InvalidInputError(f"{path} exists. Choose another name, or replace it with --force.")


def _as_json(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value.model_dump(mode="json")


def name_of(file: Path) -> str:
    """What an uploaded file is called, unless the user says: site-2 for `site 2.mat`, site for site@3.npz."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", re.sub(r"@\d+$", "", file.stem)).strip(".-") or "data"
