"""A LangGraph store that searches by hybrid recall."""

from comind_pg.extras import require_extra

require_extra("langgraph")

from comind_pg.integrations.langgraph.store import ComindStore  # noqa: E402

__all__ = ["ComindStore"]
