"""What the owner lets a model do."""

from typing import Annotated

from pydantic import Field, field_validator

from comind_pg.text import is_typo
from comind_pg.types.action import EFFECTS, ModelTier, ToolEffect
from comind_pg.types.base import Configuration

# One letter from an effect, but likely names of tools.
_OTHER_WORDS = ("ready", "reap", "writer")


class Policy(Configuration):
    """Each entry is the name of a tool, or an effect. With no `allow`, every tool that was passed is allowed.

    A veto beats everything. A destructive tool needs approval unless it is in `preapprove`.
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
    """The bounds of a turn for one tier of model. What is not given keeps the tier's default."""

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
