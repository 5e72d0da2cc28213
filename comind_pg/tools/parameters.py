"""A function's parameters, and a model's arguments validated against them."""

import copy
import inspect
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined, to_jsonable_python

from comind_pg.errors import InvalidInputError
from comind_pg.text import printable, storable
from comind_pg.tools.schema import Schema, Shape, compact

_PROBLEMS_SHOWN = 4
_PROBLEM_LENGTH = 200
_MOST_LAYERS = 100


class InvalidArgumentsError(InvalidInputError):
    """A call's arguments do not fit the tool. The message is written for the model."""


@dataclass(frozen=True)
class Bound:
    """Valid arguments: `values` for the function, and `plain` as JSON, from which they can be bound again."""

    values: dict[str, Any]
    plain: dict[str, Any]


def innermost(function: Callable[..., Any]) -> Callable[..., Any]:
    """What a partial calls in the end."""
    while isinstance(function, partial):
        function = function.func
    return function


def layers(function: Any) -> list[Any]:
    """The function, and then all that it wraps, by `functools.wraps` or as a partial."""
    found: list[Any] = []
    while function is not None and len(found) < _MOST_LAYERS:
        found.append(function)
        function = function.func if isinstance(function, partial) else getattr(function, "__wrapped__", None)
    return found


def _is_optional(annotation: object) -> bool:
    if isinstance(annotation, str):
        return bool(re.search(r"^(?:\w+\.)?Optional\[|^None ?\||\| ?None$", annotation))
    return get_origin(annotation) in (Union, UnionType) and type(None) in get_args(annotation)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, sort_keys=True)


class _Parameter:
    def __init__(self, parameter: inspect.Parameter, namespace: dict[str, Any]) -> None:
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        holder = SimpleNamespace(__annotations__={"value": annotation})
        annotation = get_type_hints(holder, namespace, include_extras=True)["value"]
        default = PydanticUndefined if parameter.default is parameter.empty else parameter.default
        self.field = field = FieldInfo.from_annotated_attribute(annotation, default)
        notes = Field(description=field.description, discriminator=field.discriminator)
        annotated: Any = Annotated[(field.annotation, *field.metadata, notes)]
        self.adapter: TypeAdapter[Any] = TypeAdapter(annotated)
        schema = self.adapter.json_schema()
        self.shape = Shape([schema], schema.get("$defs", {}))
        self.plain_default = self._plain(field.default)

    def default(self) -> tuple[Any, Any]:
        """The value, and its plain form, which is PydanticUndefined if it has none."""
        if self.field.default_factory is None:
            return self.field.default, self.plain_default
        value = self.field.get_default(call_default_factory=True, validated_data={})
        return value, self._plain(value)

    def read(self, given: Any) -> tuple[Any, Any]:
        """The value, and its plain form."""
        spelled = self._respelled(given)
        plain = self.shape.ordered(spelled)
        is_default = self.plain_default is not PydanticUndefined and _json(plain) == _json(self.plain_default)
        if is_default:
            return self.field.default, plain
        return self._validate(spelled), plain

    def _plain(self, default: Any) -> Any:
        with suppress(Exception):  # Such as a sentinel.
            return self.shape.ordered(self._respelled(to_jsonable_python(default)))
        return PydanticUndefined

    def _validate(self, given: Any) -> Any:
        return self.adapter.validate_json(json.dumps(given, allow_nan=False), extra="forbid")

    def _respelled(self, given: Any) -> Any:
        """As pydantic writes it, unless that reads back as something else, as a masked secret does."""
        value = self._validate(given)
        if isinstance(value, float):
            _json(value)  # "nan" and "inf" pass as floats.
        dumped = self.adapter.dump_python(value, mode="json", by_alias=True, round_trip=True, warnings=False)
        with suppress(ValueError):
            if self._validate(dumped) == value:
                return dumped
        return given


class Parameters(ABC):
    """What a model may pass to a function, and what the function says that it returns."""

    schema: Schema
    # The parameters that have a fixed set of values.
    choices: list[str]

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        try:
            self._signature = signature = inspect.signature(function)
        except (TypeError, ValueError):
            raise InvalidInputError(f"tool {name!r} has no signature: wrap it in a function") from None
        self.returns = signature.return_annotation
        self.returns_nothing = self.returns in (None, type(None), "None", signature.empty)
        self.returns_optional = _is_optional(self.returns)
        # What the owner fixed in a partial is not the model's to see or to change.
        self._fixed = {key for layer in layers(function) if isinstance(layer, partial) for key in layer.keywords}
        # A method that is declared in its class has no instance yet.
        self.needs_instance = inspect.isfunction(function) and next(iter(signature.parameters), "") == "self"

    @abstractmethod
    def bind(self, arguments: Mapping[str, Any]) -> Bound:
        """Validate a model's arguments, or raise InvalidArgumentsError."""


class TypedParameters(Parameters):
    """Parameters that the function's annotations describe."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        super().__init__(function, name)
        inner = layers(function)[-1]
        namespace = getattr(inner if inspect.isroutine(inner) else type(inner).__call__, "__globals__", {})
        self._all = {
            key: self._parameter(parameter, namespace, name)
            for key, parameter in self._signature.parameters.items()
            if key not in self._fixed
        }
        self.choices = [key for key, parameter in self._all.items() if parameter.shape.is_choice]
        self.schema = self._schema()

    @staticmethod
    def _parameter(parameter: inspect.Parameter, namespace: dict[str, Any], name: str) -> _Parameter:
        where = f"parameter {parameter.name!r} of tool {name!r}"
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise InvalidInputError(f"{where}: a tool names its parameters, and takes no *args or **kwargs")
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise InvalidInputError(f"{where} is positional-only, but a tool is called by keyword")
        try:
            return _Parameter(parameter, namespace)
        except NameError as error:
            raise InvalidInputError(f"{where}: its type must be known at the top of its module ({error})") from error
        except Exception as error:
            raise InvalidInputError(f"{where}: its type {parameter.annotation!r} has no JSON schema") from error

    def _schema(self) -> Schema:
        found, shared = TypeAdapter.json_schemas([(key, "validation", one.adapter) for key, one in self._all.items()])
        schema: Schema = {"type": "object", "properties": {key: found[key, "validation"] for key in self._all}}
        for key, parameter in self._all.items():
            if parameter.plain_default not in (PydanticUndefined, None):
                schema["properties"][key]["default"] = parameter.plain_default
        if required := [key for key, parameter in self._all.items() if parameter.field.is_required()]:
            schema["required"] = required
        return compact(schema, shared.get("$defs", {}))

    def bind(self, arguments: Mapping[str, Any]) -> Bound:
        given = as_json(arguments)
        problems = unknown_arguments([key for key in given if key not in self._all], self._all)
        bound = Bound({}, {})
        for key, parameter in self._all.items():
            try:
                _bind_one(key, parameter, given, bound)
            except ValidationError as error:
                problems += [f"{'.'.join(map(str, (key, *one['loc'])))}: {one['msg']}" for one in error.errors()]
            except Exception as error:  # An owner's validator may raise anything.
                problems.append(str(error) if str(error).startswith((f"{key}:", f"{key}.")) else f"{key}: {error}")
        if problems:
            raise invalid_arguments(problems)
        return bound


def unknown_arguments(unknown: list[str], known: Iterable[str]) -> list[str]:
    """The problems to tell the model of, if it gave any arguments that the tool does not have."""
    if not unknown:
        return []
    return [
        *(f"{key[:40]}: unknown argument" for key in unknown[:2]),
        f"the arguments are: {', '.join(known) or 'none'}",
    ]


def invalid_arguments(problems: list[str]) -> InvalidArgumentsError:
    shown = [problem[:_PROBLEM_LENGTH] for problem in problems[:_PROBLEMS_SHOWN]]
    more = f"; and {len(problems) - len(shown)} more" if len(problems) > len(shown) else ""
    return InvalidArgumentsError(printable("; ".join(shown) + more))


def _bind_one(key: str, parameter: _Parameter, given: dict[str, Any], bound: Bound) -> None:
    if key in given and (given[key] is not None or parameter.shape.admits("null")):
        bound.values[key], plain = parameter.read(parameter.shape.repaired(given[key], key))
    elif parameter.field.is_required():
        raise ValueError("is required")
    else:
        bound.values[key], plain = parameter.default()
    if plain is not PydanticUndefined:
        bound.plain[key] = copy.deepcopy(plain)


def as_json(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A copy that PostgreSQL can store as it is."""
    if not isinstance(arguments, Mapping):
        raise InvalidArgumentsError("the arguments must be a JSON object")
    try:
        text = json.dumps(dict(arguments), ensure_ascii=False, allow_nan=False)
        given: dict[str, Any] = json.loads(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidArgumentsError(f"the arguments are not plain JSON: {error}") from None
    if storable(text) != text or "\\u0000" in text.replace("\\\\", ""):
        raise InvalidArgumentsError("the arguments hold a NUL or a broken character")
    return given
