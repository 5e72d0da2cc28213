"""What must be true for a turn to count as completed. Criteria are declared first, and checked by code."""

import inspect
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from pydantic_core import to_jsonable_python

from comind_pg.errors import InvalidInputError
from comind_pg.text import storable
from comind_pg.types.action import ToolCall
from comind_pg.types.base import Result
from comind_pg.types.trace import Task

__all__ = ["Criterion", "Work", "file_contains", "file_exists", "judged", "predicate", "tool_succeeded"]

_MOST_READ_MEGABYTES = 16
_MOST_SHOWN_CHARACTERS = 200


@dataclass(frozen=True)
class Work:
    """What is judged: one answer, with the receipts of its turn in order.

    `response` is masked, and `had_secret` says that it needed to be. `tools` has the description of each tool on
    offer, and `earlier` the successful calls of the thread's recent turns. `stopped` says why there is no answer.
    `memories` are the texts of those that the model was shown.
    """

    message: str
    task: Task
    response: str
    had_secret: bool
    calls: Sequence[ToolCall]
    tools: Mapping[str, str]
    criteria: Sequence["Criterion"]
    earlier: Sequence[ToolCall] = ()
    stopped: str | None = None
    memories: Sequence[str] = ()


class Criterion(Result):
    """One condition of completion. A predicate's function is not stored, so a restored one cannot pass."""

    kind: Literal["file_exists", "file_contains", "tool_succeeded", "predicate", "judged"]
    description: str
    path: str = ""
    text: str = ""
    tool: str = ""
    arguments: dict[str, Any] = Field(default_factory=dict)
    function: Callable[..., object] | None = Field(default=None, exclude=True)

    def shortfall(self, work: Work) -> str | None:
        """Why it is not met, or None if it is."""
        match self.kind:
            case "file_exists" | "file_contains":
                return self._in_file()
            case "tool_succeeded":
                asked = self.arguments.items()
                is_met = any(c.succeeded and c.tool == self.tool and asked <= c.arguments.items() for c in work.calls)
                return None if is_met else "no such call succeeded"
            case "predicate":
                return self._by_function(work)
            case "judged":
                return "only a model can judge it"

    def _in_file(self) -> str | None:
        path, most = Path(self.path), _MOST_READ_MEGABYTES * 2**20
        try:
            if not path.is_file():
                return "it is not a regular file" if path.exists() else "there is no such file"
            if self.kind == "file_exists":
                return None
            with path.open("rb") as file:
                content = file.read(most)
        except OSError as error:
            return f"it cannot be read: {error.strerror}"
        if self.text.encode().replace(b"\r\n", b"\n") in content.replace(b"\r\n", b"\n"):
            return None
        return "the text is not in " + ("it" if len(content) < most else f"its first {_MOST_READ_MEGABYTES} MB")

    def _by_function(self, work: Work) -> str | None:
        if self.function is None:
            return "its function was not passed again"
        try:
            answer = self.function(work) if _takes(self.function, 1) else self.function()
            # A coroutine counts as true, whatever it would have returned.
            if inspect.iscoroutine(answer):
                answer.close()
                return "its function is async"
            return None if answer else "it is false"
        except Exception as error:
            return f"its function raised {error!r}"


def _takes(function: Callable[..., object], count: int) -> bool:
    """Whether it needs just so many arguments. `lambda path=path: ...` needs none."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return count == 0
    needed = [p for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return len(needed) == count and all(p.kind != p.KEYWORD_ONLY for p in needed)


def _text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InvalidInputError(f"a criterion's {name} must be text that is not blank, not {value!r:.60}")
    if storable(value) != value:
        raise InvalidInputError(f"a criterion's {name} must not hold a NUL or a surrogate")
    return value


def _absolute(path: str | os.PathLike[str], workspace: str | os.PathLike[str]) -> str:
    parts = {"workspace": workspace, "path": path}
    texts = (_text(name, os.fspath(part) if isinstance(part, os.PathLike) else part) for name, part in parts.items())
    return str(Path(*texts).absolute())


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MOST_SHOWN_CHARACTERS else f"{text[:_MOST_SHOWN_CHARACTERS]}…"


def file_exists(path: str | os.PathLike[str], *, workspace: str | os.PathLike[str] = ".") -> Criterion:
    """A regular file is at `path`, which is taken from `workspace` if it is relative."""
    path = _absolute(path, workspace)
    return Criterion(kind="file_exists", path=path, description=f"The file {path} exists.")


def file_contains(path: str | os.PathLike[str], text: str, *, workspace: str | os.PathLike[str] = ".") -> Criterion:
    """The first 16 MB of a regular file hold `text`, in UTF-8."""
    path, text = _absolute(path, workspace), _text("text", text)
    description = f"The file {path} contains {_shown(text)}."
    return Criterion(kind="file_contains", path=path, text=text, description=description)


def tool_succeeded(tool_or_name: object, /, **arguments: object) -> Criterion:
    """A call of the tool succeeded in this turn, with at least these arguments."""
    name = _text("tool", getattr(tool_or_name, "name", None) or getattr(tool_or_name, "__name__", tool_or_name))
    try:
        plain = to_jsonable_python(arguments)
        if "\\u0000" in json.dumps(plain, allow_nan=False).replace("\\\\", ""):
            raise ValueError("they hold a NUL")
    except ValueError as error:
        raise InvalidInputError(f"a criterion's arguments must be storable as JSON: {error}") from None
    description = f"A call of {name}{f' with {_shown(plain)}' if plain else ''} succeeds."
    return Criterion(kind="tool_succeeded", tool=name, arguments=plain, description=description)


def predicate(function: Callable[[], object] | Callable[[Work], object], description: str | None = None) -> Criterion:
    """`function` returns something true. It takes no argument, or the `Work`. One that raises has failed."""
    if not callable(function) or not (_takes(function, 0) or _takes(function, 1)):
        raise InvalidInputError("a predicate must be a function of no argument, or of one: the Work")
    if inspect.iscoroutinefunction(function):
        raise InvalidInputError("a predicate must not be async")
    if description is None:
        name = getattr(function, "__name__", "")
        description = f"The owner's check {name} passes." if name.isidentifier() else "The owner's check passes."
    return Criterion(kind="predicate", function=function, description=_text("description", description))


def judged(statement: str) -> Criterion:
    """A helper model finds `statement` true of the answer. It cannot overrule a check that failed."""
    return Criterion(kind="judged", description=_text("statement", statement))
