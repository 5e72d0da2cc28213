"""comind-pg with default settings, before and after consolidation."""

import sys
from collections.abc import Iterable
from typing import Any

from benchmarks.scratch import tidy
from comind_pg import Comind
from comind_pg.providers import EmbeddingProvider

BEFORE, AFTER = PHASES = ("before", "after")


def options_of(phase: str) -> dict[str, Any]:
    """The engine is off before consolidation, or it would consolidate. A developer's own models stay out."""
    return {"reranker": "none", "llm": "none", "helper_llm": "none", "models": {}, "autonomy": phase == AFTER}


def client(url: str, home: str, embedder: EmbeddingProvider, phase: str, **options: Any) -> Comind:
    return Comind(url, home=home, embedder=embedder, **options_of(phase) | options)


def consolidate(url: str, home: str, embedder: EmbeddingProvider, tenants: Iterable[str], **options: Any) -> None:
    """Finishes all the work that is due, so that an engine then finds none."""
    with client(url, home, embedder, BEFORE, **options) as db:
        while (report := db.run_jobs()).done or report.failed:
            if report.failed:
                sys.exit(f"Background jobs failed, so the figures would mean nothing: {dict(report.failed)}")
        for tenant in tenants:
            status = db.tenant(tenant).status()
            if status.unembedded or status.unsealed or status.to_summarise or status.is_degraded:
                sys.exit(f"Background work is left, so the figures would mean nothing: {status}")
    tidy(url)
