"""The command group. Commands import what they need when they run, so that `chanest --help` is quick."""

import typer

app = typer.Typer(
    help="Channel estimation with Gaussian mixtures learned from your own site.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
