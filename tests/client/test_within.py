"""A mind from `within` reaches its own subtree, reads its ancestors, and learns nothing of the rest."""

import asyncio
import inspect
import json
from contextlib import contextmanager
from types import SimpleNamespace

import psycopg
import pytest

from comind_pg import AsyncComind, InvalidInputError, Mind, NotFoundError, TurnError
from comind_pg.extending import Roles
from comind_pg.importing import import_file
from comind_pg.testing import HashEmbedder
from comind_pg.tools import search_memory
from tests.support.confinement import (
    BY_CONTEXT,
    DELETE,
    LISTINGS,
    PRIVATE,
    READS,
    TENANT_WIDE,
    TESTED_ALONE,
    WRITES,
    furnish,
)
from tests.support.helpers import contents, tables
from tests.support.turn_helpers import call, critique, label_of, prompts, proposal

ANN = "users/ann"
# Its path starts with Ann's, and does not lie below it.
SIBLING = "users/anna"


@pytest.fixture
def world(agent, url, admin):
    owner, _ = agent(lambda prompt: "Noted." if "delete_order" not in prompt else call("delete_order", number=7))
    above = furnish(owner, "users", "SHARED1")
    own = furnish(owner, ANN, "OWN2", shared=above)
    sibling = furnish(owner, SIBLING, "SECRET3", shared=above)

    def stored():
        query = "SELECT md5(string_agg(t::text, '' ORDER BY t::text)) FROM {} t"
        return {table: admin.execute(query.format(table)).fetchone() for table in tables(admin)}

    with psycopg.connect(url) as connection:

        @contextmanager
        def trial(name):
            """Ann's mind, in a transaction that is rolled back."""
            try:
                yield owner.within(ANN).using(connection)
            except BaseException as error:
                error.add_note(f"The call was {name!r}.")
                raise
            finally:
                connection.rollback()

        def shows_nothing_of_the_sibling(result):
            return not any(secret in repr(result) for secret in (SIBLING, sibling.marker, *sibling.ids.values()))

        yield SimpleNamespace(**locals())


def refusal(kind, attempt, *arguments, **keywords):
    with pytest.raises(kind) as raised:
        attempt(*arguments, **keywords)
    return str(raised.value)


def test_every_method_has_an_entry():
    methods = {name: method for name, method in inspect.getmembers(Mind, callable) if name[0] != "_"}
    by_id = {name.split()[0] for name in READS | WRITES | PRIVATE}
    others = {name.split()[0] for name in [*BY_CONTEXT, *LISTINGS, *TENANT_WIDE, *TESTED_ALONE]}
    assert set(methods) == by_id | others, "Give each method an entry in tests/support/confinement.py."
    for name in methods.keys() - TENANT_WIDE.keys() - TESTED_ALONE:
        arguments = inspect.signature(methods[name]).parameters
        assert name in BY_CONTEXT or "context" not in arguments, name
        assert name in by_id or not arguments.keys() & {"id", "ids"}, name


def test_a_context_must_lie_in_the_subtree(world):
    before, ann = world.stored(), world.owner.within(ANN)
    for name, attempt in BY_CONTEXT.items():
        for context in (SIBLING, "users", "diary"):
            assert "lies outside 'users/ann'" in refusal(InvalidInputError, attempt, ann, world.own, context=context), (
                name
            )
        for context in ("users/ann/", "/", "users/ann/../anna"):
            assert "empty" in refusal(InvalidInputError, attempt, ann, world.own, context=context), name
    assert world.stored() == before


def test_the_default_context_is_its_own(world):
    for name, attempt in BY_CONTEXT.items():
        with world.trial(name) as ann:
            # An export needs a transaction of its own.
            result = attempt(world.owner.within(ANN) if name == "export_context" else ann, world.own)
            assert result and world.shows_nothing_of_the_sibling(result)
            assert getattr(result, "context", ANN) == ANN
            assert set(world.owner.using(world.connection).contexts()) - {ANN} == {"users", SIBLING}
    ann = world.owner.within(ANN)
    assert ann.stats() == world.owner.stats(context=ANN) and ann.daily_stats() == world.owner.daily_stats(context=ANN)
    assert {hit.context for hit in ann.recall("parcel", limit=100)} == {"users", ANN}


def test_a_siblings_id_is_like_one_that_does_not_exist(world):
    nothing = world.sibling.made_up()
    for name, attempt in (READS | WRITES | PRIVATE).items():
        with world.trial(name) as ann:
            hidden = refusal(NotFoundError, attempt, ann, world.sibling, world.own)
            for kind, id in world.sibling.ids.items():
                hidden = hidden.replace(id, nothing.ids[kind])
            assert hidden == refusal(NotFoundError, attempt, ann, nothing, world.own)


def test_its_own_ids_work(world):
    for name, attempt in (READS | WRITES | PRIVATE).items():
        with world.trial(name) as ann:
            assert world.shows_nothing_of_the_sibling(attempt(ann, world.own, world.own))


def test_an_ancestor_is_read_only_and_no_way_down(world):
    before, ann = world.stored(), world.owner.within(ANN)
    for name, attempt in WRITES.items():
        assert "read-only" in refusal(InvalidInputError, attempt, ann, world.above, world.own), name
    for attempt in PRIVATE.values():
        refusal(NotFoundError, attempt, ann, world.above, world.own)
    assert "read-only" in refusal(InvalidInputError, ann.reinforce, world.above.memory)
    plan = ann.forget(world.own.fact, sources=True, dry_run=True)
    assert plan.shared_sources == [world.above.memory] and world.above.memory not in plan.erased + plan.redacted
    assert "name one scope" in refusal(InvalidInputError, ann.forget, context="")
    assert "name one" in refusal(InvalidInputError, ann.forget, until="2999-01-01")
    assert ann.reinforce(world.sibling.memory) == 0
    assert world.stored() == before

    for name, attempt in READS.items():
        with world.trial(name) as mind:
            assert world.shows_nothing_of_the_sibling(attempt(mind, world.above, world.own))
    assert world.own.fact in ann.impact(world.above.memory).reached
    assert ann.conclude("FACT", "It is shared", sources=world.above.memory).context == ANN


def test_listings_hold_only_the_subtree(world):
    ann, own = world.owner.within(ANN), world.own
    for name, attempt in LISTINGS.items():
        assert world.shows_nothing_of_the_sibling(attempt(ann)), name
    listed = [[each.id for each in listing] for listing in (ann.traces(), ann.approvals(), ann.branches())]
    assert listed == [[own.turn], [own.call], [own.branch]] and ann.trace().id == own.turn
    assert "'users/cai' has had no turn" in refusal(NotFoundError, world.owner.within("users/cai").trace)
    [problem] = ann.validate([{"content": "A"}, {"content": "B", "context": SIBLING}])
    assert problem.index == 1 and "lies outside" in problem.message


def test_tenant_wide_calls_are_refused(world):
    before, ann = world.stored(), world.owner.within(ANN)
    for name, attempt in TENANT_WIDE.items():
        assert "the whole tenant" in refusal(InvalidInputError, attempt, ann, world.owner), name
    assert world.stored() == before


def test_it_reaches_the_contexts_below_and_nesting_only_narrows(mind):
    ann = mind.within(ANN)
    entry = ann.remember("Dear diary", context="users/ann/diary")
    assert ann.update(entry.id, "Dear journal").version == 2
    assert ann.conclude("FACT", "Ann has a diary", sources=entry).context == entry.context
    work = ann.within("users/ann/work")
    assert (mind.context, work.context, ann.within(ANN).context) == ("", "users/ann/work", ANN)
    refusal(NotFoundError, work.get, entry.id)
    for wider in ("users", SIBLING, "diary"):
        assert "lies outside" in refusal(InvalidInputError, ann.within, wider)
    for blank in ("", " ", None, "/", "users/", "/ann", "users//notes", "users/ "):
        refusal(InvalidInputError, mind.within, blank)
    assert len(ann.forget(context=ANN).erased) == 2


def test_it_composes_with_using_in_either_order_and_is_awaited(mind, url):
    secret = mind.remember("A secret", context=SIBLING)
    with psycopg.connect(url) as connection:
        for ann in (mind.within(ANN).using(connection), mind.using(connection).within(ANN)):
            refusal(NotFoundError, ann.get, secret.id)
            refusal(InvalidInputError, ann.status)
            assert ann.remember("Mine").context == ANN
        assert mind.using(connection).get(secret.id).id == secret.id
        connection.rollback()
    assert mind.contexts() == [SIBLING]

    async def awaited():
        async with AsyncComind(url, embedder=HashEmbedder()) as db:
            ann = db.tenant("acme").within(ANN)
            with pytest.raises(NotFoundError):
                await ann.get(secret.id)
            return await ann.remember("Mine")

    assert asyncio.run(awaited()).context == ANN


def test_a_turn_and_its_tools_stay_inside_and_leave_no_use_on_an_ancestor(agent):
    def answer(prompt):
        shared, own = (label_of(prompt, words) for words in ("basement", "ZX91"))
        return f"Your locker is ZX91 [{own}], in the basement [{shared}]."

    noted = critique(proposal("Ann forgot her locker", "I forgot my locker"))
    owner, llm = agent([call("search_memory", query="locker"), answer], critique=noted)
    shared = owner.remember("Each locker is in the basement")
    own = owner.remember("My locker is ZX91", context=ANN)
    owner.remember("My locker is QQ17", context=SIBLING)
    result = owner.within(ANN).run_agent("I forgot my locker", speaker="Ann", tools=[search_memory])
    assert (result.status, result.trace.context) == ("completed", ANN)
    assert "QQ17" not in "".join(prompts(llm)) + repr(result)
    assert [owner.get(artifact.id).context for artifact in result.trace.artifacts] == [ANN]
    assert owner.usage_of(own.id).last_used_at and not owner.usage_of(shared.id).last_used_at
    assert result.trace.response_id in owner.forget(shared.id).derived


def test_a_turn_that_was_shown_a_siblings_memory_stores_and_gives_nothing(agent):
    places = []

    def retriever(request, query, limit):
        places.append(request.context)
        return owner.recall("locker", context=SIBLING)

    owner, _ = agent("It is QQ17.", options={"roles": Roles(retriever=retriever)})
    owner.remember("My locker is QQ17", context=SIBLING)
    ann = owner.within(ANN)
    refusal(TurnError, ann.run_agent, "Which is my locker?")
    assert places == [ANN] and "QQ17" not in repr(ann.traces()) + repr(ann.list_memories())


def test_a_packet_brings_in_nothing_of_a_sibling(mind):
    mind.remember("My locker is QQ17", context=SIBLING)
    ann, packet = mind.within(ANN), mind.compile_context("Which is my locker?", context=SIBLING)
    refusal(InvalidInputError, ann.record_turn, "Which is my locker?", "No idea.", packet=packet)
    refusal(TurnError, ann.record_turn, "Which?", "No idea.", packet=packet.model_copy(update={"context": ANN}))
    assert "QQ17" not in repr(ann.traces())


def test_idempotency_keys_are_each_contexts_own(mind):
    ann, sibling = mind.within(ANN), mind.within(SIBLING)
    first, other, again = (each.record_turn("Hello!", "Hi.", idempotency_key=1) for each in (ann, sibling, ann))
    assert first.trace.id == again.trace.id != other.trace.id


def test_a_goal_is_embedded_without_a_siblings_texts(mind, words_mind, admin):
    theirs = words_mind.add_goal("Find SECRET3", context=SIBLING)
    mind.within(ANN).add_goal("Rest")
    waiting = admin.execute("SELECT id::text FROM comind.embedding_backlog('acme', %s)", [HashEmbedder().name])
    assert waiting.fetchall() == [(theirs.id,)]


def test_an_import_lands_in_its_context(mind, tmp_path):
    (path := tmp_path / "notes.jsonl").write_text('{"content": "A"}\n{"content": "B", "context": "diary"}\n')
    import_file(mind.within(ANN), path)
    assert mind.contexts() == [ANN, "users/ann/diary"]
    refusal(InvalidInputError, import_file, mind.within(ANN), path, context=SIBLING)


def test_sql_callers_are_confined_too(world, admin):
    def first(query, *arguments):
        return admin.execute(f"SELECT {query}", arguments).fetchone()[0]

    assert first("context FROM comind.remember('acme', 'Mine', within => %s)", ANN) == ANN
    for within, state in ((ANN, "CM002"), ("", "CM001"), ("users/", "CM001")):
        with pytest.raises(psycopg.Error) as raised:
            first("id FROM comind.get('acme', %s, within => %s)", world.sibling.memory, within)
        assert raised.value.sqlstate == state

    # A client's own steps of a turn treat the sibling's as one that has been erased.
    message = json.dumps({"content": DELETE, "context": SIBLING})
    turn = first("id FROM comind.begin_turn('acme', %s)", message)
    started = json.dumps({"status": "running", "tool": "weather", "effect": "read"})
    running = first("comind.begin_call('acme', %s, 1, %s)", turn, started)["id"]
    outcome = json.dumps({"status": "succeeded", "attempts": 1, "milliseconds": 1, "had_secret": False})
    before = world.stored()
    assert first("comind.begin_call('acme', %s, 1, %s, within => %s)", turn, started, ANN) is None
    assert first("comind.end_call('acme', %s, %s, within => %s)", running, outcome, ANN) is None
    assert first("comind.finish_turn('acme', %s, 1, '{}', within => %s)", turn, ANN) is None
    first("comind.renew_turn('acme', %s, 1, within => %s)", turn, ANN)
    assert world.stored() == before


def test_an_empty_id_is_refused_where_it_would_reach_other_users(world):
    before = world.stored()
    with pytest.warns(UserWarning, match="empty part"):
        for name, attempt in BY_CONTEXT.items():
            for context in ("users/", "/users", "/"):
                message = refusal(InvalidInputError, attempt, world.owner, world.own, context=context)
                assert "an id were missing" in message, name
            assert "empty" in refusal(InvalidInputError, attempt, world.owner, world.own, context="users//notes")
        refusal(InvalidInputError, world.owner.forget, context="users/")
        assert world.owner.validate([{"content": "A", "context": "users/"}])
    assert world.stored() == before


def test_an_empty_id_is_a_warning_elsewhere(mind, admin):
    mind.remember("Not below it", context="users2/ann")
    with pytest.warns(UserWarning, match="empty part") as caught:
        assert mind.remember("Whose?", context="users/").context == "users"
    assert {warning.filename for warning in caught} == {__file__}
    with pytest.warns(UserWarning, match="empty part"):
        assert len(mind.forget(context="users/").erased) == 1

    notices = []
    admin.add_notice_handler(lambda notice: notices.append(notice.severity_nonlocalized))
    admin.execute("SELECT FROM comind.remember('acme', 'Whose?', context => 'users/')")
    assert notices == ["WARNING"]

    mind.add_goal("Only a goal lives here", context="users/ann")
    with pytest.warns(UserWarning, match="empty part"):
        refusal(InvalidInputError, mind.forget, context="users/")


def test_the_command_takes_within(cli, real_mind):
    secret = real_mind.remember("My locker is QQ17", context=SIBLING)
    ann = ("--tenant", "acme", "--within", ANN)
    assert "Nothing found" in cli("recall", "locker", "--descendants", *ann).stderr
    assert cli("remember", "My locker is ZX91", *ann).exit_code == 0
    assert contents(real_mind.list_memories(context=ANN)) == ["My locker is ZX91"]
    assert "there is no memory" in cli("forget", secret.id, *ann).stderr
    assert cli("recall", "locker", "--within", "").exit_code == 1
    warned = cli("remember", "Whose?", "--tenant", "acme", "--context", "guests/")
    assert warned.exit_code == 0 and "warning: a context has an empty part" in warned.stderr
