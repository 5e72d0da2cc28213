"""Between the SDK's items and the entries of a conversation.

Items come back without their ids. OpenAI takes an id to mean an item that it has stored, and then wants the reasoning
that came with it, which is not kept.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from comind_pg.integrations.conversation import Entry

Item = Mapping[str, Any]

# The items of the tools that the application runs, each with the field that holds its arguments or its result.
_PAYLOAD_FIELDS = {
    "function_call": "arguments",
    "function_call_output": "output",
    "custom_tool_call": "input",
    "custom_tool_call_output": "output",
    "shell_call": "action",
    "shell_call_output": "output",
    "apply_patch_call": "operation",
    "apply_patch_call_output": "output",
}
# Their payload is an object or a list, and not a text.
_STRUCTURED = ("shell_call", "shell_call_output", "apply_patch_call")
_TOOL_DETAILS = ("type", "namespace", "status", "max_output_length")


def text_of(item: Item) -> str:
    content = item.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part.get("text"))


def is_history(items: Sequence[Item]) -> bool:
    """Whether the user speaks after a reply. What a run adds is the user's input, or replies, in that order."""
    roles = [item.get("role") for item in items]
    return "assistant" in roles and "user" in roles[roles.index("assistant") :]


def messages_of(items: Sequence[Item]) -> list[object]:
    """For `add_messages`. It reads any other item itself, and keeps what a hosted tool returned."""
    tools = {item["call_id"]: item["name"] for item in items if item.get("call_id") and item.get("name")}
    return [entry.as_message() if (entry := _entry_of(item, tools)) else item for item in items]


def _entry_of(item: Item, tools: Mapping[str, str]) -> Entry | None:
    item_type = item.get("type", "")
    if item.get("role") == "assistant":
        return Entry(kind="assistant", content=item.get("content"), details=_details(item, ["phase"]))
    if item_type not in _PAYLOAD_FIELDS or not item.get("call_id"):
        return None
    payload = item.get(_PAYLOAD_FIELDS[item_type])
    return Entry(
        kind="result" if item_type.endswith("_output") else "call",
        content=json.dumps(payload, ensure_ascii=False) if item_type in _STRUCTURED else payload,
        call_id=item["call_id"],
        tool=tools.get(item["call_id"]),
        details=_details(item, _TOOL_DETAILS),
    )


def _details(item: Item, names: Sequence[str]) -> dict[str, Any]:
    return {name: item[name] for name in names if item.get(name) is not None}


def item_of(entry: Entry) -> dict[str, Any]:
    if entry.kind == "user":
        return {"role": "user", "content": entry.content}
    if entry.kind == "assistant":
        # Only in this form does the SDK join it to the calls that follow, for a model on Chat Completions.
        text = {"type": "output_text", "text": entry.content, "annotations": []}
        return {"type": "message", "role": "assistant", "status": "completed", "content": [text]} | entry.details
    # Another adapter's entries have no type.
    item_type = entry.details.get("type", "function_call" if entry.kind == "call" else "function_call_output")
    item = {"type": item_type, "call_id": entry.call_id} | _details(entry.details, _TOOL_DETAILS)
    if item_type in ("function_call", "custom_tool_call"):
        item["name"] = entry.tool
    if item_type == "function_call":
        payload = entry.json_arguments()
    else:
        payload = json.loads(entry.content) if item_type in _STRUCTURED else entry.content
    return item | {_PAYLOAD_FIELDS[item_type]: payload}


def items_of(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Without a call and its result, if masking or a cut has broken the structure of either."""
    items, broken_calls = [], set()
    for entry in entries:
        try:
            items.append(item_of(entry))
        except json.JSONDecodeError:
            broken_calls.add(entry.call_id)
    return [item for item in items if item.get("call_id") not in broken_calls]
