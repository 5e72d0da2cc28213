"""The export that a revision leaves in tests/exports/ at its release, and that every later revision must load."""

import gzip
import io
from pathlib import Path

import psycopg

from comind_pg import Comind
from scripts.schema.databases import database_at
from tests.support import whole_tenant

FOLDER = "tests/exports"


def make(server_url: str, revision: str, path: Path) -> None:
    with database_at(server_url, revision) as url, psycopg.connect(url, autocommit=True) as admin:
        whole_tenant.fill(url, admin)
        with Comind(url, **whole_tenant.OPTIONS) as db:
            db.tenant(whole_tenant.TENANT).export_tenant(file := io.BytesIO())
    path.write_bytes(gzip.compress(file.getvalue()))
