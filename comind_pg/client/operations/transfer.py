"""A whole tenant, out to a file and in from one, and one context out to a file that people can read."""

from functools import partial
from typing import IO

from pydantic import SkipValidation

from comind_pg.client.context_file import ContextWriter, opened_for_text
from comind_pg.client.export_file import File, Reader, Writer, opened
from comind_pg.client.operations.audit import verify_audit
from comind_pg.client.session import Session
from comind_pg.effects import Offload, Plan
from comind_pg.errors import DatabaseError, InvalidInputError, NotFoundError
from comind_pg.store.calls import Call, Jsonb, Query
from comind_pg.store.failures import breaks_a_constraint
from comind_pg.store.transactions import Transaction
from comind_pg.types.transfer import ContextExport, Export, OnProgress, Progress
from comind_pg.types.values import Name

_ITEMS_A_CALL = 100


def export_context(session: Session, context: Name, file: SkipValidation[File | IO[str]]) -> Plan[ContextExport]:
    """Write all that is held about a context and those below it, traces included, as JSON that people can read.

    It shows one moment, and writers go on meanwhile.

    Args:
        context: The context, such as "users/ann". The root, and a path with a blank part, are refused.
        file: A path, or a file that is open for writing, text or binary. A path is replaced only by a whole export.

    Example:
        mind.remember("I play the cello", context="users/ann")
        assert mind.export_context("users/ann", "ann.json").items["memories"] >= 1
    """
    with opened_for_text(file) as write:
        plan = _export_context(session, context, ContextWriter(write, tenant=session.tenant, context=context))
        export = yield from Transaction(plan, "REPEATABLE READ, READ ONLY", session.tenant)
    return export


def _export_context(session: Session, context: str, writer: ContextWriter) -> Plan[ContextExport]:
    inventory = yield from session.rows("context_inventory", context=context)
    yield from Offload(writer.begin)
    for start in range(0, len(inventory), _ITEMS_A_CALL):
        items = Jsonb(inventory[start : start + _ITEMS_A_CALL])
        rows = yield from session.rows("export_context", context=context, items=items)
        yield from Offload(partial(writer.add, rows))
    return (yield from Offload(writer.end))


def export_tenant(
    session: Session, file: SkipValidation[File], *, on_progress: OnProgress | None = None
) -> Plan[Export]:
    """Write all that the tenant holds, as of one moment, to a file. Writers go on meanwhile.

    Args:
        file: A path, or a file that is open for binary writing. A path is replaced only by a whole export.
        on_progress: A function that is called with a `Progress` after each batch of rows.

    Raises:
        NotFoundError: The tenant has nothing to export.
    """
    with opened(file, for_writing=True) as stream:
        plan = _export(session, stream, on_progress)
        export = yield from Transaction(plan, "REPEATABLE READ, READ ONLY", session.tenant)
    return export


def import_tenant(
    session: Session, file: SkipValidation[File], *, verify: bool = True, on_progress: OnProgress | None = None
) -> Plan[Export]:
    """Load a file from `export_tenant` into this tenant, which must be empty and have the same name.

    It is one transaction, so a refusal changes nothing.

    Args:
        file: A path, or a file that is open for binary reading.
        verify: Refuse the file unless its audit chain verifies with the keys that this client holds.
        on_progress: A function that is called with a `Progress` after each batch of rows.

    Raises:
        InvalidInputError: The file is damaged, is of another tenant or does not verify, or this tenant is not empty.
    """
    with opened(file, for_writing=False) as stream:
        reader = yield from Offload(partial(Reader, stream))
        if (name := reader.header.tenant) != session.tenant:
            raise InvalidInputError(
                f"the export is of tenant {name!r}, not {session.tenant!r}. The name is part of every audit seal, "
                "so a tenant can be imported only under its own"
            )
        export = yield from Transaction(
            _restore(session, reader, verify, on_progress), "READ COMMITTED", session.tenant
        )
    session.services.written.add(session.tenant)
    return export


def _export(session: Session, stream: IO[bytes], on_progress: OnProgress | None) -> Plan[Export]:
    [revision, tables] = yield from Query([Call("schema_version", {}), session.call("export_tables")])
    if not tables:
        raise NotFoundError(f"tenant {session.tenant!r} has nothing to export")
    writer, done = Writer(stream, session.tenant, revision), 0
    yield from Offload(writer.begin)
    for table in tables:
        after = None
        while True:
            [page] = yield from session.rows("export_rows", table=table, after=after)
            yield from Offload(partial(writer.add, table, page["rows"]))
            done += len(page["rows"])
            if on_progress:
                on_progress(Progress("exporting", done))
            if (after := page["next"]) is None:
                break
    return (yield from Offload(writer.end))


def _restore(session: Session, reader: Reader, verify: bool, on_progress: OnProgress | None) -> Plan[Export]:
    yield from session.rows("begin_import", revision=reader.header.revision)
    while batch := (yield from Offload(reader.batch)):
        yield from _load(session, reader, "import_rows", table=batch[0], rows=batch[1])
        if on_progress:
            on_progress(Progress("storing", reader.rows_read))
    export = yield from Offload(reader.end)
    yield from _load(session, reader, "finish_import", digest=export.sha256)
    problem = (yield from verify_audit(session, seal=False)).problem if verify else None
    if problem:
        raise InvalidInputError(
            f"the export's audit log does not verify: {problem}. A key from another deployment goes in "
            "COMIND_AUDIT_RETIRED_SECRETS, or in COMIND_HOME as audit-NAME.key. To import the tenant as it is, "
            "pass --no-verify, or verify=False"
        )
    return export


def _load(session: Session, reader: Reader, function: str, /, **arguments: object) -> Plan[None]:
    try:
        yield from session.rows(function, **arguments)
    except (InvalidInputError, DatabaseError) as error:
        if isinstance(error, DatabaseError) and not breaks_a_constraint(error):
            raise
        # Damage is the likelier cause, and the plainer one.
        yield from Offload(reader.end)
        raise InvalidInputError(f"the export cannot be loaded: {error}") from error
