"""For replacing a role of the turn, or the store that it runs on."""

from comind_pg.models.tuning import Tuning
from comind_pg.runtime.gate import Decision, Permissions
from comind_pg.runtime.healing import Trouble
from comind_pg.runtime.roles import Roles
from comind_pg.runtime.store import Begun, MemoryStore, Record, Request, SideRun, Standing
from comind_pg.runtime.turn import run_turn

__all__ = [
    "Begun",
    "Decision",
    "MemoryStore",
    "Permissions",
    "Record",
    "Request",
    "Roles",
    "SideRun",
    "Standing",
    "Trouble",
    "Tuning",
    "run_turn",
]
