"""Two tenants with a row in every table. They share their contexts, threads and keys, and no text."""

import json
import uuid

import psycopg

from comind_pg import Comind, tool
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support.turn_helpers import call, critique, proposal

# A tenant's name is also in every text that it stores.
OURS, THEIRS = "ourselves", "zyxxyv"
CONTEXT, THREAD, MODEL = "users/ann", "t1", HashEmbedder(8).name
WORKER = {"jobs": ["seal", "fold", "consolidate", "learn"]}

TENANT_TABLES = """
    SELECT c.oid::regclass::text FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'tenant'
    WHERE relkind IN ('r', 'p') AND relnamespace::regnamespace::text ~ '^comind' ORDER BY 1
"""
_REQUIRED_COLUMNS = """
    SELECT quote_ident(attname), format_type(atttypid, NULL) FROM pg_attribute
    WHERE attrelid = %s::regclass AND attnum > 0 AND attnotnull AND NOT atthasdef AND attidentity = ''
"""
_BY_TYPE = {"boolean": "false", "timestamp with time zone": "now", "date": "today", "bytea": "\\x00"}


def value_of_type(kind, tenant):
    """As text, for a cast. None for a type that is not known."""
    if kind.endswith("[]"):
        return "{}"
    if kind in ("smallint", "integer", "bigint", "real", "double precision", "numeric"):
        return "1"
    made = {"text": tenant, "uuid": str(uuid.uuid4()), "jsonb": "{}", "json": "{}", "halfvec": str([1] * 8)}
    return (made | _BY_TYPE).get(kind)


def _live(url, home, admin, name):
    """Returns a real id of each kind that a function can take."""

    @tool(effect="read")
    def look_up(what: str) -> str:
        """Look something up."""
        return f"{name} found"

    @tool(effect="destructive")
    def shred(what: str) -> None:
        """Shred something."""

    request = f"Look up the {name} parcel"
    answers = [call("look_up", what=name), f"The {name} parcel was found.", call("shred", what=name)]
    llm = ScriptedLLM(answers, critique=critique(proposal(request, request, type="TASK")))
    with Comind(url, home=home, embedder=HashEmbedder(8), llm=llm, autonomy=False) as db:
        mind, place = db.tenant(name), {"context": CONTEXT, "thread": THREAD}
        mind.forget(mind.remember(f"A {name} mistake", source_id=name).id)
        seen = mind.remember(f"The {name} parcel", speaker=name, tags=[name], metadata={name: 1}, **place)
        mind.update(seen.id, f"The {name} parcel is in Oslo")
        goal = mind.add_goal(f"Deliver the {name} parcel", context=CONTEXT)
        mind.set_identity(context=CONTEXT, intent=f"Serve {name}")
        mind.set_profile(name, {})
        mind.add_import_record(["a file"], {"column": name}, context=CONTEXT)
        old = mind.conclude("FACT", f"The {name} parcel is in Oslo", sources=[seen.id], key="place", goals=[goal.id])
        moved = mind.remember(f"The {name} parcel is in Bergen", **place)
        new = mind.conclude("FACT", f"The {name} parcel is in Bergen", sources=[moved.id], key="place")
        task = mind.conclude("TASK", f"Fetch the {name} parcel", sources=[moved.id])
        repeat = mind.conclude("TASK", f"Fetch {name} parcel", sources=[moved.id])
        admin.execute("SELECT comind.consolidate(%s)", [name])
        done = mind.run_agent(request, tools=[look_up], **place).trace
        paused = mind.run_agent(f"Shred the {name} parcel", tools=[shred], **place)
        branch = mind.branch(context=CONTEXT)
        draft = mind.conclude("FACT", f"The {name} parcel is lost", sources=[moved.id], scratch=branch.id)
        key = mind.create_key(context=CONTEXT, name=name)
        mind.seal_audit()

    def made(query, *arguments):
        return admin.execute(query, [name, *arguments]).fetchone()[0]

    # As a process with no embedder would leave them: a running turn, a running call, a job and a backlog.
    message = json.dumps({"content": f"Where is the {name} parcel?", "context": CONTEXT})
    running = made("SELECT id::text FROM comind.begin_turn(%s, %s, 'key', 86400)", message)
    step = json.dumps({"status": "running", "tool": "look_up", "effect": "read", "arguments": {"what": name}})
    receipt = made("SELECT comind.begin_call(%s, %s, 1, %s) ->> 'id'", running, step)
    unembedded = made("SELECT id::text FROM comind.remember(%s, %s)", f"The {name} parcel is heavy")
    root_goal = made("SELECT id::text FROM comind.add_goal(%s, %s)", f"Insure the {name} parcel")
    token = made("SELECT claim ->> 'token' FROM comind.claim_job(%s, %s)", json.dumps(WORKER | {"lease_seconds": 9e3}))
    # These two would take twenty turns, and fifty memories.
    applied, episode = str(uuid.uuid4()), str(uuid.uuid4())
    advice = json.dumps({"id": applied, "kind": "budget", "subject": "steps", "model": name, "value": 2})
    row = "INSERT INTO comind_private.adjustments VALUES (%s, %s, gen_random_uuid(), %s, now(), false) RETURNING 1"
    made(row, applied, advice)
    made("INSERT INTO comind_private.episodes VALUES (%s, %s, 'distil', %s) RETURNING 1", episode, [seen.id])
    return {
        "memory": seen.id,
        "fact": new.id,
        "old fact": old.id,
        "task": task.id,
        "repeat": repeat.id,
        "goal": goal.id,
        "running turn": running,
        "turn": done.id,
        "running call": receipt,
        "approval": paused.approval.id,
        "branch": branch.id,
        "episode": episode,
        "recommendation": applied,
        "root goal": root_goal,
        "draft": draft.id,
        "token": token,
        "api key": key.id,
        "tenant": name,
        "unembedded": unembedded,
        "digest": made("SELECT digest FROM comind.embedding_backlog(%s, %s) WHERE id = %s", MODEL, unembedded),
        "event": made("SELECT event_id::text FROM comind_private.audit_unsealed WHERE tenant = %s"),
    }


def fill_empty_tables(admin, tenant):
    """What the life above does not reach, such as a table added later, gets a row made from its columns' types."""
    for [table] in admin.execute(TENANT_TABLES).fetchall():
        if admin.execute(f"SELECT FROM {table} WHERE tenant = %s LIMIT 1", [tenant]).rowcount:
            continue
        columns = dict(admin.execute(_REQUIRED_COLUMNS, [table]).fetchall()) | {"tenant": "text"}
        values = ", ".join(f"CAST(%s::text AS {kind})" for kind in columns.values())
        try:
            with admin.transaction():
                # This switches off foreign keys.
                admin.execute("SET LOCAL session_replication_role = replica")
                row = [value_of_type(kind, tenant) for kind in columns.values()]
                admin.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({values})", row)
                admin.execute("RESET session_replication_role")
        except psycopg.Error as error:
            raise AssertionError(
                f"{table} is empty: give it a row in tests/support/isolation/tenants.py ({error})"
            ) from None


def populate(url, home, admin):
    ids = {name: _live(url, home, admin, name) for name in (THEIRS, OURS)}
    for name in ids:
        fill_empty_tables(admin, name)
    return ids
