"""Accepting a job: its checks, its record, and the message that wakes a worker."""

from typing import Any

from chanest.errors import InvalidInputError
from chanest.limits import Limits
from models_store.errors import ConflictError, NotFoundError
from models_store.names import is_name
from models_store.store import Store
from models_store.tables import Dataset, DatasetKind, Job, ModelVersion
from worker.broker import Broker
from worker.job_kind import JobSpec


class Submission:
    """Given to `JobSpec.check`. The running job can open exactly the inputs that were named here."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.limits: Limits = store.settings
        self.dataset_ids: dict[str, str] = {}
        self.models: dict[str, ModelVersion] = {}
        self.new_datasets: list[Dataset] = []

    def dataset(self, name: str, kind: DatasetKind) -> Dataset:
        dataset = self._store.datasets.get(name)
        if dataset.kind != kind:
            raise InvalidInputError(f"The dataset {name!r} holds {dataset.kind}, but this job needs {kind}.")
        self.dataset_ids[name] = dataset.id
        return dataset

    def model(self, ref: str) -> ModelVersion:
        """The version that `ref` means now is the one that the job will use."""
        if ref not in self.models:
            self.models[ref] = self._store.models.get(ref)
        return self.models[ref]

    def load_model(self, ref: str) -> Any:
        return self._store.models.load(self.model(ref))

    def new_dataset(self, name: str, kind: DatasetKind) -> None:
        """Reserve the name of a dataset that the job will create."""
        if not is_name(name):
            raise InvalidInputError(f"The job would create a dataset named {name!r}. Choose a shorter name.")
        self._store.datasets.require_unused(name)
        self.new_datasets.append(Dataset(name=name, kind=kind))

    def new_model(self, name: str, kind: str) -> None:
        """Refuse a version that the model's present callers could not even call."""
        for newest in self._store.models.versions(name)[:1]:
            if (newest.kind == "gbdt") != (kind == "gbdt"):
                raise ConflictError(
                    f"The model {name!r} is a {newest.kind}. Choose another name for a {kind}."
                )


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
    submission = Submission(store)
    try:
        spec.check(submission)
    except (NotFoundError, InvalidInputError) as error:
        raise InvalidInputError(str(error)) from None  # whatever the cause, it is the spec that is wrong
    job = Job(
        kind=spec.kind,
        spec=spec.as_submitted(),
        idempotency_key=idempotency_key,
        dataset_ids=submission.dataset_ids,
        model_ids={ref: version.id for ref, version in submission.models.items()},
    )
    store.jobs.add(job, submission.new_datasets)
    return job
