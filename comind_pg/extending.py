"""For replacing a role of the turn, or the store that it runs on."""

from comind_pg.runtime.recovery import Trouble
from comind_pg.runtime.roles import Roles
from comind_pg.runtime.store import Begun, MemoryStore, Record, Request, SideRun, Standing
from comind_pg.runtime.toolcalls.gate import Decision, Permissions
from comind_pg.runtime.turn import run_turn
from comind_pg.types.tuning import Tuning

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
