"""The `chanest` command. Each module here adds its commands to `service.cli.group.app`."""

import importlib
import pkgutil
import sys

from chanest.errors import ChanestError
from service.cli.group import app


def main() -> None:
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    try:
        app()
    except (ChanestError, OSError) as error:
        sys.exit(f"Error: {error}")
