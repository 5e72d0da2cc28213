"""A session for the OpenAI Agents SDK, which also remembers the user's other conversations."""

from comind_pg.extras import require_extra

require_extra("openai-agents")

from comind_pg.integrations.openai_agents.session import ComindSession  # noqa: E402

__all__ = ["ComindSession"]
