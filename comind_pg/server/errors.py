"""The one shape of error, and the status of each cause."""

import json
import logging
from collections.abc import Mapping
from typing import Literal

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from comind_pg import (
    ComindError,
    ConfigurationError,
    DatabaseError,
    DatabaseUnavailableError,
    EmbedderMismatchError,
    EmbeddingError,
    InvalidInputError,
    ModelError,
    NotFoundError,
    ThreadBusyError,
    TurnError,
)
from comind_pg.types.base import describe_problems

log = logging.getLogger("comind_pg")

Code = Literal[
    "malformed",
    "unauthorized",
    "forbidden",
    "not_found",
    "method_not_allowed",
    "not_configured",
    "thread_busy",
    "too_large",
    "not_json",
    "invalid_input",
    "rate_limited",
    "internal",
    "model_failed",
    "unavailable",
]
_STATUSES: dict[Code, int] = {
    "malformed": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "not_configured": 409,
    "thread_busy": 409,
    "too_large": 413,
    "not_json": 415,
    "invalid_input": 422,
    "rate_limited": 429,
    "internal": 500,
    "model_failed": 502,
    "unavailable": 503,
}
# The first class that fits decides. Their messages are written for callers.
_CODES: dict[type[ComindError], Code] = {
    InvalidInputError: "invalid_input",
    NotFoundError: "not_found",
    ThreadBusyError: "thread_busy",
    ConfigurationError: "not_configured",
    EmbedderMismatchError: "not_configured",
    ModelError: "model_failed",
    TurnError: "internal",
}
# The messages of these can name the operator's hosts and roles, so only the log has them.
_CAUSES: dict[type[ComindError], str] = {
    DatabaseUnavailableError: "the database is unreachable or busy",
    DatabaseError: "the database refused the call, or gave up waiting for a lock",
    EmbeddingError: "the embedder failed",
}


class ErrorDetail(BaseModel):
    """Why a request failed."""

    code: Code = Field(description="The kind of failure, for programs.")
    message: str = Field(description="Its cause, for people. It names the field that is wrong.")


class Failure(BaseModel):
    """The body of every response whose status is 400 or more."""

    error: ErrorDetail


class RefusalError(Exception):
    """Ends a request with an error that the server itself has found."""

    def __init__(self, code: Code, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.headers = headers


def detail_of(error: Exception) -> ErrorDetail:
    code, message = _explained(error)
    # A message can quote a lone surrogate from the request, which has no UTF-8.
    return ErrorDetail(code=code, message=message.encode(errors="replace").decode())


def _explained(error: Exception) -> tuple[Code, str]:
    if isinstance(error, RefusalError):
        return error.code, str(error)
    if isinstance(error, RequestValidationError):
        return _explained_request(error)
    if isinstance(error, HTTPException):
        return _explained_status(error)
    for kind, code in _CODES.items():
        if isinstance(error, kind):
            return code, str(error)
    for kind, cause in _CAUSES.items():
        if isinstance(error, kind):
            log.warning("A request failed: %s", error)
            return "unavailable", f"{cause}: try again, or see the server's log"
    return "internal", "the server failed: its log has the cause"


def _explained_request(error: RequestValidationError) -> tuple[Code, str]:
    if isinstance(error.body, bytes):
        return "not_json", "the body must be JSON, sent with Content-Type: application/json"
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return "malformed", f"the body is not JSON: {first['ctx']['error']}, at character {first['loc'][-1]}"
    if first["loc"] == ("body",):
        return "invalid_input", "the body must be a JSON object"
    # Each place starts with "body", "query", "path" or "header".
    return "invalid_input", describe_problems([problem | {"loc": problem["loc"][1:]} for problem in error.errors()])


def _explained_status(error: HTTPException) -> tuple[Code, str]:
    known: dict[int, tuple[Code, str]] = {
        404: ("not_found", "there is no such route: /openapi.json lists them"),
        405: ("method_not_allowed", "this route does not take that method: /openapi.json lists them"),
        413: ("too_large", "the body is larger than this server's limit"),
    }
    return known.get(error.status_code, ("malformed", "the body cannot be read as JSON in UTF-8"))


def response_for(error: Exception) -> Response:
    detail = detail_of(error)
    return Response(
        json.dumps(Failure(error=detail).model_dump()),
        status_code=_STATUSES[detail.code],
        headers=getattr(error, "headers", None),
        media_type="application/json",
    )


def handle_errors(app: FastAPI) -> None:
    async def handle(_: Request, error: Exception) -> Response:
        return response_for(error)

    for kind in (RefusalError, ComindError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, handle)
