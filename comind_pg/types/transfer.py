"""A tenant in a file, and the progress of the long calls that move data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from comind_pg.types.base import Result
from comind_pg.types.values import UtcTime

EXPORT_FORMAT = "comind-pg tenant"


class Export(Result):
    """What a file holds: the `rows` of each table, from a database at that `revision`."""

    tenant: str
    revision: str
    exported_at: UtcTime
    rows: dict[str, int]
    sha256: str


@dataclass(frozen=True)
class Progress:
    """The rows, or the memories, that are done so far. `total` is None where it is not known yet."""

    stage: Literal["checking", "storing", "embedding", "exporting"]
    done: int
    total: int | None = None


OnProgress = Callable[[Progress], object]
