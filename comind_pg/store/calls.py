"""A call of a public function, and the channel that makes it, described apart from any driver."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

from pgvector import HalfVector
from pydantic_core import from_json

from comind_pg.effects import Effect


def _as_json_text(value: datetime | HalfVector) -> str:
    return value.to_text() if isinstance(value, HalfVector) else value.isoformat()


class Jsonb:
    """Marks an argument as jsonb. It travels as text, which every driver can send."""

    def __init__(self, value: object) -> None:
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


def rows_of(replies: Sequence[str]) -> list[Any]:
    return [row for reply in replies for row in from_json(reply)]


class Channel(Protocol):
    def run(self, calls: Sequence[Call]) -> list[Any]:
        """Make the calls, all or none, and return their rows."""


class AsyncChannel(Protocol):
    async def run(self, calls: Sequence[Call]) -> list[Any]:
        """Make the calls, all or none, and return their rows."""
