"""What the OpenAPI document needs beyond what FastAPI reads from the routes."""

from typing import Any

from fastapi import FastAPI

from comind_pg.server.errors import Failure
from comind_pg.server.gate import OPEN_PATHS

FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Failure, "description": "The request was refused, and changed nothing."},
    "5XX": {"model": Failure, "description": "The database or a model failed."},
}
_EVENTS = "text/event-stream"


def _mend_stream(responses: dict[str, Any]) -> None:
    """FastAPI describes events with a keyword of OpenAPI 3.2, which tools for 3.1 refuse, and calls errors events."""
    stream = responses["200"]["content"][_EVENTS]
    stream["x-event-data"] = stream.pop("itemSchema")["properties"]["data"]["contentSchema"]
    responses["200"]["description"] = "Server-sent events. The data of each is a TurnEvent or an ErrorEvent, as JSON."
    for status in FAILURES:
        responses[str(status)]["content"] = {"application/json": responses[str(status)]["content"][_EVENTS]}


class DocumentedApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        # FastAPI keeps the document, so it may have been completed already.
        if "securitySchemes" not in document["components"]:
            document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            for path, operations in document["paths"].items():
                for operation in operations.values():
                    operation["security"] = [] if path in OPEN_PATHS else [{"key": []}]
                    if _EVENTS in operation["responses"]["200"]["content"]:
                        _mend_stream(operation["responses"])
        return document
