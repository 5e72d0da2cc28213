"""Writes the current revision's sample in tests/exports/, which every later revision must load."""

import gzip

import psycopg

from benchmarks.scratch import scratch_server
from comind_pg import Comind, migrate
from tests import whole_tenant
from tools.freeze_schema import ROOT

if __name__ == "__main__":
    with scratch_server() as (url, _), psycopg.connect(url, autocommit=True) as admin:
        whole_tenant.fill(url, admin)
        path = ROOT / "tests" / "exports" / f"{migrate(url)}.jsonl.gz"
        with Comind(url, **whole_tenant.OPTIONS) as db, gzip.open(path, "wb") as file:
            db.tenant(whole_tenant.TENANT).export(file)
