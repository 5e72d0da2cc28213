"""The channel for a connection of the caller's. SQLAlchemy is slow to import, so it waits until needed."""

from psycopg import AsyncConnection, Connection

from comind_pg.errors import InvalidInputError
from comind_pg.store.calls import AsyncChannel, Channel
from comind_pg.store.psycopg_channels import AsyncConnectionChannel, ConnectionChannel


def borrow(connection: object) -> Channel:
    if isinstance(connection, Connection):
        return ConnectionChannel(connection)
    from comind_pg.store.sqlalchemy_channels import SYNC_KINDS, SqlAlchemyChannel

    if isinstance(connection, SYNC_KINDS):
        return SqlAlchemyChannel(connection)
    raise InvalidInputError(
        f"using() takes a psycopg Connection, or a SQLAlchemy Connection or Session, not "
        f"{type(connection).__name__}. Their async forms go with AsyncComind."
    )


def borrow_async(connection: object) -> AsyncChannel:
    if isinstance(connection, AsyncConnection):
        return AsyncConnectionChannel(connection)
    from comind_pg.store.sqlalchemy_channels import ASYNC_KINDS, AsyncSqlAlchemyChannel

    if isinstance(connection, ASYNC_KINDS):
        return AsyncSqlAlchemyChannel(connection)
    raise InvalidInputError(
        f"using() takes a psycopg AsyncConnection, or a SQLAlchemy AsyncConnection or AsyncSession, not "
        f"{type(connection).__name__}. Their sync forms go with Comind."
    )
