"""`make schema` derives a revision or says why not, released ones stay as they are, and old clients outlive them."""

import re
import shutil

import pytest

import comind_pg
from comind_pg import Comind, SchemaError, schema
from comind_pg.store.migrations import revisions
from scripts import ROOT
from scripts.schema import sample_export, upgrade_fixture
from scripts.schema.generate import BEGINNING, ENDING, generate
from scripts.schema.release import release
from scripts.schema.released import add_release, altered, released
from tests.support.helpers import contents
from tests.support.migration_helpers import psql, value

HEAD = revisions.numbers()[-1]
NEXT = f"{int(HEAD) + 1:04}"

# A schema of the tests' own, so that they need not follow the real one.
OLD = """
CREATE TYPE comind_private.spot AS (x float8);
CREATE TYPE comind_private.pair AS (a text, c text);
CREATE FUNCTION comind_private.origin() RETURNS comind_private.spot IMMUTABLE RETURN ROW(0)::comind_private.spot;
CREATE FUNCTION comind_private.first_of(p pair) RETURNS text RETURN (p).a;
CREATE FUNCTION comind_private.twice(n int) RETURNS int RETURN 2 * n;
CREATE FUNCTION comind_private.four() RETURNS int RETURN twice(2);
CREATE FUNCTION comind_private.unused() RETURNS int RETURN 0;
CREATE TABLE comind_private.notes (tenant text COLLATE "C", id int, body text, n int, PRIMARY KEY (tenant, id));
CREATE INDEX notes_by_n ON comind_private.notes (tenant, n);
CALL comind_private.isolate_by_tenant('comind_private.notes');
CREATE TABLE comind_private.knobs (name text PRIMARY KEY, standard float8);
INSERT INTO comind_private.knobs VALUES ('kept', 1), ('changed', 2), ('gone', 3);
CREATE VIEW comind_analytics.notes AS SELECT tenant, id FROM comind_private.notes;
CALL comind_private.publish_view('notes', 'Notes.', 'id: Its id.');
CREATE VIEW comind_analytics.note_counts AS SELECT tenant, count(*) FROM comind_analytics.notes GROUP BY tenant;
CALL comind_private.publish_view('note_counts', 'Counts.', 'count: How many.');
"""
NEW = """
CREATE TYPE comind_private.spot AS (x float8, y float8);
COMMENT ON TYPE comind_private.spot IS 'It''s new; 100%.';
CREATE TYPE comind_private.pair AS (a text, b text, c text);
CREATE FUNCTION comind_private.origin() RETURNS comind_private.spot IMMUTABLE RETURN ROW(0, 0)::comind_private.spot;
CREATE FUNCTION comind_private.first_of(p pair) RETURNS text RETURN (p).a;
CREATE FUNCTION comind_private.twice(n int, more int DEFAULT 0) RETURNS int RETURN 2 * n + more;
CREATE FUNCTION comind_private.four() RETURNS int RETURN twice(2);
CREATE FUNCTION comind_private.shout(t text) RETURNS text IMMUTABLE RETURN upper(t);
CREATE AGGREGATE comind_private.total(int) (SFUNC = comind_private.twice, STYPE = int, INITCOND = '0');
CREATE FUNCTION comind.is_small(tenant text, v vector, n int[] DEFAULT ARRAY[1, 2]) RETURNS boolean
SECURITY DEFINER SET search_path FROM CURRENT RETURN n[1] BETWEEN 1 AND 9 AND tenant <> ';';
COMMENT ON FUNCTION comind.is_small IS 'New.';
CREATE TABLE comind_private.notes (
    tenant text COLLATE "C", id int, body text, n int DEFAULT 1, title text, PRIMARY KEY (tenant, id));
ALTER TABLE comind_private.notes ADD CONSTRAINT titled CHECK (title <> '') NOT VALID;
CALL comind_private.isolate_by_tenant('comind_private.notes');
CREATE TABLE comind_private.authors (
    tenant text COLLATE "C", key bigint GENERATED ALWAYS AS IDENTITY, note int, book int, name text, place halfvec(3),
    PRIMARY KEY (tenant, key), FOREIGN KEY (tenant, note) REFERENCES comind_private.notes ON DELETE CASCADE
) WITH (fillfactor = 80);
CREATE INDEX authors_by_name ON comind_private.authors (tenant, shout(name)) WHERE name IS NOT NULL;
CREATE INDEX authors_by_place ON comind_private.authors USING hnsw (place halfvec_cosine_ops);
CREATE STATISTICS comind_private.authors_stats ON note, book FROM comind_private.authors;
CALL comind_private.isolate_by_tenant('comind_private.authors');
REVOKE UPDATE, DELETE ON comind_private.authors FROM comind_owner;
GRANT UPDATE (name) ON comind_private.authors TO comind_owner;
CREATE TABLE comind_private.books (
    tenant text COLLATE "C", id int, author bigint, PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, author) REFERENCES comind_private.authors);
ALTER TABLE comind_private.authors ADD FOREIGN KEY (tenant, book) REFERENCES comind_private.books DEFERRABLE;
CREATE TABLE comind_private.knobs (name text PRIMARY KEY, standard float8);
INSERT INTO comind_private.knobs VALUES ('added', 0.1), ('kept', 1), ('changed', NULL);
INSERT INTO comind_private.ranking_profiles VALUES ('added', '{"words": 1}');
CREATE VIEW comind_analytics.notes AS SELECT tenant, id, shout(title) AS title FROM comind_private.notes;
CALL comind_private.publish_view('notes', 'All notes.', 'id: Its id.', 'title: Its title.');
-- Only its layout has changed.
CREATE VIEW comind_analytics.note_counts AS
SELECT tenant, count(*)
FROM comind_analytics.notes
GROUP BY tenant;
CALL comind_private.publish_view('note_counts', 'Counts.', 'count: How many.');
"""


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A copy of the schema's files, from which migrations are read. The client stays one of today's revision."""
    for folder in ("sql", "alembic", upgrade_fixture.FOLDER, sample_export.FOLDER):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.setattr(revisions, "FILES", tmp_path)
    (tmp_path / "sql/trial.sql").touch()
    edit(tmp_path / "sql/schema.sql", r"\ir foundation/planning.sql", "\\ir trial.sql\n\\ir foundation/planning.sql")
    return tmp_path


@pytest.fixture
def trial(copy):
    """The file that holds OLD, which a released revision builds."""
    path = copy / "sql/trial.sql"
    path.write_text(OLD)
    head = revisions.history()[-1]
    head.upgrade.write_text(head.upgrade.read_text() + OLD + "CALL comind_private.record_indexes();")
    add_release(HEAD, [], copy)
    return path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_released_revisions_are_frozen():
    assert altered() == [], "restore these files, change sql/ instead, and run `make schema`"
    assert set(revisions.numbers()[:-1]) <= set(released())


@pytest.mark.parametrize("revision", released())
def test_a_populated_database_upgrades(server_url, revision):
    path = ROOT / upgrade_fixture.FOLDER / f"{revision}.sql"
    assert not re.search(r"(?<![\w/])/(tmp|home|root|Users|var)\b", path.read_text())
    upgrade_fixture.check(server_url, path)


def test_each_kind_of_change_is_derived(server_url, copy, trial, empty_url, new_role):
    trial.write_text(NEW)
    generate(server_url, copy)
    new = revisions.history()[-1]
    assert (new.number, new.previous) == (NEXT, HEAD)
    assert "note_counts" not in new.upgrade.read_text() and "comind.recall" not in new.upgrade.read_text()

    # Unlike the database that it was derived on, this one has data, an analyst, a host's view, and pgvector elsewhere.
    psql(empty_url, "CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions")
    comind_pg.migrate(empty_url, to=HEAD)
    analyst, analyst_url = new_role(empty_url)
    psql(empty_url, f"SELECT comind_analytics.grant_analyst('{analyst}', '{{acme}}')")
    psql(empty_url, "INSERT INTO comind_private.notes VALUES ('acme', 1), ('birch', 2)")
    psql(empty_url, "CREATE VIEW public.report AS SELECT * FROM comind_analytics.notes")
    assert comind_pg.migrate(empty_url) == NEXT
    psql(empty_url, "UPDATE comind_private.notes SET title = 'new'; DROP VIEW public.report")
    assert value(analyst_url, "SELECT array_agg(title) FROM comind_analytics.notes") == ["NEW"]
    assert value(empty_url, "SELECT comind.is_small('acme', '[1]')")
    settings = "SELECT proconfig[1] FROM pg_proc WHERE proname = 'is_small'"
    assert value(empty_url, settings) == "search_path=pg_catalog, comind_private, extensions, pg_temp"
    expected = "SELECT definition FROM comind_private.expected_indexes() WHERE name = 'authors_by_place'"
    assert "extensions.halfvec_cosine_ops" in value(empty_url, expected)

    # A downgrade minds only the data that it would drop.
    with pytest.raises(SchemaError, match="drop data from notes:"):
        schema.downgrade(empty_url, to=HEAD)
    psql(empty_url, "UPDATE comind_private.notes SET title = NULL")
    assert schema.downgrade(empty_url, to=HEAD) == HEAD == value(empty_url, "SELECT comind.schema_version()")
    assert value(analyst_url, "SELECT count FROM comind_analytics.note_counts") == 1


def test_what_cannot_be_derived_is_shown_and_written_by_hand(server_url, copy, trial):
    # Derived, this renaming would lose the column's data.
    edit(trial, "body text, n int,", "words text, n int, title text,")
    trial.write_text(trial.read_text() + "GRANT SELECT ON comind_private.knobs TO comind_app;\n")
    with pytest.raises(SystemExit, match=rf"(?s)does not build.*\+    body text.*-GRANT SELECT.*in {NEXT}_changes.sql"):
        generate(server_url, copy)

    new = revisions.history()[-1]
    above = "ALTER TABLE comind_private.notes RENAME body TO words;\n"
    below = "GRANT SELECT ON comind_private.knobs TO comind_app;\n"
    # As a union merge may leave it: with both sides' statements, and lines doubled.
    generated = new.upgrade.read_text()
    new.upgrade.write_text(above + generated + generated + below)
    new.downgrade.write_text("ALTER TABLE comind_private.notes RENAME words TO body;\n" + new.downgrade.read_text())
    with pytest.raises(SystemExit, match=rf"(?s)does not give back.*\+GRANT SELECT.*in {NEXT}_changes.down.sql"):
        generate(server_url, copy)

    new.downgrade.write_text(new.downgrade.read_text() + "REVOKE SELECT ON comind_private.knobs FROM comind_app;\n")
    generate(server_url, copy)
    text = new.upgrade.read_text()
    assert text.startswith(above + BEGINNING) and text.endswith(ENDING + below)
    assert re.findall(r"comind_private.notes ADD (\w+)", text) == ["title"]


def test_a_release_and_the_revision_after_it(server_url, copy, url, empty_url):
    if HEAD not in released(copy):
        assert release(server_url, copy) == HEAD
    assert len(released(copy)[HEAD]) == 5
    for name in released(copy)[HEAD]:
        kept = (copy / name).read_bytes()
        (copy / name).write_bytes(kept + b"\n")
        assert altered(copy) == [name]
        with pytest.raises(SystemExit, match="Released files have changed"):
            generate(server_url, copy)
        (copy / name).write_bytes(kept)
    with pytest.raises(SystemExit, match="has not changed since"):
        release(server_url, copy)
    assert revisions.numbers()[-1] == HEAD

    (copy / "sql/trial.sql").write_text("ALTER TABLE comind_private.tombstones ADD note text;")
    generate(server_url, copy)
    assert altered(copy) == []
    too_early = schema.privileged_sql() + schema.migration_sql(start=HEAD)
    assert f"starts from {HEAD}" in psql(empty_url, too_early, fails=True)
    assert comind_pg.migrate(url, to=HEAD) == HEAD
    psql(url, schema.migration_sql(start=HEAD, to=NEXT))
    assert comind_pg.migrate(url, to=HEAD) == NEXT
    with Comind(url, embedder="none") as older:
        mind = older.tenant("acme")
        mind.forget(mind.remember("gone", source_id="1").id)
        mind.remember("kept")
        assert contents(mind.recall("kept")) == ["kept"]
    assert value(url, "SELECT count(*) FROM comind_private.tombstones WHERE note IS NULL") == 1

    psql(url, f"CREATE OR REPLACE FUNCTION comind.minimum_client() RETURNS text RETURN '{NEXT}'")
    with pytest.raises(SchemaError, match=f"needs a client made for {NEXT}.*upgrade comind-pg"):
        Comind(url)
    assert "upgrade comind-pg" in [finding.fix for finding in comind_pg.doctor(url).findings]
