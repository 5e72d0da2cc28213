"""The contracts of the HTTP API, from its OpenAPI document. A schema's name counts, as generated clients use it."""

from typing import Any

from comind_pg import AsyncComind
from comind_pg.server import create_app
from scripts.surface.contract import Contract, Entries

Schema = dict[str, Any]


def _forms(schema: Schema) -> list[str]:
    """Each type or value that fits the schema."""
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [form for choice in choices for form in _forms(choice)]
    if "enum" in schema:
        return [repr(value) for value in schema["enum"]]
    if schema.get("type") == "array":
        return [f"array of {form}" for form in _forms(schema.get("items", {}))]
    return [schema.get("$ref", schema.get("type", "anything")).rpartition("/")[2]]


def _body(message: Schema) -> list[str]:
    return [form for content in message.get("content", {}).values() for form in _forms(content.get("schema", {}))]


def contracts() -> Entries:
    document = create_app(AsyncComind(embedder="none")).openapi()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route, parameters = f"http {method.upper()} {path}", operation.get("parameters", [])
            offers = [f"id {operation['operationId']}"]
            offers += [f"takes {form}" for form in _body(operation.get("requestBody", {}))]
            offers += [f"gives {form}" for form in _body(operation["responses"]["200"])]
            yield route, Contract(offers=offers, demands=[each["name"] for each in parameters if each["required"]])
            yield from ((f"{route} ?{each['name']}", Contract(offers=_forms(each["schema"]))) for each in parameters)
    for name, schema in document["components"]["schemas"].items():
        # A body refuses unknown fields, and a result does not.
        is_body = schema.get("additionalProperties") is False
        yield f"http {name}", Contract(demands=schema.get("required", []) if is_body else [])
        for field, shape in schema.get("properties", {}).items():
            forms = _forms(shape)
            yield f"http {name}.{field}", Contract(offers=forms) if is_body else Contract(demands=forms)
