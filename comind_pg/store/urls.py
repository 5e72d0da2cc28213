"""From a database URL, as any driver writes it, to one that libpq takes."""

import logging
import os
import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo

from comind_pg.errors import ConfigurationError

log = logging.getLogger("comind_pg")

_SCHEME = re.compile(r"^(jdbc:)?postgres(ql)?(\+\w+)?://")
# As libpq reads it: a question mark in the password does not start the query.
_QUERY = re.compile(r"(postgres(?:ql)?://(?:[^@/]*@)?+[^?]*)\?(.*)", re.DOTALL)

# Another driver's pool, statement cache and default schema, in lower case. None of them bears on security.
_IGNORED = re.compile(
    r"""
      pgbouncer | supa | connection_limit | pool | pool_\w+ | max_(idle_)?connection_lifetime | reconnect
    | (prepared_)?statement_cache_\w+ | max_cache\w+ | prepared_statements | preparethreshold | default_query_exec_mode
    | schema | currentschema | search_path | timezone | charset | encoding | serverversion
    | socket_?timeout | command_timeout | async_fallback | uselibpqcompat | rewritebatchedinserts
    """,
    re.VERBOSE,
)
_RENAMED = {
    "applicationname": "application_name",
    "channelbinding": "channel_binding",
    "connecttimeout": "connect_timeout",
    "timeout": "connect_timeout",
    "database": "dbname",
}

_WEAKEST_FIRST = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_MODES = {mode: mode for mode in _WEAKEST_FIRST} | {"no-verify": "require"}
# The sslmode that each value of each parameter asks for.
_TLS = {
    "sslmode": _MODES,
    "ssl": _MODES | {"true": "require", "1": "require", "false": "disable", "0": "disable"},
    "requiressl": {"1": "require", "0": "prefer"},
    "sslaccept": {"strict": "verify-full", "accept_invalid_certs": "prefer"},
}

_DEFAULT_AUTHORITY = Path("~/.postgresql/root.crt")

Parameters = list[tuple[str, str]]


def libpq_url(url: str) -> str:
    """Also takes the spellings of SQLAlchemy, asyncpg, Prisma, node-postgres, pgx and JDBC."""
    url = url.strip()
    if not url.startswith("postgres://"):
        url = _SCHEME.sub("postgresql://", url)
    if parts := _QUERY.fullmatch(url):
        url = _with_libpq_parameters(address=parts[1], query=parts[2])
    try:
        if conninfo_to_dict(url) or url.startswith("postgres"):
            return url
    except (psycopg.ProgrammingError, UnicodeError):
        pass
    # libpq's own message would quote the URL, password and all.
    raise ConfigurationError("the database URL is not one: write postgresql://user:password@host:5432/name")


@cache
def _libpq_names() -> set[str]:
    return {option.keyword.decode() for option in Conninfo.parse(b"")} | {"requiressl"}


def _with_libpq_parameters(*, address: str, query: str) -> str:
    """Values stay encoded as they were."""
    given = [(unquote(name), value) for name, _, value in (pair.partition("=") for pair in query.split("&") if pair)]
    if all(name in _libpq_names() for name, _ in given) and ("sslmode", "no-verify") not in given:
        return f"{address}?{query}"

    kept: Parameters = []
    for name, value in _with_sslmode(given):
        name = _RENAMED.get(name.lower(), name)
        if name in _libpq_names():
            kept.append((name, value))
        elif not _IGNORED.fullmatch(name.lower()):
            # It may ask for protection, so it is not dropped. Before an @, it may be a piece of the password.
            shown = f" {name!r}" if "@" not in query and name.isidentifier() else ""
            raise ConfigurationError(f"the database URL has an unknown parameter{shown}: remove it, or use libpq's")
    return f"{address}?{'&'.join(f'{name}={value}' for name, value in kept)}".removesuffix("?")


def _with_sslmode(given: Parameters) -> Parameters:
    """All that the URL says of TLS, as one sslmode: the strictest."""
    asked = {(name, unquote(value).lower()) for name, value in given if name in _TLS}
    if not asked:
        return given
    for name, value in asked:
        if value not in _TLS[name]:
            raise ConfigurationError(f"{name} in the database URL must be one of {', '.join(_TLS[name])}")
    others = {name: value for name, value in given if name not in _TLS}
    # It only waives a check, so it must not lower what PGSSLMODE asks for.
    if asked == {("sslaccept", "accept_invalid_certs")}:
        return list(others.items())

    mode = max((_TLS[name][value] for name, value in asked), key=_WEAKEST_FIRST.index)
    # Prisma's sslcert is the authority's certificate, and libpq's is the client's own.
    if ("sslaccept", "strict") in asked and "sslcert" in others and "sslkey" not in others:
        others.setdefault("sslrootcert", others.pop("sslcert"))
    if not others.keys() & {"sslrootcert", "service"} and not _has_default_authority():
        if mode == "verify-full" and ("sslmode", mode) not in asked:
            # Other drivers trust the system's authorities, which libpq must be told to.
            others["sslrootcert"] = "system"
        elif asked <= {("ssl", "true"), ("ssl", "1")}:
            log.warning(
                "ssl=true in the database URL encrypts, but does not check the server's certificate as some drivers "
                "do. Write sslmode=verify-full to check it, or sslmode=require."
            )
    return [*others.items(), ("sslmode", mode)]


def _has_default_authority() -> bool:
    try:
        return "PGSSLROOTCERT" in os.environ or _DEFAULT_AUTHORITY.expanduser().is_file()
    except (RuntimeError, OSError):  # A container's user may have no home.
        return False
