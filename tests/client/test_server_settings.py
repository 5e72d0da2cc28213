"""A client works whatever the database's defaults are, and with a URL that was written for another driver."""

import re
from datetime import UTC, datetime

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

import comind_pg
from comind_pg import Comind, ConfigurationError, DatabaseError, DatabaseUnavailableError, doctor, schema
from comind_pg.store.urls import libpq_url
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support.helpers import contents, ids
from tests.support.relay import relay_to

UNUSUAL = {
    "default_transaction_isolation": "repeatable read",
    "standard_conforming_strings": "off",
    "DateStyle": "SQL, DMY",
    "IntervalStyle": "sql_standard",
    "TimeZone": "Asia/Kolkata",
    "extra_float_digits": "-14",
    "bytea_output": "escape",
}


def set_defaults(url, **settings):
    with psycopg.connect(url, autocommit=True) as connection:
        for name, value in settings.items():
            connection.execute(f"ALTER DATABASE {connection.info.dbname} SET {name} = '{value}'")


def test_from_migration_to_erasure_under_unusual_defaults(empty_url, either_client, tmp_path, new_role):
    set_defaults(empty_url, **UNUSUAL)
    comind_pg.migrate(empty_url)
    db = either_client(empty_url, embedder=HashEmbedder(), llm=ScriptedLLM("Hello!"))
    mind, long_ago = db.tenant("acme"), datetime(1850, 3, 4, 5, 6, tzinfo=UTC)
    moved = mind.remember(r"I moved to Oslo, says C:\new", at=long_ago, importance=0.375)
    mind.remember("The kettle broke", at="2024-03-04")
    assert (mind.get(moved.id).at, mind.get(moved.id).importance) == (long_ago, 0.375)
    assert contents(mind.recall("Where did I move?"))[0] == r"I moved to Oslo, says C:\new"
    assert mind.recall("What broke on 4 March 2024?")[0].content == "The kettle broke"
    assert mind.run_agent("Did I move?", thread="t").status == "completed"
    assert not db.run_jobs().failed and db.run_jobs().done == {}
    mind.export_tenant(tmp_path / "export")
    mind.set_language("dutch")
    mind.forget(moved.id)
    assert moved.id not in ids(mind.recall("Oslo")) and mind.verify_audit().ok
    assert doctor(empty_url, tenants="acme", embedder=HashEmbedder()).ok

    analyst, analyst_url = new_role(empty_url)
    assert db.grant_analyst(analyst, ["acme", r"a\b"]).tenants == sorted(["acme", r"a\b"])
    with psycopg.connect(analyst_url) as connection:
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        notices, views = [], "SELECT viewname FROM pg_views WHERE schemaname = 'comind_analytics'"
        for [view] in connection.execute(views).fetchall():
            connection.execute(f"SELECT v::text FROM comind_analytics.{view} v")
        assert notices == []

    elsewhere = either_client(embedder=HashEmbedder()).tenant("acme")
    elsewhere.import_tenant(tmp_path / "export")
    assert elsewhere.get(moved.id).at == long_ago and elsewhere.verify_audit().ok


def test_a_callers_connection_without_standard_strings_works_and_keeps_its_settings(empty_url):
    schema.prepare(empty_url)
    with psycopg.connect(empty_url, options="-c standard_conforming_strings=off -c DateStyle=German") as connection:
        # As a host's Alembic runs it: the statement alone, with nothing of ours around it.
        connection.execute(re.search(r"DO \$comind\$.*\$comind\$;", schema.migration_sql(), re.DOTALL)[0])
        assert connection.execute("SHOW standard_conforming_strings").fetchone() == ("off",)
        connection.commit()
        with Comind(empty_url, embedder="none") as db:
            mind = db.tenant("acme").using(connection)
            mind.remember("Café in Oslo", at="2024-03-04")
            assert contents(mind.recall("cafe in March 2024")) == ["Café in Oslo"]
            shown = "SELECT current_setting('standard_conforming_strings'), current_setting('DateStyle')"
            assert connection.execute(shown).fetchone() == ("off", "German, DMY")


def test_a_read_only_default_stays(either_client, url):
    set_defaults(url, default_transaction_isolation="serializable", default_transaction_read_only="on")
    mind = either_client().tenant("acme")
    assert mind.recall("anything") == []
    with pytest.raises(DatabaseError, match="read-only"):
        mind.remember("anything")


def test_run_jobs_returns_though_a_job_gets_nowhere(either_client, admin):
    admin.execute("""CREATE OR REPLACE FUNCTION comind_private.sees_latest_commits() RETURNS boolean RETURN false""")
    db = either_client()
    for number in range(8):
        db.tenant("acme").remember(f"note {number}")
    assert db.run_jobs().done["fold"] > 1


def test_no_script_names_a_role_by_a_keyword():
    keyword = r"(?i)\b(TO|FROM|AUTHORIZATION|ROLE|BY)\s+(CURRENT_USER|SESSION_USER|CURRENT_ROLE)\b"
    for script in (schema.migration_sql(), schema.privileged_sql()):
        assert "comind_owner" in script and not re.search(keyword, script)


@pytest.mark.parametrize("foreign", ["pgbouncer=true&schema=public&connection_limit=1", "ssl=prefer"])
def test_a_url_of_another_driver_connects(either_client, url, foreign):
    assert comind_pg.migrate(f"{url}&{foreign}") and doctor(f"{url}&{foreign}").ok
    assert either_client(f"{url}&{foreign}").tenant("acme").remember("a note")


def test_a_url_that_requires_tls_gets_no_plain_connection(url):
    with relay_to(url) as relay:
        port = conninfo_to_dict(relay.url)["port"]
        with pytest.raises(DatabaseUnavailableError, match="SSL"):
            Comind(f"postgresql+asyncpg://ann@127.0.0.1:{port}/app?ssl=require")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("ssl=require", "sslmode=require"),
        ("ssl=false", "sslmode=disable"),
        ("sslmode=no-verify", "sslmode=require"),
        ("ssl=verify-full", "sslmode=verify-full sslrootcert=system"),
        ("sslmode=verify-full&ssl=true", "sslmode=verify-full"),
        ("ssl=false&sslmode=require", "sslmode=require"),
        ("requiressl=1&ssl=0", "sslmode=require"),
        ("sslmode=require&sslaccept=strict", "sslmode=verify-full sslrootcert=system"),
        ("sslaccept=strict&sslcert=ca.pem", "sslmode=verify-full sslrootcert=ca.pem"),
        ("sslaccept=accept_invalid_certs&schema=app", ""),
        ("sslmode=require&supa=base-pooler.x&pool_max_conns=4", "sslmode=require"),
        ("prepared_statement_cache_size=0&options=-c%20a%3Db", "options='-c a=b'"),
        ("ApplicationName=shop&prepareThreshold=0&connectTimeout=4", "application_name=shop connect_timeout=4"),
    ],
)
def test_foreign_parameters_become_libpqs(query, expected, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PGSSLROOTCERT", raising=False)
    for scheme in ("postgres", "postgresql+asyncpg", "jdbc:postgresql"):
        found = conninfo_to_dict(libpq_url(f"{scheme}://ann:what?@/app?{query}"))
        assert found == conninfo_to_dict(f"user=ann password=what? dbname=app {expected}")


def test_protection_is_never_dropped_in_silence(caplog, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for query, cause in [("sslidentity=me.p12", "'sslidentity'"), ("ssl=yes", "ssl in the database URL must be")]:
        with pytest.raises(ConfigurationError, match=cause):
            libpq_url(f"postgresql:///app?{query}")
    with pytest.raises(ConfigurationError) as raised:
        libpq_url("postgresql://ann:a/b?hunter2=c@/app")
    assert "hunter2" not in str(raised.value)
    assert libpq_url("postgresql:///app?ssl=true").endswith("?sslmode=require")
    assert "does not check the server's certificate" in caplog.text


def test_a_key_file_for_an_external_database_is_warned_of(either_client, url, caplog):
    def finding(**options):
        return next(finding for finding in doctor(url, **options).findings if finding.check == "audit_key")

    assert (finding().level, finding(audit_hmac_secret="long").level) == ("warning", "ok")
    for _ in range(2):
        mind = either_client().tenant("acme")
        mind.remember("a note")
        mind.seal_audit()
    [warning] = [message for message in caplog.messages if "audit key" in message]
    assert "COMIND_AUDIT_HMAC_SECRET" in warning and "audit.key" in warning
    assert finding().level == "warning" and "COMIND_AUDIT_HMAC_SECRET" in finding().fix
    either_client(audit_hmac_secret="long").rotate_audit_key()
    assert finding(audit_hmac_secret="long").level == "ok"
