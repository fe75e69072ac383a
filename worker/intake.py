"""Accepting a job: its checks, its record, and the message that wakes a worker."""

from chanest.errors import InvalidInputError
from models_store.errors import ConflictError, NotFoundError
from models_store.store import Store
from models_store.tables import Job
from worker.broker import Broker
from worker.job_kind import JobSpec
from worker.submission import Submission


def submit(store: Store, broker: Broker, spec: JobSpec, idempotency_key: str | None = None) -> Job:
    try:
        job = _repeated(store, spec, idempotency_key) or _record(store, spec, idempotency_key)
    except ConflictError:
        if twin := _repeated(store, spec, idempotency_key):  # the same request, sent twice at once
            return twin
        raise
    if job.state == "queued":
        broker.publish([job.id])
    return job


def _repeated(store: Store, spec: JobSpec, idempotency_key: str | None) -> Job | None:
    job = store.jobs.with_idempotency_key(idempotency_key) if idempotency_key else None
    if job and job.spec != spec.as_submitted():
        raise ConflictError(
            f"This Idempotency-Key belongs to job {job.id}, whose request differs. Use a new key."
        )
    return job


def _record(store: Store, spec: JobSpec, idempotency_key: str | None) -> Job:
    submission = Submission(store, spec.as_submitted())
    try:
        spec.check(submission)
    except (NotFoundError, InvalidInputError) as error:
        # Whatever the cause, it is the spec that is wrong.
        raise InvalidInputError.from_json(error.to_json()) from None
    job = Job(
        kind=spec.kind,
        spec=spec.as_submitted(),
        idempotency_key=idempotency_key,
        dataset_ids=submission.dataset_ids,
        model_ids={ref: version.id for ref, version in submission.models.items()},
    )
    store.jobs.add(job, submission.new_datasets)
    return job
