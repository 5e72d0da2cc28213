"""The keys of the HTTP API, and idempotency keys, from Python and the command. tests/server/ uses them over HTTP."""

import io
import json

import pytest

from comind_pg import InvalidInputError, NotFoundError
from tests.support.helpers import columns_holding, ids


def test_only_a_digest_is_stored_and_a_key_in_a_message_is_masked(db, mind, admin):
    key = mind.create_key(context="users/ann", grants=["goals"], name="phone")
    assert db.authenticate(key.secret) == mind.list_keys()[0] and mind.list_keys()[0].grants == ["goals"]
    mind.add_messages([("user", f"I was sent {key.secret} today")], context="users/ann")
    assert columns_holding(admin, key.secret[4:44]) == set() and key.secret not in repr(key)


@pytest.mark.parametrize(
    ("rights", "expected"),
    [
        ({"context": ""}, "context is empty"),
        ({"context": "users/"}, "as if an id were missing"),
        ({"context": "users/ann", "grants": ["all"]}, "must be one of approvals, goals, identity"),
        ({"context": "users/ann", "grants": ["goals"], "read_only": True}, "can have no grants"),
        ({"grants": ["goals"]}, "grants are for a key with a context"),
    ],
)
@pytest.mark.filterwarnings("ignore:a context has an empty part")
def test_a_key_that_would_not_be_what_was_meant_is_refused(mind, rights, expected):
    with pytest.raises(InvalidInputError, match=expected):
        mind.create_key(**rights)
    assert mind.list_keys() == []


def test_erasure_leaves_nothing_of_a_keys_user(db, mind, admin):
    whole, anns, bobs = (mind.create_key(context=context) for context in (None, "users/zyxxyv", "users/bob"))
    others = db.tenant("another").create_key()
    with pytest.raises(NotFoundError):
        mind.revoke_key(others.id)
    assert ids(mind.list_keys(context="users")) == ids([anns, bobs])
    mind.forget(context="users/zyxxyv")
    assert ids(mind.list_keys()) == ids([whole, bobs]) and columns_holding(admin, "zyxxyv") == set()
    assert mind.forget(everything=True).keys == 2
    assert mind.list_keys() == [] and db.authenticate(others.secret) and mind.verify_audit().ok


def test_an_export_holds_no_key(mind):
    mind.create_key()
    assert "api_keys" not in mind.export_tenant(io.BytesIO()).rows


def test_the_command_prints_only_the_key_and_revokes_by_id_or_by_key(cli, db):
    made = [cli("keys", "create", "--tenant", "acme", "--context", "users/ann", "--name", "a\x1b[2J\nb") for _ in "12"]
    first, second = (db.authenticate(result.stdout.removesuffix("\n")) for result in made)
    assert (first.tenant, first.context) == ("acme", "users/ann")
    listed = cli("keys", "list", "--tenant", "acme").stdout
    assert [line.split()[0] for line in listed.splitlines()] == ids([first, second]) and "\x1b" not in listed
    assert cli("keys", "revoke", first.id, "--tenant", "acme").exit_code == 0
    assert cli("keys", "revoke", made[1].stdout.strip()).exit_code == 0
    assert json.loads(cli("keys", "list", "--tenant", "acme", "--json").stdout) == []


def test_a_retry_of_several_batches_stores_nothing_and_keeps_each_outcome(words_mind):
    words_mind.forget(words_mind.remember("Gone", source_id="gone").id)
    memories = [{"content": "Gone", "source_id": "gone"}, {"content": "x " * 500_000}, {"content": "Last"}]
    first = words_mind.remember_many(memories, idempotency_key="one")
    again = words_mind.remember_many(memories, idempotency_key="one")
    assert [memory.outcome for memory in again] == ["erased", "created", "created"] and ids(again) == ids(first)


def test_users_do_not_share_idempotency_keys_and_old_records_go(mind, admin):
    first, second = (mind.within(f"users/{user}").remember("Hi", idempotency_key=1) for user in ("ann", "bob"))
    assert first.id != second.id
    admin.execute("UPDATE comind_private.idempotent_writes SET at = now() - interval '25 hours'")
    mind.remember("Later", idempotency_key=2)
    assert admin.execute("SELECT count(*) FROM comind_private.idempotent_writes").fetchone() == (1,)
