"""Which models a call goes to, and in what order."""

import copy
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self, get_args

from comind_pg.errors import ConfigurationError
from comind_pg.providers.circuit_breaker import CircuitBreaker
from comind_pg.types.action import MODEL_TIERS, Escalation, ModelTier
from comind_pg.types.llm import LLMProvider, ModelSettings
from comind_pg.types.policy import Envelope, default_envelope
from comind_pg.types.routing import Routing
from comind_pg.types.trace import ModelRole, TaskClass
from comind_pg.types.tuning import PromptStyle

ROLES: tuple[ModelRole, ...] = get_args(ModelRole)
TASK_CLASSES: tuple[TaskClass, ...] = get_args(TaskClass)

_HELPER_ROLES = ("classify", "judge")
# Every other role and class takes any model.
_DEFAULT_MINIMUMS: dict[str, ModelTier] = {"critic": "balanced", "judge": "balanced", "reasoning": "balanced"}
_rank = MODEL_TIERS.index


@dataclass(frozen=True)
class RoutedModel:
    name: str
    llm: LLMProvider
    tier: ModelTier
    server: str | None = None
    # What the owner has set. None leaves it to the model's profile.
    native_tools: bool | None = None
    prompt_style: PromptStyle | None = None
    settings: ModelSettings = field(default_factory=ModelSettings)

    @property
    def provider(self) -> str:
        return f"{self.llm.name} at {self.server}" if self.server else self.llm.name

    def meets(self, tier: ModelTier | None) -> bool:
        return tier is None or _rank(self.tier) >= _rank(tier)


@dataclass(frozen=True)
class Route:
    """The models to try, in order. `escalation` says why the first choice is not among them."""

    models: list[RoutedModel]
    escalation: Escalation | None = None


class Router:
    """Built from the enabled models, and only the names of the disabled. It refuses rules that cannot be kept.

    `helper` is a model outside the list, which fills the helper's roles and no others.
    """

    def __init__(
        self,
        models: Sequence[RoutedModel],
        routing: Routing | None = None,
        *,
        disabled: Collection[str] = (),
        helper: RoutedModel | None = None,
        envelopes: Mapping[ModelTier, Envelope] | None = None,
        default_window: int = 16_384,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._models = {model.name: model for model in models}
        self._disabled = disabled
        self._envelopes = envelopes or {}
        self._default_window = default_window
        # With no model there is nothing for the rules to name.
        if routing is None or not (models or disabled):
            routing = Routing()
        self._routing = routing
        self._chain = self._main_chain()
        self._firsts: Mapping[str, str] = {}
        self._floors: Mapping[str, ModelTier] = {}
        if routing.helper is not None and helper:
            raise ConfigurationError("helper_llm and routing.helper both name a helper: keep one of them")
        if routing.helper is not None and routing.helper not in disabled:
            helper = self._named(routing.helper, "routing.helper")
        self._helper = helper
        self._breakers = {model.name: CircuitBreaker(clock) for model in self.models}
        if routing.forced is not None:
            self._forced(routing.forced, "routing.forced", TASK_CLASSES)
        else:
            self._check_minimums()

    @classmethod
    def lone(cls, llm: LLMProvider) -> Self:
        return cls([RoutedModel(llm.name, llm, "balanced")])

    def with_only(self, llm: LLMProvider, settings: ModelSettings) -> Self:
        """For a turn with a model of its own, which fills every role within the owner's envelopes."""
        return type(self)([RoutedModel(llm.name, llm, "balanced", settings=settings)], envelopes=self._envelopes)

    @property
    def primary(self) -> RoutedModel | None:
        """The first choice for an answer, which is the forced model if the settings have one."""
        return next(iter(self._candidates("answer", None, None)), None)

    @property
    def models(self) -> list[RoutedModel]:
        """Every enabled model, the helper included."""
        helper = {self._helper.name: self._helper} if self._helper else {}
        return list((self._models | helper).values())

    @property
    def has_helper(self) -> bool:
        return self._helper is not None

    @property
    def providers(self) -> dict[str, str]:
        return {model.name: model.provider for model in self.models}

    @property
    def is_forced(self) -> bool:
        return self._routing.forced is not None

    def enabled(self, name: str | None) -> RoutedModel:
        """The model of that name, or with none the primary."""
        if name is not None:
            return self._helper if self._helper and self._helper.name == name else self._named(name, "the call")
        if self.primary is None:
            raise ConfigurationError("no model is configured: set COMIND_LLM=openai:<model>, or list some in models")
        return self.primary

    def adjusted(self, firsts: Mapping[str, str], floors: Mapping[str, ModelTier]) -> Self:
        """With a first choice and a lowest tier for some classes of task. The models and the cooldowns are shared."""
        router = copy.copy(self)
        router._firsts, router._floors = firsts, floors
        return router

    def route(
        self,
        role: ModelRole,
        task_class: TaskClass | None = None,
        *,
        forced: str | None = None,
        at_least: ModelTier | None = None,
    ) -> Route:
        candidates = self._candidates(role, task_class, forced)
        minimum = self.minimum(role, task_class, forced=forced)
        fit = [model for model in candidates if model.meets(minimum) and model.meets(at_least)]
        chain = [model for model in fit if not self._breakers[model.name].is_open] or fit
        if not chain or chain[0] is (first := candidates[0]) or not first.meets(at_least):
            return Route(chain)
        escalation = Escalation(
            role=role,
            from_model=first.name,
            to_model=chain[0].name,
            reason="provider_failed" if first.meets(minimum) else "below_minimum",
        )
        return Route(chain, escalation)

    def minimum(self, role: ModelRole, task_class: TaskClass | None = None, *, forced: str | None = None) -> ModelTier:
        """The higher of the role's and the class's. A default gives way to the best model there is."""
        tiers = [model.tier for model in self._candidates(role, task_class, forced)]
        best = max(tiers, key=_rank, default=MODEL_TIERS[-1])
        minimums = (
            self._routing.minimum_tiers.get(name) or min(_DEFAULT_MINIMUMS.get(name, "compact"), best, key=_rank)
            for name in (role, task_class or role)
        )
        floor = min(self._floors.get(task_class or role, MODEL_TIERS[0]), best, key=_rank)
        return max(*minimums, floor, key=_rank)

    def cool(self, name: str) -> None:
        self._breakers[name].open_for(self._routing.cooldown_seconds)

    def recover(self, name: str) -> None:
        self._breakers[name].close()

    def window(self, role: ModelRole, forced: str | None = None) -> int:
        """A prompt is compiled once, so it must fit whichever model it falls to."""
        minimum = self.minimum(role, forced=forced)
        windows = (model.llm.window for model in self._candidates(role, None, forced) if model.meets(minimum))
        return min(windows, default=self._default_window)

    def own_envelope(self, tier: ModelTier) -> Envelope:
        return self._envelopes.get(tier, Envelope())

    def envelope(self, tier: ModelTier) -> Envelope:
        return default_envelope(tier).model_copy(update=self.own_envelope(tier).model_dump(exclude_none=True))

    def _candidates(self, role: ModelRole, task_class: TaskClass | None, forced: str | None) -> list[RoutedModel]:
        if forced is not None:
            return [self._forced(forced, "model", [task_class] if task_class else [])]
        if self._routing.forced is not None:
            return [self._models[self._routing.forced]]
        if self._helper and role in _HELPER_ROLES:
            return [self._helper, *(model for model in self._chain if model is not self._helper)]
        return sorted(self._chain, key=lambda model: model.name != self._firsts.get(task_class or role))

    def _named(self, name: str, setting: str) -> RoutedModel:
        if isinstance(name, str) and name in self._models:
            return self._models[name]
        others = ", ".join(map(repr, self._models)) or "there is none"
        if isinstance(name, str) and name in self._disabled:
            raise ConfigurationError(
                f"{setting} names {name!r}, which is disabled: enable it, or name an enabled model ({others})"
            )
        raise ConfigurationError(f"{setting} names {name!r}, which is unknown: name an enabled model ({others})")

    def _forced(self, name: str, setting: str, task_classes: Sequence[TaskClass]) -> RoutedModel:
        """It is held to every role's minimum at once, so that a turn is refused before it acts."""
        model = self._named(name, setting)
        for purpose, tier in self._routing.minimum_tiers.items():
            if purpose in (*ROLES, *task_classes) and not model.meets(tier):
                raise ConfigurationError(
                    f"{setting} forces {name!r}, which is {model.tier}, but routing.minimum_tiers.{purpose} is "
                    f"{tier}: force a model of that tier, or lower the minimum"
                )
        return model

    def _main_chain(self) -> list[RoutedModel]:
        primary, fallbacks = self._routing.primary, self._routing.fallbacks
        if self._disabled and not self._models:
            raise ConfigurationError("models are configured, but all are disabled, so none is routable: enable one")
        first = list(self._models.values())[:1] if primary is None else [self._named(primary, "routing.primary")]
        names = [name for name in (self._models if fallbacks is None else fallbacks) if name not in self._disabled]
        chain = first + [self._named(name, "routing.fallbacks") for name in names]
        return list({model.name: model for model in chain}.values())

    def _check_minimums(self) -> None:
        for purpose, tier in self._routing.minimum_tiers.items():
            role = purpose if purpose in ROLES else "answer"
            if not any(model.meets(tier) for model in self._candidates(role, None, None)):
                raise ConfigurationError(
                    f"no model can fill {purpose!r}, as routing.minimum_tiers.{purpose} is {tier}: "
                    "make an enabled model of that tier the primary or a fallback, or lower the minimum"
                )
