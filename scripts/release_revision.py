"""Releases the newest revision: makes its fixture and its sample export, and records the checksums that freeze it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import psycopg

from benchmarks.scratch import drop_database, new_database, scratch_server
from comind_pg import EmbeddedServer
from comind_pg.store.migrations.revisions import history
from scripts import sample_export, upgrade_fixture
from scripts.freeze_schema import LAST_RELEASED_SCHEMA, RELEASED, ROOT, checksum, current_schema, freeze, released


def dump(url: str, *options: str) -> str:
    command = [EmbeddedServer().program("pg_dump"), "--schema=comind*", "--exclude-table=*.alembic_version", *options]
    text = subprocess.run([*command, url], capture_output=True, text=True, check=True).stdout
    return re.sub(r"^\\(un)?restrict .*$", "", text, flags=re.MULTILINE)


def build_from_source(url: str, root: Path = ROOT) -> None:
    with psycopg.connect(url) as connection:
        for name in ("privileged.sql", "session.sql"):
            connection.execute((root / "sql" / name).read_text(encoding="utf-8"))
        connection.execute(current_schema(root))


def _agrees_with_source(server_url: str, revision: str, root: Path) -> bool:
    built = new_database(server_url)
    try:
        build_from_source(built, root)
        with upgrade_fixture.database_at(server_url, revision) as migrated:
            return dump(built) == dump(migrated)
    finally:
        drop_database(server_url, built)


def release(server_url: str, root: Path = ROOT) -> str:
    freeze(root)
    head, record = history()[-1], released(root)
    if head.number in record:
        sys.exit(f"Revision {head.number} has been released, and sql/ has not changed since.")
    if not _agrees_with_source(server_url, head.number, root):
        sys.exit(f"The revisions do not build what sql/ builds: write the rest by hand in {head.upgrade.name}.")
    folder = root / upgrade_fixture.FOLDER
    fixture = folder / f"{head.number}.sql"
    upgrade_fixture.make(server_url, fixture)
    for path in sorted(folder.glob("*.sql")):
        upgrade_fixture.check(server_url, path)
    files = (head.stub, head.upgrade, head.downgrade, fixture, sample_export.make(server_url, root))
    record[head.number] = {path.relative_to(root).as_posix(): checksum(path) for path in files}
    if len(record) > 1:
        (root / LAST_RELEASED_SCHEMA).write_text(current_schema(root), encoding="utf-8")
    (root / RELEASED).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    return head.number


if __name__ == "__main__":
    with scratch_server() as (url, _):
        print(f"Revision {release(url)} is released. From now on `make schema` writes to a new one.")
