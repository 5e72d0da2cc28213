"""For a revision in your own Alembic history. Importing this also hides our schemas from your autogenerate."""

from typing import Any

from alembic.autogenerate import comparators
from alembic.util import DispatchPriority, PriorityDispatchResult
from sqlalchemy.exc import DBAPIError

from comind_pg.errors import InvalidInputError
from comind_pg.store.failures import translate
from comind_pg.store.migrations import scripts
from comind_pg.store.migrations.revisions import BASE, resolve
from comind_pg.store.migrations.scripts import LOCK_TIMEOUT, WAIT, Timeouts

__all__ = ["downgrade", "upgrade"]

_SCHEMAS = {"comind", "comind_analytics", "comind_private"}


def upgrade(op: Any, to: str, *, lock_timeout: float = LOCK_TIMEOUT, wait: float = WAIT) -> None:
    """Apply the revisions of comind-pg that are missing, in the transaction of your own Alembic revision.

    Args:
        op: Alembic's `op`.
        to: The revision to stop at, such as "0001". "head" is refused, since your revision must do the same whenever it
            runs.
        lock_timeout: The seconds to wait for a table. Other queries queue behind that wait, so keep it short.
        wait: The seconds to wait for another migration.
    """
    _run(op, scripts.upgrade(BASE, _pinned(to), Timeouts(lock_timeout, wait), prepares=True, in_host=True))


def downgrade(
    op: Any, to: str, *, drop_data: bool = False, lock_timeout: float = LOCK_TIMEOUT, wait: float = WAIT
) -> None:
    """Undo the later revisions of comind-pg, in the transaction of your own Alembic revision.

    Args:
        op: Alembic's `op`.
        to: The last revision to keep. "base" leaves the schemas empty.
        drop_data: Go on even if a table or a column that goes holds a tenant's data.
        lock_timeout: The seconds to wait for a table. Other queries queue behind that wait, so keep it short.
        wait: The seconds to wait for another migration.

    Raises:
        SchemaError: Data would be lost, and `drop_data` is not set.
    """
    _run(op, scripts.downgrade("head", _pinned(to), Timeouts(lock_timeout, wait), drop_data=drop_data))


def _pinned(to: str) -> str:
    if to == "head":
        raise InvalidInputError(f'a revision must do the same whenever it runs: write "{resolve(to)}", not "head"')
    return to


def _run(op: Any, script: str) -> None:
    # Not op.execute, which would read the script's colons and percent signs as parameters.
    context = op.get_context()
    if context.as_sql:
        context.impl.static_output(script)
        return
    try:
        op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
    except DBAPIError as error:
        # SQLAlchemy's own message quotes the whole script.
        raise translate(error.orig or error) from error.orig


@comparators.dispatch_for("schema", priority=DispatchPriority.FIRST)
def _hide_our_schemas(context: object, operations: object, schemas: set[str | None]) -> PriorityDispatchResult:
    """Autogenerate loads every revision first, so the import in the host's revision has registered this by then."""
    schemas -= _SCHEMAS
    return PriorityDispatchResult.CONTINUE
