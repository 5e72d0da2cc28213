"""The worked example, and through its Alembic history the way into a host's."""

import asyncio
import io
import json

import psycopg
import pytest
from alembic import command
from alembic.config import Config
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from fastapi.testclient import TestClient
from sqlalchemy import NullPool
from sqlalchemy.ext.asyncio import create_async_engine

from comind_pg import Comind, InvalidInputError, SchemaError, migrations, schema
from comind_pg.store.connecting import REQUIRED_REVISION as HEAD
from scripts import ROOT
from tests.support.migration_helpers import psql, value
from tests.support.stand_in import Reply, StandIn

EXAMPLE = ROOT / "docs" / "examples" / "backend"
EVENT_STREAM = {"Content-Type": "text/event-stream"}


def for_sqlalchemy(url, driver="psycopg"):
    return url.replace("postgresql:", f"postgresql+{driver}:")


@pytest.fixture
def host(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return Config(EXAMPLE / "alembic.ini", output_buffer=io.StringIO())


def test_an_order_and_its_memory_commit_or_roll_back_together(host, empty_url, new_role, monkeypatch):
    owner, owner_url = new_role(empty_url)
    psql(empty_url, f"GRANT CREATE ON SCHEMA public TO {owner}")
    monkeypatch.setenv("SHOP_OWNER_URL", for_sqlalchemy(owner_url))
    with pytest.raises(SchemaError, match="comind-pg prepare"):
        command.upgrade(host, "head")
    schema.prepare(empty_url, owner=owner)
    command.upgrade(host, "head")
    # The revision after ours ran as the host's user, on the host's path.
    assert value(empty_url, "SELECT tableowner FROM pg_tables WHERE tablename = 'orders'") == owner
    assert ScriptDirectory.from_config(host).get_heads() == ["b2"]
    assert value(empty_url, "SELECT array_agg(version_num) FROM public.alembic_version") == ["b2"]
    command.check(host)
    backend, backend_url = new_role(empty_url, "IN ROLE comind_app")
    psql(owner_url, f"GRANT SELECT, INSERT ON orders TO {backend}")

    monkeypatch.setenv("SHOP_URL", for_sqlalchemy(backend_url))
    monkeypatch.setenv("SHOP_API_KEYS", '{"key-a": "acme", "key-b": "birch"}')
    monkeypatch.setenv("COMIND_EMBEDDER", "none")
    from shop import app

    with TestClient(app) as web:

        def order(key, item):
            return web.post("/customers/ann/orders", json={"number": 1, "item": item}, headers={"X-API-Key": key})

        def recalled(key, customer="ann"):
            return web.get(f"/customers/{customer}/memories?query=order", headers={"X-API-Key": key}).json()

        tries = [("key-a", "kettle"), ("key-a", "toaster"), ("key-b", "lamp"), ("wrong", "vase")]
        assert [order(*attempt).status_code for attempt in tries] == [201, 409, 201, 401]
        assert (recalled("key-a"), recalled("key-b")) == (["Order 1: kettle"], ["Order 1: lamp"])
        assert recalled("key-a", "bob") == []
    paired = "SELECT array_agg(item ORDER BY item) FROM orders FULL JOIN comind_private.memories ON id = memory_id"
    assert value(empty_url, paired) == ["kettle", "lamp"]

    with pytest.raises(SchemaError, match="drop_data=True"):
        command.downgrade(host, "base")
    assert value(empty_url, paired) == ["kettle", "lamp"]


def test_a_chat_is_streamed_as_server_sent_events(host, url, monkeypatch):
    def chunks(request):
        pieces = ['{"response": "You ', "ordered ", "a ", "kettle." if b"kettle" in request.body else "cat.", '"}']
        events = [json.dumps({"choices": [{"index": 0, "delta": {"content": piece}}]}) for piece in pieces]
        events += [json.dumps({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}), "[DONE]"]
        return Reply("".join(f"data: {event}\n\n" for event in events).encode(), headers=EVENT_STREAM)

    def chat():
        asked = {"json": {"message": "What did I order?"}, "headers": {"X-API-Key": "key-a"}}
        with web.stream("POST", "/customers/ann/chat", **asked) as reply:
            assert reply.headers["content-type"].startswith("text/event-stream")
            lines = [line.partition(": ")[2] for line in reply.iter_lines() if line]
        return list(zip(lines[::2], map(json.loads, lines[1::2]), strict=True))

    with StandIn(chunks) as model:
        variables = {"SHOP_URL": for_sqlalchemy(url), "SHOP_API_KEYS": '{"key-a": "acme"}', "COMIND_AUTONOMY": "0"}
        variables |= {"COMIND_EMBEDDER": "none", "COMIND_LLM": "openai:any", "COMIND_LLM_URL": model.url}
        for name, text in variables.items():
            monkeypatch.setenv(name, text)
        from shop import app

        with Comind(url) as db, TestClient(app) as web:
            db.tenant("acme").remember("Order 1: kettle", context="customers/ann")
            *texts, last = chat()
            assert len(texts) > 1 and "".join(data["text"] for _, data in texts) == "You ordered a kettle."
            assert last == ("result", {"status": "completed"})
            model.replies = [Reply(status=401)]
            assert [name for name, _ in chat()] == ["error"]


def test_offline_mode_writes_scripts_that_psql_runs(host, empty_url):
    command.upgrade(host, "head", sql=True)
    psql(empty_url, host.output_buffer.getvalue())
    assert value(empty_url, "SELECT (comind.schema_version(), count(*))::text FROM public.orders") == f"({HEAD},0)"
    host.output_buffer = io.StringIO()
    command.downgrade(host, "b2:base", sql=True)
    psql(empty_url, host.output_buffer.getvalue())
    with pytest.raises(psycopg.errors.UndefinedFunction):
        value(empty_url, "SELECT comind.schema_version()")


def test_a_user_with_the_name_of_our_schema_is_warned(host, empty_url):
    command.upgrade(host, "a1", sql=True)
    as_comind = """BEGIN; CREATE ROLE comind_analytics;
        GRANT CREATE ON SCHEMA public TO comind_analytics; SET ROLE comind_analytics; SET search_path = "$user", public;
    """
    assert "SET search_path = public" in psql(empty_url, as_comind + host.output_buffer.getvalue(), fails=True)


def test_an_async_host_keeps_its_role_and_settings(empty_url, new_role):
    role, _ = new_role(empty_url)
    schema.prepare(empty_url, owner=role)
    settings = "SELECT current_user, current_setting('search_path'), current_setting('lock_timeout')"

    def revision(connection):
        op = Operations(MigrationContext.configure(connection))
        for statement in (f"SET ROLE {role}", 'SET search_path = "Shop", public', "SET LOCAL lock_timeout = '77s'"):
            op.execute(statement)
        with pytest.raises(InvalidInputError, match='not "head"'):
            migrations.upgrade(op, "head")
        for step, target in [(migrations.upgrade, HEAD), (migrations.downgrade, "base")]:
            step(op, target)
            assert connection.exec_driver_sql(settings).one() == (role, '"Shop", public', "77s")
            has_tables = connection.exec_driver_sql("SELECT to_regclass('comind_private.memories') IS NOT NULL")
            assert has_tables.scalar() == (target == HEAD)

    async def run():
        async with create_async_engine(for_sqlalchemy(empty_url, "asyncpg"), poolclass=NullPool).begin() as connection:
            await connection.run_sync(revision)

    asyncio.run(run())
