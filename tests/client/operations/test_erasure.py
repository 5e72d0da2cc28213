import psycopg
import pytest

from comind_pg import Comind, InvalidInputError, NotFoundError
from comind_pg.importing import import_file
from tests.support.helpers import WatchedEmbedder, at_once, columns_holding, contents, ids, tables


def spread(mind, context="users/ann"):
    """Puts ZX91 everywhere that a memory's text can get to."""
    fields = dict.fromkeys(("speaker", "role", "title", "source_type", "source_id", "source_uri"), "ZX91")
    seen = mind.remember("code ZX91", context=context, thread="t", tags=["ZX91"], metadata={"ZX91": 1}, **fields)
    other = mind.remember("harmless", context=context)
    mind.update(seen.id, "the code is ZX91")
    evidence = {"id": seen.id, "quote": "ZX91", "rationale": "says ZX91"}
    goal = {"id": mind.add_goal("Stay safe", context=context).id, "rationale": "ZX91"}
    fact = mind.conclude("FACT", "It is ZX91", sources=[evidence], key="ZX91", title="ZX91", goals=[goal])
    summary = mind.conclude("SUMMARY", "Talk of ZX91", sources=[fact.id, other.id])
    mind.link(other.id, "related", seen.id, rationale="also ZX91")
    mind.set_tier(seen.id, "hot", reason="ZX91 matters")
    mind.reinforce([seen.id, fact.id])
    return seen, other, fact, summary


def row_counts(admin):
    return {
        table.split(".")[1]: admin.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables(admin)
    }


@pytest.mark.parametrize("scope", ["id", "thread", "context", "everything"])
def test_no_table_holds_an_erased_marker_and_the_chain_still_verifies(mind, admin, scope):
    seen, *_ = spread(mind)
    if scope in ("context", "everything"):
        mind.add_goal("Guard ZX91", context="users/ann/ZX91")
        mind.set_identity(context="users/ann/ZX91", values=["ZX91"])
        mind.remember("x", context="users/ann/ZX91", thread="ZX91", scratch="ZX91")
    if scope == "everything":
        mind.set_profile("ZX91", {})
    assert {"memories.content", "edges.quote", "audit_events.payload"} <= columns_holding(admin, "zx91")
    checkpoint = mind.verify_audit().checkpoint

    arguments = {"id": {"ids": seen.id}, "thread": {"thread": "t", "context": "users/ann"}}
    mind.forget(**(arguments | {"context": {"context": "users"}, "everything": {"everything": True}})[scope])
    assert columns_holding(admin, "zx91") == set()
    assert mind.verify_audit(checkpoint).ok


def test_nothing_is_left_in_the_index_and_little_of_an_erased_tenant(mind, admin):
    seen, other, *_ = spread(mind)
    mind.forget(seen.id)
    counts = row_counts(admin)
    assert [counts[table] for table in ("memories", "postings", "vectors", "uses", "edges")] == [1, 1, 1, 0, 0]
    assert ids(mind.recall("code", context="users/ann")) == [other.id]
    mind.forget(everything=True)
    kept = {table for table, count in row_counts(admin).items() if count and not table.startswith(("audit", "ranking"))}
    assert kept == {"tombstones", "schedule", "alembic_version"}
    assert mind.remember("a new start").embedded


def test_a_dry_run_shows_the_reach_that_the_receipt_then_confirms(mind, admin):
    seen, _, fact, summary = spread(mind)
    before = row_counts(admin)
    plan = mind.forget(seen.id, dry_run=True)
    assert (plan.erased, plan.derived, plan.requeued) == ([seen.id], [fact.id, summary.id], [summary.id])
    assert (row_counts(admin), plan.id) == (before, None)
    receipt = mind.forget(seen.id)
    assert (receipt.erased, receipt.derived, receipt.requeued) == (plan.erased, plan.derived, plan.requeued)
    mind.seal_audit()
    assert (mind.audit_log()[-1].subject, mind.status().to_derive_again) == (receipt.id, 1)


def test_a_queued_conclusion_goes_with_its_last_source(mind):
    seen, other, *_ = spread(mind)
    mind.forget(seen.id)
    mind.forget(other.id)
    assert mind.status().to_derive_again == 0


def test_erasure_follows_provenance_into_other_contexts(mind):
    shared = mind.remember("shared secret")
    fact = mind.conclude("FACT", "secret", sources=[shared.id], context="users/bob")
    assert mind.forget(shared.id).derived == [fact.id]


def test_a_scope_takes_all_of_its_own_and_nothing_else(db, mind):
    mind.remember_many({"content": f"note {n}", "context": "ann"} for n in range(250))
    mind.remember("note", context="anna")
    foreign = db.tenant("other").remember("note", context="ann")
    assert len(mind.forget(context="ann").erased) == 250
    assert [len(mind.recall("note", context=context)) for context in ("ann", "anna")] == [0, 1]
    with pytest.raises(InvalidInputError, match="has an empty part"):
        mind.forget(context="/")
    for scope in [{}, {"context": ""}, {"ids": []}, {"context": "anna", "everything": True}]:
        with pytest.raises(InvalidInputError, match="name one scope"):
            mind.forget(**scope)
    with pytest.raises(NotFoundError):
        mind.forget(foreign.id)
    assert mind.status().memories == db.tenant("other").status().memories == 1


def test_erasing_a_fact_does_not_revive_the_one_before(mind):
    def state(content, at):
        return mind.conclude("FACT", content, sources=[mind.remember("said", at=at).id], key="home")

    state("home Oslo", "2024-01-01")
    mind.forget(state("home Bergen", "2024-06-01").id)
    state("home Tromsø", "2024-03-01")
    assert mind.recall("home", types=["FACT"]) == []
    assert contents(mind.recall("home", types=["FACT"], as_of="2024-04-01")) == ["home Tromsø"]


def test_a_forgotten_fact_is_not_concluded_again_unless_the_owner_insists(mind):
    source = mind.remember("I vote green")
    mind.forget(mind.conclude("FACT", "Ann votes green", sources=[source.id]).id)
    again = mind.conclude("INSIGHT", "Ann is a green voter", sources=[source.id], skip_erased=True)
    assert (again.outcome, mind.status().memories) == ("erased", 1)
    assert mind.conclude("FACT", "Ann votes green", sources=[source.id]).outcome == "created"


def test_forgetting_in_one_context_bars_no_conclusion_in_another(mind):
    shared = mind.remember("The office closes at five")
    mind.conclude("FACT", "Ann must leave by five", sources=[shared.id], context="ann")
    mind.forget(context="ann")
    for context, outcome in {"ann": "erased", "ann/work": "erased", "bob": "created", "": "created"}.items():
        again = mind.conclude("FACT", "Closing is at five", sources=[shared.id], context=context, skip_erased=True)
        assert again.outcome == outcome


def test_importing_again_neither_stores_nor_embeds_what_was_erased(url, tmp_path):
    path = tmp_path / "chat.jsonl"
    path.write_text('{"id": 1, "text": "first secret"}\n{"text": "second secret"}\n{"text": "kept"}\n')
    embedder = WatchedEmbedder()
    with Comind(url, embedder=embedder) as db:
        mind = db.tenant("t")
        import_file(mind, path)
        mind.forget(ids(mind.recall("secret", profile="words_only")))
        embedder.seen.clear()
        assert import_file(mind, path).erased == 2
        assert (contents(mind.list_memories()), embedder.seen) == (["kept"], [])
        assert import_file(mind, path, restore_erased=True).created == 2
        assert import_file(mind, path).unchanged == 3


def test_a_source_id_can_be_used_again_on_purpose(mind):
    mind.forget(mind.remember("old", source_id="profile").id)
    assert mind.remember("new", source_id="profile").outcome == "created"


def test_a_conclusion_racing_an_erasure_never_outlives_its_source(mind):
    kept = mind.remember("kept")
    for _ in range(10):
        secret = mind.remember("secret")

        def race(index, secret=secret):
            try:
                return (
                    mind.conclude("FACT", "secret", sources=[kept.id, secret.id]) if index else mind.forget(secret.id)
                )
            except NotFoundError:
                return None

        at_once(2, race)
        assert contents(mind.list_memories()) == ["kept"]


def test_erasure_joins_the_callers_transaction_unless_its_snapshot_may_be_old(mind, url):
    memory = mind.remember("note")
    with psycopg.connect(url) as connection:
        mind.using(connection).forget(memory.id)
        connection.rollback()
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        with pytest.raises(InvalidInputError, match="read committed"):
            mind.using(connection).forget(memory.id)
        with pytest.raises(InvalidInputError, match="read committed"):
            mind.using(connection).set_language("german")
    assert mind.get(memory.id).content == "note"


def test_splitting_a_fact_keeps_what_was_derived_from_it_within_reach(mind):
    def state(city, at):
        source = mind.remember(f"{city} at {at}", at=at)
        return source, mind.conclude("FACT", city, sources=source.id, key="home")

    state("Oslo", "2024-01-01")
    late, fact = state("Oslo", "2025-01-01")
    decision = mind.conclude("DECISION", "Ship to the 2025 address", sources=fact.id)
    state("Bergen", "2024-06-01")
    assert decision.id in mind.forget(late.id).derived


def test_deriving_a_conclusion_again_takes_it_off_the_queue(mind):
    seen, other, *_ = spread(mind)
    mind.forget(seen.id)
    mind.conclude("SUMMARY", "Nothing much", sources=other.id)
    assert mind.status().to_derive_again == 0


def test_a_message_that_lost_its_words_is_whole_once_it_is_remembered_again(mind):
    given = {"content": "My locker is QJ47", "source_id": "m1", "role": "user"}
    said = mind.remember(**given)
    mind.conclude("INSIGHT", "The user is tidy", sources=said.id)
    mind.forget(mind.conclude("FACT", "The locker is QJ47", sources=said.id).id, sources=True)
    assert (mind.source_status([given]), mind.get(said.id).status) == (["erased"], "retracted")

    mind.remember(**given)

    assert mind.source_status([given]) == ["stored"]
    assert said.id in [hit.id for hit in mind.recall("QJ47")]
