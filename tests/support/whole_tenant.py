"""A tenant with rows in every table, made with scripted models."""

from contextlib import suppress

from comind_pg import Comind
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support import story
from tests.support.office import Office
from tests.support.turn_helpers import call, critique, proposal

TENANT = "acme"
OPTIONS = {"embedder": HashEmbedder(16), "audit_hmac_secret": "the sample's own key", "autonomy": False}
AWKWARD = 'line\nbreak\u2028 "quoted" \\ \t 🦉'

# These take dozens of turns or failures to earn, or revision 0001.
_BY_HAND = """
    INSERT INTO comind_private.adjustments VALUES ('acme', gen_random_uuid(), gen_random_uuid(), 'null', now(), true);
    INSERT INTO comind_private.remediations
    VALUES ('acme', gen_random_uuid(), 'distil', 'repaired', 'ModelError', '{retry}', now(), now());
    INSERT INTO comind_private.compactions SELECT tenant, context, 'long', at, id FROM comind_private.memories
    WHERE tenant = 'acme' ORDER BY id LIMIT 1;
    INSERT INTO comind_private.turn_candidates
    SELECT tenant, id, 1000, input_id, 'recalled', NULL, 0, false, 'no room', 0.1, '{"words": 0.1}', false, false
    FROM comind_private.turns WHERE tenant = 'acme' ORDER BY id LIMIT 1;
    SELECT comind.remember('acme', 'exact', metadata => '{"pi": 3.14159265358979323846264338327950288}');
"""


def _stop(step):
    raise InterruptedError


def fill(url, admin):
    """Returns the story, with the turn that is left `paused`."""
    with Comind(url, models=story.models(), **OPTIONS) as db:
        mind = db.tenant(TENANT)
        db.tenant("neighbour").remember("Ann's neighbour lives in Oslo")
        told = story.tell(mind)
        mind.run_agent("Hello!", context="passing")
        mind.forget(context="passing")
        mind.set_retention(36500, context="case")
        db.run_jobs()
        mind.remember(AWKWARD, metadata={"nothing": None}, tags=["a,b", "NULL"], importance=0.1 + 0.2)
        mind.remember_many([{"content": "the twin", "at": "2024-01-01"}] * 3)
        mind.add_messages([{"role": "user", "content": "Hello there"}], context="users/ann", thread="chat")
        mind.set_identity(intent="Help Ann to settle in", context="users/ann")
        mind.update_goal(mind.add_goal("Pack").id, parent=mind.add_goal("Move house").id)
        mind.set_profile("wordy", {"words": 0.9})
        mind.set_spend_cap(1000)
        mind.add_import_record(["clues.csv"], {"format": "csv"}, context="case")
        mind.remember("Said once", context="case", idempotency_key="once")
        gone, kept = (mind.remember(f"Clue {n}", source_id=n, context="case") for n in "12")
        mind.conclude("INSIGHT", "Two clues agree", sources=[gone.id, kept.id])
        mind.forget(gone.id)
    tea = critique(proposal("Ann likes tea", "I like tea"))
    llm = ScriptedLLM(["Tea is noted.", call("delete_order", number=7)], critique=tea)
    with Comind(url, llm=llm, **OPTIONS) as db:
        mind, office = db.tenant(TENANT), Office()
        mind.run_agent("Find a tea shop, since I like tea", thread="tea", speaker="Ann")
        told.paused = mind.run_agent("Delete order 7", thread="shop", tools=office.tools)
        mind.approve(mind.run_agent("Delete order 7 too", tools=office.tools).approval.id)
    with Comind(url, llm=ScriptedLLM([call("weather", city="Oslo"), "It rains in Oslo."]), **OPTIONS) as db:
        db.tenant(TENANT).run_agent("Look up the weather in Oslo", tools=[office.weather])
    with Comind(url, **OPTIONS | {"embedder": HashEmbedder(8)}) as db, suppress(InterruptedError):
        db.tenant(TENANT).reembed(on_progress=_stop)
    with Comind(url, **OPTIONS | {"embedder": "none"}) as db:
        db.tenant(TENANT).add_goal("Wait for a vector", context="plans")
        db.tenant(TENANT).remember("This waits for the critic", role="user", context="plans")
    admin.execute(_BY_HAND)
    return told
