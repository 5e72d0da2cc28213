"""What a turn did with tools, and how that was judged."""

from typing import Any, Literal

from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime

ToolEffect = Literal["read", "write", "destructive"]
ModelTier = Literal["compact", "balanced", "full"]
TurnStatus = Literal["completed", "partial", "blocked", "failed"]
CheckName = Literal["tools", "output", "goal", "safety", "coherence", "proof"]
CallStatus = Literal[
    "invalid", "denied", "awaiting", "approved", "running", "succeeded", "empty", "failed", "unknown", "replayed"
]

EFFECTS: tuple[ToolEffect, ...] = ("read", "write", "destructive")
MODEL_TIERS: tuple[ModelTier, ...] = ("compact", "balanced", "full")


class ToolCall(Result):
    """The receipt of one call that a model asked for. `effect` is None if the turn had no tool of that name.

    It never ran if it is invalid, denied, awaiting or approved. It is empty if it ran and gave nothing, unknown if a
    write was cut off, and replayed if an earlier receipt answered for it. `problem` says why it did not succeed.
    """

    id: str
    tool: str
    status: CallStatus
    arguments: dict[str, Any] = {}
    effect: ToolEffect | None = None
    result: str | None = None
    problem: str | None = None
    had_secret: bool = False
    version: int | None = None
    operation: str | None = None
    is_stable: bool = False
    attempts: int = 0
    milliseconds: float = 0
    turn_id: str | None = None
    branch_id: str | None = None
    at: UtcTime | None = None

    @property
    def succeeded(self) -> bool:
        return self.status in ("succeeded", "replayed")


class Verdict(Result):
    """One check of one answer. `code` names the kind of finding and holds no user's text, while `reason` may."""

    check: CheckName
    passed: bool
    code: str = "ok"
    reason: str = ""
    # Which of the turn's answers it is about, from 1, and whose that was.
    round: int = 1
    model: str | None = None


class Escalation(Result):
    """A call that went to another model than the one before it, or than the first choice."""

    role: str
    from_model: str
    to_model: str
    reason: Literal["below_minimum", "failed_verification", "provider_failed"]


class Spending(Result):
    """A budget, or what has been used of one. A step is a tool call that a model asked for."""

    steps: int = 0
    tokens: int = 0
    seconds: float = 0


class Capability(Result):
    """How far an operation of a tool has proved itself. `successes` are verified, in a row, and of distinct turns."""

    operation: str
    tool: str
    version: int
    successes: int
    is_stable: bool
    tier: Literal["warm", "canonical"]
    # While this lies ahead, the circuit breaker refuses calls.
    resting_until: UtcTime | None = None


class ToolVersion(Result):
    """A tool's definition, as procedural memory keeps it."""

    name: str
    version: int
    effect: ToolEffect
    description: str
    parameters: dict[str, Any]
    recorded_at: UtcTime
