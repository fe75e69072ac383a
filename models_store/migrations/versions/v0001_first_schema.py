"""Datasets, models and jobs."""

import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(column_type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, column_type, nullable=False) for name in names]


def _optional(column_type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, column_type) for name in names]


def upgrade() -> None:
    installation = op.create_table(
        "installation",
        *_required(sa.Text, "id"),
        *_required(sa.Integer, "model_changes"),
        sa.PrimaryKeyConstraint("id", name="pk_installation"),
    )
    op.bulk_insert(installation, [{"id": uuid.uuid4().hex, "model_changes": 0}])
    op.create_table(
        "datasets",
        *_required(sa.Text, "id", "name", "kind", "description"),
        *_required(sa.JSON, "shape", "info"),
        *_required(sa.Double, "created_at"),
        *_optional(sa.JSON, "file"),
        *_optional(sa.Text, "job_id"),
        sa.PrimaryKeyConstraint("id", name="pk_datasets"),
        sa.UniqueConstraint("name", name="uq_datasets_name"),
    )
    op.create_table(
        "model_names",
        *_required(sa.Text, "name"),
        *_required(sa.Integer, "last_version"),
        sa.PrimaryKeyConstraint("name", name="pk_model_names"),
    )
    op.create_table(
        "model_versions",
        *_required(sa.Text, "id", "name", "kind", "description", "dataset_name", "dataset_sha256", "job_id"),
        *_required(sa.Integer, "version"),
        *_required(sa.JSON, "file", "info", "report"),
        *_required(sa.Double, "created_at"),
        sa.PrimaryKeyConstraint("id", name="pk_model_versions"),
        sa.UniqueConstraint("name", "version", name="uq_model_versions_name"),
    )
    op.create_table(
        "aliases",
        *_required(sa.Text, "name", "alias", "version_id"),
        sa.PrimaryKeyConstraint("name", "alias", name="pk_aliases"),
        sa.ForeignKeyConstraint(["version_id"], ["model_versions.id"], name="fk_aliases_version_id"),
        sa.Index("ix_aliases_version_id", "version_id"),
    )
    op.create_table(
        "jobs",
        *_required(sa.Text, "id", "kind", "state"),
        *_required(sa.JSON, "spec", "dataset_ids", "model_ids", "artifacts"),
        *_required(sa.Integer, "position", "attempt", "lost_attempts"),
        *_required(sa.Double, "progress", "created_at"),
        *_optional(sa.Text, "idempotency_key", "parent_id", "error", "worker"),
        *_optional(sa.JSON, "result", "checkpoint"),
        *_optional(sa.Double, "lease_ends_at", "published_at", "started_at", "finished_at"),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sa.UniqueConstraint("idempotency_key", name="uq_jobs_idempotency_key"),
        *(sa.Index(f"ix_jobs_{column}", column) for column in ("parent_id", "state", "created_at")),
    )
    op.create_table(
        "holds",
        *_required(sa.Text, "id", "job_id"),
        *_optional(sa.Text, "dataset_id", "version_id"),
        sa.PrimaryKeyConstraint("id", name="pk_holds"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_holds_dataset_id"),
        sa.ForeignKeyConstraint(["version_id"], ["model_versions.id"], name="fk_holds_version_id"),
        *(sa.Index(f"ix_holds_{column}", column) for column in ("job_id", "dataset_id", "version_id")),
    )
