"""The policy gate: what the owner did not pass or allow is denied."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from comind_pg.errors import InvalidInputError
from comind_pg.runtime.prompt.quoting import quoted
from comind_pg.runtime.toolcalls.credentials import holds_mask
from comind_pg.text import is_typo
from comind_pg.types.action import EFFECTS, ModelTier, Origin, ToolCall, ToolEffect
from comind_pg.types.policy import POLICY_LISTS, Envelope, Policy

log = logging.getLogger("comind_pg")

_MOST_QUOTED_CHARACTERS = 200
_CAME_FROM = {
    "tool": "came from a tool's result, and not from the user",
    "memory": "came from a memory that is not the user's own word",
    "unknown": "did not come from the user",
}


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
        entries = [entry.partition(".")[0] for entry in getattr(policy, field) or ()]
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
        for problem in _misspellings(policy, POLICY_LISTS, tools):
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


def _names(entries: Collection[str], tool: str, effect: ToolEffect | None, argument: str) -> bool:
    return any(entry in entries for entry in (tool, effect, f"{tool}.{argument}"))


def may_hold_secret(policies: Sequence[Policy], tool: str, effect: ToolEffect | None, argument: str) -> bool:
    return any(_names(policy.allow_secrets, tool, effect, argument) for policy in policies)


def _untrusted(call: ToolCall, policies: Sequence[Policy]) -> Origin | None:
    if not any(policy.untrusted == "approve" for policy in policies):
        return None
    for origin in call.origins:
        is_allowed = any(_names(policy.allow_untrusted, call.tool, call.effect, origin.argument) for policy in policies)
        if origin.is_untrusted and not is_allowed:
            return origin
    return None


def decide(call: ToolCall, permissions: Permissions) -> Decision:
    """The strictest policy wins."""
    # The gate sees masked arguments, but the tool would get the credential itself.
    for name, value in call.arguments.items() if call.effect != "read" else ():
        if holds_mask({name: value}) and not may_hold_secret(permissions.policies, call.tool, call.effect, name):
            return Decision("deny", "its arguments hold a credential, and the policy's allow_secrets does not name it")
    decision = decide_by_name(call.tool, call.effect, permissions)
    if decision.action != "deny" and (origin := _untrusted(call, permissions.policies)):
        value = quoted(origin.value[:_MOST_QUOTED_CHARACTERS])
        return Decision("require_approval", f"{value} in {origin.argument} {_CAME_FROM[origin.source]}")
    return decision
