"""A tenant in a file, and the progress of the long calls that move data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime

EXPORT_FORMAT = "comind-pg tenant"


class Export(Result):
    """What an export file holds.

    Attributes:
        revision: The schema revision of the database that it came from.
        rows: How many rows it has of each table.
        sha256: The digest of all its bytes before the closing line.
    """

    tenant: str
    revision: str
    exported_at: UtcTime
    rows: dict[str, int]
    sha256: str


class ContextExport(Result):
    """What `export_context` wrote.

    Attributes:
        items: How many items each section of the file has, such as "memories" and "traces".
    """

    tenant: str
    context: str
    exported_at: UtcTime
    items: dict[str, int]


@dataclass(frozen=True)
class Progress:
    """How far a long call has come.

    Attributes:
        stage: What the call is doing.
        done: The rows, or the memories, that are done so far.
        total: How many there are in all, or None where that is not known yet.
    """

    stage: Literal["checking", "storing", "embedding", "exporting"]
    done: int
    total: int | None = None


OnProgress = Callable[[Progress], object]
