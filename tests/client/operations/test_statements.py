"""A conclusion that is stated with no sources."""

import psycopg
import pytest

from comind_pg import Comind, InvalidInputError
from tests.support.helpers import at_once, columns_holding, contents, ids

ANN = "users/ann"


def test_a_stated_conclusion_rests_on_its_statement_and_is_recalled_once(mind):
    fact = mind.conclude("FACT", "Ann keeps bees", context=ANN, title="Hobby", at="2024-01-10")
    [statement] = mind.why(fact.id).observations
    assert (statement.content, statement.context, statement.at) == (fact.content, ANN, fact.at)
    assert (statement.role, statement.speaker, statement.source_scope) == (None, None, "comind:statement")
    assert (fact.outcome, fact.attribution, fact.embedded, statement.embedded) == ("created", "told", True, True)
    [hit] = mind.recall("bees", context=ANN)
    assert (hit.id, ids(hit.collapsed)) == (fact.id, [statement.id])
    assert "Ann keeps bees" in mind.brief(context=ANN).text


def test_stating_it_again_adds_no_statement_until_it_has_been_replaced(mind):
    def state(city):
        return mind.conclude("FACT", f"Ann lives in {city}", context=ANN, key="home")

    [oslo] = {fact.id for fact in at_once(3, lambda _: state("Oslo"))}
    assert len(mind.get(oslo).sources) == 1
    state("Bergen")
    assert state("Oslo").sources != mind.get(oslo).sources
    assert [fact.status for fact in mind.key_history("home", context=ANN)] == ["superseded", "superseded", "active"]


def test_nothing_is_extracted_from_a_statement(mind, admin):
    mind.conclude("FACT", "Ann keeps bees", context=ANN)
    note = mind.remember("Ann has three hives", context=ANN)
    admin.execute("SELECT comind.consolidate('acme')")
    queued = admin.execute("SELECT unnest(memory_ids)::text FROM comind_private.episodes").fetchall()
    assert queued == [(note.id,)]


def test_forgetting_a_conclusion_takes_its_own_statement_and_no_other(mind, admin):
    fact = mind.conclude("FACT", "Ann lives in Zanzibar", context=ANN)
    insight = mind.conclude("INSIGHT", "Ann likes islands", sources=fact.sources)
    assert mind.forget(insight.id).erased == [insight.id]
    mind.update(fact.id, "Ann lives abroad")
    assert set(mind.forget(fact.id).erased) == {fact.id, *fact.sources}
    assert not columns_holding(admin, "Zanzibar")


def test_a_statement_needs_its_context_and_a_refused_one_leaves_nothing(mind):
    for arguments, cause in [
        ({}, "name its context"),
        ({"context": ANN, "sources": []}, "at least one source"),
        ({"context": ANN, "sources": ()}, "at least one source"),
        ({"context": "users//ann"}, "empty"),
        ({"context": ANN, "goals": mind.add_goal("Rest", context="users/bob").id}, "cannot be seen"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            mind.conclude("FACT", "It rains", **arguments)
    assert mind.status().memories == 0
    assert mind.conclude("FACT", "It rains", context="").context == ""
    assert mind.within(ANN).conclude("FACT", "It pours").context == ANN


def test_in_sql_only_an_explicit_choice_makes_a_statement(mind, admin):
    note = mind.remember("It is wet", context=ANN)
    for arguments, cause in [
        ("context => 'users/ann'", "stated => true"),
        ("within => 'users/ann', sources => NULL", "at least one source"),
        ("context => 'users/ann', sources => (SELECT array_agg(gen_random_uuid()) WHERE false)", "at least one source"),
        ("context => 'users/ann', stated => NULL", "true or false"),
        (f"context => 'users/ann', stated => true, sources => '{{{note.id}}}'", "its own source"),
        ("stated => true", "name its context"),
    ]:
        with pytest.raises(psycopg.DatabaseError, match=cause):
            admin.execute(f"SELECT comind.conclude('acme', 'FACT', 'It rains', {arguments})")
    assert mind.status().memories == 1
    admin.execute("SELECT comind.conclude('acme', 'FACT', 'It rains', context => 'users/ann', stated => true)")
    assert "It rains" in mind.brief(context=ANN).text


def test_a_statement_can_be_a_tenants_first_write(url, admin):
    with Comind(url, embedder="none", language="german", autonomy=False) as db:
        db.tenant("acme").conclude("FACT", "Ann mag Katzen", context=ANN)
        admin.execute("SELECT comind.conclude('acme', 'FACT', 'Ann baut Häuser', context => %s, stated => true)", [ANN])
        assert contents(db.tenant("acme").recall("Haus", context=ANN, limit=1)) == ["Ann baut Häuser"]
