"""Memory for AI agents, living in PostgreSQL."""

from comind_pg.client.configuration import check_config
from comind_pg.client.database import AsyncComind, Comind
from comind_pg.client.doctor import doctor
from comind_pg.client.migrating import migrate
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
    MissingExtraError,
    ModelError,
    ModelRefusalError,
    ModelReplyError,
    ModelTimeoutError,
    ModelUnavailableError,
    NotFoundError,
    SchemaError,
    ThreadBusyError,
    TurnError,
    UnknownArgumentError,
)
from comind_pg.models.memory import Hit, Memory
from comind_pg.models.policy import Envelope, Policy
from comind_pg.models.routing import Model, Routing
from comind_pg.store.embedded import EmbeddedServer
from comind_pg.tools import Tool, ToolError, tool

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
    "Envelope",
    "Hit",
    "InvalidInputError",
    "Memory",
    "Mind",
    "MissingExtraError",
    "Model",
    "ModelError",
    "ModelRefusalError",
    "ModelReplyError",
    "ModelTimeoutError",
    "ModelUnavailableError",
    "NotFoundError",
    "Policy",
    "Routing",
    "SchemaError",
    "ThreadBusyError",
    "Tool",
    "ToolError",
    "TurnError",
    "UnknownArgumentError",
    "check_config",
    "doctor",
    "migrate",
    "tool",
]
