"""Parameters that a JSON schema describes, and a model's arguments validated against it."""

import copy
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, validators  # type: ignore[import-untyped, unused-ignore]
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from comind_pg.errors import InvalidInputError
from comind_pg.tools.parameters import Bound, Parameters, as_json, invalid_arguments, unknown_arguments
from comind_pg.tools.schema import Schema, Shape

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{1,30})?")


class SchemaParameters(Parameters):
    def __init__(self, function: Callable[..., Any], name: str, schema: Mapping[str, Any]) -> None:
        super().__init__(function, name)
        self._takes_any = any(one.kind is one.VAR_KEYWORD for one in self._signature.parameters.values())
        try:
            self.schema = _checked_schema(schema)
            self._hide_fixed()
            targets = _targets_of_references(self.schema)
            parts = list(_parts(self.schema, targets))
            self._shapes = _shapes_of_arguments(parts, targets)
            self._defaults = self._check_function()
        except RecursionError:
            raise InvalidInputError(f"tool {name!r}: its schema refers to itself without end") from None
        except ValueError as error:
            raise InvalidInputError(f"tool {name!r}: {error}") from None
        self.choices = [key for key, shape in self._shapes.items() if shape.is_choice]
        is_free_form = "properties" not in schema and not self._shapes
        self._is_open = is_free_form or any(map(_invites_others, parts))
        # With a registry of its own, the library never fetches a reference.
        self._validator = _dialect(self.schema)(self.schema, registry=Registry())

    def _hide_fixed(self) -> None:
        for key in self._fixed:
            self.schema["properties"].pop(key, None)
            if key in self.schema.get("required", ()):
                self.schema["required"].remove(key)

    def _check_function(self) -> dict[str, Any]:
        """Raise ValueError unless all valid arguments fit the function. Return the schema's defaults that it needs."""
        defaults, names = {}, set()
        for key, parameter in list(self._signature.parameters.items())[1 if self.needs_instance else 0 :]:
            if parameter.kind is parameter.POSITIONAL_ONLY:
                raise ValueError(f"parameter {key!r} is positional-only, but a tool is called by keyword")
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                names.add(key)
                if parameter.default is parameter.empty and key not in self.schema.get("required", ()):
                    described = self.schema["properties"].get(key)
                    if not isinstance(described, dict) or "default" not in described:
                        raise ValueError(f"its function needs {key!r}, which the schema neither requires nor defaults")
                    defaults[key] = described["default"]
        if not self._takes_any and (lacking := self._shapes.keys() - names):
            raise ValueError(f"its schema has {min(lacking)!r}, which its function does not take")
        return defaults

    def _is_known(self, key: str) -> bool:
        if key in self._fixed:
            return False
        # A parameter that the schema leaves out is not the model's to set, however open the schema is.
        return key in self._shapes or (self._is_open and self._takes_any and key not in self._signature.parameters)

    def bind(self, arguments: Mapping[str, Any]) -> Bound:
        given = as_json(arguments)
        problems = unknown_arguments([key for key in given if not self._is_known(key)], self._shapes)
        values = {}
        try:
            for key, value in given.items():
                if shape := self._shapes.get(key):
                    if value is not None or shape.admits("null"):
                        values[key] = _with_scalars_read(shape.repaired(value, key), shape)
                elif self._is_known(key):
                    values[key] = value
            # A repair may have decoded text, which is checked like the rest.
            values = as_json(values)
            problems += map(_described, self._validator.iter_errors(values))
        except RecursionError:
            problems.append("the arguments are nested too deeply")
        except ValueError as error:
            problems.append(str(error))
        if problems:
            raise invalid_arguments(problems)
        # Sorted, so that every process spells it alike.
        plain = json.loads(json.dumps(values, sort_keys=True))
        return Bound(values=copy.deepcopy(self._defaults) | values, plain=plain)


def _dialect(schema: Schema) -> Any:
    return validators.validator_for(schema, default=Draft202012Validator)


def _checked_schema(given: Mapping[str, Any]) -> Schema:
    """A copy, which has `type` and `properties` as model providers require."""
    if not isinstance(given, Mapping):
        raise ValueError(f"parameters must be a JSON schema in a dict, not {type(given).__name__}")
    try:
        schema = as_json(given)
    except InvalidInputError:
        raise ValueError("its schema is not plain JSON") from None
    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("its schema is invalid at $schema, which must be text")
    try:
        _dialect(schema).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"its schema is invalid at {error.json_path}: {error.message[:200]}") from None
    # A bare {"city": {...}} is a valid schema that says nothing, and so is surely a mistake.
    is_bare = bool(schema) and not schema.keys() & {"type", "properties", "$ref"}
    if is_bare or schema.setdefault("type", "object") != "object":
        raise ValueError('its schema must describe an object: {"type": "object", "properties": {...}}')
    schema.setdefault("properties", {})
    return schema


def _targets_of_references(schema: Schema) -> dict[str, Schema]:
    """By the names that `Shape` looks up. Raise ValueError for a reference that leads out of the schema."""
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    registry: Registry[Any] = Registry()
    targets, waiting = {}, [(root, registry.resolver_with_root(root))]
    while waiting:
        resource, resolver = waiting.pop()
        for keyword in ("$ref", "$dynamicRef"):
            if isinstance(resource.contents, dict) and (reference := resource.contents.get(keyword)):
                try:
                    targets[reference.removeprefix("#/$defs/")] = resolver.lookup(reference).contents
                except Unresolvable:
                    raise ValueError(f"its schema does not hold {reference!r}, and nothing is fetched") from None
        waiting += [(child, resolver.in_subresource(child)) for child in resource.subresources()]
    return targets


def _parts(schema: object, targets: dict[str, Schema]) -> Iterator[Schema]:
    """The schema, and those within it that describe the same object."""
    if isinstance(schema, dict):
        yield schema
        others = [schema.get("then"), schema.get("else"), targets.get(schema.get("$ref", "").removeprefix("#/$defs/"))]
        others += schema.get("dependentSchemas", {}).values()
        for other in [*others, *schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())]:
            yield from _parts(other, targets)


def _shapes_of_arguments(parts: list[Schema], targets: dict[str, Schema]) -> dict[str, Shape]:
    names = [key for part in parts for key in (*part.get("properties", ()), *part.get("required", ()))]
    return {
        key: Shape([part["properties"][key] for part in parts if key in part.get("properties", ())] or [{}], targets)
        for key in dict.fromkeys(names)
    }


def _invites_others(schema: Schema) -> bool:
    """Silence does not: an argument that a schema does not name is far more often a slip than meant."""
    keywords = ("additionalProperties", "patternProperties", "unevaluatedProperties")
    return any(schema.get(keyword, False) is not False for keyword in keywords)


def _with_scalars_read(value: Any, shape: Shape) -> Any:
    """Read "5" as 5, "true" as true and 5.0 as 5 where nothing else fits, as pydantic does for a typed tool."""
    if isinstance(value, list):
        return [_with_scalars_read(item, shape.item(index)) for index, item in enumerate(value)]
    if isinstance(value, dict):
        return {key: _with_scalars_read(item, shape.member(key)) for key, item in value.items()}
    if isinstance(value, str) and not shape.admits("string"):
        text = value.strip().lower()
        if (shape.admits("boolean") and text in ("true", "false")) or (
            shape.admits("integer", "number") and _NUMBER.fullmatch(text)
        ):
            value = json.loads(text)
    if isinstance(value, float) and value.is_integer() and not shape.admits("number"):
        return int(value)
    return value


def _described(error: Any) -> str:
    message = error.message
    # The library starts with the whole value, which could crowd out what is wrong with it.
    if len(shown := repr(error.instance)) > 40:
        message = message.replace(shown, "the value", 1)
    return f"{'.'.join(map(str, error.absolute_path))}: {message}" if error.absolute_path else str(message)
