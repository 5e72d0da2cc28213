"""Model calls: each is routed, budgeted, recorded and masked."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from comind_pg.effects import Plan, start
from comind_pg.errors import ConfigurationError, ModelError, ModelRefusalError, ModelReplyError
from comind_pg.runtime.lease import Lease
from comind_pg.runtime.llm.routing import RoutedModel, Router
from comind_pg.runtime.meter import Meter, OverBudgetError
from comind_pg.runtime.prompt.budget import reply_tokens
from comind_pg.runtime.prompt.tokens import TokenCounter
from comind_pg.runtime.secrets import masked
from comind_pg.runtime.spans import Spans
from comind_pg.runtime.store import Record
from comind_pg.types.action import Escalation, ModelTier
from comind_pg.types.llm import Acted, Attempt, Filled, Message, Schema
from comind_pg.types.trace import ModelCall, ModelRole, TaskClass

R = TypeVar("R")
Reply = TypeVar("Reply", bound=Filled[Any] | Acted)


def _total(counts: Sequence[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _without_secrets(attempt: Attempt) -> Attempt:
    texts = {"reply": attempt.reply, "problem": attempt.problem}
    return attempt.model_copy(update={name: masked(text) for name, text in texts.items() if text})


class ModelCaller:
    def __init__(
        self,
        router: Router,
        forced: str | None,
        count: TokenCounter,
        record: Record,
        lease: Lease,
        meter: Meter,
        spans: Spans,
    ) -> None:
        self.router, self.count, self.lease, self.meter = router, count, lease, meter
        self.spans, self._forced, self._record = spans, forced, record

    def window(self, role: ModelRole) -> int:
        return self.router.window(role, self._forced)

    def models(self, role: ModelRole, task_class: TaskClass | None = None) -> list[RoutedModel]:
        route = self.router.route(role, task_class, forced=self._forced)
        self._record.escalations += filter(None, [route.escalation])
        return list(route.models)

    def models_from(self, tier: ModelTier) -> list[RoutedModel]:
        return list(self.router.route("answer", forced=self._forced, at_least=tier).models)

    def tool_users(self) -> list[RoutedModel]:
        """The models that meet the minimum for tool use. There is none if one below it is forced."""
        try:
            return list(self.router.route("answer", "tool_use", forced=self._forced).models)
        except ConfigurationError:
            return []

    def escalate_for_tools(self, model: RoutedModel) -> list[RoutedModel]:
        """The models that take over if this one is below that minimum, and otherwise none."""
        models = self.tool_users()
        if not models or model.meets(self.router.minimum("answer", "tool_use", forced=self._forced)):
            return []
        names = {"from_model": model.name, "to_model": models[0].name}
        self._record.escalations.append(Escalation(role="answer", reason="below_minimum", **names))
        return models

    def ask(self, role: ModelRole, prompt: list[Message], schema: type[Schema]) -> Plan[Schema]:
        return (yield from self.in_turn(role, self.models(role), lambda model: self.fill(role, model, prompt, schema)))

    def in_turn(self, role: ModelRole, models: list[RoutedModel], work: Callable[[RoutedModel], Plan[R]]) -> Plan[R]:
        """Tries each model until one answers. Those that failed, but for the last, leave the list."""
        if not models:
            raise ModelError(f"no model is configured for the role {role}")
        while True:
            try:
                result = yield from work(models[0])
            except (OverBudgetError, ModelRefusalError):
                raise
            except ModelError as error:
                # A bad reply says nothing of the provider's health.
                if not isinstance(error, ModelReplyError):
                    self.router.cool(models[0].name)
                if len(models) == 1:
                    raise
                names = {"from_model": models.pop(0).name, "to_model": models[0].name}
                self._record.escalations.append(Escalation(role=role, reason="provider_failed", **names))
            else:
                self.router.recover(models[0].name)
                return result

    def fill(self, role: ModelRole, model: RoutedModel, prompt: list[Message], schema: type[Schema]) -> Plan[Schema]:
        return (yield from self.call(role, model, prompt, partial(model.llm.fill, prompt, schema))).value

    def call(
        self, role: ModelRole, model: RoutedModel, prompt: list[Message], request: Callable[..., Reply]
    ) -> Plan[Reply]:
        prompt_tokens = sum(self.count(message.content) for message in prompt)
        self.meter.check(prompt_tokens)
        call = self._call(role, model, prompt, prompt_tokens, request)
        return (yield from self.spans.model_call(call, role, model, prompt))

    def _call(
        self,
        role: ModelRole,
        model: RoutedModel,
        prompt: list[Message],
        prompt_tokens: int,
        request: Callable[..., Reply],
    ) -> Plan[Reply]:
        started = time.monotonic()

        def record(attempts: Sequence[Attempt], error: str | None = None) -> None:
            tokens = sum(
                (attempt.prompt_tokens or prompt_tokens)
                + (attempt.completion_tokens or self.count(attempt.reply or ""))
                for attempt in attempts or [Attempt(mode="")]
                if attempt.reply is not None or error is None
            )
            self.meter.tokens += tokens
            self._record.model_calls.append(
                ModelCall(
                    role=role,
                    model=model.name,
                    ok=error is None,
                    prompt_tokens=_total([attempt.prompt_tokens for attempt in attempts]),
                    completion_tokens=_total([attempt.completion_tokens for attempt in attempts]),
                    milliseconds=(time.monotonic() - started) * 1000,
                    tokens=tokens,
                    prompt=prompt,
                    attempts=[_without_secrets(attempt) for attempt in attempts],
                    error=error and masked(error),
                )
            )

        left = self.meter.left
        call = start(partial(request, max_tokens=min(reply_tokens(model.llm.window), left.tokens - prompt_tokens)))
        is_in_time = yield from self.lease.wait(left.seconds, call)
        try:
            if not is_in_time:
                raise OverBudgetError("time")
            reply = call.result()
        except ModelError as error:
            record(error.attempts, str(error))
            raise
        except Exception as error:
            record([], repr(error))
            raise ModelError(masked(f"{model.name} failed: {error!r}")) from error
        record(reply.attempts)
        return reply
