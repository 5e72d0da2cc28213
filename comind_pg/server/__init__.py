"""The HTTP API behind `comind-pg serve`. It needs the extra `server`."""

from comind_pg.extras import require_extra

require_extra("server")

from comind_pg.server.app import create_app  # noqa: E402

__all__ = ["create_app"]
