"""Checks a deployment. It is no client, since it must report on a database that a client would refuse."""

from collections.abc import Iterable, Iterator
from typing import Any, Unpack
from uuid import UUID

from comind_pg.audit.keys import KEY_FILE_FIX, KEY_FILE_RISK, PUBLIC_KEY_ID, KeyRing
from comind_pg.autonomy.jobs import runnable_jobs
from comind_pg.client.configuration import Configured, Options, configure
from comind_pg.client.session import tenant_names
from comind_pg.errors import ConfigurationError, DatabaseError, DatabaseUnavailableError, SchemaError
from comind_pg.settings import Settings, default_home
from comind_pg.store.calls import Call, Jsonb
from comind_pg.store.citus import is_worker
from comind_pg.store.connecting import check_schema, connect
from comind_pg.store.embedded import EmbeddedServer
from comind_pg.store.embedded.binaries import installation_folder
from comind_pg.store.failures import MIGRATE_ADVICE, UPGRADE_ADVICE, is_lock_timeout, translated
from comind_pg.store.psycopg_channels import ConnectionChannel
from comind_pg.store.urls import libpq_url
from comind_pg.store.versions import pgvector_finding, server_finding
from comind_pg.types.checkup import Checkup, Finding

_CHECKS = ("server", "pgvector", "schema", "row_security", "roles", "user", "indexes", "queue", "audit_key")


def doctor(
    url: str | None = None, *, tenants: str | int | UUID | Iterable[str | int | UUID] = (), **options: Unpack[Options]
) -> Checkup:
    """Check the database that a client with these options would use.

    It changes nothing, starts no server and calls no model. Trouble with the database is a finding, and is never
    raised.

    Args:
        url: A libpq URL. The default is the setting `database_url`, or else the embedded database.
        tenants: One tenant or several, whose embedder, sealing lag and set-aside work are checked too.
        **options: The same options as `Comind` takes.
    """
    names = list(dict.fromkeys(tenant_names(tenants)))
    configured = configure(url, options)
    is_embedded = configured.settings.database_url is None
    findings: list[Finding] = []
    try:
        with translated():
            for finding in _examine(configured, names):
                # The embedded database's user is always an administrator, so a warning about that has no fix.
                if not (is_embedded and finding.check == "user"):
                    findings.append(finding)
    except DatabaseError as error:
        findings.append(_failure(error, is_embedded=is_embedded))
        done = {finding.check for finding in findings}
        left = [check for check in _CHECKS if check not in done] + ["tenants"]
        message = f"not checked: {', '.join(left)}"
        findings.append(Finding(check="rest", level="skipped", message=message, fix="fix the error, and check again"))
    return Checkup(findings=findings)


def _examine(configured: Configured, tenants: list[str]) -> Iterator[Finding]:
    settings = configured.settings
    url = EmbeddedServer(settings.home).url if settings.database_url is None else libpq_url(settings.database_url)
    with connect(url, settings) as connection:
        if is_worker(connection):
            raise DatabaseUnavailableError("this is a worker of a Citus cluster, and not its coordinator")
        yield server_finding(connection)
        pgvector = pgvector_finding(connection)
        if settings.database_url is None and pgvector.level == "warning":
            pgvector = pgvector.model_copy(update={"fix": _embedded_pgvector_fix()})
        yield pgvector
        check_schema(url, settings)
        connection.read_only = True
        # For this transaction alone, so that nothing stays behind on a pooler's connection.
        with connection.transaction():
            connection.execute("SELECT set_config('lock_timeout', %s, true)", [f"{settings.connect_timeout}s"])

            def rows(function: str, **arguments: object) -> list[Any]:
                return ConnectionChannel(connection).run([Call(function, arguments)])

            yield Finding(check="schema", level="ok", message=f"revision {rows('schema_version')[0]}")
            worker = _worker(configured)
            yield from map(Finding.model_validate, rows("check_database", worker=worker))
            yield _key_finding(settings, *rows("audit_key"))
            dimensions = settings.embedder_dimensions if configured.embedder else None
            for tenant in tenants:
                found = rows("check_tenant", tenant=tenant, worker=worker, dimensions=dimensions)
                yield from map(Finding.model_validate, found)
    if not tenants:
        message = "not checked: each tenant's embedder, sealing lag and work that was set aside"
        yield Finding(check="tenants", level="skipped", message=message, fix="name tenants with --tenant")


def _embedded_pgvector_fix() -> str:
    return (
        f"once conda-forge has a newer one, run `comind-pg db stop`, delete {installation_folder()}, and run "
        "`comind-pg db psql -c 'ALTER EXTENSION vector UPDATE'`, which installs the newest. "
        "Your data is not in that folder"
    )


def _worker(configured: Configured) -> Jsonb:
    """Work that needs a provider which is not configured waits by design, and is not overdue."""
    jobs = runnable_jobs(has_embedder=configured.embedder is not None, has_llm=configured.router.primary is not None)
    return Jsonb(
        {
            "jobs": jobs,
            "embedder": configured.embedder.name if configured.embedder else None,
            "other_embedder": configured.other_embedder.name if configured.other_embedder else None,
            "cold_after_days": configured.settings.cold_after_days,
            "trace_retention_days": configured.settings.trace_retention_days,
        }
    )


def _key_finding(settings: Settings, key_id: str | None) -> Finding:
    def error(message: str, fix: str) -> Finding:
        return Finding(check="audit_key", level="error", message=message, fix=fix)

    keys = KeyRing(settings, (settings.home or default_home()).expanduser())
    if key_id is None and keys.may_lose_file:
        message = f"there is no audit secret, so the first seal will register a key file. {KEY_FILE_RISK}"
        return Finding(check="audit_key", level="warning", message=message, fix=KEY_FILE_FIX)
    if key_id is None:
        return Finding(check="audit_key", level="ok", message="there is none yet: the first seal registers it")
    if key_id == PUBLIC_KEY_ID:
        return error(
            "the audit log is sealed with the public fallback key, and proves nothing",
            "set COMIND_AUDIT_HMAC_SECRET, and run `comind-pg audit rotate`",
        )
    try:
        key = keys.for_sealing(key_id)
    except ConfigurationError as problem:
        return error(str(problem), "restore the file from a backup, for this user alone to read")
    if key is None:
        return error(
            f"the database's audit key is {key_id}, which this process does not hold, so it cannot seal or verify",
            "set COMIND_AUDIT_HMAC_SECRET to that key, or copy its file to COMIND_HOME. "
            "If it is lost, see `comind-pg audit rotate --help`",
        )
    if keys.may_lose_file:
        message = f"the audit key {key_id} is only a file in COMIND_HOME. {KEY_FILE_RISK}"
        return Finding(check="audit_key", level="warning", message=message, fix=KEY_FILE_FIX)
    return Finding(check="audit_key", level="ok", message=f"this process holds the key {key_id}")


def _failure(error: DatabaseError, *, is_embedded: bool) -> Finding:
    if isinstance(error, DatabaseUnavailableError):
        check, fix = "connection", "check COMIND_DATABASE_URL, and that its server is running"
        if is_embedded:
            fix = f"{MIGRATE_ADVICE}, which starts the embedded database, or set COMIND_DATABASE_URL"
    elif isinstance(error, SchemaError):
        check, fix = "schema", UPGRADE_ADVICE if str(error).endswith(UPGRADE_ADVICE) else MIGRATE_ADVICE
    elif is_lock_timeout(error):
        check, fix = "connection", "check again once the migration, or whatever else locks the tables, has ended"
    else:
        check, fix = "access", "GRANT comind_app to this user. If it has that, restore the schema's owners and grants"
    return Finding(check=check, level="error", message=str(error), fix=fix)
