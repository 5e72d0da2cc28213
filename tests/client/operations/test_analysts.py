"""Who may read the views, tried with real roles."""

import asyncio
import json
import time

import psycopg
import pytest
from psycopg.errors import InsufficientPrivilege

from comind_pg import AsyncComind, Comind, DatabaseError, InvalidInputError, NotFoundError
from tests.support.helpers import at_once, tables

ODD = ["o'neil\\ \"%s\" {a,b}\n')) OR true --", "%", "NULL", "東京"]


def seen(url, view="memories"):
    with psycopg.connect(url) as connection:
        return sorted(tenant for [tenant] in connection.execute(f"SELECT DISTINCT tenant FROM comind_analytics.{view}"))


def test_an_analyst_sees_the_tenants_that_are_granted_whatever_their_names(db, url, admin, new_role):
    for tenant in [*ODD, "other", "o"]:
        db.tenant(tenant).remember("Hello")
    (dana, dana_url), (group, _) = new_role(url), new_role(url)
    admin.execute(f'ALTER ROLE {group} RENAME TO "{group} %I\'s"')
    _, member_url = new_role(url, f'IN ROLE "{group} %I\'s"')
    db.grant_analyst(f"{group} %I's", "other")
    at_once(len(ODD), lambda index: db.grant_analyst(dana, ODD[index]))
    assert (seen(dana_url), seen(member_url)) == (sorted(ODD), ["other"])
    assert {a.role: a.tenants for a in db.analysts()} == {dana: sorted(ODD), f"{group} %I's": ["other"]}

    assert db.revoke_analyst(dana, ODD[1:]).tenants == ODD[:1] == seen(dana_url, "audit_events")
    with pytest.raises(NotFoundError, match="has not been granted the tenant 'o'"):
        db.revoke_analyst(dana, [ODD[0], "o"])
    with pytest.raises(InvalidInputError, match="at least one"):
        db.revoke_analyst(dana, [])
    assert db.revoke_analyst(dana).tenants == []
    with pytest.raises(InsufficientPrivilege):
        seen(dana_url)
    # This fails if a grant or a policy is left.
    admin.execute(f"DROP ROLE {dana}")


def test_an_analyst_can_only_read_the_views(db, url, admin, new_role):
    db.tenant("acme").remember("Hello")
    dana, dana_url = new_role(url)
    db.grant_analyst(dana, "acme")
    refused = [f"TABLE {table}" for table in tables(admin)] + [
        "DELETE FROM comind_analytics.memories",
        "UPDATE comind_analytics.tool_calls SET status = 'approved'",
        "CREATE TABLE comind_analytics.mine ()",
        "SELECT comind.stats('acme')",
        "SELECT comind_analytics.analysts()",
        f"SELECT comind_analytics.grant_analyst('{dana}', '{{rival}}')",
        "SET ROLE comind_owner",
    ]
    with psycopg.connect(dana_url, autocommit=True) as analyst:
        for statement in refused:
            with pytest.raises(InsufficientPrivilege):
                analyst.execute(statement)
    powers = """
        SELECT relname::text FROM pg_class WHERE relnamespace::regnamespace::text ~ '^comind' AND relkind IN ('r', 'v')
            AND has_table_privilege(%(role)s, oid, 'INSERT, UPDATE, DELETE, TRUNCATE')
        UNION SELECT proname FROM pg_proc WHERE pronamespace::regnamespace::text ~ '^comind'
            AND (prosecdef OR provolatile = 'v') AND has_function_privilege(%(role)s, oid, 'EXECUTE')
        UNION SELECT 'salt' WHERE has_column_privilege(%(role)s, 'comind_private.audit_events', 'salt', 'SELECT')
    """
    assert admin.execute(powers, {"role": dana}).fetchall() == []


def test_a_later_table_is_closed_until_a_published_view_reads_it(db, url, admin, new_role):
    dana, dana_url = new_role(url)
    db.grant_analyst(dana, "acme")
    admin.execute("""
        SET search_path = comind_private; SET ROLE comind_owner;
        CREATE TABLE later (tenant text, shown text, hidden text);
        INSERT INTO later VALUES ('acme'), ('rival');
        CALL isolate_by_tenant('later');
        CREATE VIEW comind_analytics.later AS SELECT tenant, shown FROM later""")
    readable = "SELECT attname FROM pg_attribute WHERE attrelid = 'later'::regclass"
    readable += f" AND has_column_privilege('{dana}', attrelid, attnum, 'SELECT') ORDER BY attnum"
    db.grant_analyst(dana, "another")
    assert admin.execute(readable).fetchall() == []
    with pytest.raises(InsufficientPrivilege):
        seen(dana_url, "later")
    admin.execute("CALL publish_view('later', 'A later view.', 'shown: A column.')")
    assert (seen(dana_url, "later"), admin.execute(readable).fetchall()) == (["acme"], [("tenant",), ("shown",)])


def test_who_may_be_an_analyst_and_who_may_make_one(db, url, new_role):
    app, app_url = new_role(url, "IN ROLE comind_app")
    wide = [new_role(url, options)[0] for options in ("BYPASSRLS", "IN ROLE pg_read_all_data")]
    for role in [app, "comind_owner", "comind_app", *wide]:
        with pytest.raises(InvalidInputError, match="cannot be held to some tenants"):
            db.grant_analyst(role, "acme")
    with pytest.raises(NotFoundError, match="CREATE ROLE"):
        db.grant_analyst("public", "acme")
    with pytest.raises(InsufficientPrivilege):
        seen(app_url)

    dana, _ = new_role(url)
    with Comind(app_url, embedder="none") as backend, pytest.raises(DatabaseError, match="member of comind_owner"):
        backend.grant_analyst(dana, "acme")

    _, owner_url = new_role(url, "IN ROLE comind_owner")
    db.tenant("acme").remember("Hello")
    assert (seen(owner_url), seen(owner_url + "&options=-ccomind.tenant%3Dacme")) == ([], ["acme"])

    async def as_owner():
        async with AsyncComind(owner_url, embedder="none") as owner:
            return await owner.grant_analyst(dana, 7)

    assert [asyncio.run(as_owner())] == db.analysts() and db.analysts()[0].tenants == ["7"]


def test_a_grant_gives_way_to_an_open_transaction(db, url, admin, new_role):
    dana, _ = new_role(url)
    waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"

    def write(connection):
        # The grant sleeps only after it has let go of its locks.
        has_given_way = any(admin.execute(waiting).rowcount or time.sleep(0.01) for _ in range(2000))
        connection.commit()
        return has_given_way

    with psycopg.connect(url) as connection:
        db.tenant("acme").using(connection).remember("Hello")
        granted, has_given_way = at_once(
            2, lambda index: write(connection) if index else db.grant_analyst(dana, "acme")
        )
    assert has_given_way and granted.tenants == ["acme"]


def test_the_analyst_command(cli, url, new_role):
    dana, _ = new_role(url)
    assert "no analysts" in cli("analysts", "list").stdout
    assert cli("analysts", "grant", dana, "b", "a\x1b[2J").stdout == f"{dana} reads 'a\\x1b[2J', 'b'.\n"
    cli("analysts", "revoke", dana, "a\x1b[2J")
    assert json.loads(cli("analysts", "list", "--json").stdout) == [{"role": dana, "tenants": ["b"]}]
    assert cli("analysts", "revoke", dana).stdout == f"{dana} reads nothing.\n"
    again = cli("analysts", "revoke", dana)
    assert (again.exit_code, "is not an analyst" in again.stderr) == (1, True)
