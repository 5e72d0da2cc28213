"""add_messages: what is stored, and what counts as sent before."""

import asyncio
import json
import random
from datetime import UTC, datetime

import psycopg
import pytest

from comind_pg import AsyncComind, DatabaseError, InvalidInputError
from comind_pg.testing import HashEmbedder
from tests.support.helpers import at_once, columns_holding, contents

ANN = "users/ann"
SYSTEM = {"role": "system", "content": "You are helpful"}


def chat(spelled):
    """Each word is a message: the assistant's in capitals, a tool's after "=", and else the user's."""
    return [
        {"role": "tool" if word[0] == "=" else "assistant" if word.isupper() else "user", "content": word}
        for word in spelled.split()
    ]


def send(mind, messages, thread="t", **options):
    messages = chat(messages) if isinstance(messages, str) else messages
    return " ".join(contents(mind.add_messages(messages, context=ANN, thread=thread, **options).memories))


def stored(mind, thread="t"):
    return " ".join(contents(mind.list_memories(context=ANN, thread=thread, limit=1000)))


def test_messages_are_stored_in_order_with_what_the_call_says_of_them(mind):
    messages = [SYSTEM, *chat("hello HI =sunny"), {"role": "user", "content": "me too", "name": "Bob"}]
    added = mind.add_messages(
        messages, context=ANN, thread=7, speaker="Ann", at="2024-05-08T19:00-08:00", tags=["web"], metadata={"a": None}
    )
    assert [(m.role, m.speaker, m.content) for m in added.memories] == [
        ("user", "Ann", "hello"),
        ("assistant", None, "HI"),
        ("tool", None, "=sunny"),
        ("user", "Bob", "me too"),
    ]
    for memory in added.memories:
        assert (memory.context, memory.thread, memory.tags, memory.metadata) == (ANN, "7", ["web"], {"a": None})
        assert (memory.at, memory.utc_offset) == (datetime(2024, 5, 9, 3, tzinfo=UTC), -8 * 3600)
        assert memory.embedded
    assert mind.list_memories(context=ANN).items == added.memories
    assert (added.conclusions, added.skipped) == ([], [])


def test_a_message_with_no_time_stays_between_its_neighbours(mind):
    messages = chat("a B c D")
    messages[0]["timestamp"] = 1715176560
    messages[2]["created_at"] = "2024-05-09T10:00:00+02:00"
    a, b, c, d = mind.add_messages(messages, context=ANN, thread="t").memories
    assert (a.at, c.utc_offset) == (datetime(2024, 5, 8, 13, 56, tzinfo=UTC), 7200)
    assert b.at == c.at and d.at == d.recorded_at and stored(mind) == "a B c D"


# Each is a series of sends, with what each stores after the arrow.
SENDS = {
    "longer": ["a B > a B", "a B >", "a B c D > c D", "a B c D e > e"],
    "trimmed": ["a B c D > a B c D", "c D e F > e F", "F g > g", "g >"],
    "ok in a history": ["ok SURE > ok SURE", "ok SURE ok > ok", "ok SURE ok SURE ok ok > SURE ok ok"],
    "ok in a window": ["a B ok SURE > a B ok SURE", "ok SURE ok SURE > ok SURE"],
    "one at a time": ["ok > ok", "SURE > SURE", "ok > ok", "SURE > SURE"],
    "an exchange at a time": ["a B > a B", "ok SURE > ok SURE", "ok FINE > ok FINE", "ok SURE > ok SURE"],
    "a session at a time": ["a B ok SURE c D > a B ok SURE c D", "e F ok SURE g D > e F ok SURE g D"],
    "sessions that start alike": ["hi HI a B yes OK > hi HI a B yes OK", "hi HI c D yes OK > c D yes OK"],
    "one old message changed": ["a B c D e F g H i > a B c D e F g H i", "a B c D x F g H i J > x J"],
    "a late retry": ["a B c D e F > a B c D e F", "a B >", "a B c D >", "c D e >", "e F g > g"],
    "regenerated": ["a B c D > a B c D", "a B c E > E", "a B c E f > f", "c E f G > G"],
    "edited": ["a B c D > a B c D", "a B x Y > x Y", "a B x Y z > z"],
    "the middle dropped": ["a B c D e F g H > a B c D e F g H", "a e F g H i > i"],
    "summarised": ["a B c D e F > a B c D e F", "SUM c D e F g > SUM g", "SUM c D e F g H > H"],
    "its past comes later": ["e F g H > e F g H", "c D e F g H > c D", "a B c D e F g H > a B", "a B c D e F g H >"],
    "tools": ["a =1 > a =1", "a =1 =2 B > =2 B", "=2 B c =1 D > c =1 D", "a B c D e > e", "a =1 =2 B c =1 D e >"],
    "words before a tool": ["a WAIT > a WAIT", "a WAIT =1 B > =1 B", "a WAIT =1 B c WAIT =1 > c WAIT =1"],
}


def test_a_thread_stores_only_what_is_new(words_mind):
    for thread, series in SENDS.items():
        for number, step in enumerate(series):
            history, new = step.split(">")
            system = [{"role": "system", "content": f"It is {number} o'clock"}] * (number % 2)
            assert send(words_mind, system + chat(history), thread) == new.strip(), (thread, step)


def test_one_long_exchange_is_enough_to_know_a_history(words_mind):
    a, b, c = "a" * 100, "B" * 100, "C" * 100
    assert [send(words_mind, f"{a} {reply}") for reply in ("X", "Y")] == [f"{a} X", "Y"]
    send(words_mind, f"{a} Y d {b} e F")
    assert [send(words_mind, window) for window in (f"d {b} g {c}", f"d {b}", f"g {c} h")] == [f"g {c}", "", "h"]


def test_repeats_are_per_thread_and_context(db, mind):
    assert [send(mind, "a B", thread) for thread in (None, None, "t", "u")] == ["a B"] * 4
    assert len(mind.add_messages(chat("a B"), context="users/bob", thread="t").memories) == 2
    assert send(db.tenant("other"), "a B") == "a B"


@pytest.mark.parametrize("key, values", [("id", "xy"), ("at", ["2024-01-01", "2024-01-02"]), ("name", ["Ann", "Bob"])])
def test_an_id_a_time_or_a_name_tells_one_ok_from_the_next(words_mind, key, values):
    first, second = ([{"role": "user", "content": "ok", key: value}] for value in values)
    assert [send(words_mind, messages) for messages in (first, first, second, second)] == ["ok", "", "ok", ""]


def test_a_history_that_is_rebuilt_with_new_ids_is_still_known(words_mind):
    for length in (2, 4, 6, 6):
        send(words_mind, [{**m, "id": f"{length}-{i}"} for i, m in enumerate(chat("a B c D e F")[:length])])
    assert stored(words_mind) == "a B c D e F"


@pytest.mark.parametrize("seed", range(4))
def test_any_series_of_windows_and_erasures_leaves_the_conversation_once(words_mind, seed):
    chance = random.Random(seed)
    history, expected = [], []
    for step in range(25):
        sent_before = len(history)
        for number in range(chance.randrange(4)):
            history += chat(chance.choice(["ok", "ok", "SURE", "SURE", f"say{step}.{number}", f"TELL{step}.{number}"]))
            if chance.random() < 0.2:
                history.append({"role": "tool", "content": "=done", "tool_call_id": f"{step}.{number}"})
        # A window of nothing but "ok" and "SURE" could lie anywhere, so each reaches back to a message that is unique.
        unique = [i for i, message in enumerate(history[:sent_before]) if "." in message["content"]]
        start = chance.randint(0, unique[-1]) if unique and chance.random() < 0.7 else 0
        window = [SYSTEM] * chance.randrange(2) + history[start:]
        added = words_mind.add_messages(window, context=ANN, thread="t").memories
        assert contents(added) == [message["content"] for message in history[sent_before:]], (step, window)
        expected += added
        if expected and chance.random() < 0.3:
            receipt = words_mind.forget(chance.choice(expected).id)
            expected = [memory for memory in expected if memory.id not in receipt.erased + receipt.derived]
    assert [m.id for m in words_mind.list_memories(context=ANN, limit=1000)] == [m.id for m in expected]


def test_concurrent_sends_of_one_history_store_it_once(mind):
    at_once(4, lambda _: send(mind, "a B ok SURE ok"))
    assert stored(mind) == "a B ok SURE ok"


def test_a_send_from_an_older_snapshot_fails_and_stores_nothing_twice(url, words_mind):
    send(words_mind, "a B")
    with psycopg.connect(url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        words_mind.using(connection).status()
        send(words_mind, "a B c")
        with pytest.raises(DatabaseError, match="serialize"):
            send(words_mind.using(connection), "a B c")
    assert stored(words_mind) == "a B c"


def _forget_with_sources(mind, secret):
    fact = mind.conclude("FACT", "Ann's code is zanzibar", sources=[{"id": secret.id, "quote": "My code is zanzibar"}])
    assert mind.forget(fact.id, sources=True).redacted == [secret.id]


def _age_out_to_a_stub(mind, secret):
    mind.conclude("FACT", "Ann has a code", sources=secret.id)
    mind.set_retention(1, context=ANN)
    assert mind.apply_retention(now="2999-01-01").stubs == [secret.id]


REMOVALS = {
    "by id": lambda mind, secret: mind.forget(secret.id),
    "thread": lambda mind, secret: mind.forget(context=ANN, thread="t"),
    "context": lambda mind, secret: mind.forget(context=ANN),
    "everything": lambda mind, secret: mind.forget(everything=True),
    "until": lambda mind, secret: mind.forget(context=ANN, until="2999-01-01"),
    "sources": _forget_with_sources,
    "retention": _age_out_to_a_stub,
}


@pytest.mark.parametrize("is_from_a_turn", [False, True])
def test_what_was_removed_stays_gone(db, admin, is_from_a_turn):
    said = "I like figs. My code is zanzibar."
    history = [*chat("hello HI"), {"role": "user", "content": said}, *chat("NOTED")]
    for name, remove in REMOVALS.items():
        mind = db.tenant(name)
        send(mind, history[:2] if is_from_a_turn else history)
        if is_from_a_turn:
            mind.record_turn(said, "NOTED", context=ANN, thread="t")
        [secret] = [memory for memory in mind.list_memories(context=ANN) if memory.content == said]
        remove(mind, secret)
        assert [send(mind, history), send(mind, history[2:] + chat("bye"))] == ["", "bye"], name
    assert not columns_holding(admin, "zanzibar")


def test_an_erased_message_takes_its_reply_and_the_later_ones_that_used_it(mind, admin):
    def exchange(thread, *texts):
        roles = ["user", "assistant"] * len(texts)
        said = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
        return mind.add_messages(said, context=ANN, thread=thread).memories

    secret, *_ = exchange(
        "t",
        *("My locker in Zanzibar has the code QQ77 and cost 1500", "Got it."),
        *("Is it raining?", "I cannot tell."),
        *("What was the code?", "It is QQ77."),
        *("Once more?", "Still QQ77."),
        *("And again?", "As ever, qq-77."),
        *("Where was it?", "In Zanzibar."),
        *("Is Zanzibar warm?", "Zanzibar is warm."),
    )
    exchange("other", "My code?", "QQ77, you said.", "A holiday?", "Try Zanzibar, for 1500.")
    exchange("third", "What did I say?", "My locker in Zanzibar has one.")
    before = contents(mind.list_memories(context=ANN, limit=100))
    wide = mind.forget(secret.id, reach="shown", dry_run=True)
    mind.forget(secret.id)
    gone = set(before) - set(contents(mind.list_memories(context=ANN, limit=100))) - {secret.content}
    in_other_threads = {"QQ77, you said.", "My locker in Zanzibar has one."}
    assert gone == {"Got it.", "It is QQ77.", "Still QQ77.", "As ever, qq-77.", "In Zanzibar."} | in_other_threads
    assert not columns_holding(admin, "QQ77") and len(wide.derived) == 9


def test_an_erased_context_leaves_neither_its_name_nor_its_threads(mind, admin):
    mind.add_messages(chat("a B"), context="users/quentin", thread="quentins", speaker="quentin")
    mind.forget(context="users/quentin")
    assert not columns_holding(admin, "quentin")


def test_a_thread_that_was_never_sent_leaves_no_digests(mind, admin):
    send(mind, "a B", "other")
    mind.record_turn("c", "D", context=ANN, thread="t")
    mind.forget(context=ANN)
    assert admin.execute("SELECT count(*) FROM comind_private.logged_messages").fetchone() == (2,)


def test_what_turns_stored_is_not_stored_again(agent):
    mind = agent("B")[0]
    mind.run_agent("a", context=ANN, thread="t")
    assert send(mind, "a WAIT =1 B c") == "WAIT =1 c"
    assert send(mind, "a WAIT =1 B c D") == "D"
    mind.record_turn("e", "F", context=ANN, thread="t")
    assert send(mind, "c D e F g") == "g"
    assert send(mind, "a WAIT =1 B c D e F g") == ""


def test_only_new_messages_are_embedded(url, client):
    seen = []

    class Watching(HashEmbedder):
        def embed_documents(self, texts):
            seen.extend(texts)
            return super().embed_documents(texts)

    mind = client(embedder=Watching()).tenant("acme")
    send(mind, "a B")
    seen.clear()
    send(mind, "a B c", speaker="Ann")
    assert seen == ["Ann: c"]


def test_credentials_are_masked_unless_told_not_to(mind, admin):
    key = "sk-" + "a1B2" * 8
    messages = [{"role": role, "content": f"use {key}"} for role in ("user", "tool")]
    assert send(mind, messages) == "use [secret masked] use [secret masked]"
    assert not columns_holding(admin, key)
    assert send(mind, messages[:1], "other", mask_secrets=False) == f"use {key}"


def test_an_odd_message_never_refuses_the_batch(words_mind, caplog):
    loop = {}
    loop["self"] = loop
    messages = [
        {"role": "user", "content": "\u200b"},
        None,
        {"content": "whose?"},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "f"}}]},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]},
        {"role": "tool", "content": loop},
        {"role": "user", "content": "nul\x00", "name": "n" * 600, "at": "soon"},
        {"role": "user", "content": 42, "at": "0001-01-01T00:00:00Z"},
        {"role": "r" * 600, "content": "x"},
        {"role": "tool", "content": "." * (4 * 1024 * 1024 + 1)},
    ]
    added = words_mind.add_messages(messages, context=ANN, thread="t", speaker="Ann")
    *short, long = added.memories
    assert [(m.speaker, m.content) for m in short] == [("Ann", "[image]"), ("Ann", "nul\ufffd"), ("Ann", "42")]
    assert (len(long.content), long.metadata) == (1024 * 1024, {"is_cut": True})
    assert [problem.index for problem in added.skipped] == [1, 2, 5] and "Skipped 3" in caplog.text


def test_a_wrong_argument_gets_a_clear_error(mind):
    for arguments, cause in [
        ({"messages": "hello"}, "messages must be a list"),
        ({"messages": chat("a")[0]}, "not a dict"),
        ({"messages": None}, "messages must be a list"),
        ({"messages": chat("a") * 10001}, "number of messages"),
        ({"context": None}, "context is missing"),
        ({"context": ""}, "context is missing"),
        ({"context": "users//ann"}, "empty"),
        ({"context": "users/ "}, "empty"),
        ({"thread": " "}, "thread is empty"),
        ({"speaker": ""}, "speaker is empty"),
        ({"at": "soon"}, "not a date"),
        ({"tags": "web"}, "list of texts"),
        ({"metadata": [1]}, "metadata must be an object"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            mind.add_messages(**{"messages": chat("a"), "context": ANN} | arguments)
    with pytest.raises(InvalidInputError, match="empty part"), pytest.warns(UserWarning):
        mind.add_messages(chat("a"), context="users/")
    assert mind.add_messages([], context=ANN, thread="t").memories == [] and mind.status().memories == 0


def test_the_async_client_and_sql_share_a_thread(url, admin):
    async def add():
        async with AsyncComind(url, embedder="none", autonomy=False) as db:
            return await db.tenant("acme").within(ANN).add_messages(iter(chat("a B")), thread="t")

    added = asyncio.run(add())
    assert [(m.context, m.content) for m in added.memories] == [(ANN, "a"), (ANN, "B")]
    messages = json.dumps([SYSTEM, *chat("a B"), 7, [], {"role": "user"}, *chat("c")])
    rows = admin.execute("SELECT content FROM comind.add_messages('acme', %s, %s, 't')", [messages, ANN])
    assert rows.fetchall() == [("c",)]


def test_append_stores_what_looks_like_a_retry_and_a_later_history_knows_it(mind):
    for _ in range(2):
        assert send(mind, "ok =sunny SURE", append=True) == "ok =sunny SURE"
    assert send(mind, "ok =sunny SURE ok =sunny SURE bye") == "bye"


def test_a_plain_message_keeps_its_own_metadata_masked(mind):
    messages = [
        {"role": "user", "content": "a", "metadata": {"page": 2, "notes": ["password=Tr0ub4dor3"]}},
        {"role": "user", "content": "b", "metadata": {"not JSON": object()}},
    ]
    added = mind.add_messages(messages, context=ANN, metadata={"app": "web"})
    assert [memory.metadata for memory in added.memories] == [
        {"app": "web", "page": 2, "notes": ["password=[secret masked]"]},
        {"app": "web"},
    ]


def test_the_agents_sdks_placeholder_id_does_not_make_a_repeat_a_retry(mind):
    exchange = [*chat("ok"), {"role": "assistant", "content": "SURE", "id": "__fake_id__"}]
    for messages in ("hello HI", exchange, "more FINE"):
        send(mind, messages)
    assert send(mind, exchange) == "ok SURE"


def test_a_secret_that_only_its_key_gives_away_is_masked_in_metadata(mind):
    message = {"role": "user", "content": "Hello", "metadata": {"login": {"password": "hunter22x"}}}
    [stored] = mind.add_messages([message], context="users/ann").memories
    assert stored.metadata == {"login": {"password": "[secret masked]"}}
