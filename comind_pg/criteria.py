"""What must be true for a turn to count as completed. Criteria are declared first, and checked by code."""

import inspect
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from pydantic_core import to_jsonable_python

from comind_pg.errors import InvalidInputError
from comind_pg.text import storable
from comind_pg.types.action import ToolCall, ToolEffect
from comind_pg.types.base import Result
from comind_pg.types.trace import Task

__all__ = ["Criterion", "Work", "file_contains", "file_exists", "judged", "predicate", "tool_succeeded"]

_MOST_READ_MEGABYTES = 16
_MOST_SHOWN_CHARACTERS = 200


@dataclass(frozen=True)
class Work:
    """What is judged: one answer, with the receipts of its turn.

    Attributes:
        message: What the user said.
        task: The request, normalised.
        response: The answer, with credentials masked.
        had_secret: Whether the answer held a credential before it was masked.
        calls: The receipts of the turn's tool calls, in order.
        tools: The description of each tool on offer, by name.
        criteria: The turn's conditions of completion.
        earlier: The successful calls of the thread's recent turns.
        stopped: Why there is no answer, if there is none.
        memories: The texts of the memories that the model was shown.
        effects: The effect of each tool on offer, by name.
        steps_named: The steps that the answer gives for the deeds that it claims, such as "s2" for the second call.
        is_structured: Whether the answer is the JSON of an `output_type`, and not prose.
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
    effects: Mapping[str, ToolEffect] = field(default_factory=dict)
    steps_named: Sequence[str] = ()
    is_structured: bool = False


class Criterion(Result):
    """One condition of completion, made by one of this module's functions.

    Attributes:
        description: The condition as the model is told of it.
        function: A predicate's function. It is not stored, so a resumed turn must be given the criterion again.
    """

    kind: Literal["file_exists", "file_contains", "tool_succeeded", "predicate", "judged"]
    description: str
    path: str = ""
    text: str = ""
    tool: str = ""
    arguments: dict[str, Any] = Field(default_factory=dict)
    function: Callable[..., object] | None = Field(default=None, exclude=True)

    def shortfall(self, work: Work) -> str | None:
        """Say why the criterion is not met, or return None if it is.

        Args:
            work: The answer and the receipts to check.
        """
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
    """Require that a regular file exists.

    Args:
        path: The file.
        workspace: The folder where a relative `path` starts. The default is the working directory, and not the folder
            of the file tools.
    """
    path = _absolute(path, workspace)
    return Criterion(kind="file_exists", path=path, description=f"The file {path} exists.")


def file_contains(path: str | os.PathLike[str], text: str, *, workspace: str | os.PathLike[str] = ".") -> Criterion:
    """Require that the first 16 MB of a regular file hold a text.

    Args:
        path: The file, which must be in UTF-8.
        text: The exact text to find. Windows and Unix line ends count as the same.
        workspace: The folder where a relative `path` starts. The default is the working directory, and not the folder
            of the file tools.
    """
    path, text = _absolute(path, workspace), _text("text", text)
    description = f"The file {path} contains {_shown(text)}."
    return Criterion(kind="file_contains", path=path, text=text, description=description)


def tool_succeeded(tool_or_name: object, /, **arguments: object) -> Criterion:
    """Require that a call of a tool succeeded in this turn.

    Args:
        tool_or_name: The tool, its function or its name.
        **arguments: Values that the call must have had. It may have had other arguments too.
    """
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
    """Require that a function of yours returns something true.

    Args:
        function: A function, not async, that takes either no argument or the `Work`. If it raises, the criterion is not
            met.
        description: The condition as the model is told of it. The default only names the function.
    """
    if not callable(function) or not (_takes(function, 0) or _takes(function, 1)):
        raise InvalidInputError("a predicate must be a function of no argument, or of one: the Work")
    if inspect.iscoroutinefunction(function):
        raise InvalidInputError("a predicate must not be async")
    if description is None:
        name = getattr(function, "__name__", "")
        description = f"The owner's check {name} passes." if name.isidentifier() else "The owner's check passes."
    return Criterion(kind="predicate", function=function, description=_text("description", description))


def judged(statement: str) -> Criterion:
    """Require that a model finds a statement true of the answer.

    The helper model is asked, or else the main one, and only once every other check has passed.

    Args:
        statement: What must be true, in plain words.
    """
    return Criterion(kind="judged", description=_text("statement", statement))
