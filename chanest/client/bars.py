"""Progress bars, on standard error so that they never mix with a program's output."""

import sys

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)


def progress_bar(wanted: bool) -> Progress:
    """Shown only on a terminal or in a notebook, and erased when it ends."""
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (wanted and (sys.stderr.isatty() or console.is_jupyter)),
    )
