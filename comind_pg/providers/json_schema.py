"""A pydantic class as a JSON schema that both OpenAI's strict mode and llama.cpp accept."""

from dataclasses import dataclass
from json import dumps
from typing import Any

from pydantic import BaseModel

# Given a bound this large, llama.cpp fails to build its grammar, and then enforces nothing.
_TOO_MANY_REPEATS = 2000


@dataclass(frozen=True)
class WireSchema:
    body: dict[str, Any]
    # False if a field is a free-form dict, which strict mode cannot express.
    is_strict: bool

    @property
    def instruction(self) -> str:
        """What goes into the system message when the server does not enforce the schema."""
        compact = dumps(self.body, separators=(",", ":"), ensure_ascii=False)
        return f"Reply with only a JSON object that fits this schema:\n{compact}"


def wire_schema(schema: type[BaseModel]) -> WireSchema:
    is_strict = True

    def convert(node: dict[str, Any]) -> dict[str, Any]:
        nonlocal is_strict
        if "$ref" in node:  # Strict mode allows nothing beside a reference.
            return {"$ref": node["$ref"]}
        node = {key: value for key, value in node.items() if key not in ("title", "default", "discriminator")}
        for key in ("maxLength", "maxItems"):
            if node.get(key, 0) >= _TOO_MANY_REPEATS:
                del node[key]
        for key in node.keys() & {"properties", "$defs"}:
            node[key] = {name: convert(child) for name, child in node[key].items()}
        if options := node.pop("oneOf", None) or node.get("anyOf"):
            node["anyOf"] = [convert(option) for option in options]
        if "items" in node:
            node["items"] = convert(node["items"])
        if "properties" in node:
            node |= {"required": list(node["properties"]), "additionalProperties": False}
        elif node.get("type") == "object":
            is_strict = False
        return node

    body = convert(schema.model_json_schema())
    return WireSchema(body, is_strict)
