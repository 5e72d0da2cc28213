"""The pages that only read. A page is a function that gives the values of the template with its name."""

from comind_pg.inspector.pages.common import Page
from comind_pg.inspector.pages.health import health
from comind_pg.inspector.pages.memories import memories, memory
from comind_pg.inspector.pages.playground import playground
from comind_pg.inspector.pages.turns import turn, turns
from comind_pg.inspector.pages.users import user, users

PAGES: dict[str, Page] = {
    "/": memories,
    "/memories/{id}": memory,
    "/users": users,
    "/user": user,
    "/turns": turns,
    "/turns/{id}": turn,
    "/recall": playground,
    "/health": health,
}
