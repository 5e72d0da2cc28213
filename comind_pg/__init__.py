"""Memory for AI agents, living in PostgreSQL."""

from comind_pg.client.database import AsyncComind, Comind, migrate
from comind_pg.client.minds import AsyncMind, Mind
from comind_pg.errors import (
    ComindError,
    ConfigurationError,
    DatabaseError,
    DatabaseUnavailableError,
    EmbedderMismatchError,
    EmbedderUnavailableError,
    EmbeddingError,
    InvalidInputError,
    NotFoundError,
    SchemaError,
)
from comind_pg.models.memory import Hit, Memory, Page, Problem, Remembered, Status
from comind_pg.providers import EmbeddingProvider
from comind_pg.store.embedded import EmbeddedServer, ServerStatus

__all__ = [
    "AsyncComind",
    "AsyncMind",
    "Comind",
    "ComindError",
    "ConfigurationError",
    "DatabaseError",
    "DatabaseUnavailableError",
    "EmbeddedServer",
    "EmbedderMismatchError",
    "EmbedderUnavailableError",
    "EmbeddingError",
    "EmbeddingProvider",
    "Hit",
    "InvalidInputError",
    "Memory",
    "Mind",
    "NotFoundError",
    "Page",
    "Problem",
    "Remembered",
    "SchemaError",
    "ServerStatus",
    "Status",
    "migrate",
]
