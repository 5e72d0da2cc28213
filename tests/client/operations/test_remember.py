import math
from datetime import date, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from comind_pg import Comind, InvalidInputError, NotFoundError
from tests.support.helpers import WatchedEmbedder, at_once, contents, day, ids

EVERY_FIELD = {
    "content": "  I moved to Oslo\r\n",
    "context": "users/ann",
    "thread": "t1",
    "speaker": "Ann",
    "role": "user",
    "at": day("2024-05-08T13:56:00.123456"),
    "tags": ["home", "move"],
    "metadata": {"channel": "sms", "nested": {"none": None, "list": [1, 2.5, True]}, "none": None},
    "importance": 0.9,
    "confidence": 0.4,
    "attribution": "inferred",
    "source_type": "chat",
    "source_id": "msg-17",
    "source_uri": "https://example.com/17",
    "source_scope": "phone",
}


def nested(levels):
    value = 1
    for _ in range(levels):
        value = {"in": value}
    return value


def test_every_field_comes_back_as_it_was_stored(mind):
    stored = mind.remember(**EVERY_FIELD)
    [hit] = mind.recall("Oslo", context="users/ann")
    [listed] = mind.list_memories(context="users/ann").items
    for memory in (stored, mind.get(stored.id), hit, listed):
        assert {name: getattr(memory, name) for name in EVERY_FIELD} == EVERY_FIELD


def test_defaults(mind):
    memory = mind.remember("plain")
    assert (memory.context, memory.tags, memory.metadata, memory.attribution) == ("", [], {}, "told")
    assert (memory.importance, memory.confidence, memory.at) == (0.5, 1, memory.recorded_at)


@pytest.mark.parametrize(
    "at",
    ["2024-05-08", "2024-05-07T19:00-05:00", date(2024, 5, 8), datetime.fromisoformat("2024-05-08T00:00")],
)
def test_times_without_a_zone_are_utc(mind, at):
    assert mind.remember("x", at=at).at == day("2024-05-08")


def test_the_same_source_id_is_the_same_memory(mind):
    first = mind.remember("I live in Oslo", source_id=1, thread="t", tags=["home"])
    again = mind.remember("I live in Oslo", source_id="1", thread="t")
    assert (first.outcome, again.outcome) == ("created", "unchanged")
    assert (again.id, again.version, again.at, again.tags) == (first.id, 1, first.at, ["home"])


def test_a_source_id_counts_within_its_context_thread_and_scope(mind):
    places = [{}, {"context": "a"}, {"thread": "a"}, {"source_scope": "a"}]
    assert len({mind.remember("ok", source_id="1", **place).id for place in places}) == 4
    with pytest.warns(UserWarning, match="empty part"):
        assert mind.remember("ok", source_id="1", context="/a/").outcome == "unchanged"


def test_changed_content_is_an_update_that_keeps_the_old_version(mind):
    first = mind.remember("I live in Oslo", source_id="1")
    second = mind.remember("I live in Bergen", source_id="1")
    assert (second.id, second.outcome, second.version) == (first.id, "updated", 2)
    assert contents(mind.history(first.id)) == ["I live in Oslo", "I live in Bergen"]
    assert mind.recall("Oslo", profile="words_only") == []
    assert mind.recall("I live in Bergen")[0].signals["cosine"] == pytest.approx(1, abs=1e-3)


def test_one_batch_may_repeat_a_source_id(mind):
    stored = mind.remember_many([{"content": text, "source_id": "1"} for text in ("one", "one", "two")])
    assert [memory.outcome for memory in stored] == ["created", "unchanged", "updated"]
    assert len(set(ids(stored))) == 1
    assert (mind.get(stored[0].id).content, mind.status().unembedded) == ("two", 0)


def test_each_memory_of_a_batch_keeps_its_own_words_and_speaker(words_mind):
    said = [("Ann", "heron"), (None, "otter"), ("Bo", "badger"), ("Ann", "stoat"), ("Bo", "vole")]
    stored = words_mind.remember_many({"speaker": who, "content": text, "source_id": text} for who, text in said)
    assert [(memory.speaker, memory.content) for memory in stored] == said
    for _, text in said:
        assert contents(words_mind.recall(text)) == [text]
    assert sorted(contents(words_mind.recall("Bo"))) == ["badger", "vole"]


def test_what_is_stored_already_is_not_embedded_again(url):
    embedder = WatchedEmbedder()
    with Comind(url, embedder=embedder) as db:
        for tags in (["a"], ["b"]):
            db.tenant("t").remember("hello", speaker="Ann", source_id="1", tags=tags)
    assert embedder.seen == ["Ann: hello"]


def test_racing_batches_in_opposite_orders_store_each_source_once(mind):
    batch = [{"content": f"shared words {n}", "source_id": n} for n in range(60)]
    results = at_once(8, lambda index: mind.remember_many(batch[:: 1 if index % 2 else -1]))
    assert len({memory.id for result in results for memory in result}) == mind.status().memories == 60


def test_counts_stay_exact_under_concurrent_writers(mind, admin):
    at_once(6, lambda index: [mind.remember(f"writer {index} note {n}") for n in range(40)])
    assert mind.status().memories == 240
    assert admin.execute("SELECT count(*) FROM comind_private.corpus_counts").fetchone()[0] < 200


def test_update_changes_only_the_given_fields(mind):
    memory = mind.remember("tea", speaker="Ann", role="user", tags=["a"])
    updated = mind.update(memory.id, "coffee", speaker=None, importance=1)
    assert (updated.content, updated.speaker, updated.role, updated.tags) == ("coffee", None, "user", ["a"])
    assert (updated.importance, updated.version, updated.embedded) == (1, 2, True)
    assert mind.recall("Ann tea", profile="words_only") == []
    assert ids(mind.recall("coffee", profile="words_only")) == [memory.id]


@pytest.mark.parametrize("changes", [{"context": "x"}, {"content": " "}, {"at": None}, {"colour": "red"}])
def test_a_bad_update_changes_nothing(mind, changes):
    memory = mind.remember("tea")
    with pytest.raises(InvalidInputError, match=next(iter(changes))):
        mind.update(memory.id, **changes)
    assert mind.get(memory.id).version == 1


def test_another_tenants_memory_is_not_found(db):
    memory = db.tenant("a").remember("secret")
    other = db.tenant("b")
    for reach in (other.get, other.history, lambda id: other.update(id, "mine")):
        with pytest.raises(NotFoundError):
            reach(memory.id)


def test_pages_cover_everything_once_in_order(mind):
    late = mind.remember_many({"content": f"late {n}", "at": "2024-02-01", "context": "a/b"} for n in range(5))
    early = mind.remember_many({"content": f"early {n}", "at": "2024-01-01", "context": "a"} for n in range(4))
    mind.remember("elsewhere", context="ab")
    pages = [mind.list_memories(context="a", descendants=True, limit=3)]
    while pages[-1].next:
        pages.append(mind.list_memories(context="a", descendants=True, limit=3, after=pages[-1].next))
    assert [ids(page.items) for page in pages] == [ids(early + late)[n : n + 3] for n in (0, 3, 6)]
    assert ids(mind.list_memories(context="a").items) == ids(early)


BAD_FIELDS = [
    ({"content": ""}, "content is empty"),
    ({"content": " \n\u00a0"}, "content is empty"),
    ({"content": 5}, "content: must be text"),
    ({"content": "é" * (2 * 1024 * 1024 + 1)}, "limit is 4194304"),
    ({"at": "next Tuesday"}, "not a date"),
    ({"at": "2024-02-30"}, "not a date"),
    ({"context": "a//b"}, "context"),
    ({"context": "a/../b"}, "context"),
    ({"context": "a\x00"}, "NUL"),
    ({"context": None}, "context"),
    ({"importance": 1.5}, "importance must be between 0 and 1"),
    ({"confidence": math.nan}, "confidence"),
    ({"attribution": "guessed"}, "attribution"),
    ({"tags": "home"}, "tags"),
    ({"tags": [""]}, "one of the tags is empty"),
    ({"metadata": [1]}, "metadata must be an object"),
    ({"metadata": {"x": math.inf}}, "JSON cannot"),
    ({"metadata": {"x": object()}}, "JSON cannot"),
    ({"metadata": {"x": "y" * 1_100_000}}, "limit is 1048576"),
    ({"metadata": nested(33)}, "32 levels"),
    ({"metadata": nested(5000)}, "nested too deeply"),
    ({"colour": "red"}, "'colour' is unknown"),
]


def test_bad_input_names_its_cause_and_stores_nothing(mind):
    for fields, cause in BAD_FIELDS:
        bad = {"content": "fine"} | fields
        with pytest.raises(InvalidInputError, match=cause):
            mind.remember(**bad)
        with pytest.raises(InvalidInputError, match=f"memory 1: .*{cause}"):
            mind.remember_many([{"content": "good"}, bad])
    assert mind.status().memories == 0
    assert mind.remember("deep enough", metadata=nested(32)).metadata == nested(32)


def test_a_bad_memory_late_in_a_large_call_is_named(words_mind):
    memories = [{"content": "fine"}] * 2500 + [{"content": ""}]
    with pytest.raises(InvalidInputError, match="memory 2500: content is empty"):
        words_mind.remember_many(memories)
    assert words_mind.status().memories == 0


def test_validate_lists_every_problem(mind):
    problems = mind.validate([{"content": "x", "at": "soon"}, {"content": "ok"}, {}, "text"])
    assert [problem.index for problem in problems] == [0, 2, 3]
    assert problems[1].message == "content is missing"


@pytest.mark.parametrize("tenant", ["", "  ", None, "a\x00"])
def test_a_tenant_needs_a_name(db, tenant):
    with pytest.raises(InvalidInputError, match="tenant"):
        db.tenant(tenant)


def test_nul_and_lone_surrogates_are_replaced_alike_everywhere(mind):
    dirty, clean = "a\x00b \ud83d c 🎉", "a\ufffdb \ufffd c 🎉"
    memory = mind.remember(dirty, speaker=dirty, tags=[dirty], metadata={dirty: [dirty]})
    assert (memory.content, memory.speaker, memory.tags) == (clean, clean, [clean])
    assert memory.metadata == {clean: [clean]}
    assert ids(mind.recall(dirty, tags=[dirty], metadata={dirty: [dirty]})) == [memory.id]


def test_a_megabyte_is_one_memory_found_by_its_last_words(words_mind):
    text = "".join(f"Line {n} of the ledger is quite ordinary. " for n in range(27_000)) + "Signed, Zebulon."
    assert len(text) > 1024 * 1024
    words_mind.remember(text)
    [hit] = words_mind.recall("zebulon")
    assert hit.content == text
    assert hit.passage.endswith("Signed, Zebulon.") and len(hit.passage) <= 750


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text=st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=60), times=st.integers(1, 80))
def test_any_text_is_stored_whole_and_any_text_is_a_query(mind, text, times):
    content = f"x{text}" * times
    assert mind.get(mind.remember(content).id).content == content
    assert all(hit.passage in hit.content for hit in mind.recall(content))
