"""The tool with which a model searches its memory."""

from comind_pg.tools.definition import ToolError, tool


@tool(effect="read")
def search_memory(query: str) -> str:
    """Search your long-term memory."""
    raise ToolError("search_memory runs only in a turn, whose context it searches: pass it to run_agent, or use recall")


search_memory.returns_data = True
search_memory.can_be_wrapped = False
