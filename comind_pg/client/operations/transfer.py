"""A whole tenant, out to a file and in from one."""

from functools import partial
from typing import IO

from pydantic import SkipValidation

from comind_pg.client.driver import operation
from comind_pg.client.export_file import File, Reader, Writer, opened
from comind_pg.client.operations.audit import AuditOperations
from comind_pg.effects import Plan, offload
from comind_pg.errors import DatabaseError, InvalidInputError, NotFoundError
from comind_pg.store.calls import Call
from comind_pg.store.failures import breaks_a_constraint
from comind_pg.store.transactions import Transaction
from comind_pg.types.transfer import Export, OnProgress, Progress


class TransferOperations(AuditOperations):
    @operation
    def export_tenant(self, file: SkipValidation[File], *, on_progress: OnProgress | None = None) -> Plan[Export]:
        """Write all that the tenant holds, as of one moment, to a path or a binary file. Writers go on meanwhile."""
        with opened(file, for_writing=True) as stream:
            export: Export = yield Transaction(self._export(stream, on_progress), "REPEATABLE READ, READ ONLY")
        return export

    @operation
    def import_tenant(
        self, file: SkipValidation[File], *, verify: bool = True, on_progress: OnProgress | None = None
    ) -> Plan[Export]:
        """Load a file from `export_tenant` into this tenant, which must have its name and be empty: all, or nothing.

        Its audit chain must verify with the keys that this client holds, unless `verify` is False.
        """
        with opened(file, for_writing=False) as stream:
            reader = yield from offload(partial(Reader, stream))
            if (name := reader.header.tenant) != self._tenant:
                raise InvalidInputError(
                    f"the export is of tenant {name!r}, not {self._tenant!r}. The name is part of every audit seal, "
                    "so a tenant can be imported only under its own"
                )
            export: Export = yield Transaction(self._restore(reader, verify, on_progress), "READ COMMITTED")
        self._services.written.add(self._tenant)
        return export

    def _export(self, stream: IO[bytes], on_progress: OnProgress | None) -> Plan[Export]:
        [revision, tables] = yield [Call("schema_version", {}), self._call("export_tables")]
        if not tables:
            raise NotFoundError(f"tenant {self._tenant!r} has nothing to export")
        writer, done = Writer(stream, self._tenant, revision), 0
        yield from offload(writer.begin)
        for table in tables:
            after = None
            while True:
                [page] = yield from self._rows("export_rows", table=table, after=after)
                yield from offload(partial(writer.add, table, page["rows"]))
                done += len(page["rows"])
                if on_progress:
                    on_progress(Progress("exporting", done))
                if (after := page["next"]) is None:
                    break
        return (yield from offload(writer.end))

    def _restore(self, reader: Reader, verify: bool, on_progress: OnProgress | None) -> Plan[Export]:
        yield from self._rows("begin_import", revision=reader.header.revision)
        while batch := (yield from offload(reader.batch)):
            yield from self._load(reader, "import_rows", table=batch[0], rows=batch[1])
            if on_progress:
                on_progress(Progress("storing", reader.rows_read))
        export = yield from offload(reader.end)
        yield from self._load(reader, "finish_import", digest=export.sha256)
        if verify and (problem := (yield from AuditOperations.verify_audit.plan(self, seal=False)).problem):
            raise InvalidInputError(
                f"the export's audit log does not verify: {problem}. A key from another deployment goes in "
                "COMIND_AUDIT_RETIRED_SECRETS, or in COMIND_HOME as audit-NAME.key. To import the tenant as it is, "
                "pass --no-verify, or verify=False"
            )
        return export

    def _load(self, reader: Reader, function: str, /, **arguments: object) -> Plan[None]:
        try:
            yield from self._rows(function, **arguments)
        except (InvalidInputError, DatabaseError) as error:
            if isinstance(error, DatabaseError) and not breaks_a_constraint(error):
                raise
            # Damage is the likelier cause, and the plainer one.
            yield from offload(reader.end)
            raise InvalidInputError(f"the export cannot be loaded: {error}") from error
