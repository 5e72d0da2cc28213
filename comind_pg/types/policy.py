"""What the owner lets a model do."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from comind_pg.text import is_typo
from comind_pg.types.action import EFFECTS, ModelTier, ToolEffect
from comind_pg.types.base import Configuration

# One letter from an effect, but likely names of tools.
_OTHER_WORDS = ("ready", "reap", "writer")
POLICY_LISTS = ("allow", "veto", "require_approval", "preapprove", "allow_untrusted", "allow_secrets")


class Policy(Configuration):
    """Limits on the tools of a turn. Each entry is the name of a tool, or an effect: read, write or destructive.

    Attributes:
        allow: Only these may run, so an empty list allows none. By default every tool that was passed is allowed.
        veto: These never run, whatever else allows them.
        require_approval: These wait for the owner's `approve`.
        preapprove: These destructive tools run without waiting for approval.
        untrusted: With "approve", a write waits if an address, a link, an account or another distinctive value in its
            arguments came only from a tool's result or an imported memory.
        allow_untrusted: These do not wait for that reason. An entry may also name one argument, as "send_email.cc".
        allow_secrets: These may be given a credential, such as a new password. An entry may also name one argument.
    """

    allow: list[str] | None = None
    veto: list[str] = []
    require_approval: list[str] = []
    preapprove: list[str] = []
    # Left out of a stored policy unless they are set, since a client of release 0.1 refuses what it does not know.
    untrusted: Literal["allow", "approve"] = Field(default="allow", exclude_if=lambda value: value == "allow")
    allow_untrusted: list[str] = Field(default=[], exclude_if=lambda entries: not entries)
    allow_secrets: list[str] = Field(default=[], exclude_if=lambda entries: not entries)

    @field_validator(*POLICY_LISTS)
    @classmethod
    def _spells_effects(cls, entries: list[str] | None) -> list[str] | None:
        for entry in entries or ():
            for effect in EFFECTS:
                if is_typo(entry, effect) and entry not in _OTHER_WORDS:
                    raise ValueError(f"{entry!r} is not an effect: write {effect!r}, or rename a tool of that name")
        return entries


class Envelope(Configuration):
    """The bounds of a turn for one tier of model. A field that is None keeps the tier's default.

    Attributes:
        tools: The names of the only tools that the tier may call. By default it may call all that are passed.
        effects: The effects that its calls may have. By default a compact model may read and write, and the others may
            also make destructive calls.
        steps: The most tool calls that it may ask for, from 0 to 1,000. The defaults for the compact, balanced and full
            tiers are 10, 25 and 50.
        tokens: The most tokens of the turn. The defaults are 400,000, 1,000,000 and 2,000,000.
        seconds: The most running time of the turn, up to 86,400. The defaults are 600, 1,200 and 1,800.
    """

    tools: list[str] | None = None
    effects: list[ToolEffect] | None = None
    steps: Annotated[int, Field(ge=0, le=1000)] | None = None
    tokens: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    seconds: Annotated[float, Field(gt=0, le=86_400)] | None = None


def default_envelope(tier: ModelTier) -> Envelope:
    return {
        "compact": Envelope(effects=["read", "write"], steps=10, tokens=400_000, seconds=600),
        "balanced": Envelope(effects=["read", "write", "destructive"], steps=25, tokens=1_000_000, seconds=1200),
        "full": Envelope(effects=["read", "write", "destructive"], steps=50, tokens=2_000_000, seconds=1800),
    }[tier]
