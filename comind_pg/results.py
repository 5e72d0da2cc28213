"""What the calls return, by name, for your annotations. All are immutable."""

from comind_pg.models.action import Capability, Escalation, Spending, ToolCall, ToolVersion, Verdict
from comind_pg.models.analytics import Analyst, DayStats, Stats
from comind_pg.models.audit import AuditEntry, AuditReport, Checkpoint
from comind_pg.models.autonomy import JobState, Remediation, Status, WorkReport
from comind_pg.models.branch import Branch, Conflict
from comind_pg.models.checkup import Checkup, Finding
from comind_pg.models.llm import Attempt, Message
from comind_pg.models.memory import GoalLink, Hit, Memory, Page, Problem, Remembered
from comind_pg.models.mind import Edge, Goal, Identity, Provenance, Receipt, Upkeep, Usage
from comind_pg.models.progress import Progress
from comind_pg.models.routing import ConfigReport, ModelSummary, RouteSummary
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
from comind_pg.store.embedded import ServerStatus

__all__ = [
    "Analyst",
    "Anchor",
    "Artifact",
    "Attempt",
    "AuditEntry",
    "AuditReport",
    "Branch",
    "Candidate",
    "Capability",
    "Checkpoint",
    "Checkup",
    "Choices",
    "ConfigReport",
    "Conflict",
    "DayStats",
    "Edge",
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
    "Note",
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
    "Remediation",
    "Remembered",
    "RouteSummary",
    "Section",
    "ServerStatus",
    "Spending",
    "Stats",
    "Status",
    "Task",
    "Terms",
    "ToolCall",
    "ToolVersion",
    "Trace",
    "TurnResult",
    "Upkeep",
    "Usage",
    "Verdict",
    "WorkReport",
]
