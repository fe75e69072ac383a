"""The commands that back an installation up and restore it."""

from pathlib import Path
from typing import Annotated

import typer

from chanest.errors import ChanestError
from service.cli.group import app
from service.cli.serving import PANEL, DataDir, settings_from_environment


@app.command(rich_help_panel=PANEL)
def backup(
    file: Annotated[Path, typer.Argument(help="The zip file to write.")], data_dir: DataDir = None
) -> None:
    """Write all datasets, models and jobs to one file. The service may keep running."""
    from models_store.backup import back_up
    from models_store.store import Store

    with settings_from_environment(data_dir) as settings:
        if settings.database_url is None and not (settings.data_dir / "chanest.db").exists():
            raise ChanestError(f"{settings.data_dir} holds no installation. Give the right --data-dir.")
        left_out = back_up(Store(settings), file)
    if left_out:
        raise ChanestError(
            f"Wrote {file} without these damaged or newly deleted files: {', '.join(left_out)}"
        )
    typer.echo(f"Wrote {file}.")


@app.command(rich_help_panel=PANEL)
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], data_dir: DataDir = None
) -> None:
    """Restore a backup into an empty installation, whatever its database and storage."""
    from models_store import backup

    with settings_from_environment(data_dir) as settings:
        backup.restore(settings, file)
    typer.echo(f"Restored {file}.")
