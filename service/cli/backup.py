"""The commands that back an installation up, restore it, and check either."""

import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chanest.errors import ChanestError
from service.cli.group import app
from service.cli.serving import PANEL, DataDir, settings_from_environment
from service.cli.session import Yes, confirm
from service.cli.terminal import say

if TYPE_CHECKING:
    from models_store.store import Store


@app.command(rich_help_panel=PANEL)
def backup(
    file: Annotated[Path, typer.Argument(help="The zip file to write.")], data_dir: DataDir = None
) -> None:
    """Write all datasets, models and jobs to one file. The service may keep running."""
    from models_store.backup import back_up

    with _unwinding_on_sigterm(), _existing_store(data_dir) as store:
        lost = back_up(store, file)
    if lost:
        raise ChanestError(f"Wrote {file} without these missing or damaged files: {', '.join(lost)}.")
    typer.echo(f"Wrote {file}.")


@app.command(rich_help_panel=PANEL)
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], data_dir: DataDir = None
) -> None:
    """Restore a backup into an empty installation, whatever its database and storage."""
    from models_store import backup

    with _unwinding_on_sigterm(), settings_from_environment(data_dir) as settings:
        lost = backup.restore(settings, file)
    if lost:
        raise ChanestError(
            f"Restored {file}, but it has no file of these, so delete them or make them again: "
            f"{', '.join(lost)}."
        )
    typer.echo(f"Restored {file}.")


@app.command(rich_help_panel=PANEL)
def check(
    file: Annotated[
        Path | None, typer.Argument(exists=True, dir_okay=False, help="A backup to check instead.")
    ] = None,
    data_dir: DataDir = None,
    remove_strays: Annotated[
        bool, typer.Option("--remove-strays", help="Delete the files that the database does not know.")
    ] = False,
    adopt_storage: Annotated[
        bool, typer.Option("--adopt-storage", help="From now on, use this artifact storage and no other.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Verify every stored file, and list strays. The service may keep running."""
    from models_store.backup import lost_in_backup

    if file is None:
        with _existing_store(data_dir, adopt_storage) as store:
            return _check_store(store, remove_strays, yes)
    if data_dir or remove_strays or adopt_storage:
        raise typer.BadParameter("A backup is checked as it is. Leave the options out.")
    _conclude(*lost_in_backup(file))


def _check_store(store: "Store", remove_strays: bool, yes: bool) -> None:
    from models_store.check import check

    if faults := store.database.faults():
        raise ChanestError(f"The database is damaged: {faults[0]}. Restore a backup.")
    findings = check(store)
    for key, size in findings.strays.items():
        say(f"Stray: {key} ({size:,} bytes)")
    if findings.spare:
        size = sum(findings.spare.values())
        say(f"Unused checkpoints, which --remove-strays deletes: {len(findings.spare):,} ({size:,} bytes)")
    if (unknown := findings.strays | findings.spare) and remove_strays:
        confirm("Delete these? A copy of this database, or a newer state of it, may need them.", yes)
        for key in unknown:
            store.storage.remove(key)
        say(f"Removed strays: {len(unknown):,}.")
    _conclude(findings.files, findings.lost, 0 if remove_strays else len(findings.strays))


def _conclude(files: int, lost: list[str], strays: int = 0) -> None:
    for what in lost:
        say(f"Missing or damaged: {what}")
    if lost:
        raise ChanestError(
            f"Missing or damaged files: {len(lost):,} of {files:,}. Restore them, or make them again."
        )
    if strays:
        raise ChanestError(
            f"Files that the database does not know: {strays:,}. Unless a copy of it or a newer state of it "
            "needs them, delete them with --remove-strays."
        )
    say(f"Clean. Files verified: {files:,}.")


@contextmanager
def _existing_store(data_dir: Path | None, adopt_storage: bool = False) -> Iterator["Store"]:
    from models_store.store import Store

    with settings_from_environment(data_dir) as settings:
        if settings.database_url is None and not (settings.data_dir / "chanest.db").exists():
            raise ChanestError(f"{settings.data_dir} holds no installation. Give the right --data-dir.")
        with closing(Store(settings, adopt_storage)) as store:
            yield store


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """So that half-written files are removed, as after Ctrl-C."""
    former = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, former)
