"""Records of model versions and their aliases."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Select, delete, func, select, tuple_, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from chanest.errors import ChanestError, InvalidInputError, Suggestion
from chanest.model_file import load_model
from models_store.database import Database, Page
from models_store.errors import ConflictError, NotFoundError
from models_store.files import Files, abandon, adopt
from models_store.names import is_name
from models_store.tables import Alias, Hold, Installation, ModelName, ModelVersion, new_id


class RefIndex:
    """What each reference means among some versions: `name` (the newest), `name@3` or `name@alias`."""

    def __init__(self, versions: Iterable[ModelVersion]) -> None:
        self.by_ref: dict[str, ModelVersion] = {}
        for version in sorted(versions, key=lambda version: version.version):
            aliases = (f"{version.name}@{alias.alias}" for alias in version.aliases)
            self.by_ref |= dict.fromkeys((version.name, version.ref, *aliases), version)

    def resolve(self, ref: str) -> ModelVersion:
        if ref in self.by_ref:
            return self.by_ref[ref]
        name, _, selector = ref.partition("@")
        if name not in self.by_ref:
            raise NotFoundError(f"No model is named {name[:128]!r}. GET /v1/models lists them.")
        raise NotFoundError(
            f"The model {name!r} has no version or alias {selector[:128]!r}. "
            f"GET /v1/models/{name}/versions lists them."
        )


class Models:
    def __init__(self, database: Database, files: Files, device: str) -> None:
        self._database = database
        self._files = files
        self._device = device

    def add(self, session: Session, version: ModelVersion, allow_new_shape: bool) -> None:
        """Give `version` its name's next number, in the transaction that adopts its file."""
        _count_change(session)
        if newest := session.scalar(_newest_first(version.name).limit(1)):  # it may be newer than the job
            require_successor(newest, version.kind, version.info, allow_new_shape)
        version.version = session.scalars(
            self._database.upsert(ModelName)
            .values(name=version.name, last_version=1)
            .on_conflict_do_update(index_elements=["name"], set_={"last_version": ModelName.last_version + 1})
            .returning(ModelName.last_version)
        ).one()
        session.add(version)

    def add_file(self, version: ModelVersion, file: Path, allow_new_shape: bool) -> ModelVersion:
        """Store a model that was fitted elsewhere, as its name's next version."""
        version.file = self._files.put(file, f"uploads/{new_id()}.npz")
        try:
            with self._database.transaction() as session:
                adopt(session, [version.file])
                self.add(session, version, allow_new_shape)
        except ConflictError:
            self._files.discard([version.file])
            raise
        return self.get(version.ref)

    def versions(self, name: str) -> Sequence[ModelVersion]:
        """Newest first; none for an unknown name."""
        if not is_name(name):
            return []
        with self._database.transaction() as session:
            return session.scalars(_newest_first(name)).all()

    def get(self, ref: str) -> ModelVersion:
        return RefIndex(self.versions(ref.partition("@")[0])).resolve(ref)

    def by_id(self, version_id: str) -> ModelVersion:
        with self._database.transaction() as session:
            return session.get_one(ModelVersion, version_id)

    def load(self, version: ModelVersion) -> Any:
        try:
            with self._files.local(version.file, f"the model {version.ref}") as path:
                return load_model(path, self._device)
        except (ChanestError, FileNotFoundError):
            self.get(version.ref)  # one that was deleted meanwhile is not found, and has lost no file
            raise

    def page(self, limit: int, offset: int) -> Page[ModelVersion]:
        """The newest version of each name."""
        newest = select(ModelVersion.name, func.max(ModelVersion.version)).group_by(ModelVersion.name)
        query = select(ModelVersion).where(tuple_(ModelVersion.name, ModelVersion.version).in_(newest))
        return self._database.page(
            query.order_by(ModelVersion.created_at.desc(), ModelVersion.name), limit, offset
        )

    def change_count(self) -> int:
        with self._database.transaction() as session:
            return session.scalars(select(Installation.model_changes)).one()

    def index(self) -> RefIndex:
        with self._database.transaction() as session:
            return RefIndex(session.scalars(select(ModelVersion)))

    def set_alias(self, name: str, alias: str, version: int) -> tuple[ModelVersion, int | None]:
        """Point `alias` at a version.

        Returns that version, and the number of the one that the alias meant before.
        """
        target = self.get(f"{name}@{version}")
        try:
            with self._database.transaction() as session:
                _count_change(session)
                before = (
                    select(ModelVersion.version).join(Alias).where(Alias.name == name, Alias.alias == alias)
                )
                former = session.scalar(before)
                session.execute(
                    self._database.upsert(Alias)
                    .values(name=target.name, alias=alias, version_id=target.id)
                    .on_conflict_do_update(index_elements=["name", "alias"], set_={"version_id": target.id})
                )
        except IntegrityError:
            raise NotFoundError(f"{target.ref} has just been deleted.") from None
        return self.get(target.ref), former

    def delete_alias(self, name: str, alias: str, version: int | None = None) -> ModelVersion:
        """Returns the version that it meant, which must be `version` if that is given."""
        target = self.get(f"{name}@{alias}")
        with self._database.transaction() as session:
            _count_change(session)
            own = (Alias.name == name, Alias.alias == alias)
            now = session.scalar(select(ModelVersion.version).join(Alias).where(*own))
            if version is not None and now not in (version, None):
                raise ConflictError(f"The alias {name}@{alias} has moved to version {now}, so it was kept.")
            session.execute(delete(Alias).where(*own))
        return target

    def delete(self, ref: str, force: bool = False, all_versions: bool = False) -> Sequence[ModelVersion]:
        """Delete one version.

        A bare name with several needs `all_versions`, and a version with an alias needs `force`.
        """
        target = self.get(ref)
        versions = self.versions(ref) if ref == target.name else [target]
        if all_versions and ref != target.name:
            raise InvalidInputError(
                f"{ref} is one version. To delete all, give the name alone.", fields=["all_versions"]
            )
        if len(versions) > 1 and not all_versions:
            raise ConflictError(
                f"The model {ref!r} has {len(versions):,} versions, so nothing was deleted. Name one, "
                f"such as {target.ref}.",
                suggestions=[Suggestion("all_versions", "true", "to delete them all")],
            )
        ids = [version.id for version in versions]
        try:
            with self._database.transaction() as session:
                _count_change(session)
                aliases = delete(Alias).where(Alias.version_id.in_(ids)).returning(Alias.alias)
                if (served := session.scalars(aliases).all()) and not force:
                    raise ConflictError(
                        f"The alias {target.name}@{min(served)} would stop answering. Move or delete it "
                        "first.",
                        suggestions=[Suggestion("force", "true", "to delete it too")],
                    )
                deleted = delete(ModelVersion).where(ModelVersion.id.in_(ids))
                abandon(session, session.scalars(deleted.returning(ModelVersion.file)).all())
        except IntegrityError:
            with self._database.transaction() as session:
                job_id = session.scalar(select(Hold.job_id).where(Hold.version_id.in_(ids)).limit(1))
            raise ConflictError(
                f"Job {job_id} still needs the model {ref!r}. Wait for it, or cancel it."
            ) from None
        self._files.discard(version.file for version in versions)
        return versions


def require_successor(
    newest: ModelVersion, kind: str, info: Mapping[str, Any], allow_new_shape: bool
) -> None:
    """Refuse a next version, of this `kind` and `info`, that the callers of `newest` could not call."""
    if (newest.kind == "gbdt") != (kind == "gbdt"):
        raise ConflictError(
            f"The model {newest.name!r} is a {newest.kind}. Choose another name for a {kind}."
        )
    old, new = _shape(newest.kind, newest.info), _shape(kind, info)
    if old and new and old != new and not allow_new_shape:
        raise ConflictError(
            f"{newest.ref} takes {old}, so a version for {new} would break its callers. Choose another name.",
            suggestions=[Suggestion("allow_new_shape", "true", "to keep this one")],
        )


def _shape(kind: str, info: Mapping[str, Any]) -> str:
    """The lengths that callers must keep to, in words. Empty if there are none, or none are known yet."""
    if "first_delay_s" in info:  # trees that take paths, and rebuild them on whatever taps the route needed
        return ""
    axes = ("antennas", "symbols", "subcarriers", "taps")
    lengths = " x ".join(f"{info[axis]:,} {axis}" for axis in axes if info.get(axis))
    return f"{lengths} on any band" if kind == "wideband-gmm" and not info.get("subcarriers") else lengths


def _newest_first(name: str) -> Select[ModelVersion]:
    return select(ModelVersion).where(ModelVersion.name == name).order_by(ModelVersion.version.desc())


def _count_change(session: Session) -> None:
    """Comes first in a transaction, so that changes to models wait for each other and cannot deadlock."""
    session.execute(update(Installation).values(model_changes=Installation.model_changes + 1))
