"""A tool that runs the commands of an allowlist, with no shell."""

import os
import selectors
import shlex
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from comind_pg.errors import InvalidInputError
from comind_pg.text import storable
from comind_pg.tools.definition import Bound, Tool, ToolError, is_duration
from comind_pg.tools.guard.mentions import ONLY_PRINT
from comind_pg.tools.workspace import Workspace, real_path

MOST_OUTPUT_BYTES = 16_000

_INHERITED = ("HOME", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "TZ", "USER")
# The command must be dead before the runtime gives up on the call.
_SECONDS_TO_KILL = 5
_POLL_SECONDS = 0.05


def command_tool(
    allow: Sequence[Sequence[str] | str], *, workspace: str | os.PathLike[str], timeout: float = 30
) -> Tool:
    """Make the tool `run_command`, which runs an allowed command with no shell and a scrubbed environment.

    Args:
        allow: The allowed commands, each an argv or a string that is split like one. An entry matches exactly, but a
            final "*" stands for any further arguments, or none. Those may be options, and paths outside the workspace.
            An empty list allows nothing.
        workspace: The existing folder in which commands run.
        timeout: The seconds after which a command is killed.
    """
    if isinstance(allow, str) or not isinstance(allow, Sequence):
        raise InvalidInputError('allow must be a list of commands, such as ["git status", "pytest *"]')
    if not is_duration(timeout):
        raise InvalidInputError("timeout must be a positive number of seconds")
    return _CommandTool([_entry(entry) for entry in allow], Workspace(workspace).root, timeout)


def _entry(entry: Sequence[str] | str) -> list[str]:
    try:
        words = shlex.split(entry) if isinstance(entry, str) else list(entry)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"the allowed command {entry!r} cannot be read: {error}") from None
    if not words or not all(isinstance(word, str) for word in words) or words[0] in ("", "*") or "*" in words[:-1]:
        raise InvalidInputError(
            f'the allowed command {entry!r} must be a program and its arguments, with "*" only last'
        )
    return words


def _spelled(entry: list[str]) -> str:
    return f"{shlex.join(entry[:-1])} *" if entry[-1] == "*" else shlex.join(entry)


class _CommandTool(Tool):
    returns_data = True
    workspace: Path

    def __init__(self, allowed: list[list[str]], workspace: Path, timeout: float) -> None:
        def run_command(argv: list[str]) -> str:
            if refusal := self._refusal(argv):
                raise ToolError(refusal)
            return _run(argv, workspace, timeout)

        self._allowed, self.workspace = allowed, workspace
        self._listing = "; ".join(map(_spelled, allowed)) or "nothing"
        description = f"Run a program, with no shell. Allowed: {self._listing}"
        super().__init__(run_command, description=description, timeout=timeout + _SECONDS_TO_KILL, repeatable=True)

    def operation(self, bound: Bound) -> str:
        entry = self._match(bound.values["argv"])
        return f"{self.name}({_spelled(entry)})" if entry else self.name

    def refusal(self, bound: Bound) -> str | None:
        return self._refusal(bound.values["argv"])

    def paths(self, bound: Bound) -> list[Path]:
        """Those of its arguments that name something. What else the program opens cannot be known."""
        program, *arguments = bound.values["argv"] or [""]
        named = [real_path(word, self.workspace) for word in arguments if word and program not in ONLY_PRINT]
        return [path for path in named if os.path.lexists(path)]

    def _match(self, argv: list[str]) -> list[str] | None:
        """The narrowest entry that allows it."""
        if argv in self._allowed:
            return argv
        wide = [entry for entry in self._allowed if entry[-1] == "*" and argv[: len(entry) - 1] == entry[:-1]]
        return max(wide, key=len, default=None)

    def _refusal(self, argv: list[str]) -> str | None:
        if self._match(argv):
            return None
        hint = " Give each word as its own item of argv." if len(argv) == 1 and " " in argv[0] else ""
        return f"That command is not allowed.{hint} Allowed: {self._listing}"


def _environment() -> dict[str, str]:
    # A relative entry would find a program that the model wrote into the workspace.
    folders = [folder for folder in os.get_exec_path() if Path(folder).is_absolute()]
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return inherited | {"PATH": os.pathsep.join(folders) or os.defpath}


def _run(argv: list[str], workspace: Path, timeout: float) -> str:
    try:
        child = subprocess.Popen(
            argv,
            cwd=workspace,
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise ToolError(f"{argv[0]} cannot be started: {getattr(error, 'strerror', error)}") from None
    with child:
        try:
            output = _output(child, time.monotonic() + timeout)
            status = child.poll()
        finally:  # Also after a clean exit, so that nothing stays behind.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
    if status is None:
        raise TimeoutError(f"{argv[0]} was killed after {timeout:g} seconds\n{output}".rstrip())
    if status:
        ending = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        raise ToolError(f"{argv[0]} {ending}\n{output}".rstrip())
    return output if output.strip() else "(no output)"


def _output(child: subprocess.Popen[bytes], deadline: float) -> str:
    """The start and the end of what it prints until it exits or time is up."""
    assert child.stdout
    kept = bytearray()
    dropped = 0
    half = MOST_OUTPUT_BYTES // 2
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdout, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            has_exited = child.poll() is not None
            if selector.select(0 if has_exited else _POLL_SECONDS):
                if not (chunk := os.read(child.stdout.fileno(), 1 << 16)):
                    break
                kept += chunk
                dropped += max(len(kept) - 2 * half, 0)
                del kept[half:-half]
            elif has_exited:  # Something that it started holds the pipe open.
                break
    with suppress(subprocess.TimeoutExpired):
        child.wait(max(deadline - time.monotonic(), 0))
    if dropped:
        kept[half:half] = f"\n[cut: {dropped} bytes]\n".encode()
    return storable(kept.decode(errors="replace"))
