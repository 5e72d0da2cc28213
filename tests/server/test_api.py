"""What a client of the HTTP API sees."""

import json

import pytest

from comind_pg import Hit, Memory
from tests.support.confinement import DELETE, OFFICE
from tests.support.helpers import at_once, columns_holding
from tests.support.serving import Api, failure_of

SAID = [{"role": "user", "content": "I keep bees"}, {"role": "assistant", "content": "How many hives?"}]


def test_results_have_their_python_fields(mind, with_key):
    ann = with_key(context="users/ann")
    stored = ann.ok("POST", "/memories", {"content": "I moved to Oslo \ud83d", "at": "2024-05-08T13:56:00+02:00"})
    assert stored.pop("outcome") == "created"
    assert Memory(**stored) == mind.get(stored["id"]) and ann.ok("GET", f"/memories/{stored['id']}") == stored
    assert (stored["context"], stored["utc_offset"], stored["content"][-1]) == ("users/ann", 7200, "\ufffd")

    added = ann.ok("POST", "/messages", {"messages": SAID, "thread": 1, "speaker": "Ann", "tags": None})
    assert [(memory["speaker"], memory["thread"]) for memory in added["memories"]] == [("Ann", "1"), (None, "1")]
    asked = {"query": "bees", "now": "2030-01-01"}
    hits = ann.ok("POST", "/recall", asked)["hits"]
    assert [Hit(**hit) for hit in hits] == mind.recall(**asked, context="users/ann")
    assert "I keep bees" in ann.ok("POST", "/brief", {"query": "bees"})["text"]


def test_a_listing_pages_and_filters(mind, api):
    batch = [{"content": f"Note {n}", "tags": ["a", f"t{n % 2}"], "metadata": {"n": n}} for n in range(7)]
    assert len(api.ok("POST", "/memories/batch", {"memories": batch})["memories"]) == 7
    pages = [api.ok("GET", "/memories", limit=3)]
    while pages[-1]["next"]:
        pages.append(api.ok("GET", "/memories", limit=3, after=pages[-1]["next"]))
    assert [item["content"] for page in pages for item in page["items"]] == [each["content"] for each in batch]
    assert len(pages) == 3
    kept = api.ok("GET", "/memories", tags=["a", "t1"], where=json.dumps({"n": {"$gte": 3}}), newest_first=True)
    assert [item["content"] for item in kept["items"]] == ["Note 5", "Note 3"]


def test_a_memory_is_edited_concluded_from_explained_exported_and_erased(mind, with_key):
    ann = with_key(context="users/ann")
    id = ann.ok("POST", "/memories", {"content": "It costs 40 euros", "title": "Price", "speaker": "Ann"})["id"]
    edited = ann.ok("PATCH", f"/memories/{id}", {"content": "It costs 90 euros", "title": None})
    assert (edited["title"], edited["speaker"], edited["version"]) == (None, "Ann", 2)
    assert [item["content"][9:11] for item in ann.ok("GET", f"/memories/{id}/history")["items"]] == ["40", "90"]
    fact = ann.ok("POST", "/conclusions", {"type": "FACT", "content": "The price is 90 euros", "sources": [id]})
    assert id in ann.ok("GET", f"/memories/{fact['id']}/why")["reached"]
    assert len(ann.ok("GET", "/export")["memories"]) == 2

    assert ann.ok("DELETE", f"/memories/{id}", dry_run=True)["derived"] == [fact["id"]] and mind.get(id)
    assert ann.ok("DELETE", f"/memories/{id}")["erased"] == [id]
    assert ann.refused("GET", f"/memories/{fact['id']}").startswith("404 not_found")


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/memories", {}, "content is missing"),
        ("/memories", {"content": " "}, "content is empty"),
        ("/memories", {"content": 5}, "content: must be text"),
        ("/memories", {"content": "A", "tenant": "another"}, "'tenant' is unknown here"),
        ("/memories", {"content": "A", "\ud83d": 1}, "invalid_input"),
        ("/memories", {"content": "A", "at": "yesterday"}, "at: 'yesterday' is not a date"),
        ("/memories", {"content": "A", "importance": float("nan")}, "importance"),
        ("/memories", {"content": "A", "context": "a\0b"}, "context: must not hold a NUL"),
        ("/memories", ["A"], "the body must be a JSON object"),
        ("/memories/batch", {"memories": [{"content": "A"}, {"content": ""}]}, "memory 1: content is empty"),
        ("/memories/batch", {"memories": [{"content": "A"}, {"contents": "B"}]}, "memories.1.content is missing"),
        ("/messages", {"messages": SAID}, "context is missing"),
        ("/recall", {"query": "A", "limit": 10**30}, "limit"),
        ("/recall", {"query": "A", "limit": True}, "limit"),
        ("/turns", {"message": "Hi", "policy": {"preapprove": ["destructive"]}}, "'policy' is unknown here"),
        ("/turns", {"message": "Hi"}, "context is missing"),
        ("/turns/stream", {"message": " ", "context": "users/ann"}, "empty"),
        ("/forget", {}, "name one scope"),
    ],
)
def test_a_bad_body_names_the_field_and_stores_nothing(mind, api, path, body, expected):
    refusal = api.refused("POST", path, body)
    assert refusal.startswith("422 invalid_input") and expected in refusal
    assert mind.contexts() == []


def test_an_argument_in_the_wrong_place_or_given_twice_is_never_passed_over(mind, api):
    memory = mind.remember("I keep bees", context="users/ann")
    assert "takes no body" in api.refused("DELETE", f"/memories/{memory.id}", {"dry_run": True})
    assert "more than once" in api.refused("DELETE", f"/memories/{memory.id}", within=["users/bob", "users/ann"])
    assert api.ok("GET", f"/memories/{memory.id}", {})["content"] == "I keep bees"


def test_what_is_not_json_or_no_route_has_the_same_shape_of_error(api):
    def post(content, kind="application/json"):
        return failure_of(api.post("/v1/memories", content=content, headers={"Content-Type": kind}))

    assert post(b'{"content": ').startswith("400 malformed: the body is not JSON")
    assert post(b'{"content": "\xff"}').startswith("400 malformed")
    assert post(b"[" * 100_000).startswith("400 malformed")
    assert post(b'{"content": "A"}', "application/x-www-form-urlencoded").startswith("415 not_json")
    assert api.refused("GET", "/nothing").startswith("404 not_found")
    assert api.refused("PUT", "/recall").startswith("405 method_not_allowed")
    assert api.refused("GET", "/memories/7") == "422 invalid_input: id: '7' is not an id"
    assert "where" in api.refused("GET", "/memories", where="{")


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/memories", {"content": "Quokkas"}),
        ("/memories/batch", {"memories": [{"content": "Quokkas"}, {"content": "Quokkas too"}]}),
        ("/messages", {"messages": [{"role": "user", "content": "Quokkas"}]}),
        ("/conclusions", {"type": "TASK", "content": "Feed the quokkas"}),
        ("/goals", {"text": "Feed the quokkas"}),
        ("/turns", {"message": "Where are the quokkas?"}),
    ],
)
def test_a_retry_does_nothing_twice(mind, admin, with_key, path, body):
    def stored():
        return mind.list_memories(context="users/ann").items + mind.goals("users/ann")

    ann = with_key(context="users/ann", grants=["goals"])
    first, *others = at_once(3, lambda _: ann.ok("POST", path, body, once="one"))
    after_one = stored()
    assert others == [first, first] and ann.ok("POST", path, body, once="one") == first and stored() == after_one
    assert len(after_one) == (1 if path in ("/memories", "/messages", "/goals") else 2)
    changed = json.loads(json.dumps(body).replace("uokka", "uail"))
    assert "has been used for another" in ann.refused("POST", path, changed, once="one")

    # The same value is another request for another key.
    with_key(context="users/ann", grants=["goals"]).ok("POST", path, changed, once="one")
    mind.forget([each.id for each in stored()])
    assert "erased" in ann.refused("POST", path, body, once="one")
    assert stored() == [] and columns_holding(admin, "uokka") == set()
    mind.forget(everything=True)


def test_a_refused_request_does_not_use_up_its_idempotency_key(api):
    api.refused("POST", "/memories", {"content": ""}, once="one")
    assert api.ok("POST", "/memories", {"content": "A"}, once="one")["outcome"] == "created"


def test_erasing_a_context_revokes_its_keys_and_no_others(mind, with_key):
    ann, diary, anna = (with_key(context=context) for context in ("users/ann", "users/ann/diary", "users/anna"))
    assert ann.ok("POST", "/forget", {"context": "users/ann", "dry_run": True})["keys"] == 2
    assert ann.ok("POST", "/forget", {"context": "users/ann", "until": "2999-01-01"})["keys"] == 0
    assert ann.ok("POST", "/forget", {"thread": "t"})["keys"] == 0
    assert ann.ok("POST", "/forget", {"context": "users/ann"})["keys"] == 2
    assert [each.get("/v1/key").status_code for each in (ann, diary, anna)] == [401, 401, 200]


def test_a_turn_streams_pauses_for_approval_and_goes_on(mind, api, with_key):
    ann = with_key(context="users/ann")
    *pieces, last = ann.ok("POST", "/turns/stream", {"message": "Where is the parcel?", "thread": "t"})
    assert len(pieces) > 1 and "".join(piece["text"] for piece in pieces) == last["result"]["response"]

    OFFICE.deleted.clear()
    paused = [ann.ok("POST", "/turns", {"message": DELETE, "thread": thread}) for thread in "ab"]
    first = api.ok("GET", "/approvals", limit=1)
    second = api.ok("GET", "/approvals", limit=1, after=first["next"])
    assert [page["items"][0]["id"] for page in (first, second)] == [each["approval"]["id"] for each in paused]
    assert second["next"] is None

    resume = f"/turns/{paused[0]['trace']['id']}/resume"
    assert ann.ok("POST", resume)["status"] == "blocked" and OFFICE.deleted == []
    api.ok("POST", f"/approvals/{paused[0]['approval']['id']}/approve")
    assert "tool_result" in [event["type"] for event in ann.ok("POST", f"{resume}/stream")] and OFFICE.deleted == [7]

    newest = ann.ok("GET", "/turns", limit=2)
    rest = ann.ok("GET", "/turns", limit=2, after=newest["next"])
    assert [turn["thread"] for turn in newest["items"] + rest["items"]] == ["b", "a", "t"] and rest["next"] is None


def test_a_model_that_fails_before_the_first_event_gives_a_status(api):
    for path in ("/turns", "/turns/stream"):
        assert api.refused("POST", path, {"message": "Break down"}, within="users/ann").startswith("502 model_failed")


def test_many_clients_at_once_get_no_error(address, mind):
    key = mind.create_key()

    def work(number):
        with Api(address, key) as api:
            api.ok("POST", "/memories", {"content": f"Note {number}"}, within=f"users/{number}")
            return [
                hit["content"] for hit in api.ok("POST", "/recall", {"query": "note"}, within=f"users/{number}")["hits"]
            ]

    assert at_once(32, work) == [[f"Note {number}"] for number in range(32)]
