"""Between pydantic-ai's messages and the entries of a conversation."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile, groupby

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    TextContent,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from comind_pg.integrations.conversation import Entry


def text_of(part: object) -> str:
    """The words of a prompt or a reply. Any other part has none."""
    if not isinstance(part, UserPromptPart | TextPart):
        return ""
    if isinstance(part.content, str):
        return part.content
    pieces = (piece.content if isinstance(piece, TextContent) else piece for piece in part.content)
    return "\n".join(piece for piece in pieces if isinstance(piece, str))


def users_prompts(message: ModelMessage, run_prompt: object) -> list[UserPromptPart]:
    """What a tool adds with `ToolReturn.content` is a user prompt too. Beside a result, only the run's own counts."""
    has_results = any(isinstance(part, ToolReturnPart) for part in message.parts)
    prompts = [part for part in message.parts if isinstance(part, UserPromptPart)]
    return [part for part in prompts if not has_results or part.content == run_prompt]


def messages_to_store(messages: Sequence[ModelMessage], run_prompt: object) -> Iterator[object]:
    """For `add_messages`. They have no times, so that the database's one clock orders the thread."""
    for message in messages:
        prompts = users_prompts(message, run_prompt)
        for is_text, parts in groupby(message.parts, key=lambda part: isinstance(part, TextPart)):
            if is_text:
                yield {"role": "assistant", "content": "".join(map(text_of, parts))}
                continue
            for part in parts:
                if isinstance(part, UserPromptPart):
                    role = "user" if part in prompts else "tool"
                    yield {"role": role, "content": part.content, "id": part.timestamp.isoformat()}
                elif entry := _tool_entry(part):
                    yield entry.as_message()


def _tool_entry(part: object) -> Entry | None:
    if isinstance(part, ToolCallPart):
        return Entry(kind="call", content=part.args_as_json_str(), call_id=part.tool_call_id, tool=part.tool_name)
    if isinstance(part, ToolReturnPart):
        return Entry(
            kind="result",
            content=part.model_response_str(wrap_if_error=False),
            call_id=part.tool_call_id,
            tool=part.tool_name,
            details={"outcome": part.outcome},
        )
    return None


def history_of(entries: Sequence[Entry]) -> list[ModelMessage]:
    """It starts with a message of the user's, as some providers require."""
    entries = list(dropwhile(lambda entry: entry.kind != "user", entries))
    tools = {entry.call_id: entry.tool or "tool" for entry in entries if entry.kind == "call"}
    history: list[ModelMessage] = []
    for is_request, group in groupby(entries, key=lambda entry: entry.kind in ("user", "result")):
        if is_request:
            history.append(ModelRequest(parts=[_request_part(entry, tools) for entry in group]))
        else:
            history.append(ModelResponse(parts=[_response_part(entry, tools) for entry in group]))
    return history


def _request_part(entry: Entry, tools: dict[str, str]) -> ModelRequestPart:
    if entry.kind == "user":
        return UserPromptPart(entry.content)
    outcome = entry.details.get("outcome", "success")
    # A tool that returned None was sent as "null", and an empty text in its place may be refused.
    return ToolReturnPart(tools[entry.call_id], entry.content or None, tool_call_id=entry.call_id, outcome=outcome)


def _response_part(entry: Entry, tools: dict[str, str]) -> ModelResponsePart:
    if entry.kind == "assistant":
        return TextPart(entry.content)
    return ToolCallPart(tools[entry.call_id], entry.json_arguments(), tool_call_id=entry.call_id)
