"""The tools of an MCP server, as tools that a turn can use."""

import asyncio
import hashlib
import json
import logging
import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from comind_pg.errors import InvalidInputError
from comind_pg.extras import require_extra
from comind_pg.tools.definition import Tool, ToolError, is_duration
from comind_pg.types.action import EFFECTS, ToolEffect

if TYPE_CHECKING:
    import mcp_types as types

    from comind_pg.tools.mcp_connection import Connection

log = logging.getLogger("comind_pg")

_LONGEST_NAME = 64


def mcp_tools(
    server: object,
    *,
    headers: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
    prefix: str = "",
    effects: Mapping[str, ToolEffect] | None = None,
    timeout: float = 30,
    connect_timeout: float = 30,
) -> "MCPTools":
    """Give an MCP server's tools for the length of a `with` or `async with` block. It needs the extra `mcp`.

    A tool that the server marks as read-only is a read, and one that it marks as not destructive is a write. Any other
    is destructive, and so waits for approval.

    Args:
        server: The URL of a streamable HTTP server, or a command to run over stdio, as a string or an argv. It may also
            be an `mcp.Client` that is not yet open, or whatever that accepts, such as a server in this process.
        headers: The HTTP headers to send to a URL, such as Authorization.
        env: The environment variables to give a command. Of this process's own it gets only a few, such as PATH.
        prefix: A text to put before each tool's name, so that two servers' names do not clash.
        effects: The effects to use in place of the server's annotations, by the names that the server gives its tools.
        timeout: The seconds for one call, after which its request is cancelled.
        connect_timeout: The seconds for the server to start and to list its tools.

    Raises:
        InvalidInputError: An argument is wrong. A name in `effects` is checked when the block is entered.
        MissingExtraError: The extra `mcp` is not installed.
        ToolServerError: On entering the block, the server cannot be started or reached.
    """
    require_extra("mcp", needed_by="mcp_tools")
    is_url = isinstance(server, str) and server.lower().startswith(("http://", "https://"))
    is_command = not is_url and isinstance(server, str | os.PathLike | list | tuple)
    for is_met, rule in (
        (not is_url or _has_host(str(server)), "the URL must have a host, and a port that is a number"),
        (headers is None or is_url, "headers are only for a URL"),
        (_is_text_by_name(headers, r"[!-~](?:[ -~]*[!-~])?"), "each header must be one line of ASCII text"),
        (env is None or is_command, "env is only for a command"),
        (_is_text_by_name(env, r"[^\x00]*"), "each value of env must be text"),
        (isinstance(prefix, str) and re.fullmatch(r"[A-Za-z0-9_-]{0,32}", prefix), "prefix must be a short name"),
        (_is_text_by_name(effects, "|".join(EFFECTS)), f"each of effects must be one of {', '.join(EFFECTS)}"),
        (is_duration(timeout) and is_duration(connect_timeout), "a timeout must be a positive number of seconds"),
    ):
        if not is_met:
            raise InvalidInputError(f"mcp_tools: {rule}")
    return MCPTools(
        server=_command(server, env) if is_command else server,
        headers=headers,
        prefix=prefix,
        effects=dict(effects or {}),
        timeout=timeout,
        connect_timeout=connect_timeout,
    )


@dataclass(kw_only=True, repr=False)
class MCPTools:
    """What `mcp_tools` returns. Entering it connects and gives the tools, and leaving it disconnects."""

    server: object
    headers: Mapping[str, str] | None
    prefix: str
    effects: dict[str, ToolEffect]
    timeout: float
    connect_timeout: float
    _connection: "Connection | None" = field(default=None, init=False)

    def __enter__(self) -> list[Tool]:
        connection = self._connect()
        try:
            return self._tools(connection, connection.listed.result())
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    async def __aenter__(self) -> list[Tool]:
        connection = self._connect()
        try:
            return self._tools(connection, await asyncio.wrap_future(connection.listed))
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        # Shielded, so that the server's process ends even if the task is cancelled again.
        await asyncio.shield(asyncio.to_thread(self.__exit__))

    def _connect(self) -> "Connection":
        from comind_pg.tools.mcp_connection import Connection

        if self._connection:
            raise InvalidInputError("this connection is open already: call mcp_tools again for a second one")
        self._connection = Connection(self.server, headers=self.headers, connect_timeout=self.connect_timeout)
        return self._connection

    def _tools(self, connection: "Connection", listed: "list[types.Tool]") -> list[Tool]:
        names = _adapted_names([one.name for one in listed], self.prefix)
        # A slip here would leave a tool with the effect that its server claims.
        if unknown := self.effects.keys() - names.keys():
            raise InvalidInputError(f"effects names {min(unknown)!r}, but the server's tools are: {', '.join(names)}")
        tools = []
        for one in listed:
            try:
                tools.append(self._tool(connection, one, names[one.name]))
            except InvalidInputError as error:
                log.warning("A tool of an MCP server is left out: %s", error)
        return tools

    def _tool(self, connection: "Connection", listed: "types.Tool", name: str) -> Tool:
        async def call(**arguments: Any) -> object:
            return _value_of(await connection.call(listed.name, arguments))

        return Tool(
            call,
            name=name,
            description=listed.description or listed.title or "",
            parameters=listed.input_schema,
            effect=self.effects.get(listed.name) or _effect_of(listed.annotations),
            timeout=self.timeout,
        )


def _has_host(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and url.isprintable()
    return False


def _is_text_by_name(given: object, pattern: str) -> bool:
    if not isinstance(given, Mapping):
        return given is None
    return all(isinstance(value, str) and re.fullmatch(pattern, value) for value in given.values())


def _command(command: Any, env: Mapping[str, str] | None) -> object:
    from mcp import StdioServerParameters

    try:
        if isinstance(command, str):
            command = shlex.split(command)
        program, *arguments = map(os.fspath, [command] if isinstance(command, os.PathLike) else command)
    except (TypeError, ValueError):
        raise InvalidInputError("mcp_tools: a command must be a program and its arguments, all text") from None
    return StdioServerParameters(command=program, args=arguments, env=dict(env or {}))


def _effect_of(annotations: "types.ToolAnnotations | None") -> ToolEffect:
    """By the specification's defaults, a tool that says nothing may destroy."""
    if annotations and annotations.read_only_hint:
        return "read"
    return "write" if annotations and annotations.destructive_hint is False else "destructive"


def _adapted_names(names: list[str], prefix: str) -> dict[str, str]:
    """Names that a Tool accepts. None depends on the server's order, since approvals and policies go by them."""
    spelled = {name: prefix + re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in names}
    spelled = {name: f"{new}_tool" if new in EFFECTS else new for name, new in spelled.items()}
    all_spelled = list(spelled.values())
    for name, new in spelled.items():
        is_clash = new != prefix + name and all_spelled.count(new) > 1
        if is_clash or not 0 < len(new) <= _LONGEST_NAME:
            ending = "_" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
            spelled[name] = new[: _LONGEST_NAME - len(ending)] + ending
    return spelled


def _value_of(result: "types.CallToolResult") -> object:
    text, data = "\n".join(map(_text_of, result.content)), result.structured_content
    if result.is_error:
        raise ToolError(text or (json.dumps(data) if data else "the MCP server reported an error, with no message"))
    # Servers wrap a plain value as {"result": ...}, and give it as text too.
    if data is None or (text and isinstance(data, dict) and data.keys() == {"result"}):
        return text
    with suppress(ValueError):
        if not text or json.loads(text) == data:
            return data
    return f"{text}\n{json.dumps(data, ensure_ascii=False)}"


def _text_of(block: "types.ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[link to a resource: {block.uri}]"
    if block.type == "resource":
        return str(getattr(block.resource, "text", f"[resource, not shown: {block.resource.uri}]"))
    return f"[{block.type}, not shown: {block.mime_type}]"
