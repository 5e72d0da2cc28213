"""Tools: plain typed functions that a model may ask for."""

from comind_pg.tools.command import command_tool
from comind_pg.tools.definition import Tool, ToolError, tool
from comind_pg.tools.files import file_tools
from comind_pg.tools.mcp import mcp_tools
from comind_pg.tools.memory import search_memory

__all__ = ["Tool", "ToolError", "command_tool", "file_tools", "mcp_tools", "search_memory", "tool"]
