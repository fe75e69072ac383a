"""The command group. Commands import what they need when they run, so that `chanest --help` is quick."""

from typing import Annotated

import typer

app = typer.Typer(
    help="Channel estimation with Gaussian mixtures learned from your own site.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _say_version(is_wanted: bool) -> None:
    from importlib.metadata import version

    if is_wanted:
        print(f"chanest {version('chanest')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_say_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Options that come before a command."""
