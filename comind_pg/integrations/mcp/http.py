"""Serves the tools over streamable HTTP."""

from collections.abc import Callable

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from comind_pg import AsyncMind
from comind_pg.integrations.mcp.server import server_for


async def answer(
    scope: Scope,
    receive: Receive,
    send: Send,
    *,
    mind: AsyncMind,
    read_only: bool,
    max_body_bytes: int,
    explain: Callable[[Exception], str],
) -> None:
    """Each request gets a server of its own and no session, so none can outlive its key, or be taken up by another."""
    server = server_for(mind, mind.context or None, read_only=read_only, explain=explain)
    manager = StreamableHTTPSessionManager(
        server, stateless=True, json_response=True, max_request_body_size=max_body_bytes
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)
