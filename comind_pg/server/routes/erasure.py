"""What a user may ask for: a copy of what is held about them, and its erasure."""

import tempfile
from collections.abc import AsyncIterator
from functools import partial
from typing import IO, Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from comind_pg import AsyncMind
from comind_pg.results import Receipt
from comind_pg.server.arguments import Arguments, Flag, Id, Label, Moment, Name, PathId, QueryArguments
from comind_pg.server.callers import Reader, Writer

router = APIRouter(tags=["erasure and export"])

_CHUNK_BYTES = 256 * 1024
Reach = Literal["used", "shown"]


class Forget(Arguments, of=[AsyncMind.forget]):
    ids: list[Id] | None = None
    context: Name | None = None
    thread: Label | None = None
    everything: Flag | None = None
    dry_run: Flag | None = None
    reach: Reach | None = None
    sources: Flag | None = None
    identity: Flag | None = None
    until: Moment | None = None


class ForgetOne(QueryArguments, of=[AsyncMind.forget]):
    dry_run: bool | None = None
    reach: Reach | None = None
    sources: bool | None = None


class ExportContext(QueryArguments):
    context: Name | None = Field(None, description="Whose data it is. The default is the key's context, or `within`.")


@router.delete("/memories/{id}")
async def forget_one(caller: Writer, id: PathId, query: Annotated[ForgetOne, Query()]) -> Receipt:
    """Erase one memory, with its copies and what was made from it. This cannot be undone."""
    # `forget` would take a goal's id too.
    await caller.mind.get(id)
    return await caller.mind.forget(id, **query.given())


@router.post("/forget")
async def forget(caller: Writer, body: Forget) -> Receipt:
    """Erase some ids, a thread, a context or everything. Erasing a context revokes its keys. This cannot be undone."""
    if body.identity:
        caller.require("identity")
    if body.ids and "goals" not in caller.key.grants and (await caller.mind.forget(body.ids, dry_run=True)).goals:
        caller.require("goals")
    return await caller.mind.forget(**body.given())


async def _scratch_file() -> AsyncIterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        yield file


_EXPORT: dict[int | str, dict[str, Any]] = {
    200: {"content": {"application/json": {"schema": {"type": "object", "additionalProperties": True}}}}
}


@router.get("/export", responses=_EXPORT)
async def export_context(
    caller: Reader, query: Annotated[ExportContext, Query()], file: Annotated[IO[bytes], Depends(_scratch_file)]
) -> StreamingResponse:
    """Give all that is held about a context and those below it, as JSON that people can read."""
    # Through a file, so that a slow client holds no transaction open, and a failure still gets its status.
    await caller.mind.export_context(query.context or caller.mind.context, file)
    headers = {"Content-Length": str(file.tell()), "Content-Disposition": 'attachment; filename="export.json"'}
    file.seek(0)
    chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
    return StreamingResponse(chunks, media_type="application/json", headers=headers)
