"""Several contexts, conditions on metadata, dates in the asker's zone, and listing by words."""

import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comind_pg import Comind, InvalidInputError
from tests.support.helpers import contents

ODD_KEY = 'a"b\\ $.c\n'
METADATA = {
    "low": {"urgency": 1, "owner": {"team": "tax"}, "due": "2024-01-05", "labels": ["x", "y"]},
    "high": {"urgency": 4.5, "owner": {"team": "legal"}, "due": "2024-11-05", "done": False, ODD_KEY: "') or true"},
    "text": {"urgency": "4", "done": None},
    "bare": {},
}


@pytest.fixture(scope="module")
def shared_db(shared_url):
    with Comind(shared_url, embedder="none") as db:
        yield db


@pytest.fixture
def mind(shared_db, request):
    return shared_db.tenant(request.node.name[-200:])


@pytest.fixture(scope="module")
def tasks(shared_db):
    mind = shared_db.tenant("tasks")
    mind.remember_many({"content": f"task {name}", "metadata": metadata} for name, metadata in METADATA.items())
    return mind


def test_several_contexts_are_ranked_together_each_with_its_ancestors_and_no_siblings(mind):
    paths = ["", "teams", "teams/red", "teams/blue", "users/ann", "users/ann/drafts", "users/bob"]
    mind.remember_many({"content": "The deadline is near", "context": path} for path in paths)

    def found(asking=mind, **arguments):
        return sorted(hit.context for hit in asking.recall("deadline", **arguments))

    both = ["teams/red", "users/ann"]
    assert found(context=both) == found(context=(*both, "teams")) == ["", "teams", "teams/red", "users/ann"]
    assert found(context=both, descendants=True) == ["", "teams", "teams/red", "users/ann", "users/ann/drafts"]
    assert found(mind.within("users"), context=["users/ann", "users/bob"]) == ["", "users/ann", "users/bob"]
    for asking, context, problem in [
        (mind.within("users/ann"), both, "lies outside"),
        (mind, ["teams/red", "users/"], "empty part"),
        (mind, [], "number of contexts"),
        (mind, ["teams/red", None], "must be text"),
    ]:
        with pytest.raises(InvalidInputError, match=problem):
            found(asking, context=context)


def test_the_intent_of_each_context_steers(mind):
    for path, intent in [("", "Mend boilers"), ("teams/red", "Ship parcels"), ("users/ann", "Learn Welsh")]:
        mind.set_identity(intent=intent, context=path)
        mind.remember(f"Note: {intent}")
    hits = mind.recall("note", context=["teams/red", "users/ann"])
    assert {hit.content for hit in hits if hit.signals["intent"]} == {"Note: Ship parcels", "Note: Learn Welsh"}


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"urgency": {"$gte": 3}}, "high"),
        ({"urgency": {"$gt": 0, "$lt": 4.5}}, "low"),
        ({"urgency": {"$lte": 4.5}}, "high low"),
        ({"urgency": "4"}, "text"),
        ({"urgency": {"$ne": 1}}, "bare high text"),
        ({"urgency": {"$in": [1, "4", None]}}, "low text"),
        ({"urgency": {"$in": []}}, ""),
        ({"due": {"$lt": "2024-06"}}, "low"),
        ({"done": {"$exists": True}}, "high text"),
        ({"done": {"$exists": False}}, "bare low"),
        ({"done": {"$eq": None}}, "text"),
        ({"done": False, "owner": {"team": "legal"}}, "high"),
        ({"labels": "y"}, "low"),
        ({ODD_KEY: "') or true"}, "high"),
        ({"$or": [{"urgency": 1}, {"$and": [{"done": False}, {"urgency": {"$gt": 4}}]}]}, "high low"),
        ({"$or": [{"urgency": 1}, {"urgency": "4"}], "done": None}, "text"),
        ({"urgency": {"$or": [{"$lt": 2}, {"$gt": 4}]}}, "high low"),
        ({}, "bare high low text"),
    ],
    ids=str,
)
def test_where(tasks, where, expected):
    for found in (tasks.recall("task", where=where), tasks.list_memories(where=where)):
        assert sorted(contents(found)) == [f"task {name}" for name in expected.split()]


@pytest.mark.parametrize(
    ("where", "problem"),
    [
        ({"urgency": {"$regex": "4"}}, r"must be one of \$eq.*not '\$regex'"),
        ({"$gte": 3}, "needs a field"),
        ({"urgency": {"$in": 3}}, "takes a list"),
        ({"urgency": {"$in": [[3]]}}, "takes a list"),
        ({"urgency": {"$gt": True}}, "takes a number or a text"),
        ({"urgency": {"$exists": "yes"}}, "takes true or false"),
        ({"labels": ["x", "y"]}, r"use \$in"),
        ({"$or": {"urgency": 1}}, "takes a list of conditions"),
        ({"$and": [3]}, "must be an object"),
        ({"urgency": {}}, "not empty"),
    ],
    ids=str,
)
def test_a_wrong_condition_is_named(tasks, where, problem):
    for call in (lambda: tasks.recall("task", where=where), lambda: tasks.list_memories(where=where)):
        with pytest.raises(InvalidInputError, match=problem):
            call()


@given(key=st.text(min_size=1).filter(lambda key: key[0] != "$"), value=st.text())
def test_any_key_and_value_stay_text(shared_db, key, value):
    mind = shared_db.tenant("any text")
    stored = mind.remember("note", metadata={key: value})
    assert stored.id in [memory.id for memory in mind.list_memories(where={key: value})]
    assert stored.id not in [memory.id for memory in mind.list_memories(where={key: {"$ne": value}})]


def test_metadata_warns_of_an_operator(tasks):
    with pytest.warns(UserWarning, match="where=") as caught:
        assert tasks.recall("task", metadata={"urgency": {"$gte": 3}}) == []
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert tasks.recall("task", metadata={"$ref": '{"$gte": 3}'}) == []


@pytest.fixture(scope="module")
def diary(shared_db):
    """An entry at noon on each day of 2025's first quarter, eight hours behind UTC."""
    mind = shared_db.tenant("diary")
    days = [f"{month:02}-{day:02}" for month, last in enumerate((31, 28, 31), 1) for day in range(1, last + 1)]
    mind.remember_many({"content": f"Lunch {day}", "at": f"2025-{day}T12:00-08:00"} for day in days)
    return mind


@pytest.mark.parametrize(
    ("phrase", "first", "last"),
    [
        ("yesterday", "03-12", "03-12"),
        ("at Yesterday's meeting", "03-12", "03-12"),
        ("the day before yesterday", "03-11", "03-11"),
        ("three days ago", "03-10", "03-10"),
        ("last Tuesday", "03-11", "03-11"),
        ("last Thursday", "03-06", "03-06"),
        ("on Friday", "03-07", "03-07"),
        ("last weekend", "03-08", "03-09"),
        ("three weeks ago", "02-17", "02-23"),
        ("2 months ago", "01-01", "01-31"),
        ("in the past two weeks", "02-27", "03-13"),
        ("a few days ago", "03-08", "03-13"),
        ("on 3 February", "02-03", "02-03"),
        ("in February", "02-01", "02-28"),
        ("in February's proposal", None, None),
        ("in the last year of school", None, None),
    ],
)
def test_dates_are_read_in_the_askers_zone(diary, phrase, first, last):
    hits = diary.recall(f"What was lunch {phrase}?", now="2025-03-13T19:00-08:00", limit=100)
    named = sorted(hit.content[-5:] for hit in hits if hit.signals["date"] == 1) or [None]
    assert (named[0], named[-1]) == (first, last)


def test_with_no_time_given_the_zone_is_that_of_the_latest_memory(mind):
    mind.remember("Dinner was soup", at="2025-03-03T21:00-08:00")
    assert mind.recall("dinner on 3 March 2025")[0].signals["date"] == 1
    assert mind.recall("dinner on 3 March 2025", now="2025-04-01T00:00Z")[0].signals["date"] < 1


def test_turns_and_briefs_use_the_askers_day(mind):
    for day, meal in [("09", "soup"), ("10", "pizza")]:
        mind.remember(f"I ate {meal}", at=f"2025-03-{day}T12:00-08:00")
    query, now = "What did I eat yesterday?", "2025-03-10T19:00-08:00"
    shown = [each.memory for each in mind.compile_context(query, at=now).shown]
    assert max(shown, key=lambda memory: memory.score).text == "I ate soup"
    assert contents(mind.brief(query, now=now).memories)[0] == "I ate soup"


@pytest.mark.parametrize(
    ("stored", "asked"),
    [("Ёлка", "елка"), ("елка", "ёлка"), ("إيميل", "ايميل"), ("کتاب", "كتاب"), ("علي", "علی"), ("۱۴۰۲", "1402")],
)
def test_letters_that_writers_exchange_are_one(mind, stored, asked):
    mind.remember_many([{"content": stored}, {"content": "something else"}])
    assert contents(mind.recall(asked)) == contents(mind.list_memories(words=asked)) == [stored]


def test_a_listing_by_words_is_exhaustive_and_pages(mind):
    stored = mind.remember_many({"content": f"Acme's invoices, batch {n}", "at": "2024-01-01"} for n in range(12))
    mind.remember_many([{"content": "Globex sent an invoice"}, {"content": "To be, or not?"}])
    mind.set_tier(stored[0].id, "cold")
    for at in ("2024-02-01", "2024-03-01"):
        mind.conclude("FACT", f"The Acme invoice is due {at}", sources=stored[1].id, key="due", at=at)
    pages = [mind.list_memories(words="INVOICE acme", limit=5)]
    while pages[-1].next:
        pages.append(mind.list_memories(words="INVOICE acme", limit=5, after=pages[-1].next))
    found = [memory for page in pages for memory in page]
    assert len(found) == len({memory.id for memory in found}) == 14
    assert {"cold", "superseded"} <= {memory.tier for memory in found} | {memory.status for memory in found}
    for words in ("not to be", "?"):
        assert contents(mind.list_memories(words=words)) == ["To be, or not?"]
    with pytest.raises(InvalidInputError, match="words is empty"):
        mind.list_memories(words=" ")
