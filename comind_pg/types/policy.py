"""What the owner lets a model do."""

from typing import Annotated

from pydantic import Field, field_validator

from comind_pg.text import is_typo
from comind_pg.types.action import EFFECTS, ModelTier, ToolEffect
from comind_pg.types.base import Configuration

# One letter from an effect, but likely names of tools.
_OTHER_WORDS = ("ready", "reap", "writer")


class Policy(Configuration):
    """Limits on the tools of a turn. Each entry is the name of a tool, or an effect: read, write or destructive.

    Attributes:
        allow: Only these may run, so an empty list allows none. By default every tool that was passed is allowed.
        veto: These never run, whatever else allows them.
        require_approval: These wait for the owner's `approve`.
        preapprove: These destructive tools run without waiting for approval.
    """

    allow: list[str] | None = None
    veto: list[str] = []
    require_approval: list[str] = []
    preapprove: list[str] = []

    @field_validator("*")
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
            tiers are 3, 5 and 8.
        tokens: The most tokens of the turn. The defaults are 100,000, 200,000 and 400,000.
        seconds: The most running time of the turn, up to 86,400. The defaults are 300, 600 and 900.
    """

    tools: list[str] | None = None
    effects: list[ToolEffect] | None = None
    steps: Annotated[int, Field(ge=0, le=1000)] | None = None
    tokens: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    seconds: Annotated[float, Field(gt=0, le=86_400)] | None = None


def default_envelope(tier: ModelTier) -> Envelope:
    return {
        "compact": Envelope(effects=["read", "write"], steps=3, tokens=100_000, seconds=300),
        "balanced": Envelope(effects=["read", "write", "destructive"], steps=5, tokens=200_000, seconds=600),
        "full": Envelope(effects=["read", "write", "destructive"], steps=8, tokens=400_000, seconds=900),
    }[tier]
