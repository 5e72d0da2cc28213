"""Releases the newest revision: makes its fixture and its sample export, and records the checksums that freeze it."""

from pathlib import Path

from comind_pg.store.migrations.revisions import history
from scripts import ROOT
from scripts.schema import sample_export, upgrade_fixture
from scripts.schema.databases import temporary_server
from scripts.schema.generate import generate
from scripts.schema.released import add_release, released


def release(server_url: str, root: Path = ROOT) -> str:
    generate(server_url, root)
    head = history()[-1]
    if head.number in released(root):
        raise SystemExit(f"Revision {head.number} has been released, and sql/ has not changed since.")
    folder = root / upgrade_fixture.FOLDER
    fixture = folder / f"{head.number}.sql"
    upgrade_fixture.make(server_url, fixture)
    for path in sorted(folder.glob("*.sql")):
        upgrade_fixture.check(server_url, path)
    sample = root / sample_export.FOLDER / f"{head.number}.jsonl.gz"
    sample_export.make(server_url, head.number, sample)
    add_release(head.number, [head.stub, head.upgrade, head.downgrade, fixture, sample], root)
    return head.number


if __name__ == "__main__":
    with temporary_server() as url:
        print(f"Revision {release(url)} is released. From now on `make schema` writes to a new one.")
