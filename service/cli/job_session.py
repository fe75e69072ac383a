"""What the commands that start a job share: building its spec, following it, and saving its files."""

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chanest.errors import ChanestError, InvalidInputError
from service.cli.results import say_result
from service.cli.session import COMMON, Session
from service.cli.terminal import remark, say

if TYPE_CHECKING:
    from chanest.client import Job


@dataclass
class SavingSession(Session):
    out: Annotated[
        Path | None,
        typer.Option(
            file_okay=False,
            help="The folder for the job's figures and tables.",
            show_default="a new one here",
            rich_help_panel=COMMON,
        ),
    ] = None
    force: Annotated[
        bool, typer.Option("--force", help="Write into an --out that holds files.", rich_help_panel=COMMON)
    ] = False

    def __post_init__(self) -> None:
        if self.out and not self.force and self.out.is_dir() and any(self.out.iterdir()):
            raise InvalidInputError(f"{self.out} holds files. Choose another --out, or add --force.")

    def conclude(self, wait: Callable[[], "Job"]) -> None:
        """Show how the job ended, and save its artifacts. In JSON that is the job, with their `files`."""
        from chanest.client import JobFailedError

        try:
            job = wait()
        except JobFailedError as failure:
            self.answer(failure.job, lambda: None)
            raise
        try:
            files = self.client.download_artifacts(job, self.out or _new_folder(job)) if job.artifacts else []
        except (ChanestError, OSError):
            remark(f"The job succeeded. Save its files with: chanest jobs download {job.id} --out FOLDER")
            raise

        def for_people() -> None:
            say_result(job)
            if files:
                say(f"Saved in {files[0].parent}: {', '.join(file.name for file in files)}")

        self.answer(job.model_dump(mode="json") | {"files": files}, for_people)


@dataclass
class JobSession(SavingSession):
    seed: Annotated[
        int | None, typer.Option(help="The same seed gives the same result.", rich_help_panel=COMMON)
    ] = None
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="FIELD=VALUE",
            help="Any field of the job's spec, as JSON or a plain word. May be repeated.",
            rich_help_panel=COMMON,
        ),
    ] = None
    no_wait: Annotated[
        bool, typer.Option("--no-wait", help="Queue the job and print its id.", rich_help_panel=COMMON)
    ] = False

    def run(self, spec: dict[str, Any]) -> None:
        if self.seed is not None:
            spec["seed"] = self.seed
        for assignment in self.assignments or []:
            _assign(spec, assignment)
        if not self.no_wait:
            return self.conclude(lambda: self.client.run(**spec))
        if self.out:
            raise InvalidInputError("With --no-wait nothing is saved. Give --out to `chanest jobs wait`.")
        job = self.client.submit(**spec)
        remark(f"Queued. Follow it with: chanest jobs wait {job.id}")
        self.answer(job, job.id)


def spec_of(kind: str, **fields: Any) -> dict[str, Any]:
    """An option that was left out is left to the server's default."""
    return {"kind": kind} | {name: value for name, value in fields.items() if value is not None}


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _assign(spec: dict[str, Any], assignment: str) -> None:
    path, equals, text = assignment.partition("=")
    *parents, name = path.strip().replace("-", "_").split(".")
    for parent in parents:
        spec = spec.setdefault(parent, {})
        if not isinstance(spec, dict):
            raise InvalidInputError(f"--set {path}: {parent} has no fields.")
    if not equals or not name:
        raise InvalidInputError(f"--set needs FIELD=VALUE, such as max_iterations=50, not {assignment!r}.")
    spec[name] = text if name in ("name", "dataset", "model", "description") else json_or_text(text)


def _new_folder(job: "Job") -> Path:
    """Named after the job's subject, such as site-test-sweep, and numbered if that exists."""
    subject = job.spec.get("name") or job.spec.get("dataset") or "chanest"
    stem = Path(f"{subject}-{job.kind}").name
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    folder = next(Path(name) for name in names if not Path(name).exists())
    folder.mkdir()
    return folder
