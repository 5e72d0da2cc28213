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
BUDGETS = ("steps", "tokens", "time")
MODEL_TIERS: tuple[ModelTier, ...] = ("compact", "balanced", "full")


class Origin(Result):
    """Where one distinctive value in a write's arguments came from.

    Attributes:
        argument: The name of the argument that holds it.
        value: An address, a link, an account, a code, or the call's target.
        source: "user" if the owner or the user gave it, and "approved" if a call with it was approved earlier in this
            context. Otherwise "tool" if a tool's result has it, "memory" if only an untrusted memory does, such as an
            imported one, and "unknown" if the model was shown it nowhere.
        source_id: The id of that call or memory.
        is_untrusted: Whether `Policy(untrusted="approve")` holds a write for it.
    """

    argument: str
    value: str
    source: Literal["user", "approved", "tool", "memory", "unknown"]
    source_id: str | None = None
    is_untrusted: bool = False


class ToolCall(Result):
    """The receipt of one call that a model asked for.

    Attributes:
        status: It has not run if it is "invalid", "denied", "awaiting" or "approved". It is "empty" if it ran and gave
            nothing, "unknown" if a write was cut off, and "replayed" if an earlier receipt answered for it.
        effect: The tool's effect. It is None if the turn had no tool of that name.
        result: What the tool returned, masked and cut to 20,000 characters.
        problem: Why the call did not succeed.
        had_secret: Whether a credential had to be masked.
        version: The version of the tool's definition.
        operation: The tool with its `Literal` and `Enum` arguments, such as "ship(speed=fast)".
        is_stable: Whether that operation had proved itself in earlier turns.
        attempts: How many times the tool was tried.
        origins: For a write, where each distinctive value in its arguments came from.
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
    origins: list[Origin] = []

    @property
    def succeeded(self) -> bool:
        """Whether the call succeeded, now or in the earlier receipt that was replayed for it."""
        return self.status in ("succeeded", "replayed")


class Verdict(Result):
    """One check of one answer.

    Attributes:
        code: The kind of finding. It holds no user's text.
        reason: The finding in words, which may quote a user.
        round: Which of the turn's answers it is about, from 1.
        model: The model that gave that answer.
    """

    check: CheckName
    passed: bool
    code: str = "ok"
    reason: str = ""
    round: int = 1
    model: str | None = None


class Escalation(Result):
    """A call that went to another model than the one before it, or than the first choice."""

    role: str
    from_model: str
    to_model: str
    reason: Literal["below_minimum", "failed_verification", "provider_failed"]


class Spending(Result):
    """A budget, or what has been used of one.

    Attributes:
        steps: Tool calls that a model asked for, whether or not they ran.
    """

    steps: int = 0
    tokens: int = 0
    seconds: float = 0


class Capability(Result):
    """How far an operation of a tool has proved itself.

    Attributes:
        operation: The tool with its `Literal` and `Enum` arguments, such as "ship(speed=fast)".
        successes: In how many completed turns in a row it has succeeded.
        is_stable: Whether that is at least three.
        resting_until: While this time lies ahead, the circuit breaker refuses calls.
    """

    operation: str
    tool: str
    version: int
    successes: int
    is_stable: bool
    tier: Literal["warm", "canonical"]
    resting_until: UtcTime | None = None


class ToolVersion(Result):
    """A tool's definition, as procedural memory keeps it."""

    name: str
    version: int
    effect: ToolEffect
    description: str
    parameters: dict[str, Any]
    recorded_at: UtcTime
