"""How each model is asked: the owner's word first, then its profile, then the default."""

import math
from collections import Counter
from typing import Any

from comind_pg.runtime.llm.routing import RoutedModel, Router
from comind_pg.runtime.meter import budget_of
from comind_pg.types.action import Spending, ToolCall
from comind_pg.types.llm import ToolCallingLLM
from comind_pg.types.trace import TaskClass
from comind_pg.types.tuning import Advice, Choices, PromptStyle, Source, ToolFormat, Tuning

# The answer and the critic take time too.
_CALLS_BESIDE_STEPS = 2


def may_take_tools(model: RoutedModel) -> bool:
    """A provider whose `native_tools` is only a guess says so with `takes_tools`."""
    return isinstance(model.llm, ToolCallingLLM) and getattr(model.llm, "takes_tools", model.llm.native_tools)


def _tool_format(model: RoutedModel, advice: Advice) -> tuple[ToolFormat, Source]:
    if not may_take_tools(model):
        return "json", "provider"
    if model.native_tools is not None:
        return "native" if model.native_tools else "json", "owner"
    if advice.tool_format:
        return advice.tool_format.value, advice.tool_format.source
    return "native" if isinstance(model.llm, ToolCallingLLM) and model.llm.native_tools else "json", "default"


def _prompt_style(model: RoutedModel, advice: Advice) -> tuple[PromptStyle, Source]:
    if model.prompt_style:
        return model.prompt_style, "owner"
    return (advice.prompt_style.value, advice.prompt_style.source) if advice.prompt_style else ("plain", "default")


def _budget(model: RoutedModel, router: Router, tuning: Tuning, advice: Advice) -> tuple[Spending, dict[str, Source]]:
    """A profile only lowers, and only what is still a default."""
    amounts, own = dict(budget_of(router.envelope(model.tier))), router.own_envelope(model.tier)
    sources: dict[str, Source] = {name: "default" if getattr(own, name) is None else "owner" for name in amounts}
    for name, amount in tuning.applied("budget", model.name).items():
        amounts[name], sources[name] = amount, "recommendation"
    defaults = [name for name, source in sources.items() if source == "default"]

    def lower(name: str, amount: int, source: Source) -> None:
        if name in defaults and amount < amounts[name]:
            amounts[name], sources[name] = amount, source

    if share := advice.share_of_budget:
        for name in ("steps", "tokens"):
            lower(name, math.ceil(amounts[name] * share.value), share.source)
    if (latency := advice.milliseconds) and latency.value:
        calls_in_time = int(amounts["seconds"] * 1000 / latency.value)
        lower("steps", max(calls_in_time - _CALLS_BESIDE_STEPS, 1), latency.source)
    return Spending(**amounts), sources


def choose(model: RoutedModel, router: Router, tuning: Tuning) -> Choices:
    advice = tuning.advice.get(model.name) or Advice()
    tool_format, format_source = _tool_format(model, advice)
    prompt_style, style_source = _prompt_style(model, advice)
    budget, budget_sources = _budget(model, router, tuning, advice)
    return Choices(
        model=model.name,
        provider=model.provider,
        tier=model.tier,
        tool_format=tool_format,
        prompt_style=prompt_style,
        budget=budget,
        chosen_by={"tool_format": format_source, "prompt_style": style_source, **budget_sources},
    )


def needs_small_steps(model: RoutedModel, tuning: Tuning) -> bool:
    """Rates cannot tell: a server that enforces a schema makes any model's JSON valid."""
    if model.prompt_style:
        return model.prompt_style == "explicit"
    advised = (tuning.advice.get(model.name) or Advice()).small_steps
    return bool(advised and advised.value)


class Tuner:
    """One turn's choices, and the tally of each model that it asks."""

    def __init__(self, router: Router, tuning: Tuning, forced: str | None) -> None:
        self.router = router.adjusted(tuning.applied("route"), tuning.applied("tier"))
        self._plain_router, self._forced = router, forced
        self._choices = {model.name: choose(model, router, tuning) for model in router.models}
        self._used: dict[str, Choices] = {}
        self._calls: Counter[str] = Counter()
        self._valid_calls: Counter[str] = Counter()

    @property
    def has_explicit_style(self) -> bool:
        return any(choices.prompt_style == "explicit" for choices in self._choices.values())

    def choices(self, model: RoutedModel) -> Choices:
        return self._choices[model.name]

    def change(self, name: str, choice: str, value: str) -> None:
        """What was chosen turns out to be impossible."""
        choices = self._choices[name]
        sources = choices.chosen_by | {choice: "provider"}
        self._choices[name] = choices.model_copy(update={choice: value, "chosen_by": sources})

    def give_up_explicit_style(self) -> None:
        for name in [name for name, choices in self._choices.items() if choices.prompt_style == "explicit"]:
            self.change(name, "prompt_style", "plain")

    def note_asked(self, model: RoutedModel, task_class: TaskClass, *, has_tools: bool) -> None:
        choices, earlier = self._choices[model.name], self._used.get(model.name)
        route = earlier.chosen_by["route"] if earlier else self._route_source(task_class)
        tool_format = earlier.tool_format if earlier else None
        if has_tools:
            tool_format = choices.tool_format
        update = {"tool_format": tool_format, "chosen_by": choices.chosen_by | {"route": route}}
        self._used[model.name] = choices.model_copy(update=update)

    def note_call(self, model: RoutedModel, call: ToolCall) -> None:
        self._calls[model.name] += 1
        if call.status != "invalid" and call.effect is not None:
            self._valid_calls[model.name] += 1

    @property
    def uses(self) -> list[dict[str, Any]]:
        return [
            choices.model_dump() | {"calls": self._calls[name], "valid_calls": self._valid_calls[name]}
            for name, choices in self._used.items()
        ]

    def _route_source(self, task_class: TaskClass) -> Source:
        if self._forced is not None or self.router.is_forced:
            return "owner"
        adjusted = self.router.route("answer", task_class).models
        plain = self._plain_router.route("answer", task_class).models
        return "default" if adjusted == plain else "recommendation"
