"""Jobs as workers see them. A job may run many times, but only the attempt that holds its lease can write."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, and_, func, or_, select, update
from sqlalchemy.orm import Session, aliased

from models_store.database import Database
from models_store.errors import LeaseLostError
from models_store.files import adopt
from models_store.jobs import end_jobs
from models_store.models import Models
from models_store.tables import ACTIVE_STATES, Dataset, Job, ModelVersion, Now, StoredFile

MAX_ATTEMPTS = 3
_LEASED = and_(Job.state == "running", Job.lease_ends_at.is_not(None))
_WAITING_FOR_CHILDREN = and_(Job.state == "running", Job.lease_ends_at.is_(None))
_BACK_IN_THE_QUEUE = {"state": "queued", "lease_ends_at": None, "published_at": None}


@dataclass(frozen=True)
class Outputs:
    """What an attempt made, its files already stored. Datasets and the model are given by their columns."""

    result: dict[str, Any]
    artifacts: dict[str, StoredFile] = field(default_factory=dict)
    datasets: Sequence[dict[str, Any]] = ()
    model: dict[str, Any] | None = None
    allow_new_shape: bool = False
    """Whether the model may take other channels than its name's newest version does."""

    @property
    def files(self) -> list[StoredFile]:
        records = [*self.datasets, *([self.model] if self.model else [])]
        return [*self.artifacts.values(), *(record["file"] for record in records)]


class Leases:
    """Each method that takes a claimed `job` raises LeaseLostError once that attempt is void."""

    def __init__(self, database: Database, models: Models, lease_seconds: float) -> None:
        self._database = database
        self._models = models
        self._lease_end = Now() + lease_seconds

    def claim(self, job_id: str, worker: str) -> Job | None:
        """Start the next attempt at a queued job. None means that the message was stale or a duplicate."""
        with self._database.transaction() as session:
            return session.scalar(
                update(Job)
                .where(Job.id == job_id, Job.state == "queued")
                .values(
                    state="running",
                    attempt=Job.attempt + 1,
                    worker=worker,
                    lease_ends_at=self._lease_end,
                    started_at=func.coalesce(Job.started_at, Now()),
                )
                .returning(Job)
            )

    def next_short(self, but_no_child_of: Collection[str]) -> str | None:
        """The id of the oldest queued job that has not proved long."""
        is_other = or_(Job.parent_id.is_(None), Job.parent_id.not_in(but_no_child_of))
        with self._database.transaction() as session:
            queued = select(Job.id).where(Job.state == "queued", ~Job.is_long, is_other)
            return session.scalar(queued.order_by(Job.created_at, Job.position).limit(1))

    def requeue_as_long(self, job: Job) -> None:
        """Queue the job again as a long one, without using up an attempt.

        Its siblings are taken for long too.
        """
        with self._database.transaction() as session:
            _write(session, job, is_long=True, **_BACK_IN_THE_QUEUE)
            if job.parent_id:
                siblings = update(Job).where(Job.parent_id == job.parent_id, Job.state == "queued")
                session.execute(siblings.values(is_long=True))

    def child_seconds(self, parent_id: str) -> float:
        with self._database.transaction() as session:
            return session.scalar(select(Job.child_seconds).where(Job.id == parent_id)) or 0

    def add_child_seconds(self, parent_id: str, seconds: float) -> None:
        with self._database.transaction() as session:
            parent = update(Job).where(Job.id == parent_id)
            session.execute(parent.values(child_seconds=Job.child_seconds + seconds))

    def renew(self, job: Job, progress: float) -> None:
        with self._database.transaction() as session:
            _write(session, job, lease_ends_at=self._lease_end, progress=progress)

    def record_checkpoint(self, job: Job, checkpoint: StoredFile) -> None:
        with self._database.transaction() as session:
            _write(session, job, checkpoint=checkpoint)

    def succeed(self, job: Job, outputs: Outputs) -> None:
        """Record the outputs and the success in one transaction."""
        with self._database.transaction() as session:
            if not end_jobs(session, _held_by(job), state="succeeded", progress=1.0):
                raise LeaseLostError
            adopt(session, outputs.files)
            session.add_all(Dataset(**columns) for columns in outputs.datasets)
            result = outputs.result
            if outputs.model:
                version = ModelVersion(**outputs.model, report=result)
                self._models.add(session, version, outputs.allow_new_shape)
                result = result | {"model": version.ref, "version": version.version}
            session.execute(
                update(Job).where(Job.id == job.id).values(result=result, artifacts=outputs.artifacts)
            )

    def fail(self, job: Job, error: str) -> None:
        with self._database.transaction() as session:
            if not _fail(session, _held_by(job), error):
                raise LeaseLostError

    def wait_for_children(self, job: Job, specs: Sequence[dict[str, Any]]) -> None:
        """Give up the lease and queue the children, which share the parent's inputs."""
        with self._database.transaction() as session:
            _write(session, job, lease_ends_at=None)
            inherited = {"parent_id": job.id, "dataset_ids": job.dataset_ids, "model_ids": job.model_ids}
            for position, spec in enumerate(specs):
                session.add(Job(kind=spec["kind"], spec=spec, position=position, **inherited))
            session.execute(update(Job).where(Job.parent_id == job.id).values(published_at=None))

    def update_parents(self) -> None:
        """Give waiting parents their children's mean progress, and queue those whose children have ended."""
        child = aliased(Job)
        of_this_parent = child.parent_id == Job.id
        progress = (
            select(func.coalesce(func.avg(child.progress), 0.0)).where(of_this_parent).scalar_subquery()
        )
        unfinished = select(child.id).where(of_this_parent, child.state.in_(ACTIVE_STATES)).exists()
        with self._database.transaction() as session:
            for job_id in session.scalars(select(Job.id).where(_WAITING_FOR_CHILDREN).order_by(Job.id)).all():
                parent = update(Job).where(Job.id == job_id, _WAITING_FOR_CHILDREN)
                session.execute(parent.values(progress=0.99 * progress))
                session.execute(parent.where(~unfinished).values(_BACK_IN_THE_QUEUE))

    def hand_back(self, worker: str) -> None:
        """Queue the jobs of a worker that is shutting down. That costs them none of their attempts."""
        with self._database.transaction() as session:
            session.execute(update(Job).where(_LEASED, Job.worker == worker).values(_BACK_IN_THE_QUEUE))

    def retry(self, job: Job, cause: str) -> None:
        self._retry(_held_by(job), cause)

    def retry_lapsed(self) -> None:
        self._retry(
            and_(_LEASED, Job.lease_ends_at < Now()),
            "Its worker stopped answering: it was killed, froze, or ran out of memory.",
        )

    def take_unpublished(self, or_older_than_s: float | None = None) -> list[str]:
        """Ids of the queued jobs that have no message, oldest first. They count as published from now."""
        due: ColumnElement[bool] = Job.published_at.is_(None)
        if or_older_than_s is not None:
            due = or_(due, Job.published_at < Now() - or_older_than_s)
        which = and_(Job.state == "queued", due)
        with self._database.transaction() as session:
            ids = list(session.scalars(select(Job.id).where(which).order_by(Job.created_at, Job.position)))
            if ids:
                session.execute(update(Job).where(which, Job.id.in_(ids)).values(published_at=Now()))
            return ids

    def _retry(self, which: ColumnElement[bool], cause: str) -> None:
        with self._database.transaction() as session:
            if session.scalar(select(Job.id).where(which).limit(1)) is None:
                return
            spent = and_(which, Job.lost_attempts + 1 >= MAX_ATTEMPTS)
            _fail(session, spent, f"Gave up after {MAX_ATTEMPTS} attempts. {cause}")
            session.execute(
                update(Job).where(which).values(lost_attempts=Job.lost_attempts + 1, **_BACK_IN_THE_QUEUE)
            )


def _held_by(job: Job) -> ColumnElement[bool]:
    return and_(Job.id == job.id, Job.attempt == job.attempt, _LEASED)


def _write(session: Session, job: Job, **values: Any) -> None:
    if session.scalar(update(Job).where(_held_by(job)).values(values).returning(Job.id)) is None:
        raise LeaseLostError


def _fail(session: Session, which: ColumnElement[bool], error: str) -> Sequence[str]:
    printable = error.replace("\0", "").encode(errors="replace").decode()
    return end_jobs(session, which, state="failed", error=printable[:2000])
