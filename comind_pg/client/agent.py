"""Running turns that may act, and the owner's say in them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from pydantic import InstanceOf

from comind_pg.client.driver import operation
from comind_pg.client.operations.action import BranchOperations, Tools
from comind_pg.client.operations.turns import TurnOperations, request_of
from comind_pg.client.turn_store import PostgresReceiptStore, PostgresStore
from comind_pg.criteria import Criterion
from comind_pg.effects import Plan
from comind_pg.errors import ConfigurationError, InvalidInputError
from comind_pg.runtime.meter import less
from comind_pg.runtime.store import Request
from comind_pg.runtime.toolcalls.gate import refuse_misspellings, warn_of_misspellings
from comind_pg.runtime.turn import take_turn
from comind_pg.runtime.turn_options import TurnOptions, narrowing
from comind_pg.tools.definition import toolset
from comind_pg.types.action import Capability, ToolCall, ToolVersion
from comind_pg.types.branch import Branch
from comind_pg.types.memory import Memory
from comind_pg.types.policy import Policy
from comind_pg.types.trace import Trace, TurnResult
from comind_pg.types.values import Id, Label, Limit, Moment, Name, Text


class AgentOperations(TurnOperations, BranchOperations):
    @operation
    def run_agent(
        self,
        message: Text,
        *,
        context: Name = "",
        thread: Label | None = None,
        speaker: Text | None = None,
        at: Moment | None = None,
        tools: Tools = (),
        policy: Policy | None = None,
        criteria: Sequence[InstanceOf[Criterion]] = (),
        model: Text | None = None,
        branch: Id | None = None,
        idempotency_key: Label | None = None,
    ) -> Plan[TurnResult]:
        """Answer a message from a compiled context, with `tools` if it needs them, and remember what follows from it.

        The result's `status` says whether it was verified as completed. `criteria` must all hold for that, and `model`
        forces one of the configured models. A retry with the same `idempotency_key` returns or resumes the first run.
        """
        request = replace(request_of(message, context, thread, speaker, at, idempotency_key), branch=cast(str, branch))
        mandate = TurnOptions(
            toolset(tools), [self._services.settings.policy, *filter(None, [policy])], criteria, model
        )
        if policy:
            refuse_misspellings(policy, mandate.tools)
        return (yield from self._take_turn(request, mandate))

    @operation
    def resume_turn(
        self, id: Id, *, tools: Tools = (), criteria: Sequence[InstanceOf[Criterion]] = ()
    ) -> Plan[TurnResult]:
        """Go on with a turn that was paused or cut off, in any process. Pass its tools, and any predicates, again."""
        trace = yield from self._one(Trace, "trace", id=id)
        if trace.message is None:
            raise InvalidInputError("the turn cannot go on, since its message has been erased")
        speaker = (yield from self._one(Memory, "get", id=trace.input_id)).speaker
        request = Request(trace.message, trace.context, trace.thread, speaker, trace.terms.at, branch=trace.branch_id)
        mandate = TurnOptions(toolset(tools), [self._services.settings.policy], criteria, trace.terms.model)
        if trace.response is None:
            mandate.under(trace)
        return (yield from self._take_turn(request, mandate, trace.id))

    @operation
    def approvals(self, *, limit: Limit = 100) -> Plan[list[ToolCall]]:
        """The tool calls that wait for your decision, oldest first."""
        return (yield from self._all(ToolCall, "approvals", limit=limit))

    @operation
    def approve(self, id: Id) -> Plan[ToolCall]:
        """Let one waiting call run, once and with exactly its arguments, when its turn is resumed."""
        return (yield from self._write_one(ToolCall, "approve", id=id))

    @operation
    def reject(self, id: Id, *, reason: Text | None = None) -> Plan[ToolCall]:
        """Refuse a waiting call, or withdraw an approval that is still unused. The model is told the reason."""
        return (yield from self._write_one(ToolCall, "reject", id=id, reason=reason))

    @operation
    def tools(self) -> Plan[list[ToolVersion]]:
        """Every version of every tool that a turn has been given."""
        return (yield from self._all(ToolVersion, "tools"))

    @operation
    def capabilities(self) -> Plan[list[Capability]]:
        """How far each operation of a tool has proved itself."""
        return (yield from self._all(Capability, "capabilities"))

    def _take_turn(self, request: Request, mandate: TurnOptions, resumes: str | None = None) -> Plan[TurnResult]:
        agent = self._services.agent
        if agent.router.primary is None:
            raise ConfigurationError(
                "run_agent needs a model: set COMIND_LLM=openai:<model> (and COMIND_LLM_URL for a server of your "
                "own), or pass Comind(llm=...)"
            )
        # Refuses a model that cannot be forced, before anything is stored.
        agent.router.route("answer", forced=mandate.model)
        if request.branch:
            request, mandate = yield from self._within_branch(request, mandate)
        warn_of_misspellings(mandate.policies, mandate.tools)
        mandate = replace(mandate, ledger=PostgresReceiptStore(self, request), protection=self._services.protection)
        turn = take_turn(PostgresStore(self, mandate.terms(request.at), resumes), agent, request, mandate)
        return (yield from agent.spans.turn(turn, self._tenant, request))

    def _within_branch(self, request: Request, mandate: TurnOptions) -> Plan[tuple[Request, TurnOptions]]:
        branch = yield from self._one(Branch, "branches", id=request.branch)
        if request.context.strip("/") not in ("", branch.context) or request.thread not in (None, branch.thread):
            raise InvalidInputError("a turn in a branch has that branch's context and thread")
        if others := sorted(set(mandate.tools).difference(branch.tools)):
            raise InvalidInputError(f"the branch was not opened with the tool {', '.join(others)}")
        policies = [*branch.policies, *narrowing(mandate.policies)]
        return (
            replace(request, context=branch.context, thread=branch.thread),
            replace(mandate, policies=policies, cap=less(branch.budget, branch.spent)),
        )
