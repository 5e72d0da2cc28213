"""OpenTelemetry spans around plans, named after the GenAI conventions. They go nowhere unless the host has an SDK."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from comind_pg.effects import Plan
from comind_pg.errors import ModelError, TurnError
from comind_pg.runtime.llm.routing import RoutedModel
from comind_pg.runtime.store import Request
from comind_pg.secrets import masked_json
from comind_pg.types.action import ToolCall
from comind_pg.types.llm import Acted, Attempt, Filled, Message
from comind_pg.types.memory import Hit
from comind_pg.types.trace import ModelRole, TurnResult

R = TypeVar("R")
Reply = TypeVar("Reply", bound=Filled[Any] | Acted)

# Those that are None are left out.
_Attributes = Mapping[str, Any]
# The conventions' name for each prefix of a model's name.
_PROVIDERS = {
    "openai": "openai",
    "openai-responses": "openai",
    "anthropic": "anthropic",
    "google": "gcp.gemini",
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
}
_ERROR_MESSAGE = "comind.error.message"


@lru_cache(1)
def _tracer(provider: trace.TracerProvider) -> trace.Tracer | None:
    is_idle = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return None if is_idle else provider.get_tracer("comind_pg")


def _known(attributes: _Attributes) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _spelled(value: object) -> str:
    """Masked before it is JSON, whose escapes could hide a secret's shape."""
    value = masked_json(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _said(role: str, text: str, **more: str) -> dict[str, object]:
    return {"role": role, "parts": [{"type": "text", "content": text}], **more}


def _usage(attempts: Sequence[Attempt]) -> _Attributes:
    return {
        "gen_ai.usage.input_tokens": sum(attempt.prompt_tokens or 0 for attempt in attempts) or None,
        "gen_ai.usage.output_tokens": sum(attempt.completion_tokens or 0 for attempt in attempts) or None,
        "comind.attempts": len(attempts) or None,
    }


def _of_failure(error: Exception) -> _Attributes:
    turn = error.trace if isinstance(error, TurnError) else None
    usage = _usage(error.attempts) if isinstance(error, ModelError) and turn is None else {}
    return {"error.type": type(error).__name__, "comind.turn.id": turn and turn.id, **usage}


@dataclass(frozen=True)
class Spans:
    """Each method gives the same plan, within a span. Users' text is on it only if it `has_content`."""

    has_content: bool = False

    def recall(self, plan: Plan[list[Hit]], tenant: str, query: str, place: str, limit: int) -> Plan[list[Hit]]:
        def ended(hits: list[Hit]) -> Iterator[_Attributes]:
            yield {"comind.hits": len(hits)}
            documents = [{"id": hit.id, "score": hit.score, "content": hit.passage} for hit in hits]
            yield {"gen_ai.retrieval.documents": documents}

        def begun() -> Iterator[_Attributes]:
            yield {"comind.tenant": tenant, "gen_ai.request.top_k": limit}
            yield {"gen_ai.retrieval.query.text": query, "comind.context": place}

        return self._around(plan, "retrieval", None, SpanKind.CLIENT, begun, ended)

    def turn(self, plan: Plan[TurnResult], tenant: str | None, request: Request) -> Plan[TurnResult]:
        def begun() -> Iterator[_Attributes]:
            yield {"comind.tenant": tenant}
            yield {
                "gen_ai.input.messages": [_said("user", request.message)],
                "gen_ai.conversation.id": request.thread,
                "comind.context": request.context,
            }

        def ended(result: TurnResult) -> Iterator[_Attributes]:
            has_failed = result.status == "failed"
            yield {
                "comind.turn.id": result.trace.id,
                "comind.status": result.status,
                "comind.task_class": result.trace.task_class,
                "error.type": "failed" if has_failed else None,
            }
            yield {
                "gen_ai.output.messages": [_said("assistant", result.response, finish_reason="stop")],
                _ERROR_MESSAGE: result.reason if has_failed else None,
            }

        return self._around(plan, "invoke_agent", None, SpanKind.INTERNAL, begun, ended)

    def model_call(
        self, plan: Plan[Reply], role: ModelRole, model: RoutedModel, prompt: Sequence[Message]
    ) -> Plan[Reply]:
        provider, _, name = model.llm.name.partition(":")
        provider, name = (_PROVIDERS[provider], name) if provider in _PROVIDERS and name else ("custom", model.llm.name)

        def begun() -> Iterator[_Attributes]:
            yield {"gen_ai.provider.name": provider, "gen_ai.request.model": name, "comind.role": role}
            yield {"gen_ai.input.messages": [_said(message.role, message.content) for message in prompt]}

        def ended(reply: Reply) -> Iterator[_Attributes]:
            yield _usage(reply.attempts)
            text = reply.attempts[-1].reply if reply.attempts else None
            reason = "tool_call" if isinstance(reply, Acted) and reply.calls else "stop"
            yield {"gen_ai.output.messages": [_said("assistant", text, finish_reason=reason)] if text else None}

        return self._around(plan, "chat", name, SpanKind.CLIENT, begun, ended)

    def tool_call(self, plan: Plan[ToolCall], name: str | None) -> Plan[ToolCall]:
        """A tool that the turn does not have goes without a name, since that is the model's own text."""

        def begun() -> Iterator[_Attributes]:
            yield {"gen_ai.tool.name": name, "gen_ai.tool.type": "function"}

        def ended(call: ToolCall) -> Iterator[_Attributes]:
            has_failed = not call.succeeded and call.status != "awaiting"
            yield {
                "gen_ai.tool.call.id": call.id,
                "comind.status": call.status,
                "comind.effect": call.effect,
                "error.type": call.status if has_failed else None,
            }
            yield {
                "gen_ai.tool.call.arguments": call.arguments,
                "gen_ai.tool.call.result": call.result,
                _ERROR_MESSAGE: call.problem if has_failed else None,
            }

        return self._around(plan, "execute_tool", name, SpanKind.INTERNAL, begun, ended)

    def _around(
        self,
        plan: Plan[R],
        operation: str,
        subject: str | None,
        kind: SpanKind,
        begun: Callable[[], Iterator[_Attributes]],
        ended: Callable[[R], Iterator[_Attributes]],
    ) -> Plan[R]:
        """`begun` and `ended` yield the plain attributes first. The content that follows is not made unless wanted."""
        if (tracer := _tracer(trace.get_tracer_provider())) is None:
            return (yield from plan)
        attributes = {"gen_ai.operation.name": operation, **self._shown(begun())}
        span = tracer.start_span(f"{operation} {subject}" if subject else operation, kind=kind, attributes=attributes)
        # A plan runs in its driver's thread or task, so the span stays current for the effects that it yields.
        token, is_abandoned = context.attach(trace.set_span_in_context(span)), False
        try:
            result = yield from plan
        except GeneratorExit:
            # The garbage collector closes a plan from whichever context it happens to be in.
            is_abandoned = True
            raise
        except Exception as error:
            self._conclude(span, iter([_of_failure(error), {_ERROR_MESSAGE: str(error)}]))
            raise
        else:
            self._conclude(span, ended(result))
            return result
        finally:
            span.end()
            if not is_abandoned:
                context.detach(token)

    def _shown(self, parts: Iterator[_Attributes]) -> dict[str, Any]:
        plain = _known(next(parts))
        content = _known(next(parts, {})) if self.has_content else {}
        return plain | {name: _spelled(value) for name, value in content.items()}

    def _conclude(self, span: Span, parts: Iterator[_Attributes]) -> None:
        if span.is_recording():
            attributes = self._shown(parts)
            message = attributes.pop(_ERROR_MESSAGE, None)
            span.set_attributes(attributes)
            if "error.type" in attributes:
                span.set_status(StatusCode.ERROR, message)
