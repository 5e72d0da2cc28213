"""The store in a real graph, and beside LangGraph's own."""

import asyncio
import random
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.base import GetOp, InvalidNamespaceError, PutOp
from langgraph.store.memory import InMemoryStore

from comind_pg import AsyncComind, InvalidInputError
from comind_pg.integrations.langgraph import ComindStore
from comind_pg.testing import HashEmbedder
from tests.support.helpers import columns_holding


class State(TypedDict):
    said: str
    known: list[str]


def listen(state: State, runtime: Runtime):
    known = runtime.store.search(("users", "ann"), query=state["said"], limit=1)
    runtime.store.put(("users", "ann"), state["said"], {"text": state["said"]})
    return {"known": [item.value["text"] for item in known]}


async def listen_async(state: State, runtime: Runtime):
    known = await runtime.store.asearch(("users", "ann"), query=state["said"], limit=1)
    await runtime.store.aput(("users", "ann"), state["said"], {"text": state["said"]})
    return {"known": [item.value["text"] for item in known]}


@pytest.mark.parametrize("node", [listen, listen_async])
def test_a_graph_recalls_by_meaning_and_by_exact_words(real_mind, node):
    graph = StateGraph(State).add_node("listen", node).add_edge(START, "listen").compile(store=ComindStore(real_mind))

    def say(text):
        state = {"said": text}
        return (graph.invoke(state) if node is listen else asyncio.run(graph.ainvoke(state)))["known"]

    for text in ("My dog is a beagle", "The boiler shows ERR_4417", "The boiler shows ERR_4471", "I cycle to work"):
        say(text)
    assert say("Any pets?") == ["My dog is a beagle"]
    assert say("ERR_4417") == ["The boiler shows ERR_4417"]


LABELS = ["users", "ann", "an", "a/b", "a%2Fb", " ", "ünï"]
KEYS = ["k", "K", "", " ", "%", "a/b"]
WORDS = ["tea", "rain", "boiler", "ferry"]
FILTERS = [
    *(None, None, {"word": "tea"}, {"word": {"$ne": "tea"}}, {"size": 1}, {"size": True}, {"missing": None}),
    *({"size": {"$gt": 0, "$lte": 2}}, {"inner": {"list": [1, "x"]}}, {"inner": {"list": [1]}}, {"inner": {}}),
]


def plain(items):
    return [(item.namespace, item.key, item.value) for item in items if item]


def test_a_seeded_sequence_gives_what_the_in_memory_store_gives(mind):
    dice = random.Random(7)
    ours, theirs = ComindStore(mind), InMemoryStore(index={"dims": 384, "embed": HashEmbedder().embed_documents})
    namespaces = [tuple(dice.choices(LABELS[:4] if n % 2 else LABELS, k=1 + n % 3)) for n in range(12)]
    mind.remember_many({"content": "tea, but no item", "context": at} for at in ("", "users", "users/native"))
    compared = 0

    def both(method, *arguments, **options):
        results = [getattr(store, method)(*arguments, **options) for store in (ours, theirs)]
        # It goes on listing a namespace that has been emptied, or only read.
        for empty in [namespace for namespace, held in theirs._data.items() if not held]:
            del theirs._data[empty]
        return results

    for step in range(400):
        namespace, key, word = dice.choice(namespaces), dice.choice(KEYS), dice.choice(WORDS)
        value = {"word": word, "size": dice.choice([0, 1, 2.5]), "inner": {"list": [1, "x"][: step % 3]}, "step": step}
        prefix, page = namespace[: dice.randint(0, 3)], {"limit": dice.randint(0, 4), "offset": dice.randint(0, 2)}
        match dice.choice(["put", "put", "put", "delete", "get", "search", "page", "namespaces", "batch"]):
            case "put":
                both("put", namespace, key, value, index=dice.choice([None, False, ["word"]]))
                continue
            case "delete":
                both("delete", namespace, key)
                continue
            case "get":
                got, wanted = (plain([item]) for item in both("get", namespace, key))
            case "search":
                found = both("search", prefix, query=dice.choice([None, word]), filter=dice.choice(FILTERS), limit=99)
                got, wanted = (sorted(plain(items), key=lambda item: item[:2]) for items in found)
            case "page":
                leaf = next(each for each in (namespace, *namespaces) if len(each) == 3)
                got, wanted = map(plain, both("search", leaf, **page))
            case "namespaces":
                pattern = tuple(dice.choice([label, "*"]) for label in prefix)
                side, depth = dice.choice(["prefix", "suffix"]), dice.choice([None, 1, 2])
                got, wanted = both("list_namespaces", max_depth=depth, **{side: pattern}, **page)
            case "batch":
                ops = [PutOp(namespace, key, None), GetOp(namespace, key), PutOp(namespace, key, value)]
                got, wanted = map(plain, both("batch", ops))
        assert got == wanted, step
        compared += bool(wanted)
    assert compared > 60


def test_search_reads_only_the_indexed_fields(mind):
    store = ComindStore(mind, fields=["title"])
    store.put(("docs",), "hidden", {"title": "ferry"}, index=False)
    store.put(("docs",), "body", {"title": "rain", "body": "ferry " * 50_000})
    store.put(("docs",), "named", {"title": "rain", "body": "ferry"}, index=["body"])
    first, second, last = store.search(("docs",), query="ferry")
    assert (first.key, second.key, last.key, last.score) == ("named", "body", "hidden", None)
    assert first.score > second.score and len(second.value["body"]) == 300_000


def test_a_deleted_item_is_erased_with_its_old_values(mind, admin):
    store = ComindStore(mind)
    for code in ("zx91", "zx92"):
        store.put(("codes",), "locker", {"code": code})
    store.delete(("codes",), "locker")
    assert columns_holding(admin, "zx9") == set()


def test_bad_input_is_named(mind, url):
    store = ComindStore(mind)
    store.put(("a",), "k", {"n": 1})
    for cause, attempt in {
        "JSON cannot": lambda: store.put(("a",), "k", {"n": object()}),
        "limit is 1048576": lambda: store.put(("a",), "k", {"n": "x" * 2**20}, index=False),
        "not an operator": lambda: store.search(("a",), filter={"n": {"$near": 1}}),
        "negative": lambda: store.search(("a",), limit=-1),
        "async graphs too": lambda: ComindStore(AsyncComind(url).tenant("acme")),
    }.items():
        with pytest.raises(InvalidInputError, match=cause):
            attempt()
    with pytest.raises(InvalidNamespaceError):
        store.batch([PutOp(("a.b",), "k", {})])
    assert store.get(("a",), "k").value == {"n": 1}


def test_the_pages_of_a_search_hold_each_item_once_and_a_long_query_is_cut(mind):
    store, words = ComindStore(mind), random.Random(0)
    texts = [" ".join(words.choices(["tea", "cup", "pot", "milk", "leaf", "urn", "jar"], k=5)) for _ in range(260)]
    store.batch(PutOp(("notes",), str(key), {"text": text}) for key, text in enumerate(texts))
    pages = [store.search(("notes",), query="tea pot", limit=20, offset=start) for start in range(0, 280, 20)]
    assert sorted(int(item.key) for page in pages for item in page) == list(range(260))
    assert store.search(("notes",), query="tea é" * 14_000, limit=1)[0].score > 0
