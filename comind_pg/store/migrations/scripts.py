"""Migrations as SQL. The command, a host's Alembic and a DBA all run these same scripts, checks included."""

from dataclasses import dataclass
from pathlib import Path

from psycopg.sql import Literal

from comind_pg.errors import InvalidInputError
from comind_pg.store import versions
from comind_pg.store.migrations.revisions import BASE, history, numbers, rank, read, resolve
from comind_pg.store.migrations.statements import statements

LOCK_TIMEOUT = 5.0
WAIT = 600.0
_MOST_SECONDS = 86_400


@dataclass(frozen=True)
class Timeouts:
    """Seconds to wait for the tables, while other queries queue behind, and for another migration."""

    lock_timeout: float = LOCK_TIMEOUT
    wait: float = WAIT

    def __post_init__(self) -> None:
        for name, seconds in vars(self).items():
            if not isinstance(seconds, int | float) or not 0.001 <= seconds <= _MOST_SECONDS:
                raise InvalidInputError(f"{name} must be between 0.001 and {_MOST_SECONDS} seconds, not {seconds!r}")


def _fill(template: str, **values: object) -> str:
    return read(f"alembic/templates/{template}.sql").format(**values).rstrip()


def _quoted(script: str) -> str:
    return f"$script$\n{script.strip()}\n$script$"


def _file(path: Path) -> str:
    return _quoted(path.read_text(encoding="utf-8"))


def _execute(name: str) -> str:
    return f"    EXECUTE {_quoted(read(name))};"


def _statements_of(path: Path) -> str:
    return ", ".join(map(_quoted, statements(path.read_text(encoding="utf-8"))))


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _framed(steps: list[str], timeouts: Timeouts) -> str:
    return _fill(
        "frame",
        steps="\n\n".join([_execute("sql/citus/migration.sql"), *steps]),
        lock_timeout_ms=_milliseconds(timeouts.lock_timeout),
        wait_ms=_milliseconds(timeouts.wait),
    )


def _lock_tables(timeouts: Timeouts) -> str:
    return _fill("lock", lock_timeout_ms=_milliseconds(timeouts.lock_timeout))


def _privileged() -> str:
    server = _fill("server", oldest=min(versions.TESTED_MAJORS))
    return f"{server}\n{_execute('sql/privileged.sql')}"


def _enter(lowest: str, highest: str, expectation: str) -> str:
    session = _quoted(read("sql/session.sql"))
    return _fill("enter", session=session, lowest=rank(lowest), highest=rank(highest), expectation=expectation)


def privileged(owner: str | None, timeouts: Timeouts) -> str:
    if owner is not None and (not owner.isprintable() or "$comind$" in owner):
        raise InvalidInputError(f"{owner!r} cannot be the owner's name")
    return _framed([_privileged(), _fill("grant", user=Literal(owner).as_string())], timeouts)


def upgrade(start: str, to: str, timeouts: Timeouts, *, prepares: bool, in_host: bool = False) -> str:
    """Applies those revisions after `start` that the database lacks. It never goes back."""
    start, to = resolve(start), resolve(to)
    if to == BASE:
        raise InvalidInputError("an upgrade cannot go to base: use `comind-pg downgrade`")
    steps = [_fill("host")] if in_host else []
    if prepares:
        steps.append(_privileged())
    steps.append(_enter(start, "9999", f"this script starts from {start}"))
    steps += [
        _fill(
            "upgrade",
            revision=revision.number,
            previous=revision.previous,
            drop_copies=_quoted(read("sql/citus/drop_copies.sql")),
            distribute_tables=_quoted(read("sql/citus/tables.sql")),
            lock=_lock_tables(timeouts),
            statements=_statements_of(revision.upgrade),
        )
        for revision in history()
        if rank(start) < revision.number <= to
    ]
    return _framed(steps, timeouts)


def add_gate(to: str, timeouts: Timeouts) -> str:
    """Commit it before an upgrade, so that clients retry the calls that the upgrade overtakes."""
    return _framed([_fill("add_gate", revision=rank(resolve(to)))], timeouts)


def remove_gate(timeouts: Timeouts) -> str:
    return _framed([_fill("remove_gate")], timeouts)


def downgrade(start: str, to: str, timeouts: Timeouts, *, drop_data: bool, uninstalls: bool = False) -> str:
    """Undoes those revisions after `to` that the database has."""
    start, to = resolve(start), resolve(to)
    is_head = start == numbers()[-1]
    expectation = "only a later comind-pg can undo that" if is_head else f"this script starts from {start}"
    # Only True itself: a setting read as the text "false" must not drop anything.
    guard = "" if drop_data is True else _fill("guard")
    steps = [_execute("sql/citus/downgrade.sql"), _enter(BASE, start, expectation)]
    steps += [
        _fill(
            "downgrade",
            revision=undone.number,
            previous=undone.previous,
            lock=_lock_tables(timeouts),
            guard=guard,
            script=_file(undone.downgrade),
        )
        for undone in reversed(history())
        if rank(to) < undone.number <= rank(start)
    ]
    if uninstalls:
        steps.append("    DROP SCHEMA IF EXISTS comind, comind_analytics, comind_private RESTRICT;")
    return _framed(["    IF to_regnamespace('comind_private') IS NOT NULL THEN", *steps, "    END IF;"], timeouts)
