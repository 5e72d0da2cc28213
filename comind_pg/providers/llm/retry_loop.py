"""One call to a model: its requests, retries and repairs, until there is a value or an error."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from time import perf_counter, sleep
from typing import Generic

from comind_pg.errors import (
    ModelError,
    ModelRefusalError,
    ModelReplyError,
    ModelTimeoutError,
    ModelUnavailableError,
    NativeToolsRejectedError,
    PromptCutError,
)
from comind_pg.providers.llm.chat_requests import ChatRequest, Value
from comind_pg.providers.llm.endpoint import ChatCall, ChatResponse, Endpoint, Fault, SettingNames
from comind_pg.providers.llm.negotiation import Negotiation
from comind_pg.providers.llm.prompt_cuts import WindowWatch
from comind_pg.providers.llm.replies import UnusableReplyError, without_thinking
from comind_pg.providers.llm.server_traits import ServerTraits
from comind_pg.providers.retry import RetryPolicy
from comind_pg.text import storable
from comind_pg.types.llm import Attempt, Listener, ModelSettings

log = logging.getLogger("comind_pg")

DEFAULT_TIMEOUT = 60
# It stands in for the default, since a server may be silent for as long as its model thinks.
THINKING_TIMEOUT = 300
_OUTAGE_RETRY = RetryPolicy(first_delay=0.5, factor=4)
_LONGEST_RETRY_AFTER = 10
# For each fault: how many further requests it is worth at most, then the error and its wording.
_FAULTS: dict[Fault, tuple[int, type[ModelError], str]] = {
    Fault.REJECTED: (10, ModelError, "rejected the request"),
    Fault.TOO_LONG: (5, ModelError, "rejected the request"),
    Fault.TOOLS: (0, NativeToolsRejectedError, "rejected the tools"),
    Fault.OUTAGE: (2, ModelUnavailableError, "is unavailable"),
    Fault.TIMEOUT: (1, ModelTimeoutError, "timed out"),
    Fault.REFUSAL: (1, ModelRefusalError, "declined to answer"),
    Fault.UNUSABLE: (2, ModelReplyError, "gave no usable reply"),
    Fault.THINKING: (2, ModelReplyError, "gave no usable reply"),
    Fault.LASTING: (0, ModelError, "rejected the request"),
}


@dataclass(frozen=True, kw_only=True)
class ServedModel:
    """A model on its server, which all calls to it share."""

    name: str
    endpoint: Endpoint
    timeout: float
    names: SettingNames
    traits: ServerTraits
    watch: WindowWatch


class RetryLoop(Generic[Value]):
    def __init__(
        self,
        model: ServedModel,
        request: ChatRequest[Value],
        settings: ModelSettings,
        listener: Listener | None,
        max_tokens: int,
    ) -> None:
        self._model = model
        self._request = request
        self._listener = listener
        self._negotiation = Negotiation(
            model.name, request, model.traits, settings, max_tokens=max_tokens, stream=listener is not None
        )
        self._attempts: list[Attempt] = []
        self._faults: Counter[Fault] = Counter()
        self._delays = _OUTAGE_RETRY.delays()

    def run(self) -> tuple[Value, Sequence[Attempt]]:
        while True:
            call = self._next_call()
            response = self._send(call, self._listener)
            if (fault := response.fault) is None:
                self._negotiation.note_accepted()
                self._settle_tools(were_the_cause=True)
                self._model.traits.thinks |= response.thinking_tokens > 0
                self._require_whole_prompt(call, response)
                try:
                    value, note = self._request.read(response, call.parameters.mode)
                except UnusableReplyError as error:
                    fault = Fault.THINKING if _was_spent_thinking(response) else Fault.UNUSABLE
                    problem = self._out_of_tokens(call) if fault is Fault.THINKING else str(error)
                    response = replace(response, problem=problem)
                    self._note(problem)
                else:
                    self._negotiation.note_answered()
                    self._note(note)
                    return value, tuple(self._attempts)
            if not self._prepare_retry(fault, response):
                raise self._error(fault, response)

    def _next_call(self) -> ChatCall:
        parameters, timeout = self._negotiation.parameters, self._model.timeout
        thinks = self._model.traits.thinks or parameters.reasoning_effort not in (None, "none")
        return ChatCall(
            messages=self._request.messages(parameters.mode),
            parameters=parameters,
            timeout=THINKING_TIMEOUT if thinks and timeout == DEFAULT_TIMEOUT else timeout,
            schema=self._request.schema,
            tools=self._request.tools,
        )

    def _send(self, call: ChatCall, listener: Listener | None = None) -> ChatResponse:
        if listener is not None:
            listener.begin()
        began = perf_counter()
        # The listener runs outside the endpoint, whose handlers could take its exception for a failed request.
        with closing(self._model.endpoint.send(call)) as sending:
            while True:
                try:
                    piece = next(sending)
                except StopIteration as end:
                    response: ChatResponse = end.value
                    break
                if listener is not None:
                    listener.hear(piece)
        self._attempts.append(_attempt(call.parameters.mode, response, perf_counter() - began))
        return response

    def _probe(self, call: ChatCall) -> ChatResponse:
        response = self._send(call)
        self._note("it only checked whether the server cuts prompts")
        # Callers take the last attempt for the reply.
        probe = self._attempts.pop()
        self._attempts.insert(-1, probe)
        return response

    def _note(self, problem: str | None) -> None:
        self._attempts[-1] = self._attempts[-1].model_copy(update={"problem": problem})

    def _require_whole_prompt(self, call: ChatCall, response: ChatResponse) -> None:
        model, watch = self._model, self._model.watch
        if (window := watch.real_window(call, response, self._probe)) is None:
            return
        problem = f"the server read only {response.prompt_tokens} tokens of the prompt"
        self._note(problem)
        remedy = (
            "Raise the server's context length (OLLAMA_CONTEXT_LENGTH for Ollama), "
            f"or set {model.names['window']} to its real window."
        )
        if window < watch.window:
            watch.window = window
            log.warning("The server of %s cuts prompts, so its window is now %d. %s", model.name, window, remedy)
        raise PromptCutError(f"The model {model.name} lost a part of its prompt: {problem}. {remedy}", self._attempts)

    def _out_of_tokens(self, call: ChatCall) -> str:
        return (
            f"it spent its limit of {call.parameters.max_tokens} tokens on thinking. Raise max_tokens or lower "
            f"reasoning_effort, in {self._model.names['settings']} or the turn's model_settings"
        )

    def _prepare_retry(self, fault: Fault, response: ChatResponse) -> bool:
        """Change what the fault calls for, or wait. False if another request is not worth making."""
        self._faults[fault] += 1
        if self._faults[fault] > _FAULTS[fault][0] or (response.retry_after or 0) > _LONGEST_RETRY_AFTER:
            return False
        if fault in (Fault.REJECTED, Fault.TOO_LONG):
            return self._negotiation.give_way(response)
        if fault is Fault.THINKING:
            self._model.traits.thinks = True
            return self._negotiation.raise_limit()
        if fault is Fault.UNUSABLE:
            self._request.problem = response.problem
        elif fault is Fault.OUTAGE:
            delay = next(self._delays)
            sleep(delay if response.retry_after is None else response.retry_after)
        return True

    def _error(self, fault: Fault, response: ChatResponse) -> ModelError:
        problem = response.problem
        if fault in (Fault.REJECTED, Fault.TOO_LONG) and self._faults[Fault.THINKING]:
            fault, problem = Fault.THINKING, f"its thinking needs a higher limit than the server takes: {problem}"
        elif fault is Fault.REJECTED and self._request.tools:
            fault = Fault.TOOLS  # They are all that is left to give up.
        elif fault is Fault.REJECTED:
            self._settle_tools(were_the_cause=False)
        if fault is Fault.TOOLS:
            self._model.traits.tools = "in doubt"
        _, error_type, wording = _FAULTS[fault]
        return error_type(f"The model {self._model.name} {wording}: {problem}".rstrip(".") + ".", self._attempts)

    def _settle_tools(self, *, were_the_cause: bool) -> None:
        if self._model.traits.tools == "in doubt" and not self._request.tools:
            self._model.traits.tools = "rejected" if were_the_cause else "taken"


def _was_spent_thinking(response: ChatResponse) -> bool:
    """Whether the limit ended a reply that was all thinking, or mostly. Asking for a shorter one would not help."""
    has_output = response.calls or without_thinking(response.reply or "")
    return response.is_cut and (not has_output or response.thinking_tokens * 2 > (response.completion_tokens or 0))


def _attempt(mode: str, response: ChatResponse, seconds: float) -> Attempt:
    # Arguments stay as the model wrote them, unescaped, so that a secret in them can be found and masked.
    calls = [storable(f"{name}({arguments})") for name, arguments in response.calls]
    return Attempt(
        mode=mode,
        reply="\n".join([response.reply or "", *calls]).lstrip() if calls else response.reply,
        problem=response.problem,
        prompt_tokens=response.prompt_tokens,
        completion_tokens=response.completion_tokens,
        milliseconds=seconds * 1000,
    )
