"""Released revisions stay as they are, and old data and old clients outlive new ones."""

import re
import shutil

import pytest

import comind_pg
from comind_pg import Comind, SchemaError, schema
from comind_pg.store.migrations import revisions
from scripts import sample_export, upgrade_fixture
from scripts.freeze_schema import ROOT, altered, current_schema, freeze, released
from scripts.release_revision import build_from_source, dump, release
from scripts.statements import changes, split
from tests.support.helpers import contents
from tests.support.migration_helpers import psql, value

HEAD = revisions.numbers()[-1]
NEXT = f"{int(HEAD) + 1:04}"


@pytest.fixture
def server(server_url):
    return server_url


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A copy of the schema's files, from which migrations are read. The client stays one of today's revision."""
    for folder in ("sql", "alembic", upgrade_fixture.FOLDER, sample_export.FOLDER):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.setattr(revisions, "FILES", tmp_path)
    return tmp_path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_released_revisions_are_frozen():
    assert altered() == [], "restore these files, change sql/ instead, and run `make schema`"
    assert set(revisions.numbers()[:-1]) <= set(released())


@pytest.mark.parametrize("revision", revisions.numbers())
def test_a_populated_database_upgrades(server, revision):
    path = ROOT / upgrade_fixture.FOLDER / f"{revision}.sql"
    assert not re.search(r"(?<![\w/])/(tmp|home|root|Users|var)\b", path.read_text())
    upgrade_fixture.check(server, path)


def test_an_unreleased_fixture_is_made_again_only_when_it_fails(server, copy):
    path = copy / upgrade_fixture.FOLDER / f"{HEAD}.sql"
    path.write_text(re.sub(r"COPY comind_private.tombstones .*?\\\.\n", "", path.read_text(), count=1, flags=re.DOTALL))
    upgrade_fixture.keep_valid(server, copy)
    assert "comind_private.tombstones" in (remade := path.read_text())
    upgrade_fixture.keep_valid(server, copy)
    assert path.read_text() == remade


def test_a_release_and_the_revision_after_it(server, copy, url, empty_url):
    if HEAD not in released(copy):
        assert release(server, copy) == HEAD
    assert len(released(copy)[HEAD]) == 5
    with pytest.raises(SystemExit, match="its sample must stay"):
        sample_export.make(server, copy)
    for name in released(copy)[HEAD]:
        kept = (copy / name).read_bytes()
        (copy / name).write_bytes(kept + b"\n")
        assert altered(copy) == [name]
        with pytest.raises(SystemExit, match="Released files have changed"):
            freeze(copy)
        (copy / name).write_bytes(kept)
    freeze(copy)
    assert revisions.numbers()[-1] == HEAD

    # A changed function and a new one, which are copied, and a new column, which is written by hand.
    access, column = copy / "sql/foundation/access.sql", "ALTER TABLE comind_private.tombstones ADD note text;\n"
    edit(access, "max(version_num)", "min(version_num)")
    added = "CREATE FUNCTION comind.added(a int[] DEFAULT ARRAY[1, 2]) RETURNS text LANGUAGE sql RETURN ';';\n"
    edit(copy / "sql/foundation/planning.sql", "CREATE PROCEDURE", f"{added}{column}CREATE PROCEDURE")
    freeze(copy)
    new = revisions.history()[-1]
    assert new.number == NEXT and f"by hand, new: {column}" in new.upgrade.read_text()
    with pytest.raises(SystemExit, match="write the rest by hand"):
        release(server, copy)
    new.upgrade.write_text(column + new.upgrade.read_text())
    new.downgrade.write_text(new.downgrade.read_text() + "ALTER TABLE comind_private.tombstones DROP note;\n")
    freeze(copy)
    assert altered(copy) == []

    assert f"starts from {HEAD}" in psql(
        empty_url, schema.privileged_sql() + schema.migration_sql(start=HEAD), fails=True
    )
    build_from_source(empty_url, copy)
    before = dump(url, "--schema-only")
    assert comind_pg.migrate(url, to=HEAD) == HEAD
    psql(url, schema.migration_sql(start=HEAD, to=NEXT))
    assert comind_pg.migrate(url, to=HEAD) == NEXT and dump(url) == dump(empty_url)

    with Comind(url, embedder="none") as older:
        mind = older.tenant("acme")
        mind.forget(mind.remember("gone", source_id="1").id)
        mind.remember("kept")
        assert contents(mind.recall("kept")) == ["kept"]
    # A downgrade minds only the data that it would drop.
    psql(url, "UPDATE comind_private.tombstones SET note = 'new'")
    with pytest.raises(SchemaError, match="drop data from tombstones:"):
        schema.downgrade(url, to=HEAD)
    psql(url, "UPDATE comind_private.tombstones SET note = NULL")
    assert schema.downgrade(url, to=HEAD) == HEAD == value(url, "SELECT comind.schema_version()")
    assert dump(url, "--schema-only") == before

    access.write_text(re.sub(r"RETURN '\d{4}'", f"RETURN '{NEXT}'", access.read_text()))
    freeze(copy)
    assert comind_pg.migrate(url) == NEXT
    with pytest.raises(SchemaError, match=f"needs a client made for {NEXT}.*upgrade comind-pg"):
        Comind(url)
    assert "upgrade comind-pg" in [finding.fix for finding in comind_pg.doctor(url).findings]


def test_a_revision_holds_only_the_changes_since_the_last_release(server, copy):
    access = copy / "sql/foundation/access.sql"
    edit(access, "max(version_num)", "max(version_num || '')")
    number = release(server, copy)
    freeze(copy)
    assert revisions.numbers()[-1] == number

    edit(access, "max(version_num || '')", "min(version_num)")
    freeze(copy)
    new = revisions.history()[-1]
    assert new.previous == number and new.upgrade.read_text().count("CREATE OR REPLACE") == 1
    assert "max(version_num || '')" in new.downgrade.read_text()


def test_every_routine_can_be_copied_into_a_revision(admin):
    routines = [text for text in split(current_schema()) if text.startswith(("CREATE FUNCTION", "CREATE PROCEDURE"))]
    assert len(routines) == len(re.findall(r"^CREATE (FUNCTION|PROCEDURE)", current_schema(), re.MULTILINE))
    with admin.transaction(force_rollback=True):
        admin.execute((ROOT / "sql/session.sql").read_text())
        admin.execute(changes("", "\n".join(routines)))
        for signature in re.findall(r"^DROP ROUTINE IF EXISTS (.*);", changes("\n".join(routines), ""), re.MULTILINE):
            admin.execute(f"COMMENT ON ROUTINE {signature} IS NULL")
