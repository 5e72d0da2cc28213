"""Calls over a SQLAlchemy connection or session of the caller's, on any PostgreSQL driver."""

from collections.abc import Awaitable, Sequence
from typing import Any

from pgvector import HalfVector
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError, SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session
from sqlalchemy.orm import Session, scoped_session

from comind_pg.effects import drive
from comind_pg.errors import DatabaseError, InvalidInputError
from comind_pg.store.calls import NO_LANE, Call, Lane
from comind_pg.store.exchange import Atomicity, Statement, exchange
from comind_pg.store.failures import translate

SYNC_KINDS = (Connection, Session, scoped_session)
ASYNC_KINDS = (AsyncConnection, AsyncSession, async_scoped_session)


def _run(source: Connection | Session | scoped_session[Any], calls: Sequence[Call]) -> list[Any]:
    def execute(statement: Statement) -> object:
        sql, parameters = statement
        # Any driver may lie below, and all of them can send text.
        plain = {
            name: value.to_text() if isinstance(value, HalfVector) else value for name, value in parameters.items()
        }
        result = connection.execute(text(sql), plain)
        return result.scalar_one() if result.returns_rows else None

    try:
        connection = source if isinstance(source, Connection) else source.connection()
        if connection.dialect.name != "postgresql":
            raise InvalidInputError(f"using() needs a connection to PostgreSQL, not to {connection.dialect.name}")
        is_free = getattr(connection.connection.dbapi_connection, "autocommit", False)
        return drive(exchange(calls, ":{}", Atomicity.TRANSACTION if is_free else Atomicity.SAVEPOINT), execute)
    except DBAPIError as error:
        # SQLAlchemy's own message quotes the parameters, which are users' text.
        raise translate(error.orig or error) from error.orig
    except SQLAlchemyError as error:
        raise DatabaseError(str(error)) from error


class SqlAlchemyChannel:
    def __init__(self, source: Connection | Session | scoped_session[Any]) -> None:
        self._source = source

    def run(self, calls: Sequence[Call], lane: Lane = NO_LANE) -> list[Any]:
        return _run(self._source, calls)


class AsyncSqlAlchemyChannel:
    def __init__(self, source: AsyncConnection | AsyncSession | async_scoped_session[Any]) -> None:
        self._source = source

    def run(self, calls: Sequence[Call], lane: Lane = NO_LANE) -> Awaitable[list[Any]]:
        # A scoped session is that of the task which calls, and not of the one which awaits.
        source = self._source() if isinstance(self._source, async_scoped_session) else self._source
        return source.run_sync(_run, calls)
