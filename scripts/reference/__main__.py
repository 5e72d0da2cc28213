import psycopg

from benchmarks.scratch import scratch_database
from scripts.reference import files

with scratch_database() as db, psycopg.connect(db.url) as admin:
    for path, text in files(admin).items():
        path.write_text(text, encoding="utf-8")
