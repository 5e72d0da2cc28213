"""The keys of the HTTP API."""

from typing import Literal

from pydantic import Field

from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime

Grant = Literal["approvals", "goals", "identity"]


class ApiKey(Result):
    """What a key of the HTTP API may do.

    Attributes:
        context: The context that it is confined to. It is None for a key of the whole tenant.
        grants: What it may change beside memories. A key of the whole tenant has every grant, unless it is read-only.
    """

    id: str
    tenant: str
    name: str | None
    context: str | None
    read_only: bool
    grants: list[Grant]
    created_at: UtcTime


class NewApiKey(ApiKey):
    """A key that has just been made.

    Attributes:
        secret: What a client sends as its bearer token. It is not stored, so it cannot be shown again.
    """

    secret: str = Field(repr=False)
