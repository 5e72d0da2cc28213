"""The policy gate: what the owner did not pass or allow is denied."""

import json
import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from comind_pg.errors import InvalidInputError
from comind_pg.runtime.secrets import MASK
from comind_pg.text import is_typo
from comind_pg.types.action import EFFECTS, ModelTier, ToolCall, ToolEffect
from comind_pg.types.policy import Envelope, Policy

log = logging.getLogger("comind_pg")


@dataclass(frozen=True)
class Permissions:
    """What the gate is told about the turn that a call belongs to.

    Attributes:
        policies: All the policies that bind the turn.
        tier: The tier of the model that asks.
        envelope: The bounds of that tier.
    """

    policies: Sequence[Policy]
    tier: ModelTier
    envelope: Envelope


@dataclass(frozen=True)
class Decision:
    """What the gate says of one tool call.

    Attributes:
        action: Whether the call runs, is refused, or waits for the owner.
        reason: Why it does not simply run. This becomes the `problem` of the call's receipt.
    """

    action: Literal["allow", "deny", "require_approval"]
    reason: str | None = None


def _misspellings(policy: Policy, fields: Sequence[str], tools: Collection[str]) -> Iterator[str]:
    for field in fields:
        entries = getattr(policy, field) or ()
        for entry in (entry for entry in entries if entry not in tools and entry not in EFFECTS):
            for tool in (tool for tool in tools if tool not in entries and is_typo(entry, tool)):
                yield f"policy.{field} names {entry!r}, which is no tool of this turn: is it meant to be {tool!r}?"


def refuse_misspellings(policy: Policy, tools: Collection[str]) -> None:
    """For a turn's own policy, in the fields where a slip would let a call through."""
    for problem in _misspellings(policy, ("veto", "require_approval"), tools):
        raise InvalidInputError(problem)


def warn_of_misspellings(policies: Sequence[Policy], tools: Collection[str]) -> None:
    """A shared policy may rightly name a similar tool that this turn lacks."""
    for policy in policies:
        for problem in _misspellings(policy, list(Policy.model_fields), tools):
            log.warning("The %s", problem)


def decide_by_name(tool: str, effect: ToolEffect | None, permissions: Permissions) -> Decision:
    def is_in(entries: Collection[str]) -> bool:
        return tool in entries or effect in entries

    policies, envelope = permissions.policies, permissions.envelope
    if any(is_in(policy.veto) for policy in policies):
        return Decision("deny", "the owner has vetoed it")
    if any(policy.allow is not None and not is_in(policy.allow) for policy in policies):
        return Decision("deny", "the owner has not allowed it")
    if not is_in(envelope.effects or ()) or (envelope.tools is not None and tool not in envelope.tools):
        return Decision("deny", f"a model of the {permissions.tier} tier may not use it")
    if any(is_in(policy.require_approval) for policy in policies):
        return Decision("require_approval", "the owner requires approval for it")
    if effect == "destructive" and not any(is_in(policy.preapprove) for policy in policies):
        return Decision("require_approval", "it is destructive")
    return Decision("allow")


def decide(call: ToolCall, permissions: Permissions) -> Decision:
    """The strictest policy wins."""
    # The gate sees masked arguments, but the tool would get the credential itself.
    if call.effect != "read" and MASK in json.dumps(call.arguments):
        return Decision("deny", "its arguments hold a credential")
    return decide_by_name(call.tool, call.effect, permissions)
