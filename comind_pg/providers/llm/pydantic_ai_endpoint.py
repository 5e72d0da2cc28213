"""Sends one request through pydantic-ai's direct API."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from comind_pg.errors import ModelError
from comind_pg.processes import PerProcess
from comind_pg.providers.llm.endpoint import ChatCall, ChatResponse, Fault, Sending, SettingNames
from comind_pg.providers.llm.event_loop import relay
from comind_pg.providers.llm.failures import Failures
from comind_pg.providers.llm.open_responses import closing_responses
from comind_pg.providers.llm.pydantic_ai_vendors import key_of
from comind_pg.providers.remote import quotable
from comind_pg.text import storable
from comind_pg.types.llm import Attachment, Message

# `relay` keeps the time for every vendor. An SDK's own timeout must only not come first.
_SDK_TIMEOUT_MARGIN = 10


class PydanticAIEndpoint:
    limit_name = None
    has_stream_options = False

    def __init__(
        self, build: Callable[[], Model], key: str | None, names: SettingNames, *, takes_schemas: bool
    ) -> None:
        self._model = PerProcess(build)
        self._key = key
        self._names = names
        self.takes_schemas = takes_schemas

    def send(self, call: ChatCall) -> Sending:
        try:
            model = self._model.get()
        except Exception as error:  # Each SDK has errors of its own for a missing key or region.
            raise ModelError(
                f"The model cannot be set up: {quotable(str(error), self._key).rstrip('.')}. "
                f"Check its vendor's variables, or {self._names['api_key']} and {self._names['url']}."
            ) from None
        failures = Failures(self._names, self._key or key_of(model))
        try:
            answer = yield from relay(partial(_request, model, call), call.timeout)
        except Exception as error:
            return _failure(error, call, failures)
        response = _response(answer, failures)
        if not call.parameters.stream and not response.fault:
            yield response.reply or ""
        return response


async def _request(model: Model, call: ChatCall, hear: Callable[[str], None]) -> messages.ModelResponse:
    history, settings, parameters = _history(call.messages), _settings(model, call), _parameters(call)
    # Not instrumented: the library's spans would hold the prompt, whatever `span_content` says.
    if not call.parameters.stream:
        return await model_request(
            model, history, model_settings=settings, model_request_parameters=parameters, instrument=False
        )
    streaming = model_request_stream(
        model, history, model_settings=settings, model_request_parameters=parameters, instrument=False
    )
    async with closing_responses(), streaming as stream:
        try:
            async for event in stream:
                hear(_text_of(event))
        except BaseException:
            await stream.cancel()
            raise
    answer = stream.get()
    # For some protocols the library takes any end of the stream for the reply's end.
    has_ending = "finish_reason" in (answer.provider_details or {}) or answer.usage.output_tokens > 0
    return answer if has_ending else replace(answer, finish_reason="error")


def _text_of(event: messages.ModelResponseStreamEvent) -> str:
    if isinstance(event, messages.PartStartEvent) and isinstance(event.part, messages.TextPart):
        return event.part.content
    if isinstance(event, messages.PartDeltaEvent) and isinstance(event.delta, messages.TextPartDelta):
        return event.delta.content_delta
    return ""


def _history(prompt: Sequence[Message]) -> list[messages.ModelMessage]:
    history: list[messages.ModelMessage] = []
    for message in prompt:
        if message.role == "assistant":
            history.append(messages.ModelResponse(parts=[messages.TextPart(message.content)]))
            continue
        part: messages.ModelRequestPart
        if message.role == "system":
            part = messages.SystemPromptPart(message.content)
        elif message.attachments:
            text = [message.content] if message.content else []
            part = messages.UserPromptPart([*text, *map(_content, message.attachments)])
        else:
            part = messages.UserPromptPart(message.content)
        if history and isinstance(history[-1], messages.ModelRequest):
            history[-1] = messages.ModelRequest(parts=[*history[-1].parts, part])
        else:
            history.append(messages.ModelRequest(parts=[part]))
    return history


def _content(attachment: Attachment) -> messages.UserContent:
    media_type = attachment.media_type and attachment.media_type.lower()
    if attachment.url is None:
        return messages.BinaryContent(attachment.data or b"", media_type=media_type or "")
    if attachment.kind == "image":
        return messages.ImageUrl(attachment.url, media_type=media_type)
    if attachment.kind == "audio":
        return messages.AudioUrl(attachment.url, media_type=media_type)
    if media_type and media_type.startswith("video/"):
        return messages.VideoUrl(attachment.url, media_type=media_type)
    return messages.DocumentUrl(attachment.url, media_type=media_type)


def _settings(model: Model, call: ChatCall) -> ModelSettings:
    parameters = call.parameters
    settings = ModelSettings(max_tokens=parameters.max_tokens)
    if model.system != "bedrock":  # It takes these two only when its client is made.
        settings["timeout"] = call.timeout + _SDK_TIMEOUT_MARGIN
        if model.provider is None or getattr(model.provider.client, "max_retries", None) != 0:
            settings["max_retries"] = 0
    if parameters.temperature is not None:
        settings["temperature"] = parameters.temperature
    if (effort := parameters.reasoning_effort) is not None:
        settings["thinking"] = False if effort == "none" else effort
    return settings


def _parameters(call: ChatCall) -> ModelRequestParameters:
    if call.schema and call.parameters.mode != "text":
        is_enforced = call.parameters.mode == "json_schema"
        return ModelRequestParameters(
            output_mode="native" if is_enforced else "prompted",
            output_object=OutputObjectDefinition(call.schema.body, name=call.schema.name, strict=is_enforced),
            # Where the schema is not enforced, the system message has it already.
            prompted_output_template=None if is_enforced else False,
        )
    # Not strict, which would make every optional parameter a required one.
    tools = [
        ToolDefinition(
            name=tool.name, description=tool.description, parameters_json_schema=tool.parameters, strict=False
        )
        for tool in call.tools
    ]
    return ModelRequestParameters(function_tools=tools)


def _response(answer: messages.ModelResponse, failures: Failures) -> ChatResponse:
    usage = answer.usage
    response = ChatResponse(
        reply=storable("".join(part.content for part in answer.parts if isinstance(part, messages.TextPart))),
        calls=[(part.tool_name, part.args) for part in answer.parts if isinstance(part, messages.ToolCallPart)],
        is_cut=answer.finish_reason == "length",
        # The library gives 0 where the server gave no count. Its count of the prompt includes what was cached.
        prompt_tokens=usage.input_tokens or None,
        completion_tokens=usage.output_tokens or None,
        thinking_tokens=usage.output_reasoning_tokens,
    )
    if answer.finish_reason == "content_filter":
        return replace(response, fault=Fault.REFUSAL, problem="the model or a content filter stopped the reply")
    if answer.finish_reason == "error" or answer.state != "complete":
        failure = failures.broken_off(str((answer.provider_details or {}).get("finish_reason", "it did not finish")))
        return replace(response, fault=failure.fault, problem=failure.problem)
    return response


def _failure(error: Exception, call: ChatCall, failures: Failures) -> ChatResponse:
    body = getattr(error, "body", None)
    said = (
        str(body or error) if not isinstance(body, dict | list) else json.dumps(body, default=str, ensure_ascii=False)
    )
    problem = quotable(said, failures.key)
    match error:
        case TimeoutError() | exceptions.ModelTimeoutError() | exceptions.ModelRequestTimeout():
            return failures.timed_out(call)
        case exceptions.ContentFilterError():
            return ChatResponse(Fault.REFUSAL, problem)
        case exceptions.OutputTokenLimitExceeded():
            return ChatResponse(is_cut=True)
        case exceptions.ModelContextWindowExceededError():
            return failures.too_long(problem, said)
        case exceptions.ModelFeatureUnsupportedError(feature="function_tools"):
            return ChatResponse(Fault.TOOLS, problem)
        case exceptions.ModelFeatureUnsupportedError(feature="native_output") | exceptions.ModelSchemaTooComplexError():
            return failures.rejected(problem, said)
        case exceptions.ModelAuthenticationError() if getattr(error, "status_code", None) == 400:
            return failures.of_status(401, said, call, None)  # Google's answer to a bad key.
        case exceptions.ModelHTTPError() if error.status_code >= 400:
            return failures.of_status(error.status_code, said, call, error.retry_after)
        case exceptions.ModelConnectionError():
            return failures.unreachable(error)
        case exceptions.ModelRequestRejectedError():
            return ChatResponse(Fault.LASTING, problem)
        case exceptions.ModelAPIError() | exceptions.UnexpectedModelBehavior():
            return failures.broken_off(said)
    return ChatResponse(Fault.LASTING, f"{type(error).__name__}: {problem}")
