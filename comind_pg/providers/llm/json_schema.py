"""A pydantic class as a JSON schema that both OpenAI's strict mode and llama.cpp accept."""

import re
from dataclasses import dataclass
from json import dumps
from typing import Any

from pydantic import BaseModel

# Given a bound this large, llama.cpp fails to build its grammar, and then enforces nothing.
_TOO_MANY_REPEATS = 2000
_STRICT_FORMATS = ("date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid")
_NOT_STRICT = {"allOf", "not", "if", "contains", "prefixItems", "patternProperties", "propertyNames"}


@dataclass(frozen=True)
class WireSchema:
    name: str
    body: dict[str, Any]
    # False if a field is a free-form dict, an untyped value or a tuple, which strict mode cannot express.
    is_strict: bool

    @property
    def instruction(self) -> str:
        """What goes into the system message when the server does not enforce the schema."""
        compact = dumps(self.body, separators=(",", ":"), ensure_ascii=False)
        return f"Reply with only a JSON object that fits this schema:\n{compact}"


def wire_schema(schema: type[BaseModel]) -> WireSchema:
    is_strict = True

    def convert(node: Any) -> Any:
        nonlocal is_strict
        if not isinstance(node, dict):  # `true` and `false` are schemas too.
            is_strict = False
            return node
        if "$ref" in node:  # Strict mode allows nothing beside a reference.
            return {"$ref": node["$ref"]}
        node = {key: value for key, value in node.items() if not _is_left_out(key, value)}
        if options := node.pop("oneOf", None) or node.get("anyOf"):
            node["anyOf"] = [convert(option) for option in options]
            if "properties" not in node:  # The options narrow a dict, so they stand in its place.
                node = {key: value for key, value in node.items() if key not in ("type", "additionalProperties")}
        if node.get("additionalProperties") is False or node.get("maxProperties") == 0:
            node.pop("maxProperties", None)
            node.setdefault("properties", {})
        for key in node.keys() & {"properties", "$defs"}:
            node[key] = {name: convert(child) for name, child in node[key].items()}
        if "items" in node:
            node["items"] = convert(node["items"])
        if _is_open(node):
            is_strict = False
        elif "properties" in node:
            node |= {"required": list(node["properties"]), "additionalProperties": False}
        return node

    root = schema.model_json_schema()
    if reference := root.pop("$ref", None):  # The class refers to itself.
        root |= root["$defs"][reference.rpartition("/")[2]]
    body = convert(root)
    return WireSchema(re.sub(r"[^A-Za-z0-9_-]", "_", schema.__name__)[:64], body, is_strict)


def _is_left_out(key: str, value: Any) -> bool:
    """What a server would reject or stumble over, and validation checks anyway."""
    match key:
        case "maxLength" | "maxItems":
            return bool(value >= _TOO_MANY_REPEATS)
        case "format":
            return value not in _STRICT_FORMATS
        case "pattern":  # llama.cpp takes only one that is anchored at both ends.
            return not (value.startswith("^") and value.endswith("$"))
    return key in ("title", "default", "discriminator", "uniqueItems", "examples")


def _is_open(node: dict[str, Any]) -> bool:
    """Whether strict mode has no way to say what the node allows."""
    kinds = node.get("type", ())
    return (
        not (kinds or "anyOf" in node)
        or ("object" in kinds and ("properties" not in node or bool(node.get("additionalProperties"))))
        or ("array" in kinds and "items" not in node)
        or not _NOT_STRICT.isdisjoint(node)
    )
