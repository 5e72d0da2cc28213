"""A tool: a plain typed function, with what the owner declared about it."""

import copy
import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, get_args, overload
from weakref import WeakKeyDictionary

from comind_pg.errors import ComindError, InvalidInputError
from comind_pg.text import storable
from comind_pg.tools.parameters import Bound, InvalidArgumentsError, Parameters, TypedParameters, innermost, layers
from comind_pg.types.action import EFFECTS, ToolEffect

__all__ = ["Bound", "InvalidArgumentsError", "Tool", "ToolError", "as_tool", "tool", "toolset"]

if TYPE_CHECKING:  # With defaults, a bare `Tool` is a complete type.
    import typing_extensions

    P = typing_extensions.ParamSpec("P", default=...)
    R = typing_extensions.TypeVar("R", default=Any)
else:
    P, R = ParamSpec("P"), TypeVar("R")

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_READ_RETRIES = 2

# A method is a new object at each access, so it is known by its function.
_of_functions: WeakKeyDictionary[object, Parameters] = WeakKeyDictionary()
_of_methods: WeakKeyDictionary[object, Parameters] = WeakKeyDictionary()


class ToolError(ComindError):
    """Raised by a tool to say that the request is wrong. The model sees the message, and the call is not retried."""


class _Options(TypedDict, total=False):
    effect: ToolEffect
    name: str | None
    description: str | None
    version: str | None
    timeout: float
    retries: int | None
    repeatable: bool
    parameters: Mapping[str, Any] | None


class Tool(Generic[P, R]):
    """A function that a model may ask for, as `tool` declares it. It can still be called directly."""

    # True if its results are data, in which the word "error" means nothing.
    returns_data = False
    # Where its relative paths start, if not in the working directory.
    workspace: Path | None = None
    # False if the runtime answers its calls, and never runs its function.
    can_be_wrapped = True

    def __init__(
        self,
        function: Callable[P, R],
        *,
        effect: ToolEffect = "write",
        name: str | None = None,
        description: str | None = None,
        version: str | None = None,
        timeout: float = 30,
        retries: int | None = None,
        repeatable: bool = False,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        _check_function(function)
        inner = innermost(function)
        self.name: str = _checked_name(getattr(inner, "__name__", type(inner).__name__) if name is None else name)
        is_generator = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
        for is_met, rule in (
            (not is_generator, "it must return its result, not yield it"),
            (effect in EFFECTS, f"effect must be one of {', '.join(EFFECTS)}"),
            (isinstance(description, str | None), "description must be text"),
            (isinstance(version, str | None), "version must be text"),
            (is_duration(timeout), "timeout must be a positive number of seconds"),
            (retries is None or (type(retries) is int and retries >= 0), "retries must be a whole number from 0"),
            (isinstance(repeatable, bool), "repeatable must be True or False"),
        ):
            if not is_met:
                raise InvalidInputError(f"tool {self.name!r}: {rule}")
        self.__name__ = self.name
        if description is None:
            description = inspect.getdoc(inner) or ""
        self.description = self.__doc__ = storable(description)
        self.effect: ToolEffect = effect
        self.version = version
        self.timeout = timeout
        if retries is None:
            retries = _READ_RETRIES if effect == "read" else 0
        self.retries = retries
        self.repeatable = repeatable
        self._given_schema = parameters
        self._set_function(function)
        if Tool in (self._parameters.returns, *get_args(self._parameters.returns)):
            raise InvalidInputError(f"{self.name} makes tools, and is not one: pass what {self.name}(...) returns")

    def _set_function(self, function: Callable[P, R]) -> None:
        self.function = self.__wrapped__ = function
        self._parameters = found = _parameters_of(function, self.name, self._given_schema)
        self.parameters = found.schema
        self.may_return_none = found.returns_optional if self.effect == "read" else found.returns_nothing

    def _wrapped_by(self, wrapper: Callable[P, R]) -> "Tool[P, R]":
        """The same declaration and confinement, with calls going through the wrapper."""
        if not self.can_be_wrapped:
            raise InvalidInputError(f"tool {self.name!r} is run by the runtime, and cannot be wrapped")
        wrapped = copy.copy(self)
        wrapped._set_function(wrapper)
        if type(self) is not Tool and wrapped.parameters != self.parameters:
            raise InvalidInputError(f"tool {self.name!r} checks its own arguments, so a wrapper must keep them all")
        return wrapped

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        """A decorated method binds to its instance, as any method does."""
        if instance is None or not self._parameters.needs_instance:
            return self
        options: Any = {key: getattr(self, key) for key in _Options.__annotations__}
        options["parameters"] = self._given_schema
        return Tool(self.function.__get__(instance), **options)

    def __repr__(self) -> str:
        return f"<Tool {self.name} ({self.effect})>"

    def bind(self, arguments: Mapping[str, Any]) -> Bound:
        """Validate a model's arguments, or raise InvalidArgumentsError."""
        return self._parameters.bind(arguments)

    def operation(self, bound: Bound) -> str:
        """The key under which successes are counted. It holds no free text."""
        chosen = [f"{key}={bound.plain[key]}" for key in self._parameters.choices if bound.plain.get(key) is not None]
        return f"{self.name}({', '.join(chosen)})" if chosen else self.name

    def refusal(self, bound: Bound) -> str | None:
        """Why the tool's own confinement refuses the call."""
        return None

    def paths(self, bound: Bound) -> list[Path]:
        """The real paths that the call is known to touch."""
        return []


def is_duration(seconds: object) -> bool:
    return isinstance(seconds, int | float) and not isinstance(seconds, bool) and 0 < seconds < math.inf


def _declared(function: object) -> Tool | None:
    return next((layer for layer in layers(function) if isinstance(layer, Tool)), None)


def _check_function(function: object) -> None:
    if declared := _declared(function):
        raise InvalidInputError(f"{declared.name!r} is a tool already: to declare it anew, use its `function`")
    if not callable(function):
        hint = ": unpack it with *" if isinstance(function, list | tuple) else ""
        if isinstance(function, str) and function in EFFECTS:
            hint = f': write @tool(effect="{function}")'
        raise InvalidInputError(f"a tool must be a function, not {type(function).__name__}{hint}")


def _checked_name(name: object) -> str:
    if name == "<lambda>":
        raise InvalidInputError("a lambda has no name: use def, or tool(function, name=...)")
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InvalidInputError(f"tool name {name!r} must be 1 to 64 ASCII letters, digits, _ or -")
    if name in EFFECTS:
        raise InvalidInputError(f"a tool cannot be named {name!r}, which is an effect: give it name=...")
    return name


def _parameters_of(function: Callable[..., Any], name: str, schema: Mapping[str, Any] | None) -> Parameters:
    if schema is not None:
        # The library takes a while to load, and most programs declare no such tool.
        from comind_pg.tools.schema_parameters import SchemaParameters

        return SchemaParameters(function, name, schema)
    if inspect.ismethod(function):
        cache, key = _of_methods, function.__func__
    else:
        cache, key = _of_functions, function
    if not (inspect.isfunction(key) or isinstance(key, partial)):
        return TypedParameters(function, name)
    if key not in cache:
        cache[key] = TypedParameters(function, name)
    return cache[key]


@overload
def tool(function: Callable[P, R], /, **options: Unpack[_Options]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[_Options]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Unpack[_Options]) -> Any:
    """Declare a function as a tool, as `@tool`, `@tool(effect="read")` or `tool(function, effect="read")`.

    Args:
        function: A function, sync or async. Its annotations make the schema that the model's arguments must fit.
            Without it, the result is a decorator.
        effect: What a call does to the world. The default is "write". A destructive call waits for approval.
        name: The name that the model sees: 1 to 64 ASCII letters, digits, _ or -. The default is the function's.
        description: What the model is told of the tool. The default is the function's docstring.
        version: Change this text when the behaviour changes and the signature does not. A new version must prove itself
            stable again.
        timeout: The seconds for one attempt. The default is 30. After that an async tool is cancelled, and a sync one
            is left running in its thread.
        retries: The further attempts after a fault. The default is 2 for a read, and otherwise 0.
        repeatable: Whether a write may run again with equal arguments in one turn, once another write has succeeded.
            The default is False.
        parameters: A JSON schema of an object, to use in place of the function's annotations. The model's arguments are
            validated against it, and passed as keywords.

    Raises:
        InvalidInputError: The function cannot be a tool, the schema is invalid, or an option is unknown or out of
            range.

    Example:
        from comind_pg import tool


        @tool(effect="read", timeout=5)
        def order_status(number: int) -> str:
            return "shipped"


        assert order_status(7) == "shipped" and order_status.retries == 2
    """
    if unknown := options.keys() - _Options.__annotations__.keys():
        raise InvalidInputError(f"a tool has no option {min(unknown)!r}: use {', '.join(_Options.__annotations__)}")
    return partial(Tool, **options) if function is None else Tool(function, **options)


def as_tool(candidate: Tool | Callable[..., Any]) -> Tool:
    """A plain function counts as a write, and a wrapper of a tool as that tool."""
    if (declared := _declared(candidate)) is None:
        return Tool(candidate)
    return declared if declared is candidate else declared._wrapped_by(candidate)


def toolset(tools: Iterable[Tool | Callable[..., Any]]) -> dict[str, Tool]:
    """The tools by name."""
    if isinstance(tools, str) or not isinstance(tools, Iterable):
        raise InvalidInputError(f"tools must be a list of functions, not {type(tools).__name__}")
    by_name: dict[str, Tool] = {}
    for one in map(as_tool, tools):
        if one.name in by_name:
            raise InvalidInputError(f"two tools are named {one.name!r}")
        by_name[one.name] = one
    return by_name
