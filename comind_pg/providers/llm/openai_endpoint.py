"""Sends one request in OpenAI's chat completions protocol."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from mimetypes import guess_extension
from typing import Any

from comind_pg.errors import ModelError
from comind_pg.processes import PerProcess
from comind_pg.providers.llm.endpoint import ChatCall, ChatResponse, Sending, SettingNames
from comind_pg.providers.llm.failures import Failures
from comind_pg.providers.llm.openai_completion import Completion
from comind_pg.providers.remote import checked_key, checked_url, client_for, headers_for, key_for, seconds_asked
from comind_pg.types.llm import Attachment, Message

# What reading JSON of the wrong shape can raise.
_MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
_AUDIO_FORMATS = {"mpeg": "mp3", "x-wav": "wav", "wave": "wav", "vnd.wave": "wav"}


class OpenAIEndpoint:
    has_stream_options = True
    takes_schemas = True

    def __init__(self, model: str, url: str | None, api_key: str | None, timeout: float, names: SettingNames) -> None:
        self._model = model
        self._names = names
        self._url = checked_url(url, names["url"]) if url else None
        self._api_key = checked_key(api_key, names["api_key"])
        self._client = PerProcess(lambda: client_for(self._url, self._key, timeout))
        # Compatible servers often ignore max_completion_tokens silently, and would then have no limit.
        self.limit_name = "max_tokens" if url else "max_completion_tokens"

    @cached_property
    def _key(self) -> str | None:
        if (key := key_for(self._url, self._api_key)) or self._url:
            return key
        key, url = self._names["api_key"], self._names["url"]
        raise ModelError(f"OpenAI needs a key. Set {key} or OPENAI_API_KEY, or {url} for another server.")

    def send(self, call: ChatCall) -> Sending:
        import httpx2
        import openai

        failures = Failures(self._names, self._key)
        completion = Completion()
        # As bytes, because the library hands on a reply of any shape unchecked.
        create = self._client.get().chat.completions.with_streaming_response.create
        headers = headers_for(self._url, self._key)
        try:
            with create(model=self._model, **_body(call), extra_headers=headers, timeout=call.timeout) as response:
                return (yield from _read(response.iter_bytes(), completion, failures))
        except (openai.APITimeoutError, httpx2.TimeoutException):
            return replace(failures.timed_out(call), reply=completion.text or None)
        except openai.APIStatusError as error:
            retry_after = seconds_asked(error.response.headers.get("Retry-After"))
            return failures.of_status(error.status_code, error.response.text, call, retry_after)
        except openai.APIError as error:
            return failures.unreachable(error)
        except httpx2.RequestError as error:
            return replace(failures.broken_off(type(error).__name__), reply=completion.text or None)


def _body(call: ChatCall) -> dict[str, Any]:
    parameters = call.parameters
    body: dict[str, Any] = {
        "messages": [{"role": message.role, "content": _content(message)} for message in call.messages],
        parameters.limit_name or "max_tokens": parameters.max_tokens,
        "temperature": parameters.temperature,
        "reasoning_effort": parameters.reasoning_effort,
    }
    if parameters.stream:
        body["stream"] = True
        body["stream_options"] = {"include_usage": True} if parameters.stream_options else None
    if call.tools:  # OpenAI rejects an empty list.
        body["tools"] = [{"type": "function", "function": tool.model_dump()} for tool in call.tools]
    if call.schema and parameters.mode == "json_schema":
        schema = {"name": call.schema.name, "strict": True, "schema": call.schema.body}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif parameters.mode == "json_object":
        body["response_format"] = {"type": "json_object"}
    return {name: value for name, value in body.items() if value is not None}


def _content(message: Message) -> str | list[dict[str, Any]]:
    if not message.attachments:
        return message.content
    text = [{"type": "text", "text": message.content}] if message.content else []
    return [*text, *map(_part, message.attachments)]


def _part(attachment: Attachment) -> dict[str, Any]:
    if attachment.data is None:
        if attachment.kind != "image":
            raise ModelError("The chat completions protocol takes only images by URL. Give this attachment's data.")
        return {"type": "image_url", "image_url": {"url": attachment.url}}
    media_type = (attachment.media_type or "").lower()
    encoded = b64encode(attachment.data).decode()
    if attachment.kind == "audio":
        subtype = media_type.partition("/")[2]
        return {"type": "input_audio", "input_audio": {"data": encoded, "format": _AUDIO_FORMATS.get(subtype, subtype)}}
    data_url = f"data:{media_type};base64,{encoded}"
    if attachment.kind == "image":
        return {"type": "image_url", "image_url": {"url": data_url}}
    name = attachment.name or f"attachment{guess_extension(media_type) or ''}"
    return {"type": "file", "file": {"filename": name, "file_data": data_url}}


def _read(received: Iterable[bytes], completion: Completion, failures: Failures) -> Sending:
    """The body itself shows whether it is a stream, since a server may ignore `stream` or mislabel its answer."""
    other_lines = []
    is_stream = is_done = False
    text = ""
    try:
        for line in _lines(received):
            if line.startswith("data:"):
                is_stream = True
                text = line.removeprefix("data:").strip()
                is_done = is_done or text == "[DONE]"
                yield "" if is_done or not text else completion.add_chunk(json.loads(text))
            elif line.startswith(":"):  # A comment, which keeps the connection open.
                yield ""
            else:
                other_lines.append(line)
            if completion.error:
                break
        if not is_stream:
            text = "\n".join(other_lines)
            yield completion.add_whole(json.loads(text))
        return _outcome(completion, failures, is_whole=is_done or not is_stream)
    except _MALFORMED:
        return replace(failures.malformed(text), reply=completion.text or None)


def _outcome(completion: Completion, failures: Failures, *, is_whole: bool) -> ChatResponse:
    response = completion.response()
    if not completion.error and (is_whole or completion.finish_reason):
        return response
    failure = failures.broken_off(completion.error or "the stream ended early")
    return replace(response, fault=failure.fault, problem=failure.problem)


def _lines(received: Iterable[bytes]) -> Iterator[str]:
    """Split as bytes: as text, a line would also end at U+2028, which JSON allows within a string."""
    rest = b""
    for data in received:
        *lines, rest = (rest + data).split(b"\n")
        yield from (line.decode("utf-8-sig", "replace") for line in lines)
    yield rest.decode("utf-8-sig", "replace")
