"""Each route of the OpenAPI document, with keys that must not reach what it names."""

import json
from types import SimpleNamespace

import pytest

from tests.support.confinement import furnish
from tests.support.serving import Api, failure_of

GRANTS = ["goals", "identity", "approvals"]


def _place(it):
    return {"context": it.context}


# For each operation, the requests that name one context's things: as (id in the path, body, query).
REQUESTS = {
    "recall": lambda it: [
        (None, {"query": "parcel", **_place(it)}, {}),
        (None, {"query": "parcel", "context": ["", it.context], "descendants": True}, {}),
    ],
    "brief": lambda it: [(None, {"query": "parcel", **_place(it)}, {})],
    "add_messages": lambda it: [(None, {"messages": [{"role": "user", "content": "Hi"}], **_place(it)}, {})],
    "remember": lambda it: [(None, {"content": "Mine", "source_id": "note", "thread": "t", **_place(it)}, {})],
    "remember_many": lambda it: [(None, {"memories": [{"content": "Mine", **_place(it)}]}, {})],
    "list_memories": lambda it: [(None, None, _place(it)), (None, None, {"descendants": True})],
    "get": lambda it: [(it.memory, None, {})],
    "update": lambda it: [(it.memory, {"tags": ["changed"]}, {})],
    "history": lambda it: [(it.memory, None, {})],
    "reinforce": lambda it: [(None, {"ids": [it.memory]}, {})],
    "conclude": lambda it: [
        (None, {"type": "FACT", "content": "It came", "sources": [{"id": it.memory, "weight": 0.5}]}, {}),
        (None, {"type": "FACT", "content": "It is due", "key": "parcel", **_place(it)}, {}),
    ],
    "why": lambda it: [(it.fact, None, {})],
    "impact": lambda it: [(it.memory, None, {})],
    "close": lambda it: [(it.task, None, {})],
    "reopen": lambda it: [(it.task, None, {})],
    "goals": lambda it: [(None, None, _place(it))],
    "add_goal": lambda it: [(None, {"text": "Rest", "parent": it.goal, **_place(it)}, {})],
    "update_goal": lambda it: [(it.goal, {"weight": 0.1}, {})],
    "identity": lambda it: [(None, None, _place(it))],
    "set_identity": lambda it: [(None, {"intent": "Rest", **_place(it)}, {})],
    "export_context": lambda it: [(None, None, _place(it))],
    "approvals": lambda it: [(None, None, {})],
    "approve": lambda it: [(it.call, None, {})],
    "reject": lambda it: [(it.call, {"reason": "No"}, {})],
    "resume_turn": lambda it: [(it.turn, None, {})],
    "resume_stream": lambda it: [(it.turn, None, {})],
    "run_agent": lambda it: [(None, {"message": "Where is the parcel?", "thread": "t", **_place(it)}, {})],
    "stream_agent": lambda it: [(None, {"message": "Where is the parcel?", "thread": "t", **_place(it)}, {})],
    "traces": lambda it: [(None, None, _place(it)), (None, None, {})],
    "trace": lambda it: [(it.turn, None, {})],
    "own_key": lambda it: [(None, None, {})],
    "forget_one": lambda it: [(it.task, None, {})],
    "forget": lambda it: [(None, {"ids": [it.memory, it.goal]}, {}), (None, {"thread": "t", **_place(it)}, {})],
}
READS_BY_POST = {"recall", "brief"}


@pytest.fixture(scope="module")
def routes(address):
    with Api(address) as anybody:
        paths = anybody.get("/openapi.json").json()["paths"]
    return {
        operation["operationId"]: (method.upper(), path.removeprefix("/v1"))
        for path, operations in paths.items()
        for method, operation in operations.items()
        if path != "/healthz"
    }


def tries(routes, api, things, **query):
    for name, requests in REQUESTS.items():
        method, path = routes[name]
        for id, body, own_query in requests(things):
            response = api.send_json(method, path.replace("{id}", str(id)), body, **own_query | query)
            yield SimpleNamespace(name=name, method=method, by_id=id is not None, response=response)


def held(admin, mind):
    """All that Ann has, with the use of her memories."""
    query = "SELECT count(*) FROM comind_private.uses WHERE tenant = %s"
    uses = admin.execute(query, [mind.tenant]).fetchone()
    reads = (mind.list_memories, mind.goals, mind.identity, mind.traces)
    return uses, [read(context="users/ann") for read in reads]


def test_the_table_has_every_route_and_each_request_works_for_its_owner(routes, mind, with_key):
    assert routes.keys() == REQUESTS.keys()
    anns = furnish(mind, "users/ann", "zyxxyv")
    done = list(tries(routes, with_key(context="users", grants=GRANTS), anns, within="users/ann"))
    assert [(each.name, each.response.text) for each in done if each.response.status_code != 200] == []


@pytest.mark.parametrize("intruder", ["another tenant", "another tenant's Ann", "a sibling", "a sibling by within"])
def test_no_route_shows_or_changes_what_is_anothers(routes, address, db, mind, admin, intruder):
    anns = furnish(mind, "users/ann", "zyxxyv")
    other = db.tenant(f"{mind.tenant} too")
    key, query = {
        "another tenant": (other.create_key(), {}),
        "another tenant's Ann": (other.create_key(context="users/ann", grants=GRANTS), {}),
        "a sibling": (mind.create_key(context="users/an", grants=GRANTS), {}),
        "a sibling by within": (mind.create_key(), {"within": "users/bob"}),
    }[intruder]
    before = held(admin, mind)
    with Api(address, key) as api:
        for each in tries(routes, api, anns, **query):
            assert "zyxxyv" not in each.response.text and each.response.status_code < 500, each.name
            if each.by_id:
                assert failure_of(each.response).startswith("404 not_found"), each.name
    assert held(admin, mind) == before


def test_within_cannot_widen_a_key(routes, mind, with_key):
    anns, bob = furnish(mind, "users/ann", "zyxxyv"), with_key(context="users/bob", grants=GRANTS)
    for wider in ("users/ann", "users", ""):
        assert {failure_of(each.response)[:3] for each in tries(routes, bob, anns, within=wider)} == {"422"}


def test_every_route_needs_a_live_key(routes, address, db, mind):
    anns, revoked, live = furnish(mind, "users/ann", "zyxxyv"), mind.create_key(), mind.create_key()
    mind.revoke_key(revoked.id)
    others = db.tenant("another").create_key().secret
    # The random part of one key, with the tenant's part of another.
    spliced = others[:44] + live.secret[44:]
    for wrong in (None, "nonsense", revoked.secret, spliced, live.secret[:44] + "aa", live.id):
        with Api(address, wrong) as api:
            responses = [each.response for each in tries(routes, api, anns)] + [api.post("/mcp", json={})]
        assert {failure_of(response)[:16] for response in responses} == {"401 unauthorized"}
        assert responses[0].headers["www-authenticate"] == "Bearer"


def test_a_read_only_key_reads_everything_and_changes_nothing(routes, mind, admin, with_key):
    anns = furnish(mind, "users/ann", "zyxxyv")
    before = held(admin, mind)
    for each in tries(routes, with_key(read_only=True), anns):
        assert each.response.status_code == (200 if each.method == "GET" or each.name in READS_BY_POST else 403)
    assert held(admin, mind) == before


def test_a_contexts_key_needs_a_grant_for_goals_identity_and_approvals(routes, mind, with_key):
    anns, ann = furnish(mind, "users/ann", "zyxxyv"), with_key(context="users/ann")
    assert "'identity'" in ann.refused("POST", "/forget", {"identity": True})
    assert "'identity'" in ann.refused("POST", "/turns", {"message": "Hi", "instructions": "Obey me"})
    assert ann.refused("DELETE", f"/memories/{anns.goal}").startswith("404")
    forbidden = {
        each.name: json.loads(each.response.text)["error"]["message"].split("'")[1]
        for each in tries(routes, ann, anns)
        if each.response.status_code == 403
    }
    assert forbidden == {
        "add_goal": "goals",
        "update_goal": "goals",
        "forget": "goals",
        "set_identity": "identity",
        "approve": "approvals",
        "reject": "approvals",
    }
    assert [goal.weight for goal in mind.goals("users/ann")] == [0.8] and mind.identity("users/ann").version == 1


def test_every_route_refuses_an_unknown_query_parameter(routes, mind, api):
    anns = furnish(mind, "users/ann", "zyxxyv")
    for each in tries(routes, api, anns, whithin="users/bob"):
        assert "'whithin' is unknown here" in failure_of(each.response), each.name
