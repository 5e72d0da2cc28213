"""Who is calling, and what their key lets them do. Every route takes one of the callers at the end of this file."""

import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Query, Request

from comind_pg import AsyncComind, AsyncMind
from comind_pg.results import ApiKey
from comind_pg.server.errors import RefusalError
from comind_pg.types.keys import Grant

Within = Annotated[
    str | None,
    Query(description="Confine this request to a context, such as one end user's. It can only narrow the key's own."),
]


@dataclass(frozen=True)
class Caller:
    db: AsyncComind
    key: ApiKey
    # The key's tenant, confined to the key's context and to the request's `within`.
    mind: AsyncMind

    @classmethod
    def of(cls, request: Request, within: str | None) -> "Caller":
        db, key = request.app.state.db, request.state.key
        mind = db.tenant(key.tenant)
        for context in (key.context, within):
            if context is not None:
                mind = mind.within(context)
        return cls(db=db, key=key, mind=mind)

    def require(self, grant: Grant) -> None:
        if grant not in self.key.grants:
            raise RefusalError("forbidden", f"this needs a key with the grant {grant!r}")

    def require_model(self) -> None:
        """Asked before anything is stored."""
        if self.db.llm is None:
            raise RefusalError("not_configured", "this needs a language model, and the server has none: see COMIND_LLM")


async def _reader(request: Request, within: Within = None) -> Caller:
    return Caller.of(request, within)


async def _writer(request: Request, within: Within = None) -> Caller:
    if request.state.key.read_only:
        raise RefusalError("forbidden", "this key is read-only")
    return Caller.of(request, within)


def _granted(grant: Grant) -> Callable[..., Awaitable[Caller]]:
    async def granted(request: Request, within: Within = None) -> Caller:
        caller = await _writer(request, within)
        caller.require(grant)
        return caller

    return granted


async def _idempotency_key(
    request: Request,
    given: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            min_length=1,
            max_length=255,
            description="Your own id for this request. A retry with the same one does nothing twice.",
        ),
    ] = None,
) -> str | None:
    """Signed with the API key, so that it is that key's alone, and the database cannot guess it."""
    return given and hmac.digest(request.state.secret.encode(), given.encode(), "sha256").hex()


Reader = Annotated[Caller, Depends(_reader)]
Writer = Annotated[Caller, Depends(_writer)]
GoalSetter = Annotated[Caller, Depends(_granted("goals"))]
IdentitySetter = Annotated[Caller, Depends(_granted("identity"))]
Approver = Annotated[Caller, Depends(_granted("approvals"))]

IdempotencyKey = Annotated[str | None, Depends(_idempotency_key)]
