"""A tenant's export and import. Every model here is scripted."""

import asyncio
import gzip
import hashlib
import io
import json
import tracemalloc
from collections import Counter
from datetime import UTC, datetime
from functools import partial

import psycopg
import pytest
from pytest_postgresql import factories

from comind_pg import AsyncComind, Comind, InvalidInputError, NotFoundError
from comind_pg.store.connecting import REQUIRED_REVISION
from comind_pg.testing import ScriptedLLM
from scripts import ROOT
from scripts.schema.released import released
from tests.conftest import url_for
from tests.sql.test_schema import GLOBAL_TABLES
from tests.support import whole_tenant
from tests.support.helpers import contents, events, notes, tables
from tests.support.whole_tenant import OPTIONS

SAMPLES = ROOT / "tests" / "exports"
# The schedule and the word index are made again, two are empty at every commit, and keys stay behind.
NOT_EXPORTED = {"schedule", "open_imports", "key_locks", "api_keys"} | {
    *("postings", "posting_batches", "posting_lists", "corpus_counts", "common_terms", "index_sweeps", "large_shelves")
}

second_database = factories.postgresql("migrated_template", dbname="comind_second")


@pytest.fixture
def target(second_database):
    """A superuser's connection to another migrated database."""
    second_database.autocommit = True
    return second_database


def rows_of(admin, tenant="acme"):
    """Every table in the catalogue, in PostgreSQL's own spelling, with a memory's id in place of its key."""
    columns = """
        SELECT string_agg(CASE attname WHEN 'memory_key'
            THEN '(SELECT id FROM comind_private.memories m WHERE m.tenant = t.tenant AND m.key = t.memory_key)'
            ELSE quote_ident(attname) END,
            ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attidentity = ''
    """
    found = {}
    for table in tables(admin):
        if (name := table.split(".")[1]) not in GLOBAL_TABLES | NOT_EXPORTED:
            [listed] = admin.execute(columns, [table]).fetchone()
            found[name] = admin.execute(
                f"SELECT ROW({listed})::text FROM {table} t WHERE tenant = %s ORDER BY 1", [tenant]
            ).fetchall()
    return found


def empty(admin):
    """Quicker than another database."""
    mine = [table for table in tables(admin) if table.split(".")[1] not in GLOBAL_TABLES]
    with admin.transaction():
        admin.execute("SET CONSTRAINTS ALL DEFERRED;" + ";".join(f"DELETE FROM {table}" for table in mine))


def answers(mind, now):
    asked = [("where does Ann live?", "users/ann"), ("when is the ferry?", "port"), ("the twin", ""), ("car", "plans")]
    return [mind.recall(query, context=context, now=now) for query, context in asked]


def rewritten(data, change):
    """A file whose lines have been changed, under a closing line that agrees with them."""
    lines = change(data.splitlines(keepends=True)[:-1])
    counts = Counter(json.loads(line)["table"] for line in lines[1:])
    body = b"".join(lines)
    return body + json.dumps({"rows": counts, "sha256": hashlib.sha256(body).hexdigest()}).encode() + b"\n"


def test_every_table_travels_and_the_tenant_lives_on(url, admin, target, new_role, office, tmp_path):
    told, now = whole_tenant.fill(url, admin), datetime.now(UTC)
    before = rows_of(admin)
    assert [table for table, rows in before.items() if not rows] == [], "give it rows in tests/support/whole_tenant.py"
    as_application = partial(new_role, options="IN ROLE comind_app")
    keys = {"audit_hmac_secret": "another", "audit_retired_secrets": [OPTIONS["audit_hmac_secret"]]}
    with (
        Comind(as_application(url)[1], **OPTIONS) as source,
        Comind(as_application(url_for(target))[1], llm=ScriptedLLM("Order 7 is deleted."), **OPTIONS | keys) as db,
    ):
        # Its keys collide with the source's, and it has sealed with its own audit key.
        db.tenant("resident").remember_many(notes(30))
        assert db.tenant("resident").verify_audit().ok
        resident, old, mind = rows_of(target, "resident"), source.tenant("acme"), db.tenant("acme")

        export = old.export_tenant(path := tmp_path / "acme.jsonl")
        assert export.rows == {table: len(rows) for table, rows in before.items()}
        assert (path.stat().st_mode & 0o777, b"neighbour lives" in path.read_bytes()) == (0o600, False)
        assert mind.import_tenant(path) == export
        after = rows_of(target)
        added = {table: len(set(rows) ^ set(before[table])) for table, rows in after.items() if rows != before[table]}
        assert added == {"audit_events": 1, "audit_unsealed": 1}
        assert events(target, "import") == [("acme", {"revision": export.revision, "digest": export.sha256})]
        assert rows_of(target, "resident") == resident
        in_order = "SELECT id FROM comind_private.memories WHERE tenant = 'acme' ORDER BY key"
        assert target.execute(in_order).fetchall() == admin.execute(in_order).fetchall()
        assert all(expected := answers(old, now)) and answers(mind, now) == expected

        assert mind.verify_audit().ok
        mind.approve(told.paused.approval.id)
        assert mind.resume_turn(told.paused.trace.id, tools=office.tools).status == "completed"
        assert mind.remember_many([{"content": "Clue 1", "source_id": "1", "context": "case"}])[0].outcome == "erased"
        assert told.oslo.id in mind.forget(told.said.id).derived
        assert db.run_jobs().done["embed"] and mind.status().unembedded == 0
        assert mind.verify_audit().ok and len({entry.key_id for entry in mind.audit_log(limit=1000)}) == 2


def test_the_catalogue_holds_nothing_that_an_import_cannot_translate(admin):
    unfit = """
        SELECT conname FROM pg_constraint k WHERE contype = 'f' AND connamespace = 'comind_private'::regnamespace AND (
            conrelid = confrelid AND NOT condeferrable OR EXISTS (
                SELECT FROM unnest(conkey, confkey) c (own, other), pg_attribute own, pg_attribute other
                WHERE (own.attrelid, own.attnum, other.attrelid, other.attnum) = (conrelid, c.own, confrelid, c.other)
                    AND other.attidentity <> '' AND own.attname <> 'memory_key'))
    """
    assert admin.execute(unfit).fetchall() == []
    admin.execute("""
        ALTER TABLE comind_private.goals ADD k bigint, ADD g uuid,
            ADD FOREIGN KEY (tenant, k) REFERENCES comind_private.memories (tenant, key),
            ADD FOREIGN KEY (tenant, g) REFERENCES comind_private.goals (tenant, id)""")
    assert len(admin.execute(unfit).fetchall()) == 2


@pytest.mark.parametrize("revision", released())
def test_an_export_of_every_revision_loads(url, admin, revision):
    admin.execute("ALTER TABLE comind_private.goals ADD added_later integer NOT NULL DEFAULT 7")

    async def load():
        async with AsyncComind(url, **OPTIONS) as db:
            mind = db.tenant("acme")
            with gzip.open(SAMPLES / f"{revision}.jsonl.gz") as file:
                loaded = await mind.import_tenant(file)
            assert contents(await mind.recall("line break", include_cold=True))[0] == whole_tenant.AWKWARD
            await mind.remember("one more")
            assert (await mind.export_tenant(io.BytesIO())).rows["memories"] == loaded.rows["memories"] + 1
            assert (await mind.verify_audit()).ok

    asyncio.run(load())


def test_an_export_is_one_snapshot_and_both_ways_are_streamed(words_mind, admin, tmp_path):
    words_mind.remember_many(notes(100, metadata={"padding": "x" * 60_000}))
    last, written = words_mind.remember("the last one"), []

    def write_meanwhile(rows):
        if not written:
            written.extend([words_mind.remember("too late"), words_mind.forget(last.id)])

    tracemalloc.start()
    try:
        words_mind.export_tenant(path := tmp_path / "large.jsonl", on_progress=write_meanwhile)
        empty(admin)
        words_mind.import_tenant(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert written and peak < path.stat().st_size * 0.6
    assert contents(words_mind.recall("last, or too late")) == ["the last one"]
    assert words_mind.status().memories == 101


def test_a_bad_file_is_refused_and_nothing_changes(db, url, admin, tmp_path):
    db.tenant("acme").remember("I moved to Oslo")
    db.tenant("acme").seal_audit()
    db.tenant("acme").export_tenant(file := io.BytesIO())
    empty(admin)
    good = file.getvalue()

    def edited(old, new):
        return rewritten(good, lambda lines: [line.replace(old, new) for line in lines])

    def without(part):
        return rewritten(good, lambda lines: [line for line in lines if part not in line])

    for data, cause in [
        (b"", "not a file from"),
        (gzip.compress(good), "compressed"),
        (good[: len(good) // 2], "cut short"),
        (good[: good.rindex(b'{"rows"')], "cut short"),
        (good + good, "follows its closing line"),
        (good.replace(b"Oslo", b"Olso"), "its digest"),
        (good.replace(b"Oslo", b'Os"o'), "its digest"),
        (good.replace(b"Oslo", b"Os\xffo"), "not UTF-8"),
        (good.replace(good.splitlines(keepends=True)[-2], b""), "numbers of rows"),
        (edited(b'"version": 1', b'"version": 2'), "version 2, is newer"),
        (edited(f'"revision": "{REQUIRED_REVISION}"'.encode(), b'"revision": "9999"'), "revision 9999, newer"),
        (edited(b'"tenant": "acme"', b'"tenant": "birch"'), "of tenant 'birch'"),
        (edited(b'"vectors","row":{"tenant":"acme"', b'"vectors","row":{"tenant":"birch"'), "another tenant"),
        (edited(b'"table":"vectors"', b'"table":"audit_keys"'), "not one of a tenant's tables"),
        (edited(b'"graph"', b'"surprise"'), "no column 'surprise'"),
        (without(b'"table":"memories"'), "cannot be loaded.*memory_key"),
        (edited(b'"action":"remember"', b'"action":"update"'), "does not verify: entry 3 was edited"),
        (without(b'"position":3'), "does not verify: the seal of event"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            db.tenant("acme").import_tenant(io.BytesIO(data))
    with Comind(url, embedder="none", home=tmp_path) as stranger:
        with pytest.raises(InvalidInputError, match=r"does not hold.*COMIND_AUDIT_RETIRED_SECRETS"):
            stranger.tenant("acme").import_tenant(io.BytesIO(good))
        assert not any(rows_of(admin).values()) and not any(rows_of(admin, "birch").values())
        stranger.tenant("acme").import_tenant(io.BytesIO(good), verify=False)
    assert db.tenant("acme").verify_audit().ok


def test_an_import_cannot_reach_a_chain_that_exists(mind, url, admin, new_role):
    _, app_url = new_role(url, "IN ROLE comind_app")
    seal = json.dumps([{"tenant": "acme", "position": 9, "event_id": "0" * 32, "key_id": "k", "mac": "\\x00"}])
    begin, load = "SELECT comind.begin_import(%s, '0001')", "SELECT comind.import_rows('acme', 'audit_seals', %s)"
    with psycopg.connect(app_url) as app:

        def refused(cause, *statement):
            with pytest.raises(psycopg.Error, match=cause):
                app.execute(*statement)
            app.rollback()

        app.execute(begin, ["acme"])
        app.execute(load, [seal])
        refused("an_import_ends_with_finish_import|could not commit transaction for shard", "COMMIT")

        app.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        mind.remember("a chain begins")
        refused("read committed", begin, ["acme"])
        mind.forget(everything=True)
        refused("not empty", begin, ["acme"])
        refused("has not begun an import", load, [seal])
        app.execute(begin, ["another"])
        refused("has not begun an import", load, [seal])
        refused("one snapshot", "SELECT comind.export_rows('acme', 'memories')")
    assert mind.verify_audit().ok


def test_the_commands_and_their_errors(cli, db, admin, tmp_path, monkeypatch):
    path = tmp_path / "acme.jsonl"
    db.tenant("default").remember("I moved to Oslo")
    assert "Memories: 1." in cli("tenant", "export", path).stdout
    whole = path.read_bytes()
    with pytest.raises(NotFoundError, match="nothing to export"):
        db.tenant("typo").export_tenant(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], whole)
    for mind, file, cause in [
        (db.tenant("default").using(admin), path, "of its own"),
        (db.tenant("default"), io.StringIO(), "binary mode"),
        (db.tenant("default"), tmp_path, "cannot be written"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            mind.export_tenant(file)
    piped = cli("tenant", "export", "-").stdout
    assert "not empty" in cli("tenant", "import", path).stderr
    assert "cannot be read" in cli("tenant", "import", tmp_path / "none").stderr
    for options in ([], ["--format", "text", "--skip-bad"]):
        assert "`comind-pg tenant import`" in " ".join(cli("import", path, *options).stderr.split())
    assert db.tenant("default").status().memories == 1
    empty(admin)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
    assert "Imported tenant 'default'. Memories: 1." in cli("tenant", "import", "-").stdout


def test_an_export_whose_line_ends_became_crlf_loads_whole(words_mind, admin):
    told = words_mind.remember("one\r\ntwo\nthree\rfour")
    export = words_mind.export_tenant(file := io.BytesIO())
    empty(admin)
    assert words_mind.import_tenant(io.BytesIO(file.getvalue().replace(b"\n", b"\r\n"))) == export
    assert words_mind.get(told.id).content == "one\r\ntwo\nthree\rfour"
