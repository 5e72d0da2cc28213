"""Telling what each argument of a call is, by its name, its tool's name and its form."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from comind_pg.tools.definition import Bound, Tool
from comind_pg.tools.guard.mentions import Mentions, NamedPath, as_pid, is_sql, read_argv, read_code, read_shell, words

_PROSE_KEYS = words(
    "content text body message msg note title subject description summary comment prompt question answer reason "
    "query q search term keyword pattern caption label tag topic sep separator delimiter char character symbol "
    "operator op prefix suffix old new replacement route password"
)
_PATH_KEYS = words("path file filename filepath pathname dir dirname directory folder src dst dest")
_START_KEYS = words("cwd workdir")
_COMMAND_KEYS = words("command cmd argv cmdline commandline shell script")
_SQL_KEYS = words("sql statement stmt")
_SQL_OBJECT_KEYS = words("table schema relation view")
_TARGET_KEYS = words("pid pgid id name target process")

_FILE_TOOLS = words("file folder dir directory path tree rm rmdir rmtree unlink delete remove wipe erase purge clean")
_SHELL_TOOLS = words("shell bash sh terminal command cmd")
_CODE_TOOLS = words("python code eval exec")
_WEB_TOOLS = words("http url request api")
_KILL_TOOLS = words("kill pkill killall")

_RISKY_PROGRAMS = words("rm mv cp cat chmod chown dd tee kill pkill killall sudo sh bash psql pg_ctl comind-pg")
_SENTENCE = re.compile(r"\b(the|an|is|are|was|has|and|to|in|of|for|it|that|can|will) ")


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every scalar, or list of strings, with the name that it stands under."""
    if isinstance(value, dict):
        for name, child in value.items():
            # In a mapping of files, the names are paths too.
            yield (key if _kind(key) in _PATH_KEYS else "text"), name
            yield from leaves(child, name)
    elif isinstance(value, list) and not all(isinstance(item, str) for item in value):
        for item in value:
            yield from leaves(item, key)
    elif value is not None:
        yield key, value


def _name_words(name: str) -> list[str]:
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return [re.sub("(?<=ss)es$|(?<=[^s])s$", "", word.lower()) for word in found]


def _kind(key: str) -> str:
    """The word that says what a name holds: `file_content` is content, and `log_file_name` a file."""
    *_, before, last = ["", "", *_name_words(key)]
    return before if last in ("name", "line", "list", "id") and before else last


def mentions_of(tool: Tool, bound: Bound) -> Mentions:
    reader = _Reader(tool, bound)
    for key, value in leaves(bound.plain):
        reader.read(key, value)
    return reader.found


class _Reader:
    def __init__(self, tool: Tool, bound: Bound) -> None:
        self.found = Mentions()
        self._start = tool.workspace or Path.cwd()
        for key, value in bound.plain.items():
            if _kind(key) in _START_KEYS and isinstance(value, str):
                self._start /= os.path.expanduser(value)  # noqa: PTH111 - it leaves "~draft" alone
        self._changes = tool.effect != "read"
        self._is_destructive = tool.effect == "destructive"
        self._typed_paths = {key for key, value in bound.values.items() if isinstance(value, os.PathLike)}
        self._sole_key = next(iter(bound.plain)) if len(bound.plain) == 1 else None
        name = _name_words(tool.name)
        self._words = set(name)
        # In first place, as in process_order, the word is a verb.
        self._kills = self._changes and bool(self._words & _KILL_TOOLS or "process" in name[1:])

    def read(self, key: str, value: Any) -> None:
        kind = "path" if key in self._typed_paths else _kind(key)
        if key == self._sole_key or kind in ("arg", "input"):
            kind = self._kind_by_tool() or kind
        if isinstance(value, list):
            if value and (kind in _COMMAND_KEYS or (kind not in _PROSE_KEYS and value[0] in _RISKY_PROGRAMS)):
                self._read_command_list(key, value)
            else:
                for item in value:
                    self.read(key, item)
        elif self._kills and (kind in _TARGET_KEYS or key == self._sole_key):
            if (pid := as_pid(value)) is not None:
                self.found.pids.append(pid)
            elif isinstance(value, str) and value:
                self.found.process_names.append(value)
        elif kind in ("pid", "pgid") and self._changes and (number := as_pid(value) or 0) > 0:
            self.found.pids.append(number)
        elif isinstance(value, str):
            self._read_text(kind, value)

    def _kind_by_tool(self) -> str | None:
        kinds = (("command", _SHELL_TOOLS), ("code", _CODE_TOOLS), ("sql", {"sql"}))
        return next((kind for kind, names in kinds if self._words & names), None)

    def _read_command_list(self, key: str, items: list[str]) -> None:
        if key != "argv" and " " in items[0]:
            for line in items:
                read_shell(self.found, line, self._start)
        else:
            read_argv(self.found, items, self._start)

    def _read_text(self, kind: str, text: str) -> None:
        if kind in _SQL_KEYS or (is_sql(text) and (kind in ("query", "q") or kind not in _PROSE_KEYS)):
            self.found.sql.append(text)
        elif kind in _SQL_OBJECT_KEYS:
            self.found.sql.append(f"{kind} {text}")
        elif kind in _COMMAND_KEYS:
            read_shell(self.found, text, self._start)
        if kind in ("code", "script"):
            read_code(self.found, text, self._start)
        elif kind in _START_KEYS:
            self.found.paths.append(NamedPath(".", self._start, reaches_inside=False))
        elif kind in _PATH_KEYS:
            if text and not (self._words & _WEB_TOOLS and not text.strip("/")):
                self.found.paths.append(NamedPath(text, self._start, reaches_inside=self._changes))
        elif kind in ("glob", "pattern") and self._changes and self._words & _FILE_TOOLS:
            self.found.paths.append(NamedPath(text, self._start, reaches_inside=True, is_pattern=True))
        elif kind not in _PROSE_KEYS | _COMMAND_KEYS | _SQL_KEYS:
            self._read_unknown(text)

    def _read_unknown(self, text: str) -> None:
        first, _, rest = text.strip().partition(" ")
        if rest and first in _RISKY_PROGRAMS and not _SENTENCE.search(rest):
            read_shell(self.found, text, self._start)
        elif text:
            self.found.variables.append(text.strip("${}"))
            # A word or a mark may happen to be a folder's name.
            looks_like_path = "/" in text and text.strip("./~")
            is_path = bool(looks_like_path or self._is_destructive or self._words & _FILE_TOOLS)
            if is_path or "." in text.strip(".") or text == ".env" or os.path.islink(self._start / text):  # noqa: PTH114
                self.found.paths.append(NamedPath(text, self._start, reaches_inside=self._changes and is_path))
