"""The changes since 0001."""

revision = "0002"
down_revision = "0001"
