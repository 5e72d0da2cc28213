"""What a provider has learned about its server."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal


@dataclass(kw_only=True)
class ServerTraits:
    """All calls share it without a lock. Threads that race here cost at worst one rejected request."""

    limit_name: str | None
    has_stream_options: bool
    takes_schemas: bool
    ignores_schemas: bool = False
    # The mode for each kind of schema, since a server may reject only one of them.
    modes: dict[Hashable, str] = field(default_factory=dict)
    # Each name with its value: a model that rejects one reasoning effort may take another.
    rejected: set[tuple[str, object]] = field(default_factory=set)
    # Tools are in doubt from their rejection until a request without them shows whether they were the cause.
    tools: Literal["taken", "in doubt", "rejected"] = "taken"
    thinks: bool = False
    # The reply's limit that the model needed to finish thinking, and the largest that the server takes.
    least_limit: int = 0
    most_limit: int | None = None
    # What a prompt and the reply's limit may come to together, where a server checks their sum.
    most_total: int | None = None
