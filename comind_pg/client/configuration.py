"""Turns a client's options into settings and providers. It touches no database and no network."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypedDict

from comind_pg.errors import ConfigurationError
from comind_pg.providers import EmbeddingProvider, Judge, Reranker
from comind_pg.providers.embedders.options import Pooling
from comind_pg.providers.llm.chat_llm import ChatLLM
from comind_pg.providers.selection import (
    embedder_from,
    judge_from,
    listed_llm,
    llm_from,
    other_embedder_from,
    reranker_from,
)
from comind_pg.runtime.llm.routing import ROLES, TASK_CLASSES, RoutedModel, Router
from comind_pg.runtime.prompt.tokens import TokenCounter, estimate_tokens
from comind_pg.runtime.roles import Roles
from comind_pg.settings import Settings, load_settings
from comind_pg.store.urls import libpq_url
from comind_pg.types.action import MODEL_TIERS, ModelTier
from comind_pg.types.jobs import Remediation
from comind_pg.types.llm import LLMProvider, ModelSettings, ToolCallingLLM
from comind_pg.types.policy import Envelope, Policy
from comind_pg.types.routing import (
    LLM_MEMBERS,
    ConfigReport,
    Model,
    ModelSummary,
    RouteSummary,
    Routing,
    provider_problem,
)
from comind_pg.types.trace import ModelRole, TaskClass
from comind_pg.types.tuning import PromptStyle


class Options(TypedDict, total=False):
    """The settings that a client takes as keywords."""

    embedder: EmbeddingProvider | str | None
    other_embedder: EmbeddingProvider | str | None
    reranker: Reranker | str | None
    judge: Judge | str | None
    llm: LLMProvider | str | None
    helper_llm: LLMProvider | str | None
    llm_url: str | None
    llm_api_key: str | None
    llm_window: int | None
    llm_timeout: float | None
    llm_native_tools: bool | None
    llm_prompt_style: PromptStyle | None
    llm_settings: ModelSettings | Mapping[str, Any] | None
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
    call_timeout: float | None
    keepalive_seconds: int | None
    embedder_url: str | None
    embedder_api_key: str | None
    embedder_dimensions: int | None
    embedder_timeout: float | None
    embedder_pooling: Pooling | None
    embedder_query_prefix: str | None
    embedder_document_prefix: str | None
    other_embedder_url: str | None
    other_embedder_api_key: str | None
    other_embedder_dimensions: int | None
    other_embedder_pooling: Pooling | None
    other_embedder_query_prefix: str | None
    other_embedder_document_prefix: str | None
    cold_after_days: float | None
    trace_retention_days: float | None
    daily_tokens: int | None
    job_lease_seconds: float | None
    poll_seconds: float | None
    idle_seconds: float | None
    clock: Callable[[], datetime] | None
    on_degraded: Callable[[Remediation], object] | None
    span_content: bool | None
    audit_hmac_secret: str | None
    audit_retired_secrets: Sequence[str] | None
    audit_insecure_fallback: bool | None


# Read where they are needed, and not through the settings.
_OTHER_VARIABLES = ("COMIND_CACHE", "COMIND_CONDA_CHANNEL")
_NOT_SETTINGS = ("roles", "clock", "on_degraded")
_EMBEDDER_MEMBERS = ("name", "embed_documents", "embed_queries")


@dataclass(frozen=True)
class Configured:
    settings: Settings
    embedder: EmbeddingProvider | None
    other_embedder: EmbeddingProvider | None
    reranker: Reranker | None
    judge: Judge | None
    router: Router
    count: TokenCounter


def configure(url: str | None, options: Mapping[str, Any]) -> Configured:
    arguments = {name: value for name, value in {"database_url": url, **options}.items() if name not in _NOT_SETTINGS}
    embedder = _own_provider(arguments, "embedder", _EMBEDDER_MEMBERS)
    other_embedder = _own_provider(arguments, "other_embedder", _EMBEDDER_MEMBERS)
    reranker = _own_provider(arguments, "reranker", ("score",))
    judge = _own_provider(arguments, "judge", ("compare",))
    llm = _own_provider(arguments, "llm", LLM_MEMBERS)
    helper_llm = _own_provider(arguments, "helper_llm", LLM_MEMBERS)
    count = arguments.pop("token_counter", None) or estimate_tokens
    settings = load_settings(**arguments)
    router = _router(
        settings,
        llm=llm or llm_from(settings.llm, settings),
        helper_llm=helper_llm or llm_from(settings.helper_llm, settings),
    )
    embedder = embedder or embedder_from(settings)
    other_embedder = other_embedder or other_embedder_from(settings)
    if other_embedder and not embedder:
        raise ConfigurationError('other_embedder is set, but embedder is "none": name the one model as embedder')
    return Configured(
        settings=settings,
        embedder=embedder,
        other_embedder=other_embedder,
        reranker=reranker or reranker_from(settings),
        judge=judge or judge_from(settings),
        router=router,
        count=count,
    )


def check_config(**options: Any) -> ConfigReport:
    """Describe what a client with these options would run with. It connects to nothing, and shows no secret.

    Args:
        **options: The same options as `Comind` takes.

    Raises:
        ConfigurationError: A client would refuse these settings.
    """
    configured = configure(None, options)
    settings, router = configured.settings, configured.router
    if settings.database_url is not None:
        libpq_url(settings.database_url)

    def route(role: ModelRole, task_class: TaskClass | None = None) -> RouteSummary:
        chain = router.route(role, task_class).models if role != "classify" or router.has_helper else []
        names = [model.name for model in chain]
        return RouteSummary(name=task_class or role, minimum=router.minimum(role, task_class), models=names)

    return ConfigReport(
        models=_summaries(settings, router),
        routes=[*map(route, ROLES), *(route("answer", task_class) for task_class in TASK_CLASSES)],
        forced=settings.routing.forced if router.primary else None,
        cooldown_seconds=settings.routing.cooldown_seconds,
        envelopes={tier: router.envelope(tier) for tier in MODEL_TIERS},
        policy=settings.policy,
        unknown_variables=_unknown_variables(settings),
    )


def _own_provider(arguments: dict[str, Any], name: str, members: Sequence[str]) -> Any:
    """Takes a provider object out of the arguments. A text stays in, as the setting that it is."""
    if isinstance(arguments.get(name), str):
        return None
    provider = arguments.pop(name, None)
    if provider is not None and (problem := provider_problem(provider, members, "none")):
        raise ConfigurationError(f"{name} {problem}")
    return provider


def _routed(name: str, llm: LLMProvider, tier: ModelTier, prompt_style: PromptStyle | None = None) -> RoutedModel:
    model = RoutedModel(name=name, llm=llm, tier=tier, prompt_style=prompt_style)
    if isinstance(llm, ChatLLM):
        return replace(model, server=llm.server, native_tools=llm.native_tools_setting)
    return model


def _router(settings: Settings, llm: LLMProvider | None, helper_llm: LLMProvider | None) -> Router:
    if llm and settings.models:
        raise ConfigurationError(
            'llm and models are both set: list that model in models, and unset llm or make it "none"'
        )
    disabled = [name for name, model in settings.models.items() if not model.enabled]
    models = [
        _routed(name, listed_llm(name, model, settings), model.tier, model.prompt_style)
        for name, model in settings.models.items()
        if model.enabled
    ]
    if llm:
        models = [_routed(llm.name, llm, "balanced", settings.llm_prompt_style)]
    helper = None
    if helper_llm:
        # Cooldowns go by name, and the helper's failure says nothing about another model.
        is_taken = helper_llm.name in (*disabled, *(model.name for model in models))
        helper = _routed(f"{helper_llm.name} (helper)" if is_taken else helper_llm.name, helper_llm, "balanced")
    own = {name: model.settings for name, model in settings.models.items()}
    return Router(
        [replace(model, settings=own.get(model.name, model.settings).over(settings.llm_settings)) for model in models],
        settings.routing,
        disabled=disabled,
        helper=helper,
        envelopes=settings.envelopes,
        default_window=settings.llm_window,
    )


def _summaries(settings: Settings, router: Router) -> list[ModelSummary]:
    enabled = [
        ModelSummary(
            name=model.name,
            llm=model.llm.name,
            tier=model.tier,
            enabled=True,
            server=model.server,
            window=model.llm.window,
            native_tools=isinstance(model.llm, ToolCallingLLM) and model.llm.native_tools,
        )
        for model in router.models
    ]
    return enabled + [
        ModelSummary(
            name=name, llm=model.llm if isinstance(model.llm, str) else model.llm.name, tier=model.tier, enabled=False
        )
        for name, model in settings.models.items()
        if not model.enabled
    ]


def _unknown_variables(settings: Settings) -> list[str]:
    known = {f"COMIND_{name.upper()}" for name in Settings.model_fields}
    known |= {*_OTHER_VARIABLES, *((model.api_key_env or "").upper() for model in settings.models.values())}
    return sorted(
        name
        for name in os.environ
        if name.upper().startswith("COMIND_") and name.upper() not in known and not name.startswith("COMIND_TEST_")
    )
