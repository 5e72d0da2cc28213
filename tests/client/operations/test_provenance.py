import pytest

from benchmarks.buffers import buffers
from comind_pg import InvalidInputError, NotFoundError
from tests.support.helpers import at_once, ids


@pytest.fixture
def chain(mind):
    seen = mind.remember("The boots were muddy at dawn", at="2024-01-01")
    heard = mind.remember("It rained only in the north field", context="case", at="2024-01-02")
    evidence = {"id": seen.id, "quote": "muddy at dawn", "weight": 0.8, "rationale": "seen first hand"}
    fact = mind.conclude("FACT", "Someone was out at night", sources=[evidence])
    insight = mind.conclude("INSIGHT", "They crossed the north field", sources=[fact.id, heard.id])
    return seen, heard, fact, insight


def test_why_walks_to_the_observations_and_impact_the_other_way(mind, chain):
    seen, heard, fact, insight = chain
    graph = mind.why(insight.id)
    assert (graph.nodes[0].id, ids(graph.observations)) == (insight.id, [seen.id, heard.id])
    [edge] = [edge for edge in graph.edges if edge.from_id == fact.id]
    assert (edge.relation, edge.to_id, edge.weight, edge.attribution) == ("derived_from", seen.id, 0.8, "inferred")
    assert (edge.quote, edge.rationale) == ("muddy at dawn", "seen first hand")
    assert mind.impact(seen.id).reached == [fact.id, insight.id]


def test_support_is_walked_and_contradiction_is_only_shown(mind, chain):
    seen, _, fact, _ = chain
    witness, doubter = mind.remember_many([{"content": "I saw a lamp"}, {"content": "All were asleep"}])
    mind.link(witness.id, "supports", fact.id, quote="a lamp", attribution="told")
    mind.link(doubter.id, "contradicts", fact.id, weight=0.3)
    graph = mind.why(fact.id)
    assert ids(graph.observations) == [seen.id, witness.id] and doubter.id in ids(graph.nodes)
    assert fact.id in mind.impact(witness.id).reached and mind.impact(doubter.id).reached == []


def test_a_context_is_shown_only_what_it_sees(mind, chain):
    seen, heard, fact, insight = chain
    mind.link(heard.id, "related", fact.id)
    assert mind.impact(seen.id, context="other").reached == [fact.id]
    assert mind.impact(seen.id, context="case").reached == [fact.id, insight.id]
    assert [heard.id in ids(mind.why(fact.id, context=context).nodes) for context in ("other", "case")] == [False, True]
    with pytest.raises(NotFoundError):
        mind.why(insight.id, context="other")


def test_bad_edges_are_refused(mind, chain):
    seen, heard, fact, _ = chain
    further = mind.conclude("INSIGHT", "A long walk", sources=[fact.id])
    sibling = mind.remember("elsewhere", context="other")
    for edge, cause in [
        ((fact, "derived_from", further), "cycle"),
        ((further, "supports", seen), "cycle"),
        ((fact, "related", fact), "itself"),
        ((fact, "derived_from", heard), "cannot be seen"),
        ((heard, "related", sibling), "cannot be seen"),
        ((heard, "derived_from", seen), "only a conclusion"),
        ((fact, "supersedes", seen), "only a conclusion"),
        ((fact, "likes", seen), "relation must be one of"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            mind.link(*edge)
    with pytest.raises(InvalidInputError, match="cycle"):
        mind.conclude("FACT", fact.content, sources=[further.id])


def test_two_connections_cannot_close_a_cycle_between_them(mind):
    source = mind.remember("seen")
    for round in range(10):
        pair = [mind.conclude("FACT", f"{name} {round}", sources=[source.id]).id for name in "ab"]

        def try_link(index, pair=pair):
            try:
                return bool(mind.link(pair[index], "derived_from", pair[1 - index]))
            except InvalidInputError:
                return False

        assert sorted(at_once(2, try_link)) == [False, True]


@pytest.mark.new_database
def test_an_edit_in_a_young_tenant_reads_a_few_pages_for_each_dependant(words_mind, admin):
    dependants = 300
    source = words_mind.remember("The manifest")
    facts = [words_mind.conclude("FACT", f"Parcel {n} has left", sources=[source.id]) for n in range(dependants)]
    assert buffers(admin, words_mind, lambda mind: mind.update(source.id, "The new manifest")) < 25 * dependants
    assert words_mind.get(facts[-1].id).stale
