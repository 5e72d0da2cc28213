"""The policy gate: what the owner did not pass or allow is denied."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from comind_pg.models.action import Effect, ModelTier, ToolCall
from comind_pg.models.policy import Envelope, Policy
from comind_pg.runtime.secrets import MASK


@dataclass(frozen=True)
class Permissions:
    """All the policies that bind a turn, and the envelope of the model that asks."""

    policies: Sequence[Policy]
    tier: ModelTier
    envelope: Envelope


@dataclass(frozen=True)
class Decision:
    action: Literal["allow", "deny", "require_approval"]
    reason: str | None = None


def decide_by_name(tool: str, effect: Effect | None, permissions: Permissions) -> Decision:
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
