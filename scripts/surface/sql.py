"""The contracts of the public SQL functions, types, views, roles and errors, and of the ranking."""

import re
from typing import Any

import psycopg

from scripts.surface.contract import Contract, Entries

_FUNCTIONS = """
    SELECT p.oid, n.nspname || '.' || p.proname, pg_get_function_result(p.oid), p.provolatile <> 'v',
        has_function_privilege('comind_app', p.oid, 'EXECUTE')
    FROM pg_proc p
    JOIN pg_namespace n ON n.oid = p.pronamespace
    WHERE n.nspname IN ('comind', 'comind_analytics')
"""
_PARAMETERS = """
    SELECT a.name, format_type(a.type, NULL), coalesce(a.mode, 'i'), pg_get_function_arg_default(p.oid, a.place::int)
    FROM pg_proc p,
        unnest(p.proargnames, coalesce(p.proallargtypes, p.proargtypes::oid[]), p.proargmodes::text[])
        WITH ORDINALITY a (name, type, mode, place)
    WHERE p.oid = %s
    ORDER BY a.place
"""
_COLUMNS = """
    SELECT CASE c.relkind WHEN 'v' THEN 'view ' ELSE 'type ' END || n.nspname || '.' || c.relname,
        a.attname, format_type(a.atttypid, NULL), row_number() OVER (PARTITION BY c.oid ORDER BY a.attnum)
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE n.nspname IN ('comind', 'comind_analytics')
"""
_ROLES = """
    SELECT r.rolname, n.nspname
    FROM pg_roles r
    JOIN pg_namespace n ON has_schema_privilege(r.oid, n.oid, 'USAGE')
    WHERE r.rolname IN ('comind_app', 'comind_owner')
        AND n.nspname IN ('comind', 'comind_analytics')
"""
_REMEMBER = "SELECT comind.remember('surface', 'a kettle', embedding => %s::halfvec, model => %s)"
_SIGNALS = "SELECT jsonb_object_keys(signals) FROM comind.recall('surface', 'kettle')"
_REFUSED_CALLS = {
    "invalid input": ("SELECT comind.remember('surface', '')", None),
    "not found": ("SELECT comind.history('surface', gen_random_uuid())", None),
    "another model's vector": (_REMEMBER, ["[1, 2, 3]", "second"]),
}


def _function(connection: psycopg.Connection[Any], oid: int, name: str, whole: Contract) -> Entries:
    parameters = connection.execute(_PARAMETERS, [oid]).fetchall()
    inputs = [row for row in parameters if row[2] == "i"]
    for position, (parameter, kind, _, default) in enumerate(inputs, 1):
        offers = [f"position {position}", f"accepts {kind}"]
        if default is None:
            whole.demands.append(f"argument {parameter}")
        else:
            offers.append(f"default {default}")
        yield f"function {name}({parameter})", Contract(offers=offers)
    outputs = [row for row in parameters if row[2] != "i"]
    for position, (column, kind, _, _) in enumerate(outputs, 1):
        yield f"function {name}.{column}", Contract(offers=[f"position {position}", f"is {kind}"])
    yield f"function {name}", whole


def observed(connection: psycopg.Connection[Any]) -> Entries:
    """What no catalogue holds: the keys of a hit's signals, and the SQLSTATE of each kind of refusal."""
    with connection.transaction(force_rollback=True):
        connection.execute(_REMEMBER, ["[1, 2]", "first"])
        yield from ((f"signal {key}", Contract()) for [key] in connection.execute(_SIGNALS).fetchall())
        for cause, (query, parameters) in _REFUSED_CALLS.items():
            try:
                with connection.transaction():
                    connection.execute(query, parameters)
            except psycopg.Error as error:
                yield f"error for {cause}", Contract(offers=[f"SQLSTATE {error.sqlstate}"])


def contracts(connection: psycopg.Connection[Any]) -> Entries:
    connection.execute("SET search_path = public")
    functions = connection.execute(_FUNCTIONS).fetchall()
    names = [name for _, name, *_ in functions]
    for oid, name, result, is_read_only, is_granted in functions:
        whole = Contract(offers=["returns " + re.sub(r"^TABLE\(.*", "TABLE", result)])
        if is_read_only:
            whole.offers.append("writes nothing")
        if is_granted:
            whole.offers.append("granted to comind_app")
        # With a second function of the name, a call that leaves out optional arguments would be ambiguous.
        if names.count(name) > 1:
            whole.demands.append("a choice among overloads")
        yield from _function(connection, oid, name, whole)
    for relation, column, kind, position in connection.execute(_COLUMNS):
        yield f"{relation}.{column}", Contract(offers=[f"position {position}", f"is {kind}"])
    # A weight's default may change, since scores are not promised.
    for name, low, high in connection.execute("SELECT name, low, high FROM comind_private.ranking_weights"):
        yield f"weight {name}", Contract(low=float(low), high=float(high))
    for [name] in connection.execute("SELECT * FROM comind.profiles('any')"):
        yield f"profile {name}", Contract()
    for role, schema in connection.execute(_ROLES):
        yield f"role {role} in schema {schema}", Contract()
    yield from observed(connection)
