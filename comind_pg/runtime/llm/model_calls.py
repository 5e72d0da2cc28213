"""Model calls: each is routed, budgeted, recorded and masked."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar, cast

from comind_pg.effects import Plan, start
from comind_pg.errors import ConfigurationError, ModelError, ModelRefusalError, ModelReplyError, PromptCutError
from comind_pg.runtime.events import Emit
from comind_pg.runtime.lease import Lease
from comind_pg.runtime.llm.inbox import Inbox
from comind_pg.runtime.llm.routing import RoutedModel, Router
from comind_pg.runtime.meter import Meter, OverBudgetError
from comind_pg.runtime.prompt.budget import attachment_tokens, count_schemas, reply_limit, schema_tokens
from comind_pg.runtime.prompt.tokens import TokenCounter
from comind_pg.runtime.spans import Spans
from comind_pg.secrets import StreamMasker, masked
from comind_pg.types.action import Escalation, ModelTier
from comind_pg.types.llm import (
    Acted,
    Attempt,
    Filled,
    LLMProvider,
    Message,
    ModelSettings,
    Schema,
    StreamingLLM,
    ToolCallingLLM,
    ToolSpec,
)
from comind_pg.types.trace import ModelCall, ModelRole, TaskClass

R = TypeVar("R")
Reply = TypeVar("Reply", bound=Filled[Any] | Acted)
# Takes each piece of a streamed reply, and None at the start of each request.
OnPiece = Callable[[str | None], Plan[None]]


def _total(counts: Sequence[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _without_secrets(attempt: Attempt) -> Attempt:
    texts = {"reply": attempt.reply, "problem": attempt.problem}
    return attempt.model_copy(update={name: masked(text) for name, text in texts.items() if text})


@dataclass(frozen=True, kw_only=True)
class _Request(Generic[Reply]):
    prompt: list[Message]
    # It takes the provider and the most tokens of the reply.
    send: Callable[[LLMProvider, int], Reply]
    # What the schema or the tools take of the window.
    other_tokens: int
    on_piece: OnPiece | None


@dataclass(frozen=True, kw_only=True)
class ModelCaller:
    """Makes the model calls of one turn or job, on one budget. It emits each call, and each change of model."""

    router: Router
    count: TokenCounter
    lease: Lease
    meter: Meter
    spans: Spans
    # The model that the owner has named for every role.
    forced: str | None = None
    stores_prompts: bool = True
    answer_settings: ModelSettings = field(default_factory=ModelSettings)

    def window(self, role: ModelRole) -> int:
        return self.router.window(role, self.forced)

    def models(self, role: ModelRole, task_class: TaskClass | None = None) -> Plan[list[RoutedModel]]:
        """The first choice, and then its fallbacks."""
        route = self.router.route(role, task_class, forced=self.forced)
        if route.escalation:
            yield from Emit(route.escalation)
        return list(route.models)

    def models_from(self, tier: ModelTier) -> list[RoutedModel]:
        return list(self.router.route("answer", forced=self.forced, at_least=tier).models)

    def tool_users(self) -> list[RoutedModel]:
        """The models that meet the minimum tier for tool use. There is none if one below it is forced."""
        try:
            return list(self.router.route("answer", "tool_use", forced=self.forced).models)
        except ConfigurationError:
            return []

    def escalate_for_tools(self, model: RoutedModel) -> Plan[list[RoutedModel]]:
        """The models that take over if this one is below that minimum, and otherwise none."""
        models = self.tool_users()
        if not models or model.meets(self.router.minimum("answer", "tool_use", forced=self.forced)):
            return []
        yield from Emit(
            Escalation(role="answer", reason="below_minimum", from_model=model.name, to_model=models[0].name)
        )
        return models

    def ask(self, role: ModelRole, prompt: list[Message], schema: type[Schema]) -> Plan[Schema]:
        models = yield from self.models(role)
        return (yield from self.with_fallback(role, models, lambda model: self.fill(role, model, prompt, schema)))

    @property
    def is_helped(self) -> bool:
        """Whether a helper judges, and not the model that answers."""
        return self.router.has_helper and self.forced is None and not self.router.is_forced

    def without_prompts(self) -> "ModelCaller":
        """For calls whose prompts must not be stored in a trace."""
        return replace(self, stores_prompts=False)

    def with_fallback(
        self, role: ModelRole, models: list[RoutedModel], work: Callable[[RoutedModel], Plan[R]]
    ) -> Plan[R]:
        """Tries each model until one answers. A model that fails is removed from the list, unless it is the last."""
        if not models:
            raise ModelError(f"no model is configured for the role {role}")
        while True:
            model = models[0]
            try:
                result = yield from work(model)
            except (OverBudgetError, ModelRefusalError, PromptCutError):
                raise
            except ModelError as error:
                # A bad reply says nothing of the provider's health.
                if not isinstance(error, ModelReplyError):
                    self.router.cool(model.name)
                if len(models) == 1:
                    raise
                del models[0]
                yield from Emit(
                    Escalation(role=role, reason="provider_failed", from_model=model.name, to_model=models[0].name)
                )
            else:
                self.router.recover(model.name)
                return result

    def fill(
        self,
        role: ModelRole,
        model: RoutedModel,
        prompt: list[Message],
        schema: type[Schema],
        on_piece: OnPiece | None = None,
    ) -> Plan[Schema]:
        request = _Request[Filled[Schema]](
            prompt=prompt,
            send=lambda llm, max_tokens: llm.fill(prompt, schema, max_tokens=max_tokens),
            other_tokens=schema_tokens(schema, self.count),
            on_piece=on_piece,
        )
        return (yield from self._call(role, model, request)).value

    def act(
        self, model: RoutedModel, prompt: list[Message], tools: Sequence[ToolSpec], on_piece: OnPiece | None
    ) -> Plan[Acted]:
        request = _Request[Acted](
            prompt=prompt,
            send=lambda llm, max_tokens: cast(ToolCallingLLM, llm).act(prompt, tools, max_tokens=max_tokens),
            other_tokens=count_schemas([{"type": "function", "function": vars(tool)} for tool in tools], self.count),
            on_piece=on_piece,
        )
        return (yield from self._call("answer", model, request))

    def _call(self, role: ModelRole, model: RoutedModel, request: _Request[Reply]) -> Plan[Reply]:
        prompt_tokens = sum(self.count(message.content) for message in request.prompt)
        prompt_tokens += sum(attachment_tokens(message.attachments) for message in request.prompt)
        self.meter.check(prompt_tokens)
        call = self._recorded(role, model, request, prompt_tokens)
        return (yield from self.spans.model_call(call, role, model, request.prompt))

    def _recorded(
        self, role: ModelRole, model: RoutedModel, request: _Request[Reply], prompt_tokens: int
    ) -> Plan[Reply]:
        started, inbox = time.monotonic(), Inbox()

        def account(attempts: Sequence[Attempt], error: str | None = None) -> Plan[None]:
            tokens = self._tokens_charged(attempts, prompt_tokens, has_failed=error is not None)
            self.meter.tokens += tokens
            yield from Emit(
                ModelCall(
                    role=role,
                    model=model.name,
                    ok=error is None,
                    prompt_tokens=_total([attempt.prompt_tokens for attempt in attempts]),
                    completion_tokens=_total([attempt.completion_tokens for attempt in attempts]),
                    milliseconds=(time.monotonic() - started) * 1000,
                    tokens=tokens,
                    prompt=request.prompt if self.stores_prompts else [],
                    attempts=[_without_secrets(attempt) for attempt in attempts],
                    error=error and masked(error),
                )
            )

        call = start(self._sending(role, model, request, prompt_tokens, inbox))
        try:
            is_in_time = yield from self._wait_for(call, inbox, request.on_piece)
        except GeneratorExit:
            raise
        except BaseException:
            # What was streamed before a cancellation has been paid for. Its last word may be half a key.
            if inbox.heard:
                settled = StreamMasker().feed(inbox.heard)
                yield from account([Attempt(mode="stream", reply=settled)], "it was cancelled")
            raise
        finally:
            inbox.close()
        try:
            if not is_in_time:
                raise OverBudgetError("time")
            reply = call.result()
        except ModelError as error:
            yield from account(error.attempts, str(error))
            raise
        except Exception as error:
            yield from account([], repr(error))
            raise ModelError(masked(f"{model.name} failed: {error!r}")) from error
        yield from account(reply.attempts)
        return reply

    def _sending(
        self, role: ModelRole, model: RoutedModel, request: _Request[Reply], prompt_tokens: int, inbox: Inbox
    ) -> Callable[[], Reply]:
        llm = model.llm
        # A limit or a temperature that suits one turn's answer would spoil its extraction.
        settings = self.answer_settings.over(model.settings) if role == "answer" else model.settings
        limit = settings.max_tokens or reply_limit(llm.window, prompt_tokens + request.other_tokens)
        if isinstance(llm, StreamingLLM):
            llm = llm.using(settings, inbox if request.on_piece else None)
        return partial(request.send, llm, min(limit, self.meter.left.tokens - prompt_tokens))

    def _wait_for(self, call: Future[Reply], inbox: Inbox, on_piece: OnPiece | None) -> Plan[bool]:
        """Whether the reply came in time."""
        if on_piece is None:
            return (yield from self.lease.wait(self.meter.left.seconds, call))
        call.add_done_callback(lambda _: inbox.wake())
        while True:
            # In this order, so that no piece is left behind, and no end is slept through.
            is_done = call.done()
            for piece in inbox.take():
                yield from on_piece(piece)
                yield from self.lease.keep()
            if is_done or self.meter.left.seconds <= 0:
                return is_done
            if not call.done():
                yield from self.lease.wait(self.meter.left.seconds, inbox.news)

    def _tokens_charged(self, attempts: Sequence[Attempt], prompt_tokens: int, *, has_failed: bool) -> int:
        """The provider's counts, or else our own. Of a call that failed, only attempts that got a reply count."""
        tokens = 0
        for attempt in attempts or [Attempt(mode="")]:
            if attempt.reply is None and has_failed:
                continue
            tokens += attempt.prompt_tokens or prompt_tokens
            tokens += attempt.completion_tokens or self.count(attempt.reply or "")
        return tokens
