import asyncio
import inspect
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

import psycopg
import pytest
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from comind_pg import (
    AsyncComind,
    AsyncMind,
    Comind,
    ConfigurationError,
    DatabaseUnavailableError,
    EmbeddedServer,
    InvalidInputError,
    Mind,
    SchemaError,
)
from comind_pg.testing import HashEmbedder
from tests.support.helpers import at_once, contents


def test_importing_the_package_loads_no_provider_library():
    script = "import sys, comind_pg; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "psycopg" in loaded.split()
    assert not {"openai", "onnxruntime", "huggingface_hub", "sqlalchemy"} & set(loaded.split())


def test_with_no_url_the_embedded_database_migrates_itself_and_keeps_its_data():
    server = EmbeddedServer()
    try:
        at_once(3, lambda index: Comind(embedder="none").close())
        with Comind(embedder="none") as db:
            db.tenant("t").remember("still here")
        server.stop()
        with Comind(embedder="none") as db:
            assert (db.url, contents(db.tenant("t").recall("still"))) == (server.url, ["still here"])
        with psycopg.connect(server.url) as admin:
            admin.execute("UPDATE comind_private.alembic_version SET version_num = '9999'")
            admin.execute("CREATE OR REPLACE FUNCTION comind.minimum_client() RETURNS text RETURN '9999'")
        with pytest.raises(SchemaError, match="upgrade comind-pg"):
            Comind(embedder="none")
    finally:
        server.stop()


def test_the_async_mind_has_the_same_methods_awaited():
    methods = {name: method for name, method in inspect.getmembers(Mind, callable) if name[0] != "_"}
    del methods["using"], methods["within"]
    assert "recall" in methods
    for name in "stream_agent", "resume_stream", "remember_batches":
        assert inspect.signature(getattr(AsyncMind, name)).parameters == inspect.signature(methods.pop(name)).parameters
    for name, method in methods.items():
        assert inspect.iscoroutinefunction(getattr(AsyncMind, name))
        assert inspect.signature(getattr(AsyncMind, name)) == inspect.signature(method)


def test_async_tasks_share_a_small_pool(url, mind):
    async def scenario():
        db = AsyncComind(url, embedder=HashEmbedder(), pool_size=2)
        acme = db.tenant("acme")
        await asyncio.gather(*(acme.remember(f"note {n}", at="2024-01-01") for n in range(20)))
        with pytest.raises(InvalidInputError, match="content is empty"):
            await acme.remember("")
        hits = await acme.recall("note 7", now="2024-06-01")
        await db.close()
        with pytest.raises(DatabaseUnavailableError, match="closed"):
            await acme.status()
        return hits

    assert asyncio.run(scenario()) == mind.recall("note 7", now="2024-06-01") != []


def test_threads_share_a_small_pool_without_mixing_tenants(url):
    with Comind(url, embedder=HashEmbedder(), pool_size=2) as db:

        def work(index):
            mind = db.tenant(f"t{index}")
            mind.remember(f"note {index}")
            return {content for _ in range(10) for content in contents(mind.recall("note"))}

        assert at_once(8, work) == [{f"note {index}"} for index in range(8)]


@pytest.mark.new_database
def test_the_client_recovers_when_its_connections_are_cut(mind, admin):
    at_once(4, lambda index: mind.remember("hello"))
    admin.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name = 'comind-pg'"
    )
    assert at_once(4, lambda index: len(mind.recall("hello"))) == [4] * 4


def engine_url(url, driver):
    place = conninfo_to_dict(url)
    query = {"host": place["host"], "port": place["port"]}
    return sqlalchemy.URL.create(
        f"postgresql+{driver}", place["user"], place.get("password"), database=place["dbname"], query=query
    )


@contextmanager
def connect(url, kind):
    if kind == "psycopg":
        with psycopg.connect(url, row_factory=dict_row, cursor_factory=psycopg.RawCursor) as connection:
            yield connection
    else:
        engine = sqlalchemy.create_engine(engine_url(url, "psycopg"), poolclass=sqlalchemy.NullPool)
        with Session(engine) if kind == "session" else engine.connect() as connection:
            yield connection


@asynccontextmanager
async def connect_async(url, kind, driver):
    if kind == "psycopg":
        async with await psycopg.AsyncConnection.connect(url) as connection:
            yield connection
    else:
        engine = create_async_engine(engine_url(url, driver), poolclass=sqlalchemy.NullPool)
        async with AsyncSession(engine) if kind == "session" else engine.connect() as connection:
            yield connection


@pytest.mark.parametrize("kind", ["psycopg", "connection", "session"])
def test_a_write_commits_or_rolls_back_with_the_caller(mind, url, kind):
    with connect(url, kind) as connection:
        inside = mind.using(connection)
        inside.remember("dropped note")
        assert (contents(inside.recall("note")), mind.recall("note")) == (["dropped note"], [])
        connection.rollback()
        inside.remember("kept note")
        with pytest.raises(InvalidInputError, match=r"^content is empty$"):
            inside.remember("")
        connection.commit()
    assert contents(mind.recall("note")) == ["kept note"]


@pytest.mark.parametrize(
    ("kind", "driver"),
    [("psycopg", None), ("connection", "psycopg"), ("session", "psycopg"), ("session", "asyncpg")],
)
def test_an_async_write_commits_or_rolls_back_with_the_caller(mind, url, kind, driver):
    async def scenario():
        async with (
            AsyncComind(url, embedder=HashEmbedder()) as db,
            connect_async(url, kind, driver) as connection,
        ):
            inside = db.tenant("acme").using(connection)
            await inside.remember("dropped note")
            await connection.rollback()
            kept = await inside.remember("kept", tags=["a"], metadata={"b": 1})
            await inside.update(kept.id, "kept note")
            with pytest.raises(InvalidInputError, match=r"^content is empty$"):
                await inside.remember("")
            hits = await inside.recall("note", tags=["a"], metadata={"b": 1}, since="2020-01-01", min_relevance=0)
            assert (len(hits), mind.recall("note")) == (1, [])
            await connection.commit()

    asyncio.run(scenario())
    assert contents(mind.recall("note")) == ["kept note"]


def test_an_open_transaction_holds_up_no_other_writer(mind, url):
    with psycopg.connect(url) as slow, psycopg.connect(url, options="-c lock_timeout=5s") as quick:
        for connection in (slow, quick):
            for n in range(40):
                mind.using(connection).remember(f"same words {n}", context="new", thread="t")
    assert mind.status().memories == 80


def test_the_callers_tenant_setting_is_put_back(mind, url):
    with psycopg.connect(url) as connection:
        connection.execute("SELECT set_config('comind.tenant', 'outer', true)")
        memory = mind.using(connection).remember("x")
        mind.using(connection).history(memory.id)
        mind.using(connection).recall("x")
        assert connection.execute("SHOW comind.tenant").fetchone() == ("outer",)


def test_using_refuses_what_is_no_connection(mind):
    with pytest.raises(InvalidInputError, match="psycopg Connection"):
        mind.using("postgresql://")


def test_an_unreachable_database_is_named_without_its_password(tmp_path):
    with pytest.raises(DatabaseUnavailableError, match="unreachable") as raised:
        Comind(f"postgresql://ann:hunter2@/db?host={tmp_path}")
    assert "hunter2" not in str(raised.value)
    for nonsense in ("mysql://ann:hunter2@x/db", ""):
        with pytest.raises(ConfigurationError, match="URL") as raised:
            Comind(nonsense)
        assert "hunter2" not in str(raised.value)


def test_arguments_beat_variables_which_beat_the_file(url, tmp_path, monkeypatch):
    def language_of(tenant, **arguments):
        with Comind(**arguments) as db:
            db.tenant(tenant).remember("x")
            return db.tenant(tenant).status().language

    monkeypatch.chdir(tmp_path)
    (tmp_path / "comind.toml").write_text(f'database_url = "{url}"\nembedder = "none"\nlanguage = "dutch"')
    assert language_of("a") == "dutch"
    monkeypatch.setenv("COMIND_LANGUAGE", "french")
    assert (language_of("b"), language_of("c", language="german")) == ("french", "german")
    for text, cause in [('langage = "x"', "unknown setting 'langage'"), ("not toml", "cannot be read")]:
        (tmp_path / "comind.toml").write_text(text)
        with pytest.raises(ConfigurationError, match=cause):
            Comind(url)
