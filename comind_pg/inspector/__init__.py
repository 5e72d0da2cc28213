"""The web pages behind `comind-pg inspect`."""

from comind_pg.extras import require_extra

require_extra("inspector")
