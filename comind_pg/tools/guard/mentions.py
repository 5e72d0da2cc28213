"""What a call's arguments name: paths, processes, programs, SQL and variables."""

import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class NamedPath:
    text: str
    start: Path
    # False if what lies below it is safe, as when a folder is only listed.
    reaches_inside: bool
    is_pattern: bool = False


@dataclass
class Mentions:
    paths: list[NamedPath] = field(default_factory=list)
    # Targets of a signal. As for kill(2), an id may be a group's, 0 or -1.
    pids: list[int] = field(default_factory=list)
    process_names: list[str] = field(default_factory=list)
    command_line_parts: list[str] = field(default_factory=list)
    commands: list[list[str]] = field(default_factory=list)
    sql: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)


def words(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


_WRAPPERS = words("sudo doas env nohup nice time timeout xargs exec command setsid busybox uv uvx pipx poetry run")
_SHELL_KEYWORDS = words("if then else do while ! {")
_VALUED_WRAPPER_OPTIONS = words("-u -g -s -I --user --signal")
_SHELLS = words("sh bash dash zsh ksh fish su")
_SQL_CLIENTS = words("psql pgcli pg_dump pg_restore")
ONLY_PRINT = words("echo printf")
_ONLY_LIST = words("ls tree du df stat cd pwd test realpath which mkdir")
_VALUED_KILL_OPTIONS = words("-s -n -u -U -g -G -P -t --signal --user --euid --uid --pgroup --parent --session")
_TEXT_OPTIONS = words("-m --message --title --body")
_INTERPRETER = re.compile(r"(python|pypy)[\d.]*|node|perl|ruby")
_NUMBER = re.compile(r"-?[0-9]{1,10}")
_SEPARATORS = ";&|()\n`"
_DEEPEST_SHELL = 5


def as_pid(value: object) -> int | None:
    return int(str(value)) if _NUMBER.fullmatch(str(value).strip()) else None


def read_shell(found: Mentions, script: str, start: Path, depth: int = 0) -> None:
    """A command line, as a shell would split it."""
    found.variables += re.findall(r"\$\{?(\w+)", script)
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_SEPARATORS + "<>")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:  # An open quote does not stop a shell from running the lines before it.
        tokens = re.findall(r"""[;&|()\n`<>]+|[^\s;&|()`<>'"]+""", script)
    commands: list[list[str]] = [[]]
    redirected: list[tuple[int, str]] = []
    for before, token in zip(["", *tokens], tokens, strict=False):
        if token and not token.strip(_SEPARATORS):
            commands.append([])
        elif before in (">", ">>", "<", "&>", ">|"):
            redirected.append((len(commands) - 1, _expanded(token)))
        elif token.strip("<>&"):
            commands[-1].append(_expanded(token))
    kills = any("kill" in command for command in commands)
    for index, argv in enumerate(commands):
        found.paths += [
            NamedPath(target, start, reaches_inside=False) for place, target in redirected if place == index
        ]
        if kills and argv[:1] in (["pgrep"], ["pidof"]):
            argv[0] = "pkill"
        read_argv(found, argv, start, depth, has_shell=True)
        if len(argv) == 2 and argv[0] == "cd":
            start = start / os.path.expanduser(argv[1])  # noqa: PTH111 - it leaves "~draft" alone


def _expanded(token: str) -> str:
    with suppress(ValueError):
        return os.path.expandvars(re.sub(r"\$PPID\b|\$\{PPID\}", str(os.getpid()), token))
    return token


def read_argv(found: Mentions, argv: list[str], start: Path, depth: int = 0, *, has_shell: bool = False) -> None:
    argv = _unwrapped(argv)
    if not argv:
        return
    program, arguments = argv[0].rpartition("/")[2], argv[1:]
    found.commands.append([program, *arguments])
    if "/" in argv[0]:
        found.paths.append(NamedPath(argv[0], start, reaches_inside=False))
    if program in ("kill", "pkill", "killall"):
        _read_kill(found, program, arguments)
    elif program == "printenv":
        found.variables += arguments
    elif program not in ONLY_PRINT:
        for option, word in zip(argv, arguments, strict=False):
            if program in _SHELLS and re.fullmatch("-[a-z]*c", option) and depth < _DEEPEST_SHELL:
                read_shell(found, word, start, depth + 1)
            elif _INTERPRETER.fullmatch(program) and option in ("-c", "-e"):
                read_code(found, word, start, depth + 1)
            elif _INTERPRETER.fullmatch(program) and option == "-m":
                found.commands.append([word.partition(".")[0]])
            elif program != "git" or option not in _TEXT_OPTIONS:
                is_pattern = has_shell and program not in _ONLY_LIST
                # A path may follow `--output=`, `of=` or curl's `@`.
                for text in {word, word.partition("=")[2], word.partition("@")[2]} - {""}:
                    found.paths.append(
                        NamedPath(text, start, reaches_inside=program not in _ONLY_LIST, is_pattern=is_pattern)
                    )
    if program in _SQL_CLIENTS:
        found.sql += arguments


def _unwrapped(argv: list[str]) -> list[str]:
    """From the program that really runs."""
    for index, word in enumerate(argv):
        is_wrapper = word.rpartition("/")[2] in _WRAPPERS or word in _SHELL_KEYWORDS
        is_option = re.fullmatch(r"-.*|\w+=.*|[\d.]+[smh]?", word)
        if not (is_wrapper or is_option or (index and argv[index - 1] in _VALUED_WRAPPER_OPTIONS)):
            return argv[index:]
    return []


def _read_kill(found: Mentions, program: str, arguments: list[str]) -> None:
    pairs = list(zip(["", *arguments], arguments, strict=False))
    if program == "kill":
        # In first place, -1 is a signal.
        targets = [word for before, word in pairs if before not in ("-s", "-n") and (before or word[:1] != "-")]
        found.pids += [pid for pid in map(as_pid, targets) if pid is not None]
        return
    names = [word for before, word in pairs if before not in _VALUED_KILL_OPTIONS and not word.startswith("-")]
    is_full = any(re.fullmatch("--full|-[a-z]*f[a-z]*", word) for word in arguments)
    # With no name it takes a whole user or group, and the empty name matches any process.
    names = names or [""]
    if is_full:
        found.command_line_parts += names
    else:
        found.process_names += names


def read_code(found: Mentions, code: str, start: Path, depth: int = 0) -> None:
    """Source code, of which only the plain cases can be read: string literals, and a direct kill."""
    for target in re.findall(r"\bkill(?:pg)?\(\s*([^,]{1,40})", code):
        is_own = re.search(r"get(p?pid|pgrp|pgid)|process\.p?pid", target)
        if (pid := os.getpid() if is_own else as_pid(target)) is not None:
            found.pids.append(pid)
    for call, _, literal in re.findall(r"""(\w{1,40}\(\s?)?(["'])([^\n]*?)\2""", code):
        if call.startswith(("system", "popen", "exec", "run", "check_")) and depth < _DEEPEST_SHELL:
            read_shell(found, literal, start, depth + 1)
        elif call.startswith("execute") or is_sql(literal):
            found.sql.append(literal)
        if literal and not call.startswith(("print", "log", "write")):
            found.variables.append(literal)
            found.paths.append(NamedPath(literal, start, reaches_inside=call.startswith(("rm", "move", "rename"))))


def is_sql(text: str) -> bool:
    return bool(
        re.match(
            r"\s*(select\s.*?(\bfrom\b|\()|with\s+\w+\s+as\b|insert\s+into\b|update\s+\S+\s+set\b|delete\s+from\b"
            r"|(drop|alter|create|truncate)\s+(table|schema|database|function|view|system|or)\b|truncate\s+\S+\.)",
            text,
            re.IGNORECASE | re.DOTALL,
        )
    )
