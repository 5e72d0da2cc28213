"""What long calls tell their `on_progress`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Progress:
    """The rows, or the memories, that are done so far. `total` is None where it is not known yet."""

    stage: Literal["checking", "storing", "embedding", "exporting"]
    done: int
    total: int | None = None


OnProgress = Callable[[Progress], object]
