"""Memory for a pydantic-ai agent, as a capability."""

from comind_pg.extras import require_extra

require_extra("pydantic-ai", needed_by="Memory for a pydantic-ai agent")

from comind_pg.integrations.pydantic_ai.capability import ComindMemory  # noqa: E402

__all__ = ["ComindMemory"]
