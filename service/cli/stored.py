"""The commands that list, show, download and delete datasets, models and jobs."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from chanest.errors import InvalidInputError
from service.cli.group import app
from service.cli.job_session import SavingSession
from service.cli.session import (
    STORED,
    AllowNewShape,
    Force,
    Session,
    Yes,
    check_target,
    confirm,
    listing_group,
    name_of,
    with_session,
)
from service.cli.terminal import say_fields, say_table

Ref = Annotated[str, Argument(help="name (its newest version), name@3 or name@alias.")]
Target = Annotated[Path | None, Argument(help="The file to write.", show_default="named like its source")]


def _show(session: Session, record: Any) -> None:
    session.answer(record, lambda: say_fields(record.model_dump()))


def _target(file: Path | None, stem: str, suffix: str, force: bool) -> Path:
    file = file or Path(f"{stem}{suffix}")
    if file.suffix.lower() != suffix:
        raise InvalidInputError(f"This downloads as {suffix}. Give {file} that ending.")
    check_target(file, force)
    return file


def _short(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:59]}…"


# Datasets


@with_session
def list_datasets(
    session: Session,
    kind: Annotated[str | None, Option(help="channels, slots, paths, responses or pattern.")] = None,
) -> None:
    """List the datasets, newest first."""
    session.listing(
        session.client.datasets(kind),
        lambda dataset: {
            "name": dataset.name,
            "kind": dataset.kind,
            "shape": " x ".join(map(str, dataset.shape)),
            "created": dataset.created_at,
            "description": _short(dataset.description),
        },
        "No datasets. Make one with `chanest upload` or `chanest simulate`.",
    )


datasets = listing_group("datasets", "List, show, download and delete datasets.", list_datasets)


@datasets.command("show")
@with_session
def show_dataset(session: Session, name: str) -> None:
    """Show what was understood of a dataset."""
    _show(session, session.client.dataset(name))


@datasets.command("download")
@with_session
def download_dataset(session: Session, name: str, file: Target = None, force: Force = False) -> None:
    """Save channels, slots or impulse responses as .npy, or paths as .csv."""
    file = _target(file, name, ".csv" if session.client.dataset(name).kind == "paths" else ".npy", force)
    session.answer({"file": session.client.download_dataset(name, file)}, f"Saved {file}")


@datasets.command("delete")
@with_session
def delete_dataset(session: Session, name: str, yes: Yes = False) -> None:
    """Delete a dataset. Models that were fitted on it stay."""
    confirm(f"Delete the dataset {session.client.dataset(name).name}?", yes)
    session.client.delete_dataset(name)
    session.answer({"deleted": name}, f"Deleted the dataset {name}")


# Models


def _model_row(model: Any) -> dict[str, Any]:
    return {
        "model": model.ref,
        "kind": model.kind,
        "components": getattr(model, "components", None),
        "dataset": model.dataset,
        "aliases": model.aliases,
        "created": model.created_at,
        "description": _short(model.description),
    }


@with_session
def list_models(session: Session) -> None:
    """List the newest version of each model."""
    session.listing(session.client.models(), _model_row, "No models. Make one with `chanest fit`.")


models = listing_group("models", "List, show, upload, download, alias and delete models.", list_models)


@models.command("versions")
@with_session
def list_versions(session: Session, name: str) -> None:
    """List the versions of one model."""
    session.listing(session.client.versions(name), _model_row, "No versions.")


@models.command("show")
@with_session
def show_model(session: Session, ref: Ref) -> None:
    """Show a version, with the report of its fit."""
    _show(session, session.client.model(ref))


@models.command("upload")
@with_session
def upload_model(
    session: Session,
    file: Annotated[Path, Argument(help="The .npz that `Model.save` or `chanest models download` wrote.")],
    name: Annotated[
        str | None, Option(help="The model's name. One in use gains a version.", show_default="the file's")
    ] = None,
    description: Annotated[str, Option(help="A note for people.")] = "",
    allow_new_shape: AllowNewShape = False,
) -> None:
    """Serve a model that was fitted elsewhere."""
    model = session.client.upload_model(
        name or name_of(file), file, description=description, allow_new_shape=allow_new_shape
    )
    session.answer(model, f"Stored {file} as {model.ref}")


@models.command("download")
@with_session
def download_model(session: Session, ref: Ref, file: Target = None, force: Force = False) -> None:
    """Save a model as .npz, for `chanest estimate` or `chanest.load_model` without a server."""
    version = session.client.model(ref).ref
    file = session.client.download_model(version, _target(file, version, ".npz", force))
    session.answer({"model": version, "file": file}, f"Saved {version} as {file}")


@models.command("alias")
@with_session
def set_alias(session: Session, ref: Ref, alias: Annotated[str, Argument(help="Such as live.")]) -> None:
    """Give a version an alias, or move the alias to it."""
    model = session.client.set_alias(ref, alias)
    session.answer(model, f"{model.name}@{alias} now means {model.ref}")


@models.command("unalias")
@with_session
def delete_alias(session: Session, ref: Annotated[str, Argument(help="name@alias.")]) -> None:
    """Delete an alias. Its version stays."""
    name, _, alias = ref.partition("@")
    if not alias:
        raise InvalidInputError(f"Name the alias too, as in {name}@live.")
    session.client.delete_alias(name, alias)
    session.answer({"deleted": ref}, f"Deleted the alias {ref}")


@models.command("delete")
@with_session
def delete_model(
    session: Session,
    ref: Annotated[str, Argument(help="name@3 for that version, or the name alone.")],
    force: Annotated[bool, Option("--force", help="Delete the aliases that point to it too.")] = False,
    all_versions: Annotated[
        bool, Option("--all-versions", help="With a name: delete every version.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Delete one version of a model, or all of them."""
    model = session.client.model(ref)
    what = f"every version of {model.name}" if all_versions else ref if ref == model.name else model.ref
    confirm(f"Delete {what}?", yes)
    session.client.delete_model(ref, force=force, all_versions=all_versions)
    session.answer({"deleted": ref}, f"Deleted {what}")


# Jobs

JobId = Annotated[str, Argument(metavar="ID", help="As `chanest jobs` lists it.")]


@with_session
def list_jobs(
    session: Session,
    state: Annotated[str | None, Option(help="queued, running, succeeded, failed or cancelled.")] = None,
    kind: Annotated[str | None, Option(help="Such as fit.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Only the newest so many.")] = None,
) -> None:
    """List the jobs, newest first."""
    session.listing(
        session.client.jobs(state, kind, limit),
        lambda job: {
            "id": job.id,
            "kind": job.kind,
            "of": job.spec.get("name") or job.spec.get("dataset"),
            "state": f"running, {job.progress:.0%}" if job.state == "running" else job.state,
            "created": job.created_at,
        },
        "No jobs.",
    )


jobs = listing_group("jobs", "List, follow, cancel and delete jobs, and download their files.", list_jobs)


@jobs.command("show")
@with_session
def show_job(session: Session, job_id: JobId) -> None:
    """Show a job as it is now."""
    _show(session, session.client.job(job_id))


@jobs.command("download", help="Save a job's figures and tables, once it has succeeded.")
@jobs.command("wait")
@with_session
def wait_for_job(session: SavingSession, job_id: JobId) -> None:
    """Wait for a job, show its result and save its files. Ctrl-C leaves it running."""
    session.conclude(lambda: session.client.wait(job_id))


@app.command("cancel", rich_help_panel=STORED)
@jobs.command("cancel")
@with_session
def cancel_job(session: Session, job_id: JobId) -> None:
    """Stop a job. It stores nothing."""
    job = session.client.cancel(job_id)
    session.answer(job, f"Cancelled the {job.kind} job {job.id}")


@jobs.command("delete")
@with_session
def delete_job(session: Session, job_id: JobId, yes: Yes = False) -> None:
    """Delete an ended job with its figures and tables. The datasets and models that it made stay."""
    confirm(f"Delete the {session.client.job(job_id).kind} job {job_id} with its files?", yes)
    session.client.delete_job(job_id)
    session.answer({"deleted": job_id}, f"Deleted the job {job_id}")


@app.command(rich_help_panel=STORED)
@with_session
def presets(
    session: Session, name: Annotated[str | None, Argument(help="The preset whose fields to show.")] = None
) -> None:
    """List the simulator's presets, or show the fields of one."""
    by_name = {preset["name"]: preset for preset in session.client.presets()}
    if name is None:
        return session.listing(
            list(by_name.values()),
            lambda preset: {"name": preset["name"], "description": preset["description"]},
            "No presets.",
        )
    if not (chosen := by_name.get(name.lower())):
        raise InvalidInputError(f"No preset is named {name!r}. Choose from {', '.join(by_name)}.")
    rows = [{"field": field, "value": json.dumps(value)} for field, value in chosen["settings"].items()]
    session.answer(chosen, lambda: say_table(rows))
