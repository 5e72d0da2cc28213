"""A call of a public function, and the channel that makes it, described apart from any driver."""

import json
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from pgvector import HalfVector
from pydantic_core import from_json, to_json

from comind_pg.effects import Effect


def _as_json_text(value: datetime | HalfVector) -> str:
    # The vector's own to_text gives the same numbers, several times more slowly.
    return to_json(value.to_list()).decode() if isinstance(value, HalfVector) else value.isoformat()


class Jsonb:
    """Marks an argument as jsonb. It travels as text, which every driver can send."""

    def __init__(self, value: object) -> None:
        self.value = value
        self.text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_as_json_text)


@dataclass(frozen=True)
class Call:
    """Arguments that are None are left out, so that the function's own defaults apply."""

    function: str
    arguments: Mapping[str, object]
    schema: str = "comind"

    def parameters(self) -> dict[str, object]:
        return {
            name: value.text if isinstance(value, Jsonb) else value
            for name, value in self.arguments.items()
            if value is not None
        }

    @property
    def contexts(self) -> Iterator[str]:
        """The paths that it names, as an argument, or in the memories that it stores."""
        places: Sequence[object] = [self.arguments]
        if isinstance(stored := self.arguments.get("memories") or self.arguments.get("input"), Jsonb):
            places = stored.value if isinstance(stored.value, list) else [stored.value]
        for fields in places:
            if isinstance(fields, Mapping) and isinstance(context := fields.get("context"), str):
                yield context

    @property
    def context(self) -> str | None:
        """The first context that it names, or else the one that it is confined to."""
        named, within = next(self.contexts, None), self.arguments.get("within")
        if isinstance(within, str):
            return named or within
        return None if named is None else named.strip("/")

    def statement(self, placeholder: str) -> str:
        """The rows come back as one JSON text, whatever row factory or loaders the connection has."""
        arguments = ", ".join(
            f'"{name}" => {placeholder.format(name)}' for name, value in self.arguments.items() if value is not None
        )
        return f"SELECT CAST(coalesce(json_agg(r), '[]') AS text) FROM {self.schema}.{self.function}({arguments}) r"


@dataclass(frozen=True)
class Query(Effect[list[Any]]):
    """Makes the calls, all or none, and gives the rows of them all."""

    calls: Sequence[Call]
    is_write: bool = False


class Lane(NamedTuple):
    """Calls that may all be held up by the same lock. A pool keeps connections for the other lanes."""

    tenant: str | None = None
    # None where the calls name only ids.
    context: str | None = None
    is_write: bool = False

    def of(self, query: Query) -> "Lane":
        """The lane of a plan's next query. A turn names its context once, and its later calls stay in it."""
        tenant, context = self.tenant, self.context
        for call in query.calls[:1]:
            if isinstance(named := call.arguments.get("tenant"), str):
                tenant = named
            if context is None:
                context = call.context
        return Lane(tenant, context, query.is_write)


NO_LANE = Lane()


def memory_lookup(calls: Sequence[Call]) -> Call | None:
    """A call that reads the first memory which these name by its id, if they name one."""
    for call in calls[:1]:
        for name in ("id", "from_id", "ids", "sources"):
            named = call.arguments.get(name)
            if first := next(iter(named), None) if isinstance(named, list) else named:
                return Call("get", {"tenant": call.arguments.get("tenant"), "id": first})
    return None


def rows_of(replies: Sequence[str]) -> list[Any]:
    return [row for reply in replies for row in from_json(reply)]


class Channel(Protocol):
    def run(self, calls: Sequence[Call], lane: Lane = NO_LANE) -> list[Any]:
        """Make the calls, all or none, and return their rows."""


class AsyncChannel(Protocol):
    def run(self, calls: Sequence[Call], lane: Lane = NO_LANE) -> Awaitable[list[Any]]:
        """Make the calls, all or none, and return their rows. Another task may await it."""
