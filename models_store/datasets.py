"""Records of datasets."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError

from chanest.formats.axes import STORED_AXES
from chanest.geometry import Geometry
from models_store.database import Database, Page
from models_store.errors import ConflictError, NotFoundError
from models_store.files import Files, abandon, adopt
from models_store.names import is_name
from models_store.tables import Dataset, DatasetKind, Hold, new_id


def channel_fields(geometry: Geometry, shape: Sequence[int]) -> dict[str, Any]:
    """What the info of every channels dataset holds: its geometry, and the axes of the stored array."""
    return geometry.to_fields() | {"stored_axes": ",".join(STORED_AXES[len(shape)])}


class Datasets:
    def __init__(self, database: Database, files: Files) -> None:
        self._database = database
        self._files = files

    def add(
        self, name: str, kind: DatasetKind, npy: Path, info: dict[str, Any], description: str = ""
    ) -> Dataset:
        return self.add_together(kind, {name: (npy, info)}, description)[0]

    def add_together(
        self, kind: DatasetKind, parts: Mapping[str, tuple[Path, dict[str, Any]]], description: str = ""
    ) -> list[Dataset]:
        """Add all of `parts`, which gives each name's file and info, or none of them."""
        datasets = []
        for name, (npy, info) in parts.items():
            shape = info["shape"] if kind == "slots" else list(np.load(npy, mmap_mode="r").shape)
            file = self._files.put(npy, f"uploads/{new_id()}.npy")
            datasets.append(
                Dataset(name=name, kind=kind, description=description, file=file, shape=shape, info=info)
            )
        files = [dataset.file for dataset in datasets]
        try:
            with self._database.transaction() as session:
                adopt(session, files)
                session.add_all(datasets)
        except IntegrityError:
            self._files.discard(files)
            raise _name_in_use(next(filter(self._find, parts), datasets[0].name)) from None
        return datasets

    def require_unused(self, name: str) -> None:
        if self._find(name):
            raise _name_in_use(name)

    def get(self, name: str) -> Dataset:
        dataset = self._find(name)
        if dataset is None:
            raise NotFoundError(f"No dataset is named {name[:128]!r}. GET /v1/datasets lists them.")
        if dataset.file is None:
            raise ConflictError(f"Job {dataset.job_id} is still making the dataset {name!r}. Wait for it.")
        return dataset

    def by_id(self, dataset_id: str) -> Dataset:
        with self._database.transaction() as session:
            return session.get_one(Dataset, dataset_id)

    def page(self, kind: DatasetKind | None, limit: int, offset: int) -> Page[Dataset]:
        query = (
            select(Dataset).where(Dataset.file.is_not(None)).order_by(Dataset.created_at.desc(), Dataset.name)
        )
        return self._database.page(query.where(Dataset.kind == kind) if kind else query, limit, offset)

    def delete(self, name: str, sha256: str | None = None) -> None:
        dataset = self.get(name)
        if sha256 not in (None, dataset.file["sha256"]):
            raise ConflictError(f"Other data have taken the name {name!r}, so nothing was deleted.")
        try:
            with self._database.transaction() as session:
                deleted = delete(Dataset).where(Dataset.id == dataset.id)
                abandon(session, session.scalars(deleted.returning(Dataset.file)).all())
        except IntegrityError:
            with self._database.transaction() as session:
                job_id = session.scalar(select(Hold.job_id).where(Hold.dataset_id == dataset.id).limit(1))
            raise ConflictError(
                f"Job {job_id} still needs the dataset {name!r}. Wait for it, or cancel it."
            ) from None
        self._files.discard([dataset.file])

    def _find(self, name: str) -> Dataset | None:
        if not is_name(name):
            return None
        with self._database.transaction() as session:
            return session.scalar(select(Dataset).where(Dataset.name == name))


def _name_in_use(name: str) -> ConflictError:
    return ConflictError(
        f"The dataset name {name!r} is in use. Choose another, or delete that dataset first."
    )
