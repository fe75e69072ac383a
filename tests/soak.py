"""Seeded, overlapping faults in every process of a deployment on PostgreSQL, Redis and S3, while users work.

The seed fixes each process's faults and their order. What they interrupt depends on the machine's timing.
"""

import contextlib
import itertools
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx
import psutil
from sqlalchemy import select

from models_store.backup import back_up, lost_in_backup, restore
from models_store.check import check
from models_store.errors import DATABASE_ERRORS, StorageUnavailableError
from models_store.files import ADOPTION_SECONDS
from models_store.inventory import recorded_files
from models_store.settings import Settings
from models_store.store import Store
from models_store.tables import Job, ModelName
from tests.api import Api, npy, plane_waves
from tests.backends import S3, Postgres, Redis
from tests.records import stored_keys
from tests.servers import CHANEST, Server, Worker, environment, wait_until

H = plane_waves(300)
FIT = {"kind": "fit", "dataset": "site", "name": "site", "components": 2}
LEASE_S, FAULT_GAP_S = 4, 0.45
TARGETS = ("PostgreSQL", "Redis", "S3", "API", "worker a", "worker b", "job process")
FAULTS = {"short freeze": 91, "long freeze": 2, "kill": 5, "restart": 2}
"""With their weights. A long freeze outlasts a lease and the database's timeout."""


@dataclass(frozen=True)
class Fault:
    not_before_s: float
    target: str
    kind: str
    seconds: float


def planned_faults(count, seed):
    """Plan the faults.

    The first ones kill every process and freeze it for long, so a short run has those too.
    """
    rng = random.Random(seed)
    first = [(target, kind) for kind in ("kill", "long freeze") for target in TARGETS]
    others = ((rng.choice(TARGETS), *rng.choices(list(FAULTS), FAULTS.values())) for _ in range(count))
    return [
        Fault(number * FAULT_GAP_S, target, kind, 6 if kind == "long freeze" else rng.uniform(0.05, 0.6))
        for number, (target, kind) in enumerate([*first, *others][:count])
    ]


class Lab:
    def __init__(self, cleanup, folder):
        self.folder = folder
        postgres, redis, s3 = (cleanup.enter_context(server()) for server in (Postgres, Redis, S3))
        self.settings = {"database_url": postgres.new_database(), "broker_url": redis.url}
        self.settings |= {"artifact_url": s3.new_prefix(), "lease_seconds": LEASE_S, "drain_seconds": 1}
        self.store = Store(Settings(data_dir=folder / "admin", **self.settings))
        cleanup.callback(self.store.close)
        self.workers = [cleanup.enter_context(Worker(folder / each, **self.settings)) for each in "ab"]
        self.server = cleanup.enter_context(Server(folder / "api", "--no-worker", **self.settings))
        self.programs = dict(zip(TARGETS, (postgres, redis, s3, self.server, *self.workers), strict=False))

    def inject(self, faults, started):
        """Those of one target, one after another."""
        for fault in faults:
            self.keep_running(fault.target, until=lambda: time.monotonic() - started > fault.not_before_s)  # noqa: B023
            if fault.target == "job process":
                self._hit_a_job_process(fault)
            else:
                self._hit(self.programs[fault.target], fault)

    def keep_running(self, target, until):
        """As a service manager would: a process that starts during an outage gives up."""
        program = self.programs.get(target)
        while (is_down := program and program.process.poll() is not None) or not until():
            if is_down:
                with contextlib.suppress(AssertionError):
                    program.start()
            time.sleep(0.05)

    def _hit(self, program, fault):
        if "freeze" in fault.kind:
            program.signal_all(signal.SIGSTOP)
            time.sleep(fault.seconds)
            program.signal_all(signal.SIGCONT)
            return
        if fault.kind == "restart":
            program.process.send_signal(signal.SIGINT if isinstance(program, Postgres) else signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                program.process.wait(30)
        program.kill()

    def _hit_a_job_process(self, fault):
        def oldest():
            with contextlib.suppress(psutil.Error):
                found = [each for worker in self.workers for each in worker.job_processes()]
                return min(found, key=psutil.Process.create_time, default=None)

        process = wait_until(oldest, "a job process", seconds=300)
        with contextlib.suppress(psutil.NoSuchProcess):
            if "freeze" in fault.kind:
                process.suspend()
                time.sleep(fault.seconds)
                process.resume()
            else:
                process.kill()


class Users:
    """Each method is one user's turn. They remember what the service has promised them."""

    def __init__(self, lab):
        self._lab, self._numbers = lab, itertools.count()
        self.http = httpx.Client(base_url=lab.server.url, timeout=30, trust_env=False)
        self.jobs, self._unanswered_key = {}, None
        self.kept, self.deleted = {"site"}, set()
        self.counts = Counter()
        api = Api(lab.server.http)
        api.upload("site", H)
        self.jobs["first"] = api.run(**FIT)["id"]
        self._estimate = npy(api.estimate("site@1", H[:5], snr_db=0))

    def call(self, method, path, *allowed, **request):
        """An outage may be a 503 or a lost connection, and nothing else."""
        with contextlib.suppress(httpx.TransportError):
            answer = self.http.request(method, path, **request)
            assert answer.is_success or answer.status_code in (503, *allowed), (path, answer.text)
            return answer if answer.is_success else None

    def submit(self):
        """After a lost answer, the same request again."""
        queued = self.call("GET", "/v1/jobs?state=queued&limit=1")
        if queued and (self._unanswered_key or queued.json()["total"] < 3):
            key = self._unanswered_key = self._unanswered_key or f"key-{next(self._numbers)}"
            if answer := self.call("POST", "/v1/jobs", json=FIT, headers={"Idempotency-Key": key}):
                self.jobs[key], self._unanswered_key = answer.json()["id"], None

    def finish_submitting(self):
        wait_until(lambda: not self._unanswered_key or self.submit(), "the last job to be accepted")

    def upload_and_delete(self):
        name = f"data-{next(self._numbers)}"
        if self.call("POST", "/v1/datasets", files={"file": ("h.npy", npy(H))}, data={"name": name}):
            self.kept.add(name)
            self.counts["uploads"] += 1
        if len(self.kept) > 4:
            self.kept.remove(name := min(self.kept))
            if self.call("DELETE", f"/v1/datasets/{name}"):
                self.deleted.add(name)
        if versions := self.call("GET", "/v1/models/site/versions"):
            for version in versions.json()["items"][3:-1]:
                self.counts["deleted versions"] += bool(
                    self.call("DELETE", f"/v1/models/{version['ref']}", 404)
                )

    def estimate(self):
        request = {"content": npy(H[:5]), "headers": {"Content-Type": "application/x-npy"}}
        if answer := self.call("POST", "/v1/models/site@1/estimate?snr_db=0", **request):
            assert answer.content == self._estimate
            self.counts["estimates"] += 1

    def back_up(self):
        file = self._lab.folder / f"backup-{self.counts['backups']}.zip"
        with contextlib.suppress(StorageUnavailableError, *DATABASE_ERRORS):
            assert back_up(self._lab.store, file) == []
            assert lost_in_backup(file)[1] == []
            self.counts["backups"] += 1


def soak(folder, count, seed):
    """Asserts that nothing was lost or doubled, and returns the faults and the counts of what was done."""
    faults = planned_faults(count, seed)
    with contextlib.ExitStack() as cleanup:
        lab = Lab(cleanup, folder)
        users = Users(lab)
        cleanup.callback(users.http.close)
        threads = cleanup.enter_context(ThreadPoolExecutor(len(TARGETS) + 4))
        stop_users, done, finished = threading.Event(), threading.Event(), threading.Semaphore(0)
        started = time.monotonic()
        cleanup.callback(done.set), cleanup.callback(stop_users.set)

        def use(turn, pause_s):
            while not stop_users.wait(pause_s):
                turn()

        def harass(target):
            try:
                lab.inject([fault for fault in faults if fault.target == target], started)
            finally:
                finished.release()
                lab.keep_running(target, until=done.is_set)

        turns = {users.submit: 0.5, users.upload_and_delete: 1, users.estimate: 0.5, users.back_up: 3}
        working = [threads.submit(use, *each) for each in turns.items()]
        harassing = [threads.submit(harass, target) for target in TARGETS]
        for _ in TARGETS:
            finished.acquire()
        stop_users.set()
        for each in working:
            each.result()
        users.finish_submitting()
        wait_until(lambda: _has_settled(lab), "every job to end", seconds=300, pause=0.5)
        users.back_up()
        counts = users.counts + _verified(lab, users)
        done.set()
        for each in harassing:
            each.result()
    return faults, counts


def _has_settled(lab):
    with contextlib.suppress(StorageUnavailableError, *DATABASE_ERRORS):
        return check(lab.store) and not {"queued", "running"} & lab.store.jobs.count_by_state().keys()


def _verified(lab, users):
    store = lab.store
    checked = subprocess.run(
        [CHANEST, "check"],
        env=environment(data_dir=lab.folder / "admin", **lab.settings),
        capture_output=True,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr

    with store.database.transaction() as session:
        jobs, last_version = (
            session.scalars(select(Job)).all(),
            session.scalar(select(ModelName.last_version)),
        )
    assert sorted(job.id for job in jobs) == sorted(users.jobs.values()), "one job for each request"
    succeeded = [job for job in jobs if job.state == "succeeded"]
    assert sorted(job.result["version"] for job in succeeded) == [*range(1, last_version + 1)], (
        "one version each"
    )
    assert all("Gave up after 3 attempts" in job.error for job in jobs if job.state != "succeeded")
    names = {dataset.name for dataset in store.datasets.page(None, 10**6, 0).items}
    assert users.kept <= names and not users.deleted & names

    store.files.remove_expired(or_within_s=ADOPTION_SECONDS)
    with store.database.snapshot() as connection:
        assert stored_keys(store) == {file["key"] for _, file in recorded_files(connection)}
    middle = lab.folder / f"backup-{users.counts['backups'] // 2}.zip"
    assert restore(Settings(data_dir=lab.folder / "restored"), middle) == []
    return Counter(
        {
            "jobs": len(jobs),
            "jobs that succeeded": len(succeeded),
            "jobs that needed a further attempt": sum(job.attempt > 1 for job in jobs),
            "deleted datasets": len(users.deleted),
        }
    )
