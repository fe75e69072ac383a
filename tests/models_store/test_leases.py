import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from models_store.errors import ConflictError, LeaseLostError, NotFoundError, QueueFullError
from models_store.leases import Leases, Outputs
from models_store.store import Store
from models_store.tables import Dataset
from tests.records import add_dataset, add_model, model_outputs, queued_job, running_job


def claim_and_lapse(store, job):
    claimed = Leases(store.database, store.models, lease_seconds=0.001).claim(job.id, "frozen")
    time.sleep(0.01)
    store.leases.retry_lapsed()
    return claimed


def test_one_of_many_claims_wins(store):
    job = queued_job(store)
    with ThreadPoolExecutor(6) as threads:
        claims = list(threads.map(lambda worker: store.leases.claim(job.id, worker), "abcdef"))
    assert [claim.attempt for claim in claims if claim] == [1]


def test_a_lapsed_attempt_can_write_nothing(store):
    job = queued_job(store)
    frozen = claim_and_lapse(store, job)
    second = store.leases.claim(job.id, "second")
    for write in (
        lambda: store.leases.renew(frozen, 0.5),
        lambda: store.leases.fail(frozen, "late"),
        lambda: store.leases.wait_for_children(frozen, [{"kind": "fit"}]),
        lambda: store.leases.succeed(frozen, model_outputs(store, frozen)),
    ):
        with pytest.raises(LeaseLostError):
            write()
    store.leases.succeed(second, model_outputs(store, second))
    with pytest.raises(LeaseLostError):
        store.leases.succeed(second, model_outputs(store, second))
    assert [version.ref for version in store.models.versions("site")] == ["site@1"]
    assert store.jobs.get(job.id).result == {"nmse_db": -3, "model": "site@1", "version": 1}


def test_a_live_lease_is_left_alone(store):
    job = running_job(store)
    store.leases.retry_lapsed()
    store.leases.renew(job, 0.25)
    assert (store.jobs.get(job.id).state, store.jobs.get(job.id).progress) == ("running", 0.25)


def test_three_lost_attempts_fail_the_job_and_free_its_input(store):
    job = queued_job(store, dataset_ids={"site": add_dataset(store).id})
    for _ in range(3):
        assert store.jobs.get(job.id).state == "queued"
        with pytest.raises(ConflictError, match=job.id):
            store.datasets.delete("site")
        claim_and_lapse(store, job)
    assert store.jobs.get(job.id).state == "failed"
    assert "3 attempts" in store.jobs.get(job.id).error
    store.datasets.delete("site")


def test_handing_back_costs_no_attempt(store):
    job, others = queued_job(store), running_job(store, "other")
    for _ in range(5):
        assert store.leases.claim(job.id, "leaving")
        store.leases.hand_back("leaving")
    assert store.leases.take_unpublished() == [job.id]
    assert store.leases.take_unpublished() == []
    assert store.jobs.get(others.id).state == "running"


def test_a_cancelled_job_commits_nothing_and_frees_its_names(store):
    job = running_job(store, new_datasets=[Dataset(name="made", kind="channels")])
    with pytest.raises(ConflictError, match="in use"):
        add_dataset(store, "made")
    with pytest.raises(ConflictError, match="still making"):
        store.datasets.get("made")
    assert store.datasets.page(None, 10, 0).total == 0
    store.jobs.cancel(job.id)
    with pytest.raises(LeaseLostError):
        store.leases.succeed(job, model_outputs(store, job))
    assert store.models.versions("site") == []
    add_dataset(store, "made")


def test_a_parent_waits_without_a_lease_and_is_queued_after_its_children(store):
    parent = running_job(store)
    store.leases.wait_for_children(parent, [{"kind": "fit"}] * 2)
    first, second = (store.leases.claim(child, "worker") for child in store.leases.take_unpublished())
    store.leases.succeed(first, Outputs({}))
    store.leases.update_parents()
    store.leases.retry_lapsed()
    assert store.jobs.get(parent.id).state == "running"
    assert store.jobs.get(parent.id).progress == pytest.approx(0.5, abs=0.01)
    store.leases.fail(second, "bad\0 luck \ud800")
    store.leases.update_parents()
    assert store.leases.take_unpublished() == [parent.id]
    assert [child.state for child in store.jobs.children(parent.id)] == ["succeeded", "failed"]


def test_cancelling_and_deleting_reach_the_children(store):
    parent = running_job(store)
    store.leases.wait_for_children(parent, [{"kind": "fit"}] * 2)
    with pytest.raises(ConflictError, match="Cancel it first"):
        store.jobs.delete(parent.id)
    store.jobs.cancel(parent.id)
    children = store.jobs.children(parent.id)
    assert [child.state for child in children] == ["cancelled"] * 2
    store.jobs.delete(parent.id)
    with pytest.raises(NotFoundError):
        store.jobs.get(children[0].id)


def test_fits_that_end_together_get_different_versions(store):
    with ThreadPoolExecutor(4) as threads:
        versions = list(threads.map(lambda _: add_model(store).version, range(8)))
    assert sorted(versions) == list(range(1, 9))


def test_the_queue_is_bounded(settings):
    store = Store(settings.model_copy(update={"max_queued_jobs": 1}))
    queued_job(store)
    with pytest.raises(QueueFullError, match="CHANEST_MAX_QUEUED_JOBS"):
        queued_job(store)
    store.close()
