"""A real PostgreSQL with pgvector, installed and run for the user."""

from comind_pg.store.embedded.server import EmbeddedServer, ServerStatus

__all__ = ["EmbeddedServer", "ServerStatus"]
