"""The JSON schema of a tool's parameters, and what it says of a value."""

import json
from contextlib import suppress
from typing import Any

Schema = dict[str, Any]

_NESTING = ("anyOf", "oneOf", "allOf", "items", "prefixItems", "additionalProperties", "propertyNames", "contentSchema")


def compact(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    """Without titles, with every object closed, and with references only where a type contains itself."""
    recursive: list[str] = []

    def convert(node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [convert(child, within) for child in node]
        if not isinstance(node, dict):
            return node
        node = {key: value for key, value in node.items() if key not in ("title", "discriminator")}
        for key in node.keys() & {"properties", "patternProperties"}:
            node[key] = {name: convert(child, within) for name, child in node[key].items()}
        for key in _NESTING:
            if key in node:
                node[key] = convert(node[key], within)
        if "properties" in node:
            node["additionalProperties"] = False
        name = node.get("$ref", "").removeprefix("#/$defs/")
        if name in definitions and name not in within:
            del node["$ref"]
            return convert(definitions[name], (*within, name)) | node
        if name in definitions and name not in recursive:
            recursive.append(name)
        return node

    result: Schema = convert(schema, ())
    for name in recursive:  # It grows as definitions lead to others.
        result.setdefault("$defs", {})[name] = convert(definitions[name], (name,))
    return result


class Shape:
    """All the alternatives that a schema has for one place in a value."""

    def __init__(self, schemas: list[Any], definitions: dict[str, Schema]) -> None:
        self._definitions = definitions
        self.options: list[Schema] = []
        for schema in schemas:
            if not isinstance(schema, dict):
                self.options.append({})
            elif target := definitions.get(schema.get("$ref", "").removeprefix("#/$defs/")):
                self.options += Shape([target], definitions).options
            elif choices := schema.get("anyOf") or schema.get("oneOf"):
                self.options += Shape(choices, definitions).options
            elif len(schema.get("allOf", ())) == 1 and "type" not in schema:
                self.options += Shape(schema["allOf"], definitions).options
            else:
                self.options.append(schema)

    def admits(self, *kinds: str) -> bool:
        return any(kind in option.get("type", kind) for option in self.options for kind in kinds)

    @property
    def is_choice(self) -> bool:
        """True if it has a fixed set of values, as a Literal or an Enum has."""
        return all("enum" in option or "const" in option or option.get("type") == "null" for option in self.options)

    def member(self, key: str) -> "Shape":
        objects = self._of_type("object")
        named = [option["properties"][key] for option in objects if key in option.get("properties", {})]
        free = [option.get("additionalProperties") for option in objects if "properties" not in option]
        return Shape(named + free or [{}], self._definitions)

    def item(self, index: int) -> "Shape":
        found = [
            option["prefixItems"][index] if index < len(option.get("prefixItems", ())) else option.get("items")
            for option in self._of_type("array")
        ]
        return Shape(found or [{}], self._definitions)

    def repaired(self, value: Any, place: str) -> Any:
        """Mend what can mean only one thing, and raise ValueError for a boolean that would pass as a number."""
        if isinstance(value, str) and not self.admits("string") and self.admits("array", "object"):
            with suppress(ValueError):
                value = json.loads(value)
        if isinstance(value, bool):
            if self.admits("integer", "number") and not self.admits("boolean"):
                raise ValueError(f"{place}: should be a number, not true or false")
        elif isinstance(value, int) and self.admits("string") and not self.admits("integer", "number", "boolean"):
            return value if any("format" in option for option in self.options) else str(value)
        elif isinstance(value, list):
            return [self.item(index).repaired(item, f"{place}.{index}") for index, item in enumerate(value)]
        elif isinstance(value, dict):
            return {
                key: self.member(key).repaired(item, f"{place}.{key}")
                for key, item in value.items()
                if item is not None or not self._has_default_for_null(key)
            }
        return value

    def ordered(self, value: Any) -> Any:
        """With keys and the members of sets sorted, so that every process spells it alike."""
        if isinstance(value, dict):
            return {key: self.member(key).ordered(value[key]) for key in sorted(value)}
        if isinstance(value, list):
            items = [self.item(index).ordered(item) for index, item in enumerate(value)]
            is_set = all(option.get("uniqueItems") for option in self._of_type("array") or [{}])
            return sorted(items, key=json.dumps) if is_set else items
        return value

    def _of_type(self, kind: str) -> list[Schema]:
        return [option for option in self.options if kind in option.get("type", kind)]

    def _has_default_for_null(self, key: str) -> bool:
        owners = [option for option in self.options if key in option.get("properties", {})]
        return any(key not in owner.get("required", ()) for owner in owners) and not self.member(key).admits("null")
