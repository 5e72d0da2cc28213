"""Random sequences of operations, after each of which the rules must still hold."""

import itertools
from contextlib import suppress
from datetime import timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from comind_pg import InvalidInputError
from tests.support.helpers import day, ids

CONTEXTS = st.sampled_from(["", "ann", "ann", "bob"])
TIMES = st.integers(0, 5).map(lambda days: day("2024-01-01") + timedelta(days=days))
PICK = st.integers(0, 1000)


def test_the_rules_survive_any_sequence(db, admin):
    tenants = itertools.count()
    reached = set()

    class Machine(RuleBasedStateMachine):
        @initialize()
        def begin(self):
            self.mind = db.tenant(f"t{next(tenants)}")
            self.mind.remember("note", at=day("2024-01-01"))

        def memories(self, **filters):
            return self.mind.list_memories(descendants=True, limit=1000, **filters).items

        def pick(self, number, **filters):
            memories = self.memories(**filters) or self.memories() or [self.mind.remember("note")]
            return memories[number % len(memories)].id

        def attempt(self, name, change):
            with suppress(InvalidInputError):
                change()
                reached.add(name)

        @rule(context=CONTEXTS, at=TIMES)
        def remember(self, context, at):
            self.mind.remember("note", context=context, at=at)

        @rule(
            said=st.lists(st.tuples(st.sampled_from(["Oslo", "Bergen"]), TIMES), min_size=1, max_size=4),
            sources=st.lists(PICK, min_size=1, max_size=2),
            key=st.sampled_from([None, "home", "home", "work"]),
        )
        def conclude(self, said, sources, key):
            for city, at in said:
                picked = [self.pick(number) for number in sources]
                with suppress(InvalidInputError):
                    reached.add(self.mind.conclude("FACT", city, sources=picked, key=key, at=at).outcome)

        @rule(newer=PICK, older=PICK)
        def supersede(self, newer, older):
            newer, older = (self.pick(number, types=["FACT"]) for number in (newer, older))
            self.attempt("supersede", lambda: self.mind.link(newer, "supersedes", older))

        @rule(number=PICK)
        def undo(self, number):
            self.attempt("undo", lambda: self.mind.undo_supersession(self.pick(number, types=["FACT"])))

        @rule(number=PICK, tier=st.sampled_from(["hot", "warm", "cold", "canonical"]))
        def promote(self, number, tier):
            self.attempt("promote", lambda: self.mind.set_tier(self.pick(number), tier))

        @rule(number=PICK)
        def forget(self, number):
            receipt = self.mind.forget(self.pick(number))
            assert not {*receipt.erased, *receipt.derived} & set(ids(self.memories()))

        @invariant()
        def every_conclusion_reaches_an_observation(self):
            for fact in self.memories(types=["FACT"]):
                assert fact.sources and self.mind.why(fact.id).observations

        @invariant()
        def a_key_has_one_fact_at_a_time_and_its_live_one_is_not_cold(self):
            for as_of in [None, *(day("2024-01-01") + timedelta(days=days) for days in range(6))]:
                facts = self.memories(types=["FACT"], as_of=as_of)
                holding = [fact for fact in facts if fact.key and (as_of or fact.status == "active")]
                assert len(holding) == len({(fact.context, fact.key) for fact in holding})
                assert as_of or all(fact.tier != "cold" for fact in holding)

        @invariant()
        def recall_finds_exactly_what_is_in_force(self):
            hits = self.mind.recall("note Oslo Bergen", descendants=True, include_cold=True, limit=1000)
            found = ids(hits) + [source.id for hit in hits for source in hit.collapsed]
            assert sorted(found) == sorted(memory.id for memory in self.memories() if memory.status == "active")
            assert self.mind.status().memories == len(self.memories())

        @invariant()
        def the_chain_verifies(self):
            assert self.mind.verify_audit().ok

    run_state_machine_as_test(Machine, settings=settings(max_examples=12, stateful_step_count=20))
    assert reached >= {"created", "updated", "supersede", "undo", "promote"}
