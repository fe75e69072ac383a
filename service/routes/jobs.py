"""Submitting, following and cancelling jobs."""

import logging
import mimetypes
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Union

from fastapi import APIRouter, Body, Header, Request, Response
from pydantic import BeforeValidator, Discriminator

from models_store.errors import NotFoundError
from models_store.names import Name
from models_store.tables import Job, JobState
from service.audit import audit
from service.downloads import Download, binary_response
from service.errors import declare_body
from service.examples import JOB_EXAMPLES
from service.matlab_json import with_lists_of_one
from service.schemas import JobView, Listing, Paging
from service.services import Services, Shared
from worker.intake import submit
from worker.job_kind import JobSpec
from worker.logs import log_fields
from worker.registry import job_kinds

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])
log = logging.getLogger(__name__)

if TYPE_CHECKING:
    AnySpec = JobSpec
else:
    AnySpec = Union[*(spec for spec in job_kinds().values() if not spec.child_only)]


def _as_from_matlab(spec: Any) -> Any:
    kind = spec.get("kind") if isinstance(spec, dict) else None
    return with_lists_of_one(spec, job_kinds().get(kind)) if isinstance(kind, str) else spec


def _view(job: Job, services: Services) -> JobView:
    return JobView.of(job, services.store.links(job))


@router.post("", status_code=202)
def submit_job(
    spec: Annotated[
        Annotated[AnySpec, Discriminator("kind")],
        BeforeValidator(_as_from_matlab),
        Body(openapi_examples=JOB_EXAMPLES),
    ],
    services: Shared,
    request: Request,
    response: Response,
    idempotency_key: Annotated[
        str | None,
        Header(
            max_length=200,
            description="Sent again with the same body, it gives the same job. With another body, 409.",
        ),
    ] = None,
) -> JobView:
    declare_body(request, spec)
    job = submit(services.store, services.broker, spec, idempotency_key or None)
    with log_fields(job_id=job.id):
        log.info("Accepted a %s job", job.kind)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return _view(job, services)


@router.get("")
def list_jobs(
    services: Shared,
    paging: Paging,
    state: JobState | None = None,
    kind: Name | None = None,
    parent: Name | None = None,
) -> Listing[JobView]:
    """Newest first. Child jobs are listed only under their `parent`."""
    page = services.store.jobs.page(paging.limit, paging.offset, state, kind, parent)
    services.models.refresh()
    return paging.listing(page, partial(JobView.of, links=services.store.links(*page.items)))


@router.get("/{job_id}")
def get_job(job_id: str, services: Shared) -> JobView:
    job = services.store.jobs.get(job_id)
    if job.state == "succeeded":
        services.models.refresh()  # whoever learns of a fit's success gets its model from the next request
    return _view(job, services)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, request: Request, services: Shared) -> JobView:
    """Cancels its children too. It stores nothing, but children that had ended keep their results."""
    job = services.store.jobs.cancel(job_id)
    audit(request, f"Cancelled the job {job.id}")
    return _view(job, services)


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, request: Request, services: Shared) -> None:
    """Deletes an ended job and its artifacts. The datasets and models that it made stay."""
    services.store.jobs.delete(job_id)
    audit(request, f"Deleted the job {job_id}")


@router.get("/{job_id}/artifacts/{file}", **binary_response("*/*"))
def download_artifact(job_id: str, file: str, services: Shared) -> Response:
    job = services.store.jobs.get(job_id)
    if file not in job.artifacts:
        held = ", ".join(job.artifacts) or "none"
        raise NotFoundError(f"The {job.state} job has no artifact {file[:100]!r}. It has {held}.")
    media_type = mimetypes.guess_type(file)[0] or "application/octet-stream"
    return Download(services.store.files, job.artifacts[file], file, media_type)
