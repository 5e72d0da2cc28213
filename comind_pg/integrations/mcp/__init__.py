"""The server behind `comind-pg mcp`."""

from comind_pg.extras import require_extra

require_extra("mcp")
