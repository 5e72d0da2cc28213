"""Brings a database to the current schema."""

import threading
from pathlib import Path

import psycopg
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from comind_pg.store.connecting import connection_options
from comind_pg.store.failures import translate

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries sql/ and alembic/ inside the package; a checkout has them beside it.
_FILES = _PACKAGE if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent
# Alembic's `op` is one object for the whole process.
_ONE_AT_A_TIME = threading.Lock()


def _run_file(connection: Connection, name: str) -> None:
    script = (_FILES / "sql" / name).read_text(encoding="utf-8")
    connection.exec_driver_sql(script, execution_options={"no_parameters": True})


def _upgrade(connection: Connection) -> str:
    connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtextextended('comind migration', 0))")
    _run_file(connection, "privileged.sql")
    _run_file(connection, "session.sql")
    scripts = ScriptDirectory(_FILES / "alembic")
    context = MigrationContext.configure(connection, opts={"version_table_schema": "comind_private"})
    # Revisions are numbered, so one from a later release sorts after all that are known here.
    reached = context.get_current_revision() or ""
    for script in reversed(list(scripts.walk_revisions())):
        if script.revision > reached:
            with Operations.context(context):
                script.module.upgrade()
            context.stamp(scripts, script.revision)
            reached = script.revision
    return reached


def upgrade(url: str, timeout: float) -> str:
    """Apply the missing revisions in one transaction, and return the one reached."""
    options = connection_options(url, timeout)
    options["autocommit"] = False
    engine = create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(url, **options),
        poolclass=NullPool,
        # Whoever waited for the lock must see what its holder committed.
        isolation_level="READ COMMITTED",
    )
    try:
        with _ONE_AT_A_TIME, engine.begin() as connection:
            return _upgrade(connection)
    except DBAPIError as error:
        raise translate(error.orig or error) from error.orig
