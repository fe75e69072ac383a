"""The demonstration: simulate a site, learn it, and compare the model with the baselines."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from chanest.client import Client, Dataset, Job, ModelVersion, NotFoundError

MARK = "Made by chanest demo."
"""The description by which the demo tells its own datasets and models from the user's."""

PRESET = "umi-4x16"
TRAINING_COUNT = 10_000
TEST_COUNT = 2_000
SNRS_DB = [-10, 0, 10, 20]


@dataclass(frozen=True)
class Outcome:
    name: str
    """Of the training dataset and of the model: demo, unless the user has something of that name."""
    ref: str
    sweep: Job


def run_demo(client: Client, tell: Callable[[str], None], training_count: int = TRAINING_COUNT) -> Outcome:
    """Makes only what an earlier run has not, and never changes what is the user's."""
    unfinished = [*client.jobs("queued"), *client.jobs("running")]
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    name = next(name for name in names if _is_free(client, name, unfinished))
    if name != "demo":
        tell(f"You have data or a model named demo, so the demo uses the name {name}.")
    test = f"{name}-test"

    def make(kind: str, made: str, **spec: Any) -> Job:
        """An interrupted run may have left this very job behind."""
        for job in unfinished:
            if (job.kind, job.spec.get("name")) == (kind, made) and job.spec.get("description") == MARK:
                return client.wait(job)
        return client.run(kind, name=made, description=MARK, **spec)

    for dataset, count, seed in ((name, training_count, 1), (test, TEST_COUNT, 2)):
        if not _dataset(client, dataset):
            tell(f"Simulating {count:,} urban micro channels of a 4x16 array as the dataset {dataset}")
            make("simulate", dataset, preset=PRESET, count=count, seed=seed)
    ref = next((version.ref for version in _versions(client, name) if version.description == MARK), None)
    if ref is None:
        tell(f"Fitting the model {name}")
        ref = (make("fit", name, dataset=name).result or {})["model"]
    tell(f"Comparing {ref} with the baselines")
    estimators = [{"model": ref}, {"model": ref, "method": "sample-lmmse"}, {"method": "ls"}]
    return Outcome(name, ref, client.run("sweep", dataset=test, snr_db=SNRS_DB, estimators=estimators))


def _is_free(client: Client, name: str, unfinished: list[Job]) -> bool:
    """Versions that the user added to the demo's model do not take the name: it is not fitted again."""
    names = (name, f"{name}-test")
    datasets = filter(None, (_dataset(client, each) for each in names))
    versions = _versions(client, name)
    has_own_model = any(version.description == MARK for version in versions)
    rivals = [
        job
        for job in unfinished
        if job.spec.get("name") in names and job.spec.get("description") != MARK and not has_own_model
    ]
    return (
        all(dataset.description == MARK for dataset in datasets)
        and (has_own_model or not versions)
        and not rivals
    )


def _dataset(client: Client, name: str) -> Dataset | None:
    return next((dataset for dataset in client.datasets() if dataset.name == name), None)


def _versions(client: Client, name: str) -> list[ModelVersion]:
    with suppress(NotFoundError):
        return client.versions(name)
    return []
