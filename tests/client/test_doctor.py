"""Each check is tested by breaking the thing, and where its fix is SQL, by running that."""

import json
import shlex
import socket
from pathlib import Path

import psycopg
import pytest

from comind_pg import Comind, doctor
from comind_pg.store import versions
from comind_pg.testing import HashEmbedder
from tests.support.helpers import WatchedEmbedder, tables

ADVISED_PGVECTOR = versions._ADVISED_PGVECTOR

# A breach, the level of its finding, and words that this must hold.
MENDED_BY_SQL = {
    "row_security": [
        ("ALTER TABLE memories DISABLE ROW LEVEL SECURITY", "error", "forced on comind_private.memories"),
        ("ALTER TABLE turns NO FORCE ROW LEVEL SECURITY", "error", "forced on comind_private.turns"),
        ("DROP POLICY one_tenant ON goals", "error", "goals is missing"),
        ("ALTER POLICY one_tenant ON goals USING (true)", "error", "goals is missing or changed"),
        ("ALTER POLICY one_tenant ON goals WITH CHECK (true)", "error", "goals is missing or changed"),
        ("DROP POLICY every_tenant ON schedule", "error", "cannot find work"),
        ("CREATE POLICY every_tenant ON memories TO comind_owner USING (true)", "error", "to another"),
        ("CREATE POLICY analyst_x ON turns FOR SELECT USING (true)", "error", "analyst_x"),
        ("CREATE POLICY mine ON turns AS RESTRICTIVE USING (false)", "warning", "hide rows"),
    ],
    "indexes": [
        ("DROP INDEX vectors_graph_384", "warning", "vectors_graph_384 is missing"),
        ("DROP INDEX one_live_fact_per_key", "error", "one_live_fact_per_key is missing"),
        ("ALTER TABLE postings DROP CONSTRAINT postings_pkey", "error", "postings_pkey is missing"),
        ("UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'turns_by_thread'::regclass", "warning", "invalid"),
        (
            "CREATE INDEX stray ON turns (id); UPDATE pg_index SET indisvalid = false"
            " WHERE indexrelid = 'stray'::regclass",
            "warning",
            "stray is invalid",
        ),
    ],
    "roles": [("ALTER FUNCTION comind.get OWNER TO CURRENT_USER", "error", "not as comind_owner")],
}


@pytest.fixture(autouse=True)
def _audit_secret(monkeypatch):
    monkeypatch.setenv("COMIND_AUDIT_HMAC_SECRET", "as a deployment should have")


@pytest.fixture(autouse=True)
def _whichever_pgvector_is_installed(monkeypatch):
    monkeypatch.setattr(versions, "_ADVISED_PGVECTOR", (0, 8))


@pytest.fixture
def app_url(url, new_role):
    return new_role(url, "IN ROLE comind_app")[1]


def problems(url, **options):
    findings = doctor(url, **{"embedder": HashEmbedder()} | options).findings
    assert all(bool(finding.fix) == (finding.level != "ok") for finding in findings)
    return [finding for finding in findings if finding.level in ("warning", "error")]


def kinds(findings):
    return [(finding.check, finding.level) for finding in findings]


def test_a_healthy_database_passes_as_the_application_and_is_left_as_it_was(mind, app_url, admin, tmp_path):
    def everything():
        return [admin.execute(f"SELECT t::text FROM {table} t").fetchall() for table in tables(admin)]

    mind.remember("I moved to Oslo")
    before, embedder = everything(), WatchedEmbedder()
    checkup = doctor(app_url, tenants="acme", embedder=embedder, home=tmp_path)
    assert checkup.ok and {finding.level for finding in checkup.findings} == {"ok"}
    assert " ".join(finding.check for finding in checkup.findings) == (
        "server pgvector schema row_security roles user indexes queue audit_key embedder sealing queue"
    )
    assert (everything(), list(tmp_path.iterdir()), embedder.seen) == (before, [], [])
    assert kinds(doctor(app_url).findings)[-1] == ("tenants", "skipped")
    assert kinds(problems(app_url, tenants=["amce"])) == [("tenants", "warning")]
    unknown = """SELECT indexname FROM pg_indexes WHERE schemaname = 'comind_private' AND tablename !~ '^alembic'
        EXCEPT SELECT name FROM comind_private.expected_indexes()"""
    assert admin.execute(unknown).fetchall() == [], "call record_indexes() last"


def test_each_breach_of_the_schema_is_found_and_its_fix_mends_it(app_url, admin):
    for check, breaches in MENDED_BY_SQL.items():
        for breach, level, words in breaches:
            admin.execute(f"SET search_path = comind_private; {breach}; RESET search_path")
            # An earlier fix that had not worked would leave a second.
            [finding] = problems(app_url)
            assert (finding.check, finding.level) == (check, level) and words in finding.message, breach
            admin.execute(finding.fix)
    assert problems(app_url) == []


def test_roles_that_bypass_row_security(db, url, app_url, admin, new_role):
    assert kinds(problems(url)) == [("user", "warning")]
    analyst, _ = new_role(url)
    db.grant_analyst(analyst, ["acme", "o'neil"])
    assert problems(app_url) == []
    admin.execute(f"ALTER ROLE {analyst} BYPASSRLS")
    reader, bypassing = problems(app_url)
    assert analyst in reader.message and analyst in bypassing.message and bypassing.level == "error"
    admin.execute(reader.fix)
    assert problems(app_url) == []

    # These roles are the whole server's, so no other test may see the change.
    found = "SELECT message, fix FROM comind.check_database('{}') WHERE \"check\" = 'roles' AND level <> 'ok'"
    for breach, words in [
        ("ALTER ROLE comind_owner BYPASSRLS", "comind_owner bypasses"),
        ("ALTER ROLE comind_owner LOGIN", "can log in"),
        ("GRANT comind_owner TO comind_app", "comind_app has the rights"),
    ]:
        with admin.transaction(force_rollback=True):
            admin.execute(breach)
            [(message, fix)] = admin.execute(found).fetchall()
            admin.execute(fix)
            assert words in message and admin.execute(found).fetchall() == []


def test_versions(app_url, admin, monkeypatch):
    monkeypatch.setattr(versions, "TESTED_MAJORS", (9,))
    admin.execute("UPDATE pg_extension SET extversion = '0.7.4' WHERE extname = 'vector'")
    admin.execute("UPDATE comind_private.alembic_version SET version_num = '0000'")
    _, pgvector, schema = found = problems(app_url)
    assert kinds(found) == [("server", "warning"), ("pgvector", "error"), ("schema", "error")]
    assert pgvector.fix == "ALTER EXTENSION vector UPDATE" and "0000" in schema.message and "migrate" in schema.fix


@pytest.mark.parametrize(("version", "level"), [("0.8.3", "warning"), ("0.8.4", "ok"), ("0.8.10", "ok")])
def test_a_pgvector_without_the_fixes_for_vacuum(url, admin, monkeypatch, version, level):
    monkeypatch.setattr(versions, "_ADVISED_PGVECTOR", ADVISED_PGVECTOR)
    [installed] = admin.execute("SELECT extversion FROM pg_extension WHERE extname = 'vector'").fetchone()
    admin.execute("UPDATE pg_extension SET extversion = %s WHERE extname = 'vector'", [version])
    checkup = doctor(url, embedder="none")
    admin.execute("UPDATE pg_extension SET extversion = %s WHERE extname = 'vector'", [installed])
    [finding] = (finding for finding in checkup.findings if finding.check == "pgvector")
    assert checkup.ok and finding.level == level
    assert level == "ok" or ("vacuuming" in finding.message and "ALTER EXTENSION vector UPDATE" in finding.fix)


def test_a_database_that_cannot_be_checked_is_a_finding(url, empty_url, new_role, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        checkup = doctor(f"postgresql://ann:hunter2@127.0.0.1:{closed.getsockname()[1]}/app")
    assert kinds(checkup.findings) == [("connection", "error"), ("rest", "skipped")] and "hunter2" not in str(checkup)
    assert "starts the embedded" in problems(None, home=tmp_path)[0].fix and list(tmp_path.iterdir()) == []
    assert kinds(problems(empty_url)) == [("pgvector", "error"), ("schema", "error")]
    server, _, access, rest = doctor(new_role(url)[1]).findings
    assert server.level == "ok" and "GRANT comind_app" in access.fix and "row_security" in rest.message
    with psycopg.connect(url) as migration:
        migration.execute("LOCK comind_private.schedule")
        assert "locks the tables" in problems(url, connect_timeout=0.1)[-1].fix


def test_the_audit_key(mind, app_url, tmp_path, monkeypatch):
    mind.remember("I moved to Oslo")
    mind.seal_audit()
    assert problems(app_url) == []
    monkeypatch.delenv("COMIND_AUDIT_HMAC_SECRET")
    for elsewhere in ({"home": tmp_path}, {"audit_hmac_secret": "another"}):
        [finding] = problems(app_url, **elsewhere)
        assert (finding.check, finding.level) == ("audit_key", "error") and "does not hold" in finding.message
    Path(tmp_path, "audit.key").write_text("cut")
    assert "damaged" in problems(app_url, home=tmp_path)[0].message


def test_the_public_audit_key_is_an_error(url, app_url, tmp_path, monkeypatch):
    monkeypatch.delenv("COMIND_AUDIT_HMAC_SECRET")
    (blocked := tmp_path / "file").touch()
    with Comind(url, embedder="none", home=blocked / "home", audit_insecure_fallback=True) as db:
        db.tenant("acme").remember("I moved to Oslo")
    assert "proves nothing" in problems(app_url)[0].message


def test_the_embedder_and_work_that_nobody_does(db, mind, words_mind, app_url, admin):
    def age():
        admin.execute("UPDATE comind_private.schedule SET due_at = date_subtract(due_at, '1 hour', 'UTC')")

    mind.remember("I moved to Oslo")
    for options, level in [
        ({"embedder": HashEmbedder(8)}, "error"),
        ({"embedder_dimensions": 8}, "error"),
        ({"embedder": "none"}, "warning"),
    ]:
        assert kinds(problems(app_url, tenants="acme", **options)) == [("embedder", level)]
    assert problems(app_url, tenants="acme", embedder=HashEmbedder(8), other_embedder=HashEmbedder()) == []

    age()
    admin.execute("UPDATE comind_private.audit_events SET at = date_subtract(at, '1 hour', 'UTC')")
    everyones, lag, own = problems(app_url, tenants="acme")
    assert kinds([everyones, lag, own]) == [("queue", "warning"), ("sealing", "warning"), ("queue", "warning")]
    assert "'acme'" in everyones.message and "60 minutes" in lag.message and "comind-pg worker" in own.fix
    db.run_jobs()
    # Cooling is scheduled by the last use, which is no sign of lateness.
    age()
    assert problems(app_url, tenants="acme") == []

    words_mind.remember("The kettle is broken")
    admin.execute("SELECT comind.claim_job('acme', '{}')")
    age()
    jobs = " ".join(finding.message for finding in problems(app_url))
    assert "job seal is overdue" in jobs and "job embed hash:384 is overdue" in jobs
    assert "wait for the embedder hash:384" in problems(app_url, embedder=HashEmbedder(8))[-1].message


def test_the_command_on_a_degraded_tenant(cli, client, clock, admin, monkeypatch):
    monkeypatch.setenv("COMIND_EMBEDDER", "none")
    name, embedder = "o'neil\x1b[2J", WatchedEmbedder()
    db, embedder.is_down = client(embedder=embedder), True
    db.tenant(name).remember("I moved to Oslo")
    shown = cli("doctor", "--tenant", name)
    assert shown.exit_code == 0 and "Errors: 0. Warnings: 1." in shown.stdout and "fix: " in shown.stdout

    for _ in range(3):
        db.run_jobs()
        clock.advance(minutes=1)
    shown = cli("doctor", "--tenant", name)
    assert shown.exit_code == 1 and "degraded mode" in shown.stdout and "\x1b" not in shown.stdout
    *_, unnamed = problems(db.url, embedder="none")
    assert "in degraded mode: 1" in unnamed.message and cli(*shlex.split(unnamed.fix.split("`")[1])[1:]) == shown
    report = json.loads(cli("doctor", "--json", "--tenant", name, "--tenant", "acme").stdout)
    [degraded] = [finding for finding in report["findings"] if finding["level"] == "error"]
    assert (report["ok"], degraded["tenant"]) == (False, name) and "job embed" in degraded["message"]
    assert cli(*shlex.split(degraded["fix"].split("`")[1])[1:]).exit_code == 0
    assert cli("doctor", "--tenant", name).exit_code == 0 and "no tenant is degraded" in cli("doctor").stdout

    set_aside = "INSERT INTO comind_private.episodes VALUES (%s, gen_random_uuid(), 'distil', '{}', 2, 2, true)"
    admin.execute(set_aside, [name])
    assert "set aside" in cli("doctor", "--tenant", name).stdout


def test_a_tenant_that_recovers_is_no_longer_reported(client, clock, app_url):
    embedder = WatchedEmbedder()
    db, embedder.is_down = client(embedder=embedder), True
    db.tenant("acme").remember("I moved to Oslo")
    reported = []
    for embedder.is_down in (True, True, True, True, False):
        db.run_jobs()
        clock.advance(minutes=5)
        reported.append(any("degraded" in finding.message for finding in problems(app_url)))
    assert reported == [False, False, True, True, False]


@pytest.mark.parametrize(
    ("texts", "is_unsuited"),
    [
        (
            ["Ich bin im März nach Leipzig gezogen", "Mi perro se llama Coco y es un galgo"],
            True,
        ),
        (["先月、京都に引っ越しました", "I moved to Oslo in the spring"], True),
        (["I moved to São Paulo with my dog", "ERR_4417 at 10:32 on db-3", "Café de la Paix is on the corner"], False),
    ],
)
def test_text_that_does_not_suit_an_english_model(url, app_url, texts, is_unsuited):
    for tenant, model, expected in [("a", "local:Xenova/all-MiniLM-L6-v2", is_unsuited), ("b", "openai:any", False)]:
        embedder = HashEmbedder(name=model)
        with Comind(url, embedder=embedder) as db:
            db.tenant(tenant).remember_many({"content": text} for text in texts)
        fixes = [finding.fix for finding in problems(app_url, tenants=tenant, embedder=embedder)]
        assert ["COMIND_EMBEDDER=multilingual" in fix for fix in fixes] == [True] * expected
