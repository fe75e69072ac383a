"""The commands that run the service."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import chanest
from chanest.errors import ChanestError
from service.cli.group import app

if TYPE_CHECKING:
    from models_store.settings import Settings

PANEL = "Running the service"

Host = Annotated[str, typer.Option(help="The address to listen on. Beyond loopback, an API key is required.")]
Port = Annotated[int, typer.Option(min=0, max=65535)]
DataDir = Annotated[
    Path | None,
    typer.Option(
        file_okay=False, help="Where datasets, models and jobs are kept.", show_default="~/.chanest"
    ),
]
NoWorker = Annotated[bool, typer.Option("--no-worker", help="Leave the jobs to separate workers.")]


@contextmanager
def settings_from_environment(data_dir: Path | None) -> Iterator["Settings"]:
    """The settings, which child processes inherit. A wrong one, or a dead database, is a plain error."""
    from pydantic import ValidationError

    from models_store.errors import DATABASE_ERRORS
    from models_store.settings import Settings

    if data_dir:
        os.environ["CHANEST_DATA_DIR"] = str(data_dir.expanduser().absolute())
    try:
        settings = Settings()
    except ValidationError as error:
        finding = error.errors()[0]
        raise ChanestError(
            f"CHANEST_{str(finding['loc'][0]).upper()}: {finding['msg'].removeprefix('Value error, ')}."
        ) from None
    _ensure_a_compile_cache(settings)
    if settings.device != "cpu":
        _require_device(settings.device)
    try:
        yield settings
    except DATABASE_ERRORS as error:
        raise ChanestError(
            f"Cannot use the database; check CHANEST_DATABASE_URL. {error.__cause__}"
        ) from None


def _require_device(device: str) -> None:
    from chanest.estimation.backends.devices import backend_on

    try:
        backend_on(device)
    except ChanestError as error:
        raise ChanestError(f"CHANEST_DEVICE: {error}") from None


def _ensure_a_compile_cache(settings: "Settings") -> None:
    """Without a folder that numba can write to, every process compiles anew. The data folder is one."""
    from models_store.privacy import private_folder

    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(chanest.__file__).parent)
    try:  # permissions alone would not tell, since root has them all
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        os.environ["NUMBA_CACHE_DIR"] = str(private_folder(settings.create_data_dir() / "compiled"))


@app.command(rich_help_panel=PANEL)
def serve(
    host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = None, no_worker: NoWorker = False
) -> None:
    """Start the API, the web console and a worker."""
    with settings_from_environment(data_dir) as settings:
        from service.server import Server

        Server(settings, host, port, with_worker=not no_worker).run()


@app.command(rich_help_panel=PANEL)
def worker(
    data_dir: DataDir = None,
    health_file: Annotated[
        Path | None, typer.Option(help="Touched every few seconds while the database and the broker answer.")
    ] = None,
) -> None:
    """Start a worker alone."""
    with settings_from_environment(data_dir):
        from worker.main import run_worker

        raise typer.Exit(run_worker(health_file))
