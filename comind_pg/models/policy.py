"""What the owner lets a model do."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from comind_pg.errors import ConfigurationError
from comind_pg.models.action import EFFECTS, Effect, ModelTier
from comind_pg.models.typos import is_typo
from comind_pg.models.values import describe

# One letter from an effect, but likely names of tools.
_OTHER_WORDS = ("ready", "reap", "writer")


class Configuration(BaseModel):
    """A part of the settings. It refuses a key that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise ConfigurationError(f"{type(self).__name__}: {describe(error)}") from None

    # Pydantic then validates a nested part without calling this, and its error keeps the whole path.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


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
    effects: list[Effect] | None = None
    steps: Annotated[int, Field(ge=0, le=1000)] | None = None
    tokens: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    seconds: Annotated[float, Field(gt=0, le=86_400)] | None = None


def default_envelope(tier: ModelTier) -> Envelope:
    return {
        "compact": Envelope(effects=["read", "write"], steps=3, tokens=100_000, seconds=300),
        "balanced": Envelope(effects=["read", "write", "destructive"], steps=5, tokens=200_000, seconds=600),
        "full": Envelope(effects=["read", "write", "destructive"], steps=8, tokens=400_000, seconds=900),
    }[tier]
