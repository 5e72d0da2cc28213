"""Replies in each vendor's wire format. Each is a function of the text's pieces, a tool call and the way it ends."""

import json
import struct
from zlib import crc32

from tests.support.stand_in import Reply
from tests.support.streams import events

PROMPT_TOKENS, REPLY_TOKENS = 21, 7


def anthropic(request, pieces, arguments=None, is_cut=False):
    stop = "max_tokens" if is_cut else "tool_use" if arguments else "end_turn"
    usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": REPLY_TOKENS}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.json["model"], "usage": usage}
    call = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": arguments}
    if not request.json.get("stream"):
        content = [{"type": "text", "text": "".join(pieces)}, *([call] if arguments else [])]
        return Reply(message | {"content": content, "stop_reason": stop})

    def block(index, start, deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}

    call_deltas = [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]
    return events(
        {"type": "message_start", "message": message | {"content": [], "usage": usage | {"output_tokens": 1}}},
        *block(0, {"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces]),
        *(block(1, call | {"input": {}}, call_deltas) if arguments else ()),
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": REPLY_TOKENS}},
        {"type": "message_stop"},
    )


def gemini(request, pieces, arguments=None, is_cut=False):
    def response(parts, **ending):
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, **ending}],
            "usageMetadata": {"promptTokenCount": PROMPT_TOKENS, "candidatesTokenCount": REPLY_TOKENS},
            "modelVersion": "gemini-2.5-flash",
        }

    calls = [{"functionCall": {"name": "read", "args": arguments}}] if arguments else []
    stop = "MAX_TOKENS" if is_cut else "STOP"
    if ":streamGenerateContent" not in request.path:
        return Reply(response([{"text": "".join(pieces)}, *calls], finishReason=stop))
    return events(*(response([{"text": piece}]) for piece in pieces), response(calls, finishReason=stop))


def bedrock(request, pieces, arguments=None, is_cut=False):
    stop = {"stopReason": "max_tokens" if is_cut else "tool_use" if arguments else "end_turn"}
    usage = {"inputTokens": PROMPT_TOKENS, "outputTokens": REPLY_TOKENS, "totalTokens": PROMPT_TOKENS + REPLY_TOKENS}
    metadata = {"usage": usage, "metrics": {"latencyMs": 1}}
    call = {"toolUseId": "tooluse_1", "name": "read"}
    if not request.path.endswith("/converse-stream"):
        content = [{"text": "".join(pieces)}, *([{"toolUse": call | {"input": arguments}}] if arguments else [])]
        return Reply({"output": {"message": {"role": "assistant", "content": content}}} | stop | metadata)
    frames = [_frame("messageStart", role="assistant")]
    frames += [_frame("contentBlockDelta", contentBlockIndex=0, delta={"text": piece}) for piece in pieces]
    frames += [_frame("contentBlockStop", contentBlockIndex=0)]
    if arguments:
        frames += [
            _frame("contentBlockStart", contentBlockIndex=1, start={"toolUse": call}),
            _frame("contentBlockDelta", contentBlockIndex=1, delta={"toolUse": {"input": json.dumps(arguments)}}),
            _frame("contentBlockStop", contentBlockIndex=1),
        ]
    frames += [_frame("messageStop", **stop), _frame("metadata", **metadata)]
    return Reply(b"".join(frames), headers={"Content-Type": "application/vnd.amazon.eventstream"})


def _frame(event, **fields):
    """One message of AWS's binary event stream: two lengths, a checksum, headers, the payload and a checksum."""
    named = {":event-type": event, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    payload = json.dumps(fields).encode()
    lengths = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message = lengths + struct.pack(">I", crc32(lengths)) + headers + payload
    return message + struct.pack(">I", crc32(message))


def azure(request, pieces, arguments=None, is_cut=False):
    stop = "length" if is_cut else "tool_calls" if arguments else "stop"
    usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": REPLY_TOKENS, "total_tokens": 28}
    head = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o"}
    function = {"name": "read", "arguments": json.dumps(arguments)}
    calls = (
        {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]} if arguments else {}
    )
    if not request.json.get("stream"):
        message = {"role": "assistant", "content": "".join(pieces), **calls}
        choice = {"index": 0, "message": message, "finish_reason": stop}
        return Reply(head | {"object": "chat.completion", "choices": [choice], "usage": usage})
    head["object"] = "chat.completion.chunk"
    return events(
        head | {"choices": [], "prompt_filter_results": []},
        *(head | {"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces),
        head | {"choices": [{"index": 0, "delta": calls, "finish_reason": stop}]},
        head | {"choices": [], "usage": usage},
        "[DONE]",
    )


def responses(request, pieces, arguments=None, is_cut=False):
    text = {"type": "output_text", "text": "".join(pieces), "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}
    call = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "read", "arguments": json.dumps(arguments)}
    begun = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5", "output": []}
    whole = begun | {
        "status": "incomplete" if is_cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
        "output": [message, *([call] if arguments else [])],
        "usage": {"input_tokens": PROMPT_TOKENS, "output_tokens": REPLY_TOKENS, "total_tokens": 28},
    }
    if not request.json.get("stream"):
        return Reply(whole)
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    items = [
        {"type": "response.created", "response": begun | {"status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": message | {"content": []}},
        *({"type": "response.output_text.delta", "delta": piece, **place} for piece in pieces),
        {"type": "response.output_item.done", "output_index": 0, "item": message},
    ]
    if arguments:
        place = {"item_id": "fc_1", "output_index": 1}
        items += [
            {"type": "response.output_item.added", "output_index": 1, "item": call | {"arguments": ""}},
            {"type": "response.function_call_arguments.delta", "delta": call["arguments"], **place},
            {"type": "response.output_item.done", "output_index": 1, "item": call},
        ]
    items.append({"type": f"response.{whole['status']}", "response": whole})
    return events(*(item | {"sequence_number": number} for number, item in enumerate(items)))
