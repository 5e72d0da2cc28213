"""Sealing and checking the audit log."""

from functools import partial

from comind_pg.audit.chain import entry_problem, mac_of
from comind_pg.audit.keys import Key
from comind_pg.client.session import Services, Session, log
from comind_pg.effects import Offload, Plan
from comind_pg.errors import ConfigurationError, DatabaseError, DatabaseUnavailableError, InvalidInputError
from comind_pg.store.calls import Call, Query
from comind_pg.types.audit import AuditEntry, AuditReport, Checkpoint
from comind_pg.types.values import Limit

PAGE = 1000


def _not_held(key_id: str) -> str:
    return f"this database's audit key is {key_id}, which this process does not hold"


def rotate_audit_key(services: Services, *, old_key_lost: bool = False) -> Plan[str]:
    """Make a new key the one that seals, for every tenant, and return its id.

    Keep the old key, since the entries that it sealed need it to verify.

    Args:
        old_key_lost: Go on although this process does not hold the present key. Chains that it sealed can then no
            longer be verified.

    Raises:
        ConfigurationError: This process does not hold the present key, and `old_key_lost` is not set.
    """
    [current] = yield from Query([Call("audit_key", {})])
    if current and not old_key_lost:
        held = yield from Offload(partial(services.keys.find, current))
        if not held:
            raise ConfigurationError(f"{_not_held(current)}. Provide it, or say that it is lost")
    key = yield from Offload(partial(services.keys.successor, current))
    [registered] = yield from Query([Call("register_audit_key", {"key_id": key.id, "replaces": current})])
    if registered != key.id:
        raise DatabaseError("somebody else has rotated the audit key meanwhile")
    return key.id


def seal_audit(session: Session) -> Plan[int]:
    """Chain the events that wait, and return how many. A client also does this when it closes."""
    sealed = 0
    while True:
        count = yield from seal_batch(session)
        sealed += count
        if count < PAGE:
            return sealed


def audit_log(session: Session, *, after: int = 0, limit: Limit = 100) -> Plan[list[AuditEntry]]:
    """List sealed entries of the audit log, oldest first.

    Args:
        after: Start after this position. For the next page, pass the `position` of the last entry.
        limit: The most entries, from 1 to 10,000.
    """
    return (yield from session.all(AuditEntry, "audit_log", after=after, limit=limit))


def verify_audit(session: Session, checkpoint: Checkpoint | None = None, *, seal: bool = True) -> Plan[AuditReport]:
    """Check the whole audit chain. A broken one is not an error: the report names the first entry that is wrong.

    Args:
        checkpoint: The `checkpoint` of an earlier report, kept outside the database. Without one, a chain whose end was
            cut off still looks whole.
        seal: First seal the events that wait. With False, nothing is written.

    Raises:
        InvalidInputError: The checkpoint is of another tenant.
    """
    if checkpoint and checkpoint.tenant != session.tenant:
        raise InvalidInputError(f"that checkpoint is of tenant {checkpoint.tenant!r}")
    key_problem = None
    try:
        if seal:
            yield from seal_audit(session)
    except ConfigurationError as error:
        key_problem = str(error)
    except DatabaseUnavailableError:
        raise
    except DatabaseError as error:
        # On a read-only connection, what is sealed can still be checked.
        log.warning("Audit events could not be sealed: %s", error)

    report = yield from _check_chain(session, checkpoint)
    [outside] = yield from session.rows("audit_outside_chain")
    findings: dict[str, object] = {"unsealed": outside["unsealed"]}
    if report.ok and (stray := outside["first_stray"]):
        findings |= {"position": report.entries + 1, "event_id": stray}
        findings |= {"ok": False, "checkpoint": None, "problem": f"the seal of event {stray} was removed"}
    elif report.ok and key_problem:
        findings |= {"ok": False, "checkpoint": None, "problem": f"events cannot be sealed: {key_problem}"}
    return report.model_copy(update=findings)


def _check_chain(session: Session, checkpoint: Checkpoint | None) -> Plan[AuditReport]:
    def broken(problem: str, event_id: str | None = None) -> AuditReport:
        message = f"entry {checked + 1} {problem}"
        return AuditReport(ok=False, entries=checked, position=checked + 1, event_id=event_id, problem=message)

    checked, mac = 0, ""
    while entries := (yield from session.rows("audit_log", after=checked, limit=PAGE)):
        for entry in entries:
            key = session.services.keys.find(entry["key_id"])
            if problem := entry_problem(key, session.tenant, checked + 1, mac, entry):
                return broken(problem, entry["id"] if entry["position"] == checked + 1 else None)
            if checkpoint and checkpoint.position == checked + 1 and checkpoint.mac != entry["mac"]:
                return broken("is not the checkpoint's: the chain was cut and written anew", entry["id"])
            checked, mac = checked + 1, entry["mac"]
    if checkpoint and checkpoint.position > checked:
        return broken(f"was removed: the checkpoint has {checkpoint.position} entries")
    return AuditReport(
        ok=True, entries=checked, checkpoint=Checkpoint(tenant=session.tenant, position=checked, mac=mac)
    )


def _sealing_key(session: Session, key_id: str | None) -> Plan[Key]:
    keys = session.services.keys
    if key_id is None:
        first = yield from Offload(keys.first)
        [key_id] = yield from Query([Call("register_audit_key", {"key_id": first.id})])
    if (key := keys.for_sealing(str(key_id))) is None:
        raise ConfigurationError(f"{_not_held(str(key_id))}: provide it, or see `comind-pg audit rotate`")
    return key


def seal_batch(session: Session) -> Plan[int]:
    # A refusal means that another sealer got there first, so there is always progress.
    while True:
        [work] = yield from session.rows("audit_to_seal", limit=PAGE)
        if not work["entries"]:
            return 0
        key = yield from _sealing_key(session, work["key_id"])
        macs = [work["head_mac"]]
        for position, entry in enumerate(work["entries"], work["head_position"] + 1):
            macs.append(mac_of(key, session.tenant, position, macs[-1], entry))
        ids = [entry["id"] for entry in work["entries"]]
        seals = {"key_id": key.id, "head_position": work["head_position"], "event_ids": ids, "macs": macs[1:]}
        if (yield from session.rows("seal_audit", **seals)) == [True]:
            return len(ids)
