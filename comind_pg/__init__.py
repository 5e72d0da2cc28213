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
from comind_pg.models.audit import AuditEntry, AuditReport, Checkpoint
from comind_pg.models.memory import GoalLink, Hit, Memory, Page, Problem, Remembered, Status
from comind_pg.models.mind import Edge, Goal, Identity, Provenance, Receipt, Upkeep, Usage
from comind_pg.providers import EmbeddingProvider
from comind_pg.store.embedded import EmbeddedServer, ServerStatus

__all__ = [
    "AsyncComind",
    "AsyncMind",
    "AuditEntry",
    "AuditReport",
    "Checkpoint",
    "Comind",
    "ComindError",
    "ConfigurationError",
    "DatabaseError",
    "DatabaseUnavailableError",
    "Edge",
    "EmbeddedServer",
    "EmbedderMismatchError",
    "EmbedderUnavailableError",
    "EmbeddingError",
    "EmbeddingProvider",
    "Goal",
    "GoalLink",
    "Hit",
    "Identity",
    "InvalidInputError",
    "Memory",
    "Mind",
    "NotFoundError",
    "Page",
    "Problem",
    "Provenance",
    "Receipt",
    "Remembered",
    "SchemaError",
    "ServerStatus",
    "Status",
    "Upkeep",
    "Usage",
    "migrate",
]
