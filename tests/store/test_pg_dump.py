"""pg_dump and restore, by the roles that the manual names."""

import gzip
import subprocess
from datetime import UTC, datetime
from functools import partial

import pytest

from comind_pg import Comind, EmbeddedServer
from comind_pg.testing import HashEmbedder
from tests.client.operations.test_export import SAMPLES, answers, rows_of
from tests.support.whole_tenant import OPTIONS


def program(name, *arguments):
    return subprocess.run([EmbeddedServer().program(name), *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("form", ["plain", "custom"])
def test_pg_dump_and_restore(url, admin, empty_url, empty_database, new_role, tmp_path, form):
    now, dump = datetime.now(UTC), tmp_path / "dump"
    with Comind(url, **OPTIONS) as db:
        with gzip.open(SAMPLES / "0001.jsonl.gz") as sample:
            db.tenant("acme").import_tenant(sample)
        admin.execute("UPDATE comind_private.vectors SET graph = comind_private.graph_for(dimensions)")
        checkpoint, expected = db.tenant("acme").verify_audit().checkpoint, answers(db.tenant("acme"), now)

    _, backup_url = new_role(url, "BYPASSRLS IN ROLE pg_read_all_data")
    assert program("pg_dump", f"--format={form}", f"--file={dump}", backup_url).returncode == 0
    restore = {
        "plain": ["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", f"--file={dump}"],
        "custom": ["pg_restore", "--exit-on-error", dump],
    }
    restored = program(*restore[form], "--single-transaction", f"--dbname={empty_url}")
    assert (restored.returncode, restored.stderr) == (0, "")

    assert rows_of(empty_database) == rows_of(admin)
    may_edit = "SELECT has_table_privilege('comind_owner', 'comind_private.audit_seals', 'UPDATE, DELETE')"
    assert empty_database.execute(may_edit).fetchone() == (False,)
    with Comind(new_role(empty_url, "IN ROLE comind_app")[1], **OPTIONS) as db:
        assert all(expected) and answers(db.tenant("acme"), now) == expected
        db.tenant("acme").remember("after the restore")
        assert db.tenant("acme").verify_audit(checkpoint).ok


def test_pg_dump_by_the_owner_fails_or_holds_no_memory(url, new_role):
    with Comind(url, embedder=HashEmbedder()) as db:
        db.tenant("acme").remember("the heron came back")
    dump = partial(program, "pg_dump", "--data-only", new_role(url, "IN ROLE comind_owner")[1])
    assert "row-level security" in dump().stderr
    hollow = dump("--enable-row-security")
    assert hollow.returncode == 0 and "heron" not in hollow.stdout
