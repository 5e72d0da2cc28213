"""Memory for AI agents, living in PostgreSQL."""

from comind_pg.client.comind import AsyncComind, Comind
from comind_pg.client.configuration import check_config
from comind_pg.client.doctor import doctor
from comind_pg.client.mind import AsyncMind, Mind
from comind_pg.errors import (
    ComindError,
    ConfigurationError,
    DatabaseError,
    DatabaseUnavailableError,
    EmbedderMismatchError,
    EmbedderUnavailableError,
    EmbeddingError,
    ExtractionError,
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
    ToolServerError,
    TurnError,
    UnknownArgumentError,
)
from comind_pg.store.embedded import EmbeddedServer
from comind_pg.store.migrations.running import migrate
from comind_pg.tools import Tool, ToolError, tool
from comind_pg.types.llm import Attachment, ModelSettings
from comind_pg.types.memory import Hit, Memory
from comind_pg.types.policy import Envelope, Policy
from comind_pg.types.routing import Model, Routing

__all__ = [
    "AsyncComind",
    "AsyncMind",
    "Attachment",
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
    "ExtractionError",
    "Hit",
    "InvalidInputError",
    "Memory",
    "Mind",
    "MissingExtraError",
    "Model",
    "ModelError",
    "ModelRefusalError",
    "ModelReplyError",
    "ModelSettings",
    "ModelTimeoutError",
    "ModelUnavailableError",
    "NotFoundError",
    "Policy",
    "Routing",
    "SchemaError",
    "ThreadBusyError",
    "Tool",
    "ToolError",
    "ToolServerError",
    "TurnError",
    "UnknownArgumentError",
    "check_config",
    "doctor",
    "migrate",
    "tool",
]
