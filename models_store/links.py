"""Whether what a record names is still stored. A newer dataset of the same name does not count."""

from collections.abc import Sequence
from typing import TypeAlias

from sqlalchemy import select

from models_store.database import Database
from models_store.tables import Alias, Dataset, Job, ModelVersion

Record: TypeAlias = Dataset | ModelVersion | Job

_OTHER_HALF = {"test_dataset": "training_dataset", "training_dataset": "test_dataset"}


class Links:
    """All that some `records` name, read at once."""

    def __init__(self, database: Database, records: Sequence[Record]) -> None:
        names = {name for record in records for name in _dataset_names(record)}
        jobs = {record.job_id for record in records if not isinstance(record, Job)}
        models = {record.name for record in records if isinstance(record, ModelVersion)}
        fits = {record.id for record in records if isinstance(record, Job) and record.result}
        held = {each for record in records if isinstance(record, Job) for each in record.model_ids.values()}
        datasets = select(Dataset).where(Dataset.name.in_(names), Dataset.file.is_not(None))
        versions = select(ModelVersion.name, ModelVersion.version).where(
            ModelVersion.job_id.in_(fits) | ModelVersion.id.in_(held)
        )
        aliases = select(Alias.name, Alias.alias, ModelVersion.version).join(ModelVersion)
        with database.transaction() as session:
            self._datasets = {each.name: each for each in session.scalars(datasets)} if names else {}
            self._jobs = set(session.scalars(select(Job.id).where(Job.id.in_(jobs)))) if jobs else set()
            self._refs = {f"{name}@{number}" for name, number in session.execute(versions)} if fits else set()
            self._aliases = session.execute(aliases.where(Alias.name.in_(models))).all() if models else []

    def deleted(self, record: Record) -> list[str]:
        """The datasets, the model version and the job that `record` names, as far as they are gone."""
        gone: list[str | None]
        if isinstance(record, Job):
            inputs = [name for name, own in record.dataset_ids.items() if self._id_of(name) != own]
            outputs = [name for name in _outputs(record) if self._maker_of(name) != record.id]
            ref = (record.result or {}).get("model")
            gone = [*inputs, *outputs, None if ref in self._refs else ref]
        else:
            origin = record.dataset_name if isinstance(record, ModelVersion) else record.info.get("made_from")
            gone = [
                None if self._origin(record) else origin,
                None if record.job_id in self._jobs else record.job_id,
            ]
        return [name for name in gone if name]

    def lost_halves(self, dataset: Dataset) -> list[str]:
        """Which of the fields test_dataset and training_dataset name a half that has been deleted."""
        return [
            field for field in _OTHER_HALF if field in dataset.info and not self._other_half(dataset, field)
        ]

    def test_dataset(self, version: ModelVersion) -> str | None:
        """The other half of its training data or, if they were not split, a NAME-test stored by itself."""
        if (training := self._origin(version)) is None:
            return None
        test = self._datasets.get(f"{training.name}-test")
        if test is None or test.kind != "channels":
            return None
        is_half = "test_dataset" in training.info or "training_dataset" in test.info
        return test.name if not is_half or self._other_half(training, "test_dataset") else None

    def other_aliases(self, version: ModelVersion) -> dict[str, int]:
        """The aliases of the model's other versions, each with its version's number."""
        return {
            alias: number
            for name, alias, number in sorted(self._aliases)
            if name == version.name and number != version.version
        }

    def _other_half(self, dataset: Dataset, field: str) -> Dataset | None:
        """The other half of a split dataset.

        Halves are stored together, so two that name each other belong together.
        """
        other = self._datasets.get(dataset.info.get(field, ""))
        return other if other and other.info.get(_OTHER_HALF[field]) == dataset.name else None

    def _origin(self, record: Dataset | ModelVersion) -> Dataset | None:
        """The dataset that `record` was made from."""
        if isinstance(record, ModelVersion):
            found = self._datasets.get(record.dataset_name)
            return found if found and record.was_trained_on(found) else None
        found = self._datasets.get(record.info.get("made_from", ""))
        return found if found and found.created_at <= record.created_at else None

    def _id_of(self, name: str) -> str | None:
        return self._datasets[name].id if name in self._datasets else None

    def _maker_of(self, name: str) -> str | None:
        return self._datasets[name].job_id if name in self._datasets else None


def _outputs(job: Job) -> list[str]:
    return [name for field, name in (job.result or {}).items() if field.rpartition("_")[2] == "dataset"]


def _dataset_names(record: Record) -> list[str]:
    if isinstance(record, Job):
        return [*record.dataset_ids, *_outputs(record)]
    if isinstance(record, ModelVersion):
        return [record.dataset_name, f"{record.dataset_name}-test"]
    return [record.info[field] for field in ("made_from", *_OTHER_HALF) if field in record.info]
