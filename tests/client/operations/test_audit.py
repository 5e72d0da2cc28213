import asyncio
import logging
import os
import subprocess
from pathlib import Path

import psycopg
import pytest

import comind_pg
from comind_pg import AsyncComind, Comind, ConfigurationError, EmbeddedServer, InvalidInputError
from tests.support.helpers import at_once, columns_holding

EVENT_3 = "(SELECT event_id FROM audit_seals WHERE position = 3)"
TAMPERING = {
    "action": (f"UPDATE audit_events SET action = 'nothing' WHERE id = {EVENT_3}", "entry 3 was edited"),
    "time": (
        f"UPDATE audit_events SET at = date_add(at, '1 microsecond', 'UTC') WHERE id = {EVENT_3}",
        "entry 3 was edited",
    ),
    "payload": (f"UPDATE audit_events SET payload = '{{}}' WHERE id = {EVENT_3}", "entry 3 had its payload edited"),
    "payload and commitment": (
        "UPDATE audit_events SET payload = '1', commitment = sha256(decode(salt::text || '1', 'escape'))"
        f" WHERE id = {EVENT_3}",
        "entry 3 was edited",
    ),
    "payload blanked": (
        f"UPDATE audit_events SET payload = NULL WHERE id = {EVENT_3}",
        "entry 3 had its payload removed",
    ),
    "event removed": (f"DELETE FROM audit_events WHERE id = {EVENT_3}", "entry 3 was removed"),
    "seal removed": ("DELETE FROM audit_seals WHERE position = 3", "entry 3 was removed"),
    "last seals removed": ("DELETE FROM audit_seals WHERE position >= 3", "the seal of event"),
    "swapped": (
        "UPDATE audit_seals SET position = -position WHERE position IN (3, 4);"
        " UPDATE audit_seals SET position = 7 + position WHERE position < 0",
        "entry 3 was edited or reordered",
    ),
}


def client(url, **options):
    return Comind(url, embedder="none", **options)


def write(db, count=5):
    mind = db.tenant("acme")
    mind.remember_many({"content": f"note {n}"} for n in range(count))
    return mind


@pytest.mark.parametrize("kind", TAMPERING)
def test_verification_names_the_first_entry_that_was_tampered_with(db, admin, kind):
    mind = write(db)
    assert mind.verify_audit().ok
    statement, problem = TAMPERING[kind]
    admin.execute("SET search_path = comind_private;" + statement)
    report = mind.verify_audit()
    assert (report.ok, report.position, report.entries) == (False, 3, 2) and report.problem.startswith(problem)


def test_only_a_checkpoint_catches_a_cut_tail(db, admin):
    mind = write(db)
    checkpoint = mind.verify_audit().checkpoint
    admin.execute(
        "WITH cut AS (DELETE FROM comind_private.audit_seals WHERE position > 4 RETURNING event_id)"
        " DELETE FROM comind_private.audit_events WHERE id IN (SELECT * FROM cut)"
    )
    assert mind.verify_audit().ok
    assert mind.verify_audit(checkpoint).problem.startswith("entry 5 was removed")
    write(db, 10)
    assert "cut and written anew" in mind.verify_audit(checkpoint).problem
    with pytest.raises(InvalidInputError, match="tenant 'acme'"):
        db.tenant("other").verify_audit(checkpoint)


def test_every_change_is_an_event(mind):
    def actions_of(change):
        mind.seal_audit()
        before = len(mind.audit_log(limit=1000))
        result = change()
        mind.seal_audit()
        return result, {entry.action for entry in mind.audit_log(after=before)}

    def done(action, change):
        result, actions = actions_of(change)
        assert action in actions
        return result

    seen = done("remember", lambda: mind.remember("seen"))
    old = done("conclude", lambda: mind.conclude("TASK", "old", sources=[seen.id], key="k"))
    new = done("set_valid_until", lambda: mind.conclude("TASK", "new", sources=[seen.id], key="k"))
    goal = done("add_goal", lambda: mind.add_goal("goal"))
    for action, change in {
        "update": lambda: mind.update(seen.id, tags=["a"]),
        "conclude_again": lambda: mind.conclude("TASK", "new", sources=[mind.remember("more").id], key="k"),
        "undo_supersession": lambda: mind.undo_supersession(new.id),
        "link": lambda: mind.link(old.id, "related", seen.id),
        "close": lambda: mind.close(old.id),
        "reopen": lambda: mind.reopen(old.id),
        "update_goal": lambda: mind.update_goal(goal.id, weight=0.1),
        "link_goal": lambda: mind.link_goal(seen.id, goal.id),
        "set_identity": lambda: mind.set_identity(intent="x"),
        "reinforce": lambda: mind.reinforce(seen.id),
        "move_tier": lambda: mind.set_tier(seen.id, "hot"),
        "set_profile": lambda: mind.set_profile("default", {"use": 0}),
        "configure": lambda: mind.set_language("simple"),
        "forget": lambda: mind.forget(seen.id),
    }.items():
        done(action, change)
    assert actions_of(lambda: mind.recall("seen"))[1] == set()


def test_events_share_the_fate_of_their_transaction_and_may_commit_late(mind, url):
    mind.remember("first")
    with psycopg.connect(url) as dropped, psycopg.connect(url) as late:
        mind.using(dropped).remember("dropped")
        early = mind.using(late).remember("begun early")
        mind.remember("in between")
        entries = mind.verify_audit().entries
        dropped.rollback()
    report = mind.verify_audit()
    assert (report.ok, report.entries, mind.audit_log()[-1].subject) == (True, entries + 1, early.id)


def test_racing_writers_and_sealers_make_one_whole_chain(words_mind):
    words_mind.remember("first")
    at_once(8, lambda index: [(words_mind.remember(f"note {n}"), words_mind.seal_audit()) for n in range(10)])
    report = words_mind.verify_audit()
    assert (report.ok, report.entries, report.unsealed) == (True, 82, 0)


def test_a_client_seals_when_it_closes(url, words_mind):
    with client(url, autonomy=False) as db:
        assert write(db, 1500).status().unsealed == 1501
    assert words_mind.status().unsealed == 0

    async def write_async():
        async with AsyncComind(url, embedder="none", autonomy=False) as db:
            await db.tenant("acme").remember("one more")

    asyncio.run(write_async())
    assert (words_mind.status().unsealed, words_mind.verify_audit().entries) == (0, 1502)


def test_not_even_the_owner_role_can_rewrite_the_log(mind, admin):
    admin.execute("SET ROLE comind_owner; SET search_path = comind_private")
    for table, column in [("audit_events", "action"), ("audit_seals", "key_id"), ("audit_keys", "key_id")]:
        for statement in (f"DELETE FROM {table}", f"UPDATE {table} SET {column} = ''", f"TRUNCATE {table}"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                admin.execute(statement)


def test_the_key_is_a_private_file_made_on_first_use(db, admin):
    path = Path(os.environ["COMIND_HOME"]) / "audit.key"
    assert not path.exists()
    write(db).verify_audit()
    assert (path.stat().st_mode & 0o777, len(path.read_bytes())) == (0o600, 128)
    assert columns_holding(admin, path.read_bytes().hex()[:32]) == set()


@pytest.mark.parametrize("variable", ["COMIND_AUDIT_HMAC_SECRET", "AUDIT_HMAC_SECRET"])
def test_a_secret_from_the_environment_needs_no_file(url, admin, monkeypatch, variable):
    monkeypatch.setenv(variable, "correct horse battery staple")
    with client(url) as db:
        assert write(db).verify_audit().ok
    assert (list(Path(os.environ["COMIND_HOME"]).iterdir()), columns_holding(admin, "horse")) == ([], set())
    monkeypatch.delenv(variable)
    with client(url, audit_hmac_secret="correct horse battery staple") as db:
        assert db.tenant("acme").verify_audit().ok


def test_a_process_with_another_key_warns_and_leaves_events_unsealed(url, caplog):
    with client(url, audit_hmac_secret="right") as right, client(url, audit_hmac_secret="wrong") as wrong:
        write(right).verify_audit()
        mind = write(wrong)
        wrong.run_jobs()
        assert mind.status().unsealed == 5 and "does not hold" in caplog.text
        assert "does not hold" in wrong.tenant("acme").verify_audit().problem
        wrong.tenant("new").remember("x")
        assert "cannot be sealed" in wrong.tenant("new").verify_audit().problem
        with pytest.raises(ConfigurationError, match="does not hold"):
            wrong.rotate_audit_key()
        assert right.tenant("acme").verify_audit().ok


def test_rotating_a_file_key_reaches_every_process_of_the_home(url):
    with client(url) as one, client(url) as other:
        write(other).verify_audit()
        new_id = one.rotate_audit_key()
        mind = write(other)
        assert mind.verify_audit().ok
        assert mind.audit_log()[0].key_id != mind.audit_log()[-1].key_id == new_id


def test_rotating_a_secret_needs_the_old_one_to_verify(url, monkeypatch):
    with client(url, audit_hmac_secret="old") as db:
        write(db).verify_audit()
        with pytest.raises(ConfigurationError, match="new secret"):
            db.rotate_audit_key()
    with client(url, audit_hmac_secret="new") as db:
        db.rotate_audit_key(old_key_lost=True)
        assert write(db).verify_audit().position == 1
    monkeypatch.setenv("COMIND_AUDIT_RETIRED_SECRETS", '["old"]')
    with client(url, audit_hmac_secret="new") as db:
        assert db.tenant("acme").verify_audit().ok


def test_the_insecure_fallback_needs_an_opt_in_and_says_so(url, tmp_path, caplog):
    (tmp_path / "file").touch()
    home = tmp_path / "file" / "home"
    with client(url, home=home) as db:
        assert "COMIND_AUDIT_HMAC_SECRET" in write(db).verify_audit().problem
    assert logging.CRITICAL not in [record.levelno for record in caplog.records]
    with client(url, home=home, audit_insecure_fallback=True) as db:
        assert db.tenant("acme").verify_audit().ok
    assert logging.CRITICAL in [record.levelno for record in caplog.records]


def test_the_chain_survives_dump_and_restore_in_another_time_zone(db, url, empty_url, monkeypatch):
    mind = write(db)
    mind.forget(mind.conclude("FACT", "so", sources=[mind.remember("seen").id]).sources)
    checkpoint = mind.verify_audit().checkpoint
    server = EmbeddedServer()
    dump = subprocess.run([server.program("pg_dump"), url], capture_output=True, check=True).stdout
    # A newer pg_dump sets what an older server does not know, so single errors do not stop the restore.
    subprocess.run([server.program("psql"), "--quiet", empty_url], input=dump, capture_output=True, check=True)
    monkeypatch.setenv("PGTZ", "Asia/Kathmandu")
    with client(empty_url) as restored:
        assert write(restored).verify_audit(checkpoint).ok
        assert len(restored.tenant("acme").recall("note")) == 10
    assert comind_pg.migrate(empty_url) == comind_pg.migrate(url)


def test_a_secret_set_after_a_file_key_seals_only_once_rotated_to(url, caplog):
    with client(url) as db:
        write(db)
    with client(url, audit_hmac_secret="new") as db:
        mind = write(db)
        db.run_jobs()
        assert mind.status().unsealed == 5 and "audit rotate" in caplog.text
        db.rotate_audit_key()
        assert db.tenant("acme").verify_audit().ok
