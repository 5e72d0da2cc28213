"""The keywords of a client."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypedDict

from comind_pg.models.action import ModelTier
from comind_pg.models.autonomy import Remediation
from comind_pg.models.llm import LLMProvider
from comind_pg.models.policy import Envelope, Policy
from comind_pg.models.routing import Model, Routing
from comind_pg.models.tuning import PromptStyle
from comind_pg.providers import EmbeddingProvider, Reranker
from comind_pg.runtime.roles import Roles
from comind_pg.runtime.tokens import TokenCounter


class Options(TypedDict, total=False):
    """The settings that a client takes as keywords."""

    embedder: EmbeddingProvider | str | None
    other_embedder: EmbeddingProvider | str | None
    reranker: Reranker | str | None
    llm: LLMProvider | str | None
    helper_llm: LLMProvider | str | None
    llm_url: str | None
    llm_api_key: str | None
    llm_window: int | None
    llm_timeout: float | None
    llm_native_tools: bool | None
    llm_prompt_style: PromptStyle | None
    models: Mapping[str, Model | Mapping[str, Any]] | None
    routing: Routing | Mapping[str, Any] | None
    envelopes: Mapping[ModelTier, Envelope | Mapping[str, Any]] | None
    policy: Policy | Mapping[str, Any] | None
    roles: Roles | None
    token_counter: TokenCounter | None
    turn_lease_seconds: float | None
    turn_wait_seconds: float | None
    home: Path | str | None
    language: str | None
    autonomy: bool | None
    pool_size: int | None
    connect_timeout: float | None
    embedder_url: str | None
    embedder_api_key: str | None
    embedder_dimensions: int | None
    embedder_timeout: float | None
    other_embedder_url: str | None
    other_embedder_api_key: str | None
    other_embedder_dimensions: int | None
    cold_after_days: float | None
    trace_retention_days: float | None
    daily_tokens: int | None
    job_lease_seconds: float | None
    poll_seconds: float | None
    clock: Callable[[], datetime] | None
    on_degraded: Callable[[Remediation], object] | None
    span_content: bool | None
    audit_hmac_secret: str | None
    audit_retired_secrets: Sequence[str] | None
    audit_insecure_fallback: bool | None
