"""The `chanest` command. Each module here adds its commands to `service.cli.group.app`."""

import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence

from chanest.errors import ChanestError
from service.cli.group import app
from service.cli.terminal import report_error


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 on success, 1 on an error, 2 on wrong usage and 130 on Ctrl-C."""
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe has no σ
    try:
        app(arguments, prog_name="chanest")
    except (ChanestError, OSError, MemoryError) as error:
        report_error(error)
        sys.exit(1)
