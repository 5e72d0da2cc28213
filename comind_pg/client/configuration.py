"""Turns a client's options into settings and providers. It touches no database and no network."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from comind_pg.errors import ConfigurationError
from comind_pg.models.action import MODEL_TIERS, ModelTier
from comind_pg.models.llm import LLMProvider, ToolCallingLLM
from comind_pg.models.provider_objects import provider_problem
from comind_pg.models.routing import LLM_MEMBERS, ConfigReport, ModelSummary, RouteSummary
from comind_pg.models.trace import ModelRole, TaskClass
from comind_pg.models.tuning import PromptStyle
from comind_pg.providers import EmbeddingProvider, OpenAILLM, Reranker
from comind_pg.providers.selection import embedder_from, listed_llm, llm_from, other_embedder_from, reranker_from
from comind_pg.runtime.routing import ROLES, TASK_CLASSES, Routed, Router
from comind_pg.runtime.tokens import TokenCounter, estimate_tokens
from comind_pg.settings import Settings, load_settings
from comind_pg.store.connecting import libpq_url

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
    router: Router
    count: TokenCounter


def configure(url: str | None, options: Mapping[str, Any]) -> Configured:
    arguments = {name: value for name, value in {"database_url": url, **options}.items() if name not in _NOT_SETTINGS}
    embedder, other = (_own_provider(arguments, name, _EMBEDDER_MEMBERS) for name in ("embedder", "other_embedder"))
    reranker = _own_provider(arguments, "reranker", ("score",))
    llm, helper_llm = (_own_provider(arguments, name, LLM_MEMBERS) for name in ("llm", "helper_llm"))
    count = arguments.pop("token_counter", None) or estimate_tokens
    settings = load_settings(**arguments)
    router = _router(
        settings, llm or llm_from(settings.llm, settings), helper_llm or llm_from(settings.helper_llm, settings)
    )
    embedder, other = embedder or embedder_from(settings), other or other_embedder_from(settings)
    if other and not embedder:
        raise ConfigurationError('other_embedder is set, but embedder is "none": name the one model as embedder')
    return Configured(settings, embedder, other, reranker or reranker_from(settings), router, count)


def check_config(**options: Any) -> ConfigReport:
    """Describe what a client with these options would run with, or raise the ConfigurationError that it would."""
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
    provider = None if isinstance(arguments.get(name), str) else arguments.pop(name, None)
    if provider is not None and (problem := provider_problem(provider, members, "none")):
        raise ConfigurationError(f"{name} {problem}")
    return provider


def _routed(name: str, llm: LLMProvider, tier: ModelTier, prompt_style: PromptStyle | None = None) -> Routed:
    server, native_tools = (llm.server, llm.native_tools_setting) if isinstance(llm, OpenAILLM) else (None, None)
    return Routed(name, llm, tier, server, native_tools, prompt_style)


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
    return Router(
        models,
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
