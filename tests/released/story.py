"""A user's program, which a released package and today's both run. It imports nothing else of this repository.

`tell` stores a history, `read` gives all that the public API shows of it, and `go_on` continues and then erases it.
They use only what the oldest release has. Every model is scripted.
"""

import json
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import psycopg
from pydantic_core import to_jsonable_python

import comind_pg
from comind_pg import Comind, EmbeddedServer, ModelUnavailableError, ToolError, TurnError, schema, tool
from comind_pg.importing import import_file
from comind_pg.testing import HashEmbedder, ScriptedLLM

ANN = {"context": "users/ann"}
AWKWARD = 'Tab\there, a "quote", a backslash \\. and\nZürich 北京 🦉'
# Each is erased by another scope: an id, a thread and a context.
SECRETS = {"id": "ZX91", "thread": "QJ47", "context": "WV23"}
ALL = 1000


@tool(effect="read")
def locker(code: str) -> str:
    """Look up a locker."""
    return f"locker {code} holds a coat"


@tool(effect="read")
def weather(city: str) -> str:
    """Look up the weather."""
    raise ToolError(f"no forecast for {city}")


@tool(effect="destructive")
def cancel_order(number: int) -> None:
    """Cancel an order."""


def _call(name, **arguments):
    return {"tool": name, "arguments": arguments}


def _citing(words, response):
    return lambda prompt: {"response": response, "cited": re.findall(rf"^\[(m\d+)\].*{words}", prompt, re.MULTILINE)}


def _concluding(content, quote):
    return {"conclusions": [{"type": "FACT", "content": content, "evidence": [{"source": "u", "quote": quote}]}]}


@contextmanager
def _client(place, answer=None, **scripts):
    """`place` holds the options that say where the data is: a `url` or a `home`, and perhaps an audit secret."""
    options = {"llm": ScriptedLLM(answer, **scripts)} if answer else {}
    with Comind(embedder=HashEmbedder(16), autonomy=False, **options, **place) as db:
        yield db


def _turn(place, tenant, message, answer, *, critique=None, **options):
    with _client(place, answer, critique=critique) as db:
        return db.tenant(tenant).run_agent(message, **options)


def _contents(memories):
    return [memory.content for memory in memories]


def _steps(trace):
    return [(receipt.tool, receipt.status) for receipt in trace.tool_calls]


def migrate(place):
    return comind_pg.migrate(place["url"])


def distribute(place, shards):
    with psycopg.connect(place["url"], autocommit=True) as admin:
        admin.execute("ALTER ROLE comind_owner LOGIN")
    schema.distribute(place["url"], shards=shards)


def stop(place):
    return EmbeddedServer(Path(place["home"])).stop()


def export(place, tenant, path):
    with _client(place) as db:
        return db.tenant(tenant).export_tenant(path).rows


def load(place, tenant, path):
    with _client(place) as db:
        return db.tenant(tenant).import_tenant(path).rows


def merge_two_people(place, tenant):
    """Version 0.1.0 takes Andrea for Andreas. Gives the ids of both facts, and of the sources that are his."""
    with _client(place) as db:
        mind = db.tenant(tenant)
        his, both, later, hers = (mind.remember(f"Visit {number}").id for number in range(4))
        kept = mind.conclude("FACT", "Andreas is allergic to nuts", sources=[his, both])
        repeat = mind.conclude("FACT", "Andrea is allergic to nuts", sources=[both, later, hers])
        mind.conclude("FACT", "Andreas is allergic to nuts", sources=[later])
        mind.conclude("FACT", "The limit is 100 MB", sources=[his])
        mind.remember_many([{"content": f"Parcel {number} has left"} for number in range(50)])
        db.run_jobs()
        return kept.id, repeat.id, [his, both, later]


def tell(place, tenant):
    with _client(place) as db:
        _tell_memories(db.tenant(tenant))
    _tell_turns(place, tenant)
    _tell_secrets(place, tenant)
    with _client(place) as db:
        mind = db.tenant(tenant)
        parcels = [{"content": f"Parcel {number} has left", "thread": "vans"} for number in range(50)]
        mind.remember_many([parcel | {"context": "depot"} for parcel in parcels])
        work = db.run_jobs()
        assert work.done["consolidate"] and not work.failed
        assert mind.list_memories(context="depot", types=["SUMMARY"]).items
        # The chain that is left behind is sealed with two keys, unless a secret in the settings is the key.
        if "audit_hmac_secret" not in place:
            db.rotate_audit_key()
        mind.remember("The last word", context="port")
        assert mind.verify_audit().ok


def _tell_memories(mind):
    mind.set_identity(intent="Help Ann to move", values=["care"], **ANN)
    mind.set_identity(directives=["Be brief"], **ANN)
    goal = mind.add_goal("Plan the move", weight=0.7, **ANN)
    mind.update_goal(mind.add_goal("Pack", parent=goal.id, **ANN).id, status="completed")
    for town, at in [("Oslo", "2024-01-10T09:00:00+01:00"), ("Bergen", "2024-06-01")]:
        said = mind.remember(f"I moved to {town}", speaker="Ann", at=at, thread="chat", tags=["home"], **ANN)
        fact = mind.conclude("FACT", f"Ann lives in {town}", sources=[said.id], key="home", goals=[goal.id])
    mind.link(mind.remember("A letter reached Bergen", **ANN).id, "supports", fact.id, weight=0.6, quote="Bergen")
    mind.close(mind.conclude("TASK", "Hire a van", sources=[said.id]).id)
    mind.reinforce([fact.id])
    assert mind.recall("Ann lives", types=["FACT"], **ANN)[0].id == fact.id

    ferry = mind.remember("The ferry leaves at 8", context="port", metadata={"pier": 2}, source_id="ferry")
    mind.update(ferry.id, "The ferry leaves at 9", title="Timetable")
    mind.set_tier(mind.remember(AWKWARD, context="port", importance=0.1 + 0.2).id, "cold")
    mind.forget(mind.remember("A mistake", context="port", source_id="mistake").id)
    mind.set_profile("news", {"half_life_days": 7})
    mind.set_spend_cap(50_000)

    branch = mind.branch(context="roads")
    seen = mind.remember("The road is open", context="roads", scratch=branch.id)
    assert mind.settle(branch.id, verified=[mind.conclude("DECISION", "Go by road", sources=[seen.id]).id]).merged


def _tell_turns(place, tenant):
    home = _turn(place, tenant, "Where does Ann live?", _citing("lives in Bergen", "Ann lives in Bergen."), **ANN)
    assert home.status == "completed" and "Ann lives in Bergen" in home.trace.packet.prompt
    assert any(reinforcement.is_cited for reinforcement in home.trace.reinforcements)

    critique = _concluding("Bob likes tea", "I like tea")
    bob = {"context": "users/bob", "thread": "tea", "speaker": "Bob"}
    tea = _turn(place, tenant, "Find a tea shop, since I like tea", "Tea is noted.", critique=critique, **bob)
    assert _contents(tea.trace.made) == ["Bob likes tea"]

    script = [_call("weather", city="Oslo"), "It is sunny in Oslo."]
    lie = _turn(place, tenant, "Look up the weather in Oslo", script, context="trips", tools=[weather])
    assert lie.status == "failed" and _steps(lie.trace)[0] == ("weather", "failed")
    try:
        _turn(place, tenant, "Is anyone there?", ModelUnavailableError("down"), context="outage")
    except TurnError as error:
        assert error.trace.status == "failed"
    else:
        raise AssertionError("A turn with no model did not fail")

    for number in (7, 8, 9):
        order = {"context": f"orders/{number}", "thread": "shop", "tools": [cancel_order]}
        paused = _turn(place, tenant, f"Cancel order {number}", _call("cancel_order", number=number), **order)
        assert paused.status == "blocked"
    with _client(place, ["I cancelled order 7.", "I could not cancel order 8, since it was refused."]) as db:
        mind = db.tenant(tenant)
        approved, rejected, _ = mind.approvals()
        mind.approve(approved.id)
        assert mind.resume_turn(approved.turn_id, tools=[cancel_order]).status == "completed"
        mind.reject(rejected.id, reason="It has shipped")
        assert _steps(mind.resume_turn(rejected.turn_id, tools=[cancel_order]).trace) == [("cancel_order", "denied")]

    with _client(place) as db:
        mind = db.tenant(tenant)
        packet = mind.compile_context("When is the ferry?", context="port", thread="own loop", window=8192)
        cited = [each.label for each in packet.shown if "ferry leaves" in each.memory.text]
        assert cited and mind.record_turn("When is the ferry?", "It leaves at 9.", packet=packet, cited=cited).trace.id


def _tell_secrets(place, tenant):
    """Each secret is used: it reaches a conclusion, prompts, a tool's arguments and result, and a reply."""
    for scope, code in SECRETS.items():
        here = {"context": f"lockers/{scope}", "thread": "desk"}
        with _client(place) as db:
            mind = db.tenant(tenant)
            said = mind.remember(f"My locker code is {code}", source_id="code", **here)
            mind.update(said.id, f"My gym locker code is {code}")
            mind.conclude("FACT", f"The locker code is {code}", sources=[said.id], key="locker")
            mind.remember("The gym opens at six", context=here["context"], thread="notices", source_id="hours")
        script = [_call("locker", code=code), _citing(code, f"Locker {code} holds a coat.")]
        result = _turn(place, tenant, "Look up what my locker holds", script, tools=[locker], **here)
        assert (result.status, _steps(result.trace)) == ("completed", [("locker", "succeeded")])
        assert code in result.trace.packet.prompt and code in result.response


def _by_id(items):
    return {str(item.id): item for item in items}


def _read_memory(mind, memory):
    # The parcels are only there to be summarised.
    if memory.thread == "vans" and memory.type == "OBSERVATION":
        return {"fields": memory}
    graph = mind.why(memory.id)
    found = {
        "fields": memory,
        "versions": mind.history(memory.id),
        "edges": sorted(graph.edges, key=lambda edge: (edge.from_id, edge.relation, edge.to_id)),
        "last used": mind.usage_of(memory.id).last_used_at,
    }
    # The ranking may change, so only this is kept: that each index still leads to the memory.
    if memory.status == "active":
        for profile in ("words_only", "vector_only"):
            options = {"context": memory.context, "types": [memory.type], "include_cold": True, "limit": 100}
            if memory.id in [hit.id for hit in mind.recall(memory.content, profile=profile, **options)]:
                found[f"recalled by {profile}"] = True
    return found


def read(place, tenant):
    """As JSON. It changes nothing, and holds nothing that depends on the time of reading."""
    with _client(place) as db:
        mind = db.tenant(tenant)
        memories = mind.list_memories(descendants=True, limit=ALL).items
        contexts = mind.contexts()
        status, audit = mind.status(), mind.verify_audit()
        assert audit.ok, audit.problem
        # An import adds an entry of its own.
        entries = [entry for entry in mind.audit_log(limit=ALL) if entry.action != "import"]
        counts = ("memories", "unembedded", "to_derive_again", "language", "model", "dimensions", "spend_cap")
        return to_jsonable_python(
            {
                "ids": sorted(_by_id(memories)),
                "memories": {str(memory.id): _read_memory(mind, memory) for memory in memories},
                "contexts": contexts,
                "goals": {context: _by_id(mind.goals(context)) for context in contexts},
                "identities": {context: mind.identity_history(context) for context in contexts},
                "profiles": dict.fromkeys(mind.profiles(), True),
                "traces": mind.traces(limit=ALL),
                "approvals": mind.approvals(),
                "branches": mind.branches(),
                "tools": mind.tools(),
                "capabilities": mind.capabilities(),
                "stats": mind.stats(),
                "status": {name: getattr(status, name) for name in counts},
                "audit": {str(entry.position): entry for entry in entries},
            }
        )


def read_with_views(place, tenant):
    """Adds each column of the analytics views, since some rows show only there. It needs a superuser."""
    found = read(place, tenant) | {"views": {}}
    with psycopg.connect(place.get("url") or EmbeddedServer(Path(place["home"])).url) as admin:
        # `read` has the audit log.
        views = "SELECT viewname FROM pg_views WHERE schemaname = 'comind_analytics' AND viewname <> 'audit_events'"
        for [view] in admin.execute(views).fetchall():
            cells = f"""
                SELECT cell.key, array_agg(cell.value ORDER BY cell.value)
                FROM comind_analytics.{view} v, jsonb_each_text(to_jsonb(v)) cell
                WHERE v.tenant = %s
                GROUP BY cell.key
            """
            found["views"][view] = dict(admin.execute(cells, [tenant]).fetchall())
    # How much room the rows take is no part of them.
    del found["views"]["tier_sizes"]["bytes"]
    return found


def go_on(place, tenant):
    """Continues what `tell` left, whichever version ran that."""
    with _client(place, "I cancelled order 9.") as db:
        mind = db.tenant(tenant)
        checkpoint = mind.verify_audit().checkpoint
        [waiting] = mind.approvals()
        mind.approve(waiting.id)
        resumed = mind.resume_turn(waiting.turn_id, tools=[cancel_order])
        assert (resumed.status, _steps(resumed.trace)) == ("completed", [("cancel_order", "succeeded")])

    bob = {"context": "users/bob", "thread": "tea", "speaker": "Bob"}
    again = _turn(place, tenant, "What do I drink?", _citing("likes tea", "Bob likes tea."), **bob)
    assert again.status == "completed" and "Tea is noted." in again.trace.packet.prompt

    with _client(place) as db:
        mind = db.tenant(tenant)
        assert _contents(mind.recall("Ann lives", types=["FACT"], as_of="2024-03-01", **ANN)) == ["Ann lives in Oslo"]
        moved = mind.remember("I moved to Tromsø", speaker="Ann", at="2025-01-01", **ANN)
        mind.conclude("FACT", "Ann lives in Tromsø", sources=[moved.id], key="home")
        assert [fact.status for fact in mind.key_history("home", **ANN)] == ["superseded", "superseded", "active"]
        assert mind.profile("news")["half_life_days"] == 7
        rows = [{"content": "A mistake", "source_id": "mistake"}, {"content": "No ferry today", "source_id": "ferry"}]
        sent_again = mind.remember_many([row | {"context": "port"} for row in rows])
        assert [each.outcome for each in sent_again] == ["erased", "updated"]
        _erase_secrets(mind)
        assert not db.run_jobs().failed
        assert mind.verify_audit(checkpoint).ok


def _erase_secrets(mind):
    others = [trace for trace in mind.traces(limit=ALL) if not trace.context.startswith("lockers/")]
    [used] = mind.traces(context="lockers/id")
    [fact] = mind.list_memories(context="lockers/id", types=["FACT"])
    said = mind.find("code", context="lockers/id", thread="desk")

    planned = mind.forget(said.id, dry_run=True)
    assert mind.trace(used.id) == used
    receipt = mind.forget(said.id)
    assert (receipt.erased, receipt.traces) == ([said.id], [used.id])
    assert {fact.id, used.response_id} <= set(receipt.derived) == set(planned.derived)
    erased = mind.trace(used.id)
    # The turn's own message stays, so its trace loses only what it held of the erased memory.
    assert (erased.message, erased.response) == (used.message, None)
    assert (erased.is_erased, erased.status, erased.spent) == (False, used.status, used.spent)
    assert _steps(erased) == _steps(used) and SECRETS["id"] not in erased.model_dump_json()

    assert mind.forget(thread="desk", context="lockers/thread").erased
    assert mind.forget(context="lockers/context").erased
    for scope, code in SECRETS.items():
        context = f"lockers/{scope}"
        assert not any(code in hit.content for hit in mind.recall(code, context=context))
        assert bool(mind.find("hours", context=context, thread="notices")) == (scope != "context")
        sent_again = {"content": code, "source_id": "code", "context": context, "thread": "desk"}
        assert mind.remember_many([sent_again])[0].outcome == "erased"
    assert [mind.trace(trace.id) for trace in others] == others


def import_files(place, path_by_tenant):
    with _client(place) as db:
        for tenant, path in path_by_tenant.items():
            import_file(db.tenant(tenant), path)


def work_until_migrated(place):
    """Writes and recalls without a pause, so that the migration overtakes a call. Returns how many it wrote."""
    with _client(place) as db, psycopg.connect(place["url"], autocommit=True) as connection:
        mind, written = db.tenant("busy"), 0
        revision = connection.execute("SELECT comind.schema_version()").fetchone()
        while True:
            for _ in range(20):
                written += 1
                assert mind.recall(mind.remember(f"Parcel {written} has left").content)
            if connection.execute("SELECT comind.schema_version()").fetchone() != revision:
                return written


def erase_everything(place, tenant):
    with _client(place) as db:
        mind = db.tenant(tenant)
        assert mind.forget(everything=True).erased
        assert mind.status().memories == 0 and mind.verify_audit().ok


if __name__ == "__main__":
    # Takes the package's folder, which it checks, and a list of steps. Prints the list of their results.
    assert Path(comind_pg.__file__).is_relative_to(sys.argv[1]), f"{comind_pg.__file__} is not the release"
    json.dump([globals()[step](*arguments) for step, *arguments in json.load(sys.stdin)], sys.stdout)
