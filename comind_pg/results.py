"""What the calls return, by name, for your annotations. All are immutable."""

from comind_pg.store.embedded import ServerStatus
from comind_pg.types.action import Capability, Escalation, Origin, Spending, ToolCall, ToolVersion, Verdict
from comind_pg.types.analytics import Analyst, DayStats, Rejection, Stats, TenantSize
from comind_pg.types.audit import AuditEntry, AuditReport, Checkpoint
from comind_pg.types.branch import Branch, Conflict
from comind_pg.types.brief import Brief
from comind_pg.types.checkup import Checkup, Finding
from comind_pg.types.jobs import JobState, Remediation, Status, WorkReport
from comind_pg.types.keys import ApiKey, NewApiKey
from comind_pg.types.lens import Goal, Identity, Lens, LensGoal
from comind_pg.types.lifecycle import ErasureReason, Receipt, RetentionPolicy, Upkeep, Usage
from comind_pg.types.llm import Attempt, Message
from comind_pg.types.memory import (
    AddedMessages,
    Edge,
    Entity,
    GoalLink,
    Hit,
    Memory,
    Page,
    Problem,
    Provenance,
    Remembered,
)
from comind_pg.types.routing import ConfigReport, ModelSummary, RouteSummary
from comind_pg.types.trace import (
    Anchor,
    Artifact,
    Candidate,
    Evidence,
    ModelCall,
    Note,
    Packet,
    Reinforcement,
    Section,
    Task,
    Terms,
    Trace,
    TurnEvent,
    TurnResult,
)
from comind_pg.types.transfer import ContextExport, Export, Progress
from comind_pg.types.tuning import Choices, ModelProfile, Probe, Rate, Rates, Recommendation

__all__ = [
    "AddedMessages",
    "Analyst",
    "Anchor",
    "ApiKey",
    "Artifact",
    "Attempt",
    "AuditEntry",
    "AuditReport",
    "Branch",
    "Brief",
    "Candidate",
    "Capability",
    "Checkpoint",
    "Checkup",
    "Choices",
    "ConfigReport",
    "Conflict",
    "ContextExport",
    "DayStats",
    "Edge",
    "Entity",
    "ErasureReason",
    "Escalation",
    "Evidence",
    "Export",
    "Finding",
    "Goal",
    "GoalLink",
    "Hit",
    "Identity",
    "JobState",
    "Lens",
    "LensGoal",
    "Memory",
    "Message",
    "ModelCall",
    "ModelProfile",
    "ModelSummary",
    "NewApiKey",
    "Note",
    "Origin",
    "Packet",
    "Page",
    "Probe",
    "Problem",
    "Progress",
    "Provenance",
    "Rate",
    "Rates",
    "Receipt",
    "Recommendation",
    "Reinforcement",
    "Rejection",
    "Remediation",
    "Remembered",
    "RetentionPolicy",
    "RouteSummary",
    "Section",
    "ServerStatus",
    "Spending",
    "Stats",
    "Status",
    "Task",
    "TenantSize",
    "Terms",
    "ToolCall",
    "ToolVersion",
    "Trace",
    "TurnEvent",
    "TurnResult",
    "Upkeep",
    "Usage",
    "Verdict",
    "WorkReport",
]
