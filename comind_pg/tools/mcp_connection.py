"""A connection to an MCP server. It lives on a thread of its own, so that any thread or event loop can call it."""

import asyncio
import math
import threading
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp import Client, ConnectionClosedError, MCPError, RequestTimeoutError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from comind_pg.errors import ToolServerError
from comind_pg.tools.definition import ToolError

# The library gives a child process a few seconds to end before it kills it.
_CLOSING_SECONDS = 15


class AnswerLostError(ToolServerError, TimeoutError):
    """The server may have acted. As after any timeout, the runtime reports a write's outcome as unknown."""


class Connection:
    def __init__(self, server: Any, *, headers: Mapping[str, str] | None, connect_timeout: float) -> None:
        """Starts to connect. `listed` then gets the server's tools, or a ToolServerError."""
        self.listed: Future[list[types.Tool]] = Future()
        # A running future cannot be cancelled by a caller that stops waiting for it.
        self.listed.set_running_or_notify_cancel()
        self._server = server
        self._headers = dict(headers or {})
        self._connect_timeout = connect_timeout
        self._name = _name_of(server)
        self._last_status = 0
        self._client: Client | None = None
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._connecting: anyio.CancelScope | None = None
        self._thread = threading.Thread(target=self._run, name="comind-mcp", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Returns once the connection, and the server's process if it has one, have ended."""
        with suppress(RuntimeError):  # The loop has closed already.
            self._loop.call_soon_threadsafe(self._stop)
        self._thread.join(_CLOSING_SECONDS)

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Cancelling this cancels the request on the server."""
        client = self._client
        if client is None:
            raise ToolServerError(f"the connection to {self._name} has ended, so the call was not sent")
        try:
            sent = asyncio.run_coroutine_threadsafe(client.call_tool(name, arguments), self._loop)
            return await asyncio.wrap_future(sent)
        except (ConnectionClosedError, RequestTimeoutError) as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise ToolServerError(f"{self._name} cannot be reached, so the call was not sent") from None
            if isinstance(self._server, StdioServerParameters):
                self._client = None
            raise AnswerLostError(f"the connection to {self._name} was lost before it answered") from None
        except MCPError as error:
            if error.code == types.INVALID_PARAMS:
                raise ToolError(error.message) from None
            raise ToolServerError(f"{self._name} answered with an error: {error.message}") from None

    async def _note(self, response: httpx2.Response) -> None:
        # The library's error leaves out the status, which is what tells a wrong key from a wrong URL.
        self._last_status = response.status_code

    def _stop(self) -> None:
        self._closing.set()
        if self._connecting:
            self._connecting.cancel()

    def _run(self) -> None:
        cause = f"it did not list its tools within {self._connect_timeout:g} seconds"
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._stay_connected())
        except BaseException as error:
            cause = f"it answered HTTP {self._last_status}" if self._last_status >= 300 else _described(error)
        if not self.listed.done():
            self.listed.set_exception(ToolServerError(f"could not connect to {self._name}: {cause}"))

    async def _stay_connected(self) -> None:
        # One task must both open and close the library's client.
        with anyio.move_on_after(0 if self._closing.is_set() else self._connect_timeout) as self._connecting:
            async with self._opened() as client:
                tools = await _all_tools(client)
                self._connecting.deadline = math.inf
                self._connecting, self._client = None, client
                self.listed.set_result(tools)
                try:
                    await self._closing.wait()
                finally:
                    self._client = None

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[Client]:
        async with AsyncExitStack() as stack:
            server = self._server
            if isinstance(server, str):
                # Each tool's own timeout bounds the wait for its answer.
                timeout = httpx2.Timeout(self._connect_timeout, read=None)
                http = httpx2.AsyncClient(
                    headers=self._headers, timeout=timeout, event_hooks={"response": [self._note]}
                )
                await stack.enter_async_context(http)
                server = streamable_http_client(server, http_client=http, keep_open_on_network_error=True)
            # A write whose result does not fit its output schema has still happened, so it must not count as failed.
            client = server if isinstance(server, Client) else Client(server, validate_tool_results=False)
            yield await stack.enter_async_context(client)


async def _all_tools(client: Client) -> list[types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor, followed = None, set()
    while True:
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        cursor = page.next_cursor
        if cursor is None or cursor in followed:
            return list(tools.values())
        followed.add(cursor)


def _name_of(server: object) -> str:
    """Without a URL's path or a command's arguments, which may hold a key."""
    if isinstance(server, str):
        return f"the MCP server at {httpx2.URL(server).netloc.decode()}"
    if isinstance(server, StdioServerParameters):
        return f"the MCP server run by {server.command!r}"
    return "the MCP server"


def _described(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}".removesuffix(": ")
