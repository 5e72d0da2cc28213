"""Real deployments, with the engine on. In each the owner is no superuser, and pgvector is in schema `extensions`."""

import asyncio
import logging
import random
import uuid
from contextlib import ExitStack
from functools import cache

import psycopg
import pytest

import comind_pg
from comind_pg import AsyncComind, Comind, DatabaseError
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support.helpers import ScriptedEmbedder, at_once, contents, eventually
from tests.support.servers import PGBOUNCER, pgbouncer_before, primary, replica_of
from tests.support.turn_helpers import call


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as running:

        @cache
        def prepared(major):
            server = running.enter_context(primary(major))
            login = f"LOGIN PASSWORD '{server.password}'"
            server.execute(
                "CREATE ROLE comind_owner; CREATE ROLE comind_app",
                f"CREATE ROLE owner {login} IN ROLE comind_owner; CREATE ROLE backend {login} IN ROLE comind_app",
                f"CREATE ROLE analyst {login}",
            )
            return server

        yield prepared


@pytest.fixture(autouse=True)
def _default_settings_and_no_warning(monkeypatch, caplog):
    monkeypatch.delenv("COMIND_AUTONOMY")
    monkeypatch.setenv("COMIND_AUDIT_HMAC_SECRET", "as a deployment should have")
    yield
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.WARNING] == []


def problems(findings):
    """Which pgvector can be installed is not up to us, so a warning about its version is left out."""
    found = [finding for finding in findings if finding.level in ("warning", "error")]
    return [finding for finding in found if (finding.check, finding.level) != ("pgvector", "warning")]


def migrated(server):
    name = f"app_{uuid.uuid4().hex}"
    server.execute(f"CREATE DATABASE {name} OWNER owner")
    server.execute(
        "CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions",
        "GRANT USAGE ON SCHEMA extensions TO comind_owner",
        database=name,
    )
    comind_pg.migrate(server.url("owner", name))
    return name


@pytest.mark.parametrize("major", ["17", "18"])
def test_from_migration_to_analytics(servers, major, office, local_embedder):
    server = servers(major)
    assert server.execute("SHOW server_version").startswith(f"{major}.")
    name = migrated(server)
    llm = ScriptedLLM([call("send_email", to="ann"), "I sent the email to Ann."])
    with Comind(server.url("backend", name), llm=llm, embedder=local_embedder) as db:
        mind = db.tenant("acme")
        moved, _ = mind.remember("I moved to Oslo"), mind.remember("The kettle is broken")
        mind.add_goal("Settle in")
        assert mind.recall("which city is home?")[0].id == moved.id
        assert mind.run_agent("Send an email to Ann", thread="t1", tools=office.tools).status == "completed"
        with Comind(db.url, embedder="none") as without_vectors:
            without_vectors.tenant("acme").remember("The cat is called Tor")
        eventually(lambda: (status := mind.status()).unembedded == status.unsealed == 0)
        assert not db.run_jobs().failed
        assert mind.stats().turns == 1
        mind.forget(moved.id)
        assert mind.verify_audit().ok

    with Comind(server.url("owner", name), embedder="none") as db:
        db.tenant("other").record_turn("Hello", "Hello!")
        db.grant_analyst("analyst", "acme")
    with psycopg.connect(server.url("analyst", name)) as analyst:
        assert analyst.execute("SELECT tenant FROM comind_analytics.turns").fetchall() == [("acme",)]
        views = "SELECT viewname FROM pg_views WHERE schemaname = 'comind_analytics'"
        for [view] in analyst.execute(views).fetchall():
            assert analyst.execute(f"SELECT * FROM comind_analytics.{view} WHERE tenant <> 'acme'").fetchall() == []
    findings = comind_pg.doctor(server.url("backend", name), tenants=["acme"]).findings
    assert problems(findings) == []


def test_an_administrator_who_is_no_superuser_follows_the_guide():
    with primary("18") as server:
        login = f"LOGIN PASSWORD '{server.password}'"
        server.execute(f"CREATE ROLE admin {login} CREATEROLE", "CREATE DATABASE app OWNER admin")
        # A provider's console does this.
        server.execute("CREATE EXTENSION vector", database="app")
        with psycopg.connect(server.url("admin", "app"), autocommit=True) as admin:
            admin.execute(f"CREATE ROLE deployer {login}; CREATE ROLE backend {login}")
            comind_pg.schema.prepare(server.url("admin", "app"), owner="deployer")
            admin.execute("GRANT comind_app TO backend")
        comind_pg.migrate(server.url("deployer", "app"))
        with Comind(server.url("backend", "app"), embedder=HashEmbedder()) as db:
            db.tenant("acme").remember("I moved to Oslo")
            assert contents(db.tenant("acme").recall("Oslo")) == ["I moved to Oslo"]
        assert problems(comind_pg.doctor(server.url("backend", "app")).findings) == []


def test_a_replica_serves_recall_from_the_graph_and_refuses_writes(servers):
    def scattered(text):
        generator = random.Random(text)
        return [generator.gauss(0, 1) for _ in range(8)]

    def through_the_graph(db, text):
        scans = "SELECT pg_stat_get_xact_numscans(oid) FROM pg_class WHERE relname = 'vectors_graph_384'"
        with psycopg.connect(db.url) as connection:
            hits = db.tenant("large").using(connection).recall(text, limit=1, profile="vector_only")
            assert connection.execute(scans).fetchone()[0] > 0
        return contents(hits)

    server, embedder = servers("18"), ScriptedEmbedder(scattered)
    name = migrated(server)
    with replica_of(server) as replica:
        with Comind(server.url("backend", name), embedder=embedder) as db:
            for numbers in (range(5001), range(5001, 5090)):
                db.tenant("large").remember_many({"content": f"note{number}"} for number in numbers)
            assert through_the_graph(db, "note5050") == ["note5050"]
        # A write that nobody seals, so that the replica's engine has work before its eyes.
        server.execute("SELECT comind.remember('small', 'I moved to Oslo')", database=name)
        written = server.execute("SELECT pg_current_wal_lsn()")
        eventually(lambda: replica.execute(f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))

        with Comind(replica.url("backend", name), embedder=embedder) as db:
            mind = db.tenant("small")
            assert contents(mind.recall("Oslo")) == ["I moved to Oslo"]
            assert "I moved to Oslo" in str(mind.compile_context("Did I move to Oslo?").messages)
            assert through_the_graph(db, "note5050") == ["note5050"]
            with pytest.raises(DatabaseError, match=r"read-only.*replica.*primary"):
                mind.remember("I moved to Bergen")
            has_polled = "SELECT count(*) FROM pg_stat_activity WHERE state = 'idle' AND query ~ '\"worker\" =>'"
            eventually(lambda: replica.execute(has_polled))
            assert not db.run_jobs().done and mind.status().unsealed > 0
        assert comind_pg.doctor(db.url, tenants=["large"], embedder=embedder).ok


@pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed: apt-get install pgbouncer")
@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
def test_two_tenants_share_one_connection_through_pgbouncer(servers, isolation):
    server, tenants, rounds = servers("18"), ["ann", "bob"], range(25)
    name = migrated(server)
    server.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = '{isolation}'")

    def check(tenant, hits, text):
        assert text in contents(hits) and {hit.content.split()[0] for hit in hits} == {tenant}

    def blocking(mind):
        for number in rounds:
            mind.remember(text := f"{mind.tenant} note early{number}")
            check(mind.tenant, mind.recall(f"note early{number}"), text)
            # The next client of that connection must find no tenant on it.
            assert bystander.execute("SELECT current_setting('comind.tenant')").fetchone() == ("",)

    async def awaited(mind):
        for number in rounds:
            await mind.remember(text := f"{mind.tenant} note late{number}")
            check(mind.tenant, await mind.recall(f"note late{number}"), text)

    async def both_awaited():
        async with AsyncComind(url, embedder=HashEmbedder()) as db:
            await asyncio.gather(*(awaited(db.tenant(tenant)) for tenant in tenants))

    with pgbouncer_before(server, "backend") as pooler:
        url = pooler.url("backend", name)
        with (
            Comind(url, embedder=HashEmbedder(), llm=ScriptedLLM("Hello!")) as db,
            psycopg.connect(url, autocommit=True, prepare_threshold=None) as bystander,
        ):
            at_once(2, lambda index: blocking(db.tenant(tenants[index])))
            asyncio.run(both_awaited())
            assert comind_pg.doctor(url, tenants=tenants, embedder=HashEmbedder()).ok
            assert [db.tenant(tenant).status().memories for tenant in tenants] == [50, 50]
            assert db.tenant("ann").run_agent("Hello").status == "completed"
            eventually(lambda: db.tenant("ann").status().unsealed == 0)
            assert all(db.tenant(tenant).verify_audit().ok for tenant in tenants)
            db.tenant("bob").forget(everything=True)
            assert db.tenant("bob").status().memories == 0
            assert bystander.execute("SHOW transaction_isolation").fetchone() == (isolation,)
