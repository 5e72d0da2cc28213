"""Turns for a loop of the owner's own, and the traces of all turns."""

from collections.abc import Sequence
from datetime import datetime
from typing import cast

from comind_pg.client.driver import operation
from comind_pg.client.operations.recall import ReadingOperations
from comind_pg.client.turn_store import PostgresStore
from comind_pg.effects import Plan
from comind_pg.errors import InvalidInputError
from comind_pg.runtime.store import Request
from comind_pg.runtime.turn import Given, compile_alone, take_turn
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.types.trace import Packet, Trace, TurnResult
from comind_pg.types.values import Id, Json, Label, Limit, Moment, Name, Text, Texts


def request_of(
    message: str, context: str, thread: object, speaker: str | None, at: object, idempotency_key: object = None
) -> Request:
    if not message.strip():
        raise InvalidInputError("the message is empty")
    thread, at, idempotency_key = cast(str | None, thread), cast(datetime | None, at), cast(str | None, idempotency_key)
    return Request(message, context, thread, speaker, at, idempotency_key)


class TurnOperations(ReadingOperations):
    @operation
    def compile_context(
        self,
        message: Text,
        *,
        context: Name = "",
        thread: Label | None = None,
        speaker: Text | None = None,
        at: Moment | None = None,
        window: Limit | None = None,
        tool_schemas: Sequence[Json] = (),
    ) -> Plan[Packet]:
        """The prompt for a message, for a loop of your own. Stores nothing. `tool_schemas` are only counted."""
        request = request_of(message, context, thread, speaker, at)
        return (yield from compile_alone(PostgresStore(self), self._services.agent, request, window, tool_schemas))

    @operation
    def record_turn(
        self,
        message: Text,
        response: Text,
        *,
        packet: Packet | None = None,
        cited: Texts = (),
        context: Name | None = None,
        thread: Label | None = None,
        speaker: Text | None = None,
        at: Moment | None = None,
        idempotency_key: Label | None = None,
    ) -> Plan[TurnResult]:
        """Store an exchange from a loop of your own, and run the critic on it if there is a model.

        Pass the `packet` that the response was made from: it gives the context, thread, speaker and time, and lets
        erasure follow what was shown. `cited` are the labels or ids of the memories that were used.
        """
        if not response.strip():
            raise InvalidInputError("the response is empty")
        if packet:
            if (context is not None and context.strip("/") != packet.context) or thread not in (None, packet.thread):
                raise InvalidInputError("the packet was compiled for another context or thread")
            context, thread, speaker, at = packet.context, packet.thread, speaker or packet.speaker, at or packet.at
        request = request_of(message, context or "", thread, speaker, at, idempotency_key)
        agent = self._services.agent
        turn = take_turn(PostgresStore(self), agent, request, TurnOptions(), Given(response, cited, packet))
        return (yield from agent.spans.turn(turn, self._tenant, request))

    @operation
    def trace(self, id: Id | None = None) -> Plan[Trace]:
        """The whole record of a turn, or with no id of the latest."""
        return (yield from self._one(Trace, "trace", id=id))

    @operation
    def traces(
        self, *, context: Name | None = None, thread: Label | None = None, before: Id | None = None, limit: Limit = 20
    ) -> Plan[list[Trace]]:
        """The records of turns, newest first. For the next page, pass the last one's id as `before`."""
        return (yield from self._all(Trace, "traces", context=context, thread=thread, before=before, limit=limit))
