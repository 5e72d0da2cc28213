"""Prints today's surface. It writes no file, so that it cannot overwrite a released one."""

import psycopg

from benchmarks.scratch import scratch_database
from scripts.surface import current_surface
from scripts.surface.contract import dumps

with scratch_database() as db, psycopg.connect(db.url) as admin:
    print(dumps(current_surface(admin)))
