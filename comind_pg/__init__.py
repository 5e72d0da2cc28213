"""Memory for AI agents, living in PostgreSQL."""

from comind_pg.client.configuration import check_config
from comind_pg.client.database import AsyncComind, Comind
from comind_pg.client.doctor import diagnose
from comind_pg.client.migrating import distribute, migrate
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
    ModelError,
    ModelRefusalError,
    ModelReplyError,
    ModelTimeoutError,
    ModelUnavailableError,
    NotFoundError,
    SchemaError,
    ThreadBusyError,
    TurnError,
)
from comind_pg.models.action import Capability, Escalation, Spending, ToolCall, ToolVersion, Verdict
from comind_pg.models.analytics import Analyst, Stats
from comind_pg.models.audit import AuditEntry, AuditReport, Checkpoint
from comind_pg.models.autonomy import JobState, Remediation, Status, WorkReport
from comind_pg.models.branch import Branch, Conflict
from comind_pg.models.checkup import Checkup, Finding
from comind_pg.models.llm import Attempt, Filled, LLMProvider, Message
from comind_pg.models.memory import GoalLink, Hit, Memory, Page, Problem, Remembered
from comind_pg.models.mind import Edge, Goal, Identity, Provenance, Receipt, Upkeep, Usage
from comind_pg.models.policy import Envelope, Policy
from comind_pg.models.routing import ConfigReport, Model, Routing
from comind_pg.models.trace import (
    Anchor,
    Artifact,
    Candidate,
    Evidence,
    Lens,
    LensGoal,
    ModelCall,
    Note,
    Packet,
    Reinforcement,
    Section,
    Task,
    Terms,
    Trace,
    TurnResult,
)
from comind_pg.models.transfer import Export
from comind_pg.models.tuning import Choices, ModelProfile, Probe, Rate, Rates, Recommendation
from comind_pg.providers import EmbeddingProvider, Reranker
from comind_pg.runtime.gate import Decision, Permissions
from comind_pg.runtime.healing import Trouble
from comind_pg.runtime.roles import Roles
from comind_pg.runtime.store import Begun, MemoryStore, Record, Request, Standing
from comind_pg.runtime.turn import run_turn
from comind_pg.store.embedded import EmbeddedServer, ServerStatus
from comind_pg.tools import Tool, ToolError, tool

__all__ = [
    "Analyst",
    "Anchor",
    "Artifact",
    "AsyncComind",
    "AsyncMind",
    "Attempt",
    "AuditEntry",
    "AuditReport",
    "Begun",
    "Branch",
    "Candidate",
    "Capability",
    "Checkpoint",
    "Checkup",
    "Choices",
    "Comind",
    "ComindError",
    "ConfigReport",
    "ConfigurationError",
    "Conflict",
    "DatabaseError",
    "DatabaseUnavailableError",
    "Decision",
    "Edge",
    "EmbeddedServer",
    "EmbedderMismatchError",
    "EmbedderUnavailableError",
    "EmbeddingError",
    "EmbeddingProvider",
    "Envelope",
    "Escalation",
    "Evidence",
    "Export",
    "Filled",
    "Finding",
    "Goal",
    "GoalLink",
    "Hit",
    "Identity",
    "InvalidInputError",
    "JobState",
    "LLMProvider",
    "Lens",
    "LensGoal",
    "Memory",
    "MemoryStore",
    "Message",
    "Mind",
    "Model",
    "ModelCall",
    "ModelError",
    "ModelProfile",
    "ModelRefusalError",
    "ModelReplyError",
    "ModelTimeoutError",
    "ModelUnavailableError",
    "NotFoundError",
    "Note",
    "Packet",
    "Page",
    "Permissions",
    "Policy",
    "Probe",
    "Problem",
    "Provenance",
    "Rate",
    "Rates",
    "Receipt",
    "Recommendation",
    "Record",
    "Reinforcement",
    "Remediation",
    "Remembered",
    "Request",
    "Reranker",
    "Roles",
    "Routing",
    "SchemaError",
    "Section",
    "ServerStatus",
    "Spending",
    "Standing",
    "Stats",
    "Status",
    "Task",
    "Terms",
    "ThreadBusyError",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolVersion",
    "Trace",
    "Trouble",
    "TurnError",
    "TurnResult",
    "Upkeep",
    "Usage",
    "Verdict",
    "WorkReport",
    "check_config",
    "diagnose",
    "distribute",
    "migrate",
    "run_turn",
    "tool",
]
