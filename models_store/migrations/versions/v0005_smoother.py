"""Lists the method `smoother` for the wideband models that are stored. No table changes."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_VERSIONS = sa.table("model_versions", sa.column("id"), sa.column("kind"), sa.column("info", sa.JSON))
_JOBS = sa.table("jobs", sa.column("checkpoint", sa.JSON))


def upgrade() -> None:
    connection = op.get_bind()
    for version in connection.execute(sa.select(_VERSIONS).where(_VERSIONS.c.kind == "wideband-gmm")).all():
        info = version.info | {"methods": list(dict.fromkeys([*version.info["methods"], "smoother"]))}
        connection.execute(sa.update(_VERSIONS).where(_VERSIONS.c.id == version.id).values(info=info))
    # An interrupted fit starts again, since its checkpoint holds the state of another version's estimator.
    connection.execute(sa.update(_JOBS).values(checkpoint=sa.null()))


def downgrade() -> None:
    """Only an empty database is downgraded, and this revision changed no table."""
