"""Writes the unreleased revision's sample in tests/exports/, which every later revision must load."""

import gzip
import io
import sys
from pathlib import Path

import psycopg

from benchmarks.scratch import scratch_server
from comind_pg import Comind
from comind_pg.store.migrations.revisions import numbers
from scripts.freeze_schema import ROOT, released
from scripts.upgrade_fixture import database_at
from tests.support import whole_tenant

FOLDER = "tests/exports"


def make(server_url: str, root: Path = ROOT) -> Path:
    if (head := numbers()[-1]) in released(root):
        sys.exit(f"Revision {head} has been released, so its sample must stay as it is.")
    with database_at(server_url, head) as url, psycopg.connect(url, autocommit=True) as admin:
        whole_tenant.fill(url, admin)
        with Comind(url, **whole_tenant.OPTIONS) as db:
            db.tenant(whole_tenant.TENANT).export_tenant(file := io.BytesIO())
    path = root / FOLDER / f"{head}.jsonl.gz"
    path.write_bytes(gzip.compress(file.getvalue()))
    return path


if __name__ == "__main__":
    with scratch_server() as (url, _):
        make(url)
