"""The initial schema."""

revision = "0001"
down_revision = None
