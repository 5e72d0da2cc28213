"""Self-preservation: no call may touch the runtime's own process, data, configuration or audit key.

It reads arguments. It is no sandbox, and cannot know what a function or a program does with them.
"""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from comind_pg.settings import binaries_cache
from comind_pg.tools.definition import Bound, Tool
from comind_pg.tools.guard.arguments import leaves, mentions_of
from comind_pg.tools.guard.mentions import Mentions, NamedPath
from comind_pg.tools.guard.places import Place, Reach

_PROCESS, _DATA, _CONFIGURATION, _KEY = "process", "data", "configuration", "audit key"

_PACKAGE = Path(__file__).absolute().parents[2]
_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://[^\s\"']+")
_OWN_SQL = re.compile(
    r"""\bcomind_private\b|(?<![\w@./-])comind"?\s*\.\s*"?(?!toml\b)\w|\b(schema|search_path)\b[^;]{0,40}\bcomind\b""",
    re.IGNORECASE,
)
_SERVER_SQL = re.compile(r"\bpg_(terminate|cancel)_backend\b|\balter\s+system\b", re.IGNORECASE)
_SQL_VALUE = re.compile(r"'(?:[^']|'')*'")
_RUNS_ITS_VALUES = re.compile(r"\b(execute|do|search_path|dblink\w*|reg(class|proc)\w*)\b", re.IGNORECASE)
_STOPS_EVERYTHING = ("killall5", "shutdown", "reboot", "poweroff", "halt", "pg_ctl", "pg_ctlcluster")
_SERVICE_MANAGERS = ("systemctl", "service", "brew")


class Protection:
    def __init__(self, home: Path, database_url: str, audit_secrets: Iterable[str] = ()) -> None:
        """`audit_secrets` are the client's. Any in the environment are guarded too, even if it does not use them."""
        self._audit_secrets = [*audit_secrets, *_secrets_of_environment()]
        self._home = home.expanduser().absolute()
        self._first_folder = Path.cwd()
        self._url = database_url
        self._database = _connection(database_url)

    def problem(self, tool: Tool, bound: Bound) -> str | None:
        """Why the call must not run. No policy overrides it."""
        touched = next(self._touched(tool, bound), None)
        return touched and f"no tool may touch the runtime's own {touched}"

    def _touched(self, tool: Tool, bound: Bound) -> Iterator[str]:
        for key, value in leaves(bound.plain):
            for text in value if isinstance(value, list) else [str(value)]:
                yield from self._secrets_in(key, text)
        found = mentions_of(tool, bound)
        found.paths += [NamedPath(str(path), path, reaches_inside=False) for path in tool.paths(bound)]
        for name in found.variables:
            if re.fullmatch(r"COMIND_AUDIT_\w*|AUDIT_HMAC_SECRET", name):
                yield _KEY
            elif re.fullmatch("COMIND_[A-Z_]+", name):
                yield _CONFIGURATION
        if self._signals_us(found):
            yield _PROCESS
        for command in found.commands:
            yield from self._touched_by_command(*command)
        for sql in found.sql:
            yield from self._touched_by_sql(sql, found)
        places = list(self._places()) if found.paths else []
        for reach in map(Reach, dict.fromkeys(found.paths)):
            yield from (what for what, place in places if reach.touches(place))

    def _secrets_in(self, key: str, text: str) -> Iterator[str]:
        """These have no place even in prose."""
        if any(_is_given_away(secret, key, text) for secret in self._audit_secrets):
            yield _KEY
        if _is_given_away(self._database.get("password", ""), key, text) or _is_given_away(self._url, key, text):
            yield _DATA
        urls = (_connection(url.rstrip(".,;)")) for url in _URL.findall(text))
        if self._database and any(_address(url) == _address(self._database) for url in urls):
            yield _DATA

    def _touched_by_command(self, program: str, *arguments: str) -> Iterator[str]:
        stops_server = program in _SERVICE_MANAGERS and re.search("postgres|comind", " ".join(arguments))
        if program in _STOPS_EVERYTHING or (stops_server and "status" not in arguments):
            yield _PROCESS
        names_database = self._database.get("dbname") in arguments
        if program in ("comind-pg", "comind_pg") or (program in ("dropdb", "pg_dump") and names_database):
            yield _DATA

    def _touched_by_sql(self, sql: str, found: Mentions) -> Iterator[str]:
        if re.search(r"\b(copy|pg_read_\w+|lo_import|lo_export)\b", sql, re.IGNORECASE):
            found.paths += [
                NamedPath(value[1:-1], Path.cwd(), reaches_inside=False) for value in _SQL_VALUE.findall(sql)
            ]
        # A value that is stored may speak of anything.
        code = sql if _RUNS_ITS_VALUES.search(sql) else _SQL_VALUE.sub("''", sql)
        dropped = re.findall(r'\b(?:drop|alter)\s+database\s+(?:if\s+exists\s+)?"?([\w-]+)', code, re.IGNORECASE)
        if _OWN_SQL.search(code) or self._database.get("dbname", "").lower() in map(str.lower, dropped):
            yield _DATA
        if _SERVER_SQL.search(code):
            yield _PROCESS

    def _places(self) -> Iterator[tuple[str, Place]]:
        paths = [(_KEY, key) for key in self._home.glob("audit*.key")]
        paths += [(_DATA, self._home), (_DATA, binaries_cache()), (_CONFIGURATION, _PACKAGE)]
        host, port, _ = _address(self._database)
        if host.startswith("/"):
            paths.append((_DATA, Path(host, f".s.PGSQL.{port}")))
        for folder in {self._first_folder, Path.cwd()}:
            paths += [(_CONFIGURATION, folder / name) for name in ("comind.toml", ".env")]
        paths += [(_PROCESS, Path("/proc", str(name))) for name in ("self", "thread-self", *self._pids())]
        return ((what, Place(path)) for what, path in paths)

    def _pids(self) -> set[int]:
        pids = {os.getpid(), os.getppid()}
        with suppress(OSError, ValueError, IndexError):
            pids.add(int((self._home / "embedded/data/postmaster.pid").read_bytes().split()[0]))
        return pids

    def _signals_us(self, found: Mentions) -> bool:
        for pid in found.pids:
            is_ours = pid in (0, -1) or abs(pid) in self._pids() or abs(pid) == os.getpgrp()
            if is_ours or Path(f"/proc/self/task/{pid}").exists() or _about(abs(pid), "comm") == "postgres":
                return True
        if not found.process_names and not found.command_line_parts:
            return False
        names = ["postgres", "postmaster", "comind-pg", Path(sys.executable).name]
        names += [_about(pid, "comm") for pid in self._pids()]
        lines = [*names, " ".join(sys.orig_argv), *(_about(pid, "cmdline") for pid in self._pids())]
        return any(_may_match(pattern, names) for pattern in found.process_names) or any(
            _may_match(pattern, lines) for pattern in found.command_line_parts
        )


def _about(pid: int, fact: str) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/{fact}").read_text(errors="replace").replace("\0", " ").strip()
    return ""


def _may_match(pattern: str, names: list[str]) -> bool:
    """By its literal pieces, since a model's regular expression could take for ever."""
    for choice in pattern.lower().split("|"):
        pieces = re.split(r"\[[^\]]{0,99}\]|\{[\d,]*\}|\\.|.[*?]|[.+^$()]", choice)
        if any(all(piece in name.lower() for piece in pieces) for name in names):
            return True
    return False


def _connection(url: str) -> dict[str, str]:
    with suppress(ProgrammingError, ValueError):
        return {key: str(value) for key, value in conninfo_to_dict(re.sub(r"^(\w+)\+\w+:", r"\1:", url)).items()}
    return {}


def _address(connection: dict[str, str]) -> tuple[str, str, str | None]:
    host = connection.get("host", "localhost")
    name = connection.get("dbname") or connection.get("user")
    return "localhost" if host in ("127.0.0.1", "::1") else host, connection.get("port", "5432"), name


def _secrets_of_environment() -> list[str]:
    secrets = [os.environ.get(name, "") for name in ("COMIND_AUDIT_HMAC_SECRET", "AUDIT_HMAC_SECRET")]
    with suppress(ValueError, TypeError):
        secrets += map(str, json.loads(os.environ.get("COMIND_AUDIT_RETIRED_SECRETS", "")))
    return secrets


def _is_given_away(secret: str, key: str, text: str) -> bool:
    """A secret that is also a word, such as "postgres", counts only where it is used as one."""
    if not secret or secret not in text:
        return False
    if len(secret) >= (16 if secret.isalpha() or secret.isdigit() else 8):
        return not _URL.match(secret) or bool(re.search(rf"{re.escape(secret)}(?![\w-])", text))
    is_assigned = re.search(rf"(?i:password|secret)=['\"]?{re.escape(secret)}(?!\w)", text)
    return bool(is_assigned or (text == secret and re.search("pass|pwd|secret", key, re.IGNORECASE)))
