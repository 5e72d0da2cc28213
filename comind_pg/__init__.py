"""Memory for AI agents, living in PostgreSQL."""

from comind_pg.store.embedded import EmbeddedServer, ServerStatus

__all__ = ["EmbeddedServer", "ServerStatus"]
