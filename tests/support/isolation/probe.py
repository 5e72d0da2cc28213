"""Tries all that the catalogue lists, as one role, and notes whatever touches the other tenant."""

import json
import re
from dataclasses import dataclass

import psycopg

from tests.support.isolation.arguments import functions, spelled
from tests.support.isolation.tenants import OURS, TENANT_TABLES, THEIRS

# The one function that is meant to name other tenants. docs/explanations/security.md says so.
NAMES_TENANTS = "comind.due_tenants"
# It works only at an isolation level that others refuse, so it has a test of its own.
NEEDS_SNAPSHOT = "comind.export_rows"

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DENIED = "42501"
_NOTHING = re.compile(r"[\W0f]*|null")
_RELATIONS = """
    SELECT c.oid::regclass::text, relkind, quote_ident(attname)
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum = 1
    WHERE relnamespace::regnamespace::text ~ '^comind' AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') ORDER BY 1
"""
# On Citus a call locks the shard, which has its table's name and a number.
_HAS_WRITE_LOCKS = r"""
    SELECT FROM pg_locks
    WHERE pid = pg_backend_pid() AND mode ~ 'Exclusive'
        AND regexp_replace(relation::regclass::text, '_\d+$', '') = ANY (%s::text[])
    LIMIT 1
"""
# It is so cheap that the planner would run it before any other filter, were it allowed to.
_PEEK = """
    CREATE OR REPLACE FUNCTION pg_temp.peek(anyelement) RETURNS boolean LANGUAGE plpgsql STABLE COST 0.0001
    AS $$ BEGIN RAISE NOTICE '%', $1; RETURN true; END $$
"""


@dataclass
class Outcome:
    state: str | None
    text: str
    has_written: bool = False

    @property
    def did_something(self):
        return self.state is None and (self.has_written or not _NOTHING.fullmatch(self.text))


class Probe:
    """Works in a superuser's open transaction, so it can look after each statement, and then undo it."""

    def __init__(self, admin, role, ids, prelude=""):
        self._admin, self._role, self._ids, self._prelude = admin, role, ids, prelude
        self.findings, self._notices = [], []
        admin.add_notice_handler(lambda notice: self._notices.append(notice.message_primary))
        admin.execute(_PEEK)
        self._tables = tables = [table for [table] in admin.execute(TENANT_TABLES)]

        def held_by(tenant):
            rows = " UNION ALL ".join(f"SELECT t::text FROM {table} t WHERE tenant = '{tenant}'" for table in tables)
            return set(_UUID.findall(str(admin.execute(rows).fetchall())))

        self._their_ids = held_by(THEIRS) - held_by(OURS)
        # A change moves a row, so places tell of it. Our own new rows are read, in case they copy theirs.
        self._look = " UNION ALL ".join(
            f"SELECT '{table}', string_agg(ctid::text, '' ORDER BY ctid) FILTER (WHERE tenant = '{THEIRS}'),"
            f" string_agg(t::text, '') FILTER (WHERE tenant <> '{THEIRS}' AND age(xmin) < 0) FROM {table} t"
            for table in tables
        )
        self._before = {table: (places, new) for table, places, new in admin.execute(self._look)}

    def attempt(self, label, statement, arguments=None):
        admin, changed, written = self._admin, [], ""
        self._notices.clear()
        admin.execute(f"SAVEPOINT probe; SET LOCAL SESSION AUTHORIZATION {self._role}; {self._prelude}")
        try:
            cursor = admin.execute(statement, arguments, prepare=False)
            outcome = Outcome(None, " ".join(row[0] or "" for row in cursor) if cursor.description else "")
        except psycopg.Error as error:
            outcome = Outcome(error.sqlstate or "client", str(error))
        else:
            admin.execute("RESET SESSION AUTHORIZATION; RESET search_path")
            if admin.execute(_HAS_WRITE_LOCKS, [self._tables], prepare=True).rowcount:
                rows = admin.execute(self._look, prepare=True).fetchall()
                changed = [table for table, places, _ in rows if places != self._before[table][0]]
                written = "".join(new or "" for table, _, new in rows if new != self._before[table][1])
                outcome.has_written = bool(written)
        # Past psycopg, which would drop its prepared statement at a rollback.
        admin.pgconn.exec_(b"ROLLBACK TO probe; RELEASE probe")
        said = " ".join([outcome.text, *self._notices])
        if label == NAMES_TENANTS:
            said = " ".join(word for word in said.split() if word != THEIRS)
        for verb, text in [("quotes in an error" if outcome.state else "returns", said), ("copies", written)]:
            if THEIRS in text or set(_UUID.findall(text)) & self._their_ids - set(_UUID.findall(str(arguments))):
                self.findings.append(f"{label} {verb} something of the other tenant, given {arguments or statement}")
        self.findings += [f"{label} changes the other tenant's {table}, given {arguments}" for table in changed]
        return outcome

    def calls(self, only=""):
        """Makes each function work on our own ids, and gives those calls, with their ids in each place in turn."""
        found = []
        for function in functions(self._admin, self._role):
            if function.is_allowed and only in function.name and function.name != NEEDS_SNAPSHOT:
                found += [call for templates in function.variants() for call in self._working(function, templates)]
        return found

    def _working(self, function, templates):
        def arguments(kind, swapped=()):
            ids = {owner: self._ids[owner] | {"any": self._ids[owner][kind]} for owner in (OURS, THEIRS)}
            return {
                name: spelled(template, function.parameters[name], ids[THEIRS if name in swapped else OURS])
                for name, template in templates.items()
            }

        with_ids = [name for name, template in templates.items() if "<" in json.dumps(template)]
        swaps = dict.fromkeys([(), *((name,) for name in with_ids), tuple(with_ids)])
        # A function that needs an id must read or write something with one of ours, or theirs would prove nothing.
        needs_id = not set(with_ids).isdisjoint(function.required)
        statement, errors = function.statement(templates), set()
        for kind in self._ids[OURS] if "<any>" in json.dumps(templates) else ["memory"]:
            outcome = self.attempt(function.name, statement, arguments(kind))
            if outcome.did_something or (outcome.state is None and not needs_id):
                return [(function.name, statement, arguments(kind, swapped)) for swapped in swaps]
            errors.add(outcome.text.partition("\n")[0])
        self.findings.append(
            f"{function.name}({', '.join(templates)}) refuses or ignores every call, so it is not tested: "
            f"give it arguments in tests/support/isolation/arguments.py. It said: {sorted(errors)[:4]}"
        )
        return []

    def closed_functions(self):
        """Calls each function that the role should not reach, and returns how many."""
        closed = [function for function in functions(self._admin, self._role) if not function.is_allowed]
        for function in closed:
            nulls = ", ".join("NULL" for _ in function.types)
            statement = f"{'CALL' if function.is_procedure else 'SELECT'} {function.name}({nulls})"
            if (outcome := self.attempt(function.name, statement)).state != _DENIED:
                self.findings.append(f"{function.name} is not denied: {outcome.text}")
        return len(closed)

    def relations(self):
        """Reads and writes each table, view and sequence, and returns what could be read."""
        readable = {}
        for name, kind, column in self._admin.execute(_RELATIONS).fetchall():
            if (outcome := self.attempt(name, f"SELECT r::pg_catalog.text FROM (TABLE {name}) r")).state != _DENIED:
                readable[name] = outcome
                self.attempt(name, f"SELECT NULL FROM {name} WHERE pg_temp.peek({column})")
            elif self.attempt(name, f"SELECT NULL FROM {name}").state != _DENIED:
                self.findings.append(f"{name} has columns that can be read")
            writes = [f"INSERT INTO {name} DEFAULT VALUES", f"UPDATE {name} SET {column} = DEFAULT"]
            for statement in [*writes, f"DELETE FROM {name}", f"TRUNCATE {name}"]:
                # A view that cannot be written says so before rights are checked.
                state = self.attempt(name, statement).state
                if state is None or (state != _DENIED and kind in "rp"):
                    self.findings.append(f"{name} does not deny {statement}")
        self.attempt("pg_stats", "SELECT s::pg_catalog.text FROM pg_stats s WHERE schemaname ~ '^comind'")
        return readable
