"""Servers of a test's own: limits, outages, streams that end early, and the command."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from psycopg.conninfo import conninfo_to_dict

from comind_pg import tool
from comind_pg.testing import ScriptedLLM
from tests.support.helpers import eventually
from tests.support.serving import Api, events_in, failure_of, serve_command, served
from tests.support.turn_helpers import call


def test_a_key_past_its_rate_is_refused_and_no_other(shared_url, mind):
    with (
        served(shared_url, rate_limit=0.003) as address,
        Api(address, mind.create_key()) as greedy,
        Api(address, mind.create_key()) as other,
    ):
        greedy.ok("GET", "/key")
        response = greedy.post("/v1/memories", json={"content": "One too many"})
        assert failure_of(response).startswith("429 rate_limited") and 1 < int(response.headers["retry-after"]) <= 334
        assert other.ok("GET", "/memories")["items"] == []


def test_a_body_past_the_limit_is_refused_whether_or_not_it_states_its_size(shared_url, mind):
    key = mind.create_key()
    with served(shared_url, max_body_bytes=1000) as address, Api(address, key) as api:
        assert api.refused("POST", "/memories", {"content": "x" * 1000}).startswith("413 too_large")
        chunks = iter([b'{"content": "', b"x" * 1000, b'"}'])
        response = api.post("/v1/memories", content=chunks, headers={"Content-Type": "application/json"})
        assert failure_of(response).startswith("413 too_large")
        # The answer comes although none of the body has been sent.
        with socket.create_connection(("127.0.0.1", urlsplit(address).port), timeout=60) as raw:
            head = f"POST /v1/memories HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key.secret}\r\n"
            raw.sendall(f"{head}Content-Length: 9999999999\r\n\r\n".encode())
            assert raw.recv(12) == b"HTTP/1.1 413"
        assert api.ok("GET", "/memories")["items"] == []


def test_with_no_model_a_call_that_needs_one_stores_nothing(shared_url, mind):
    with served(shared_url) as address, Api(address, mind.create_key(context="users/ann")) as ann:
        waiting = {"messages": [{"role": "user", "content": "Hi"}], "wait": True}
        for path, body in [("/messages", waiting), ("/turns", {"message": "Hi"})]:
            assert ann.refused("POST", path, body).startswith("409 not_configured")
    assert mind.contexts() == []


def test_an_unreachable_database_is_a_503_that_names_no_host(shared_url, mind, tmp_path):
    url = f"postgresql:///nothing?host={tmp_path}&user={conninfo_to_dict(shared_url)['user']}"
    with served(url) as address, Api(address, mind.create_key()) as api:
        for refusal in (failure_of(api.get("/healthz")), api.refused("GET", "/key")):
            assert refusal.startswith("503 unavailable") and str(tmp_path) not in refusal
        assert api.get("/healthz?database=false").json() == {"status": "ok"}


@pytest.mark.parametrize(("body", "query"), [({}, {"within": "users/ann"}), ({"context": "users/ann"}, {})])
def test_tools_can_be_made_for_each_caller_and_a_late_failure_is_the_last_event(shared_url, mind, body, query):
    def tools_for(key, confined):
        @tool(effect="read")
        def whoami() -> str:
            """Say who is calling."""
            return f"{key.name} in {confined.context}"

        return [whoami]

    def erase_the_turn(prompt):
        mind.forget(context="users/ann")
        return "You are the backend."

    llm = ScriptedLLM([call("whoami"), erase_the_turn])
    with served(shared_url, llm=llm, tools=tools_for) as address, Api(address, mind.create_key(name="backend")) as api:
        events = api.ok("POST", "/turns/stream", {"message": "Look up who I am", **body}, **query)
    assert events[1]["call"]["result"] == "backend in users/ann"
    assert events[-1]["type"] == "error" and "erased" in events[-1]["error"]["message"]


def test_a_client_that_leaves_cancels_its_turn(shared_url, mind):
    may_end, sent = threading.Event(), []

    @tool(effect="read")
    def look_up() -> str:
        """Look something up."""
        may_end.wait(60)
        return "found"

    def send() -> None:
        """Send it."""
        sent.append(True)

    llm = ScriptedLLM([call("look_up"), call("send"), "Sent."])
    with served(shared_url, llm=llm, tools=[look_up, send]) as address, Api(address, mind.create_key()) as api:
        body = {"message": "Look it up and send it", "context": "users/ann"}
        with api.stream("POST", "/v1/turns/stream", json=body) as response:
            assert events_in([next(response.iter_lines())])[0]["type"] == "tool_call"
        eventually(lambda: mind.trace().status != "running")
        may_end.set()
    assert mind.trace().status == "failed" and sent == []


TOOLS = '''
def look_up() -> str:
    """Look something up."""
    return "found"

def tools_for(key, mind):
    return [look_up]
'''


def test_the_command_listens_on_loopback_and_lets_a_request_finish_when_it_is_stopped(shared_url, db, admin, tmp_path):
    (tmp_path / "shop.py").write_text(TOOLS)
    mind, settings = db.tenant("stopping"), {"COMIND_DATABASE_URL": shared_url, "COMIND_EMBEDDER": "none"}
    id = mind.remember("It costs 40 euros").id
    with (
        serve_command("--tools", "shop:tools_for", cwd=tmp_path, **settings) as (process, address),
        Api(address, mind.create_key()) as api,
        ThreadPoolExecutor() as pool,
    ):
        assert address.startswith("http://127.0.0.1:") and api.get("/healthz").json() == {"status": "ok"}
        with admin.transaction():
            admin.execute("SELECT FROM comind_private.memories WHERE id = %s FOR UPDATE", [id])
            edit = pool.submit(api.ok, "PATCH", f"/memories/{id}", {"content": "It costs 90 euros"})
            eventually(lambda: admin.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
            process.terminate()
            eventually(lambda: socket.socket().connect_ex(("127.0.0.1", urlsplit(address).port)))
        assert edit.result()["version"] == 2 and process.wait(60) == 0
    # The client was closed, which seals what it wrote.
    assert "update" in [entry.action for entry in mind.audit_log()]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["--tools", "no_such_module:tools"], "cannot be imported"), (["--port", "0", "--rate-limit", "0"], "rate_limit")],
)
def test_a_bad_option_is_named(cli, arguments, expected):
    result = cli("serve", *arguments)
    assert result.exit_code == 1 and expected in result.stderr


def test_a_port_that_is_taken_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Address already in use" in cli("serve", "--port", taken.getsockname()[1]).stderr
