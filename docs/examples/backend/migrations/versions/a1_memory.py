"""Memory for the shop's agents."""

from alembic import op

from comind_pg import migrations

revision = "a1"
down_revision = None


def upgrade() -> None:
    migrations.upgrade(op, "0002")


def downgrade() -> None:
    migrations.downgrade(op, "base")
