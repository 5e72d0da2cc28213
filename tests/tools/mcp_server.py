"""An MCP server for tests, which lists its tools two to a page. Run as a script, it serves over stdio."""

import os
import threading

import anyio
import mcp_types as types
from mcp import MCPError, stdio_server
from mcp.server import Server

READ = types.ToolAnnotations(read_only_hint=True)
WRITE = types.ToolAnnotations(destructive_hint=False)
ORDER = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
LONG_NAME = "report" * 20


def _tool(name, annotations=READ, schema=None):
    schema = schema or {"type": "object", "properties": {}}
    return types.Tool(name=name, description=f"The tool {name}.", input_schema=schema, annotations=annotations)


TOOLS = [
    _tool("orders.status", schema=ORDER),
    _tool("add_note", WRITE, ORDER),
    _tool("cancel_order", None, ORDER),
    _tool("purge", types.ToolAnnotations(read_only_hint=False)),
    *map(_tool, ["read", "a.b", "a_b", LONG_NAME, "chart", "totals", "summary", "refuse", "whoami"]),
    _tool("hang", WRITE),
    _tool("crash", WRITE),
    _tool("broken", schema={"type": "object", "properties": {"a": {"$ref": "#/$defs/missing"}}}),
]


def _text(text, **fields):
    return types.CallToolResult(content=[types.TextContent(text=text)], **fields)


class Shop:
    def __init__(self):
        self.calls = []
        self.was_cancelled = threading.Event()
        self.server = Server("shop", on_list_tools=self._list, on_call_tool=self._call)

    async def _list(self, context, params):
        start = int(params.cursor) if params and params.cursor else 0
        following = str(start + 2) if start + 2 < len(TOOLS) else None
        return types.ListToolsResult(tools=TOOLS[start : start + 2], next_cursor=following)

    async def _call(self, context, params):
        self.calls.append((params.name, params.arguments))
        match params.name:
            case "orders.status":
                return _text("shipped") if params.arguments["number"] == 7 else _text("No such order.", is_error=True)
            case "chart":
                image = types.ImageContent(data="AAAA", mime_type="image/png")
                return types.CallToolResult(content=[types.TextContent(text="Sales"), image])
            case "totals":
                return _text('{"sum":  3}', structured_content={"sum": 3})
            case "summary":
                return _text("One row.", structured_content={"rows": [1]})
            case "refuse":
                raise MCPError(types.INVALID_PARAMS, "Not on Sundays.")
            case "whoami":
                return _text(f"{os.getpid()} {os.environ.get('SHOP')} {os.environ.get('NOT_FOR_THE_SHOP')}")
            case "add_note" if self.was_cancelled.is_set():
                return _text("done, after a cancellation")
            case "hang":
                try:
                    await anyio.sleep_forever()
                finally:
                    self.was_cancelled.set()
            case "crash":
                assert __name__ == "__main__", "only a server in its own process may crash"
                os._exit(1)
        return _text("done")


async def _serve():
    server = Shop().server
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(_serve)
