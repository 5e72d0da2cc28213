"""Where a turn's tool calls leave their receipts."""

from collections.abc import Mapping, Sequence

from comind_pg.client.reading import ReadingOperations
from comind_pg.client.turn_store import PostgresStore
from comind_pg.effects import Plan
from comind_pg.models.action import Spending, ToolCall
from comind_pg.models.branch import Branch
from comind_pg.models.trace import Note
from comind_pg.runtime.execution import Ran
from comind_pg.runtime.store import Begun, Request
from comind_pg.store.calls import Jsonb
from comind_pg.tools import Tool

_SEARCH_LIMIT = 8


class PostgresLedger:
    def __init__(self, mind: ReadingOperations, request: Request) -> None:
        self._mind, self._request = mind, request

    def register(self, tools: Sequence[Tool]) -> Plan[Mapping[str, int]]:
        members = ("name", "effect", "description", "parameters", "version")
        definitions = [{member: getattr(tool, member) for member in members} for tool in tools]
        [versions] = yield from self._mind._rows("register_tools", tools=Jsonb(definitions))
        return dict(versions)

    def begin_call(
        self, turn: Begun, call: Mapping[str, object], shown: Sequence[str], spent: Spending
    ) -> Plan[ToolCall | None]:
        arguments = {"call": Jsonb(call), "shown": list(shown) or None, "spent": Jsonb(spent.model_dump())}
        [receipt] = yield from self._mind._rows("begin_call", turn_id=turn.id, run=turn.run, **arguments)
        return ToolCall.model_validate(receipt) if receipt else None

    def end_call(self, call: ToolCall, ran: Ran, shown: Sequence[str]) -> Plan[ToolCall | None]:
        arguments = {"outcome": Jsonb(vars(ran)), "shown": list(shown) or None}
        [receipt] = yield from self._mind._rows("end_call", id=call.id, **arguments)
        return ToolCall.model_validate(receipt) if receipt else None

    def find(self, turn: Begun, query: str) -> Plan[list[Note]]:
        if not query.strip():
            return []
        return (yield from PostgresStore(self._mind).search(self._request, query, _SEARCH_LIMIT, [turn.message.id]))

    def open_branch(self, turn: Begun, budget: Spending) -> Plan[Branch]:
        return (yield from self._mind._one(Branch, "branch", turn_id=turn.id, **budget.model_dump()))
