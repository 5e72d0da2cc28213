"""Reads an instance of a schema, or tool calls, out of whatever a model wrote."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError

from comind_pg.providers.llm.cut_json import finished_part
from comind_pg.text import storable
from comind_pg.types.base import describe
from comind_pg.types.llm import Acted, Proposal, Schema

CUT_SHORT = "it was cut short"
_PARTLY_KEPT = f"{CUT_SHORT}, and its finished part was kept"

# Some chat templates open the tag themselves, so that the reply holds only its end.
_THINKING = re.compile(r"\s*<think>.*?(?:</think>|\Z)|(?!\s*[{`])(?:(?!<think>).)*?</think>(?=\s*[\n{])", re.DOTALL)
_FENCE = re.compile(r"\A```(?:json)?\s*|\s*```\Z", re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*"')
_JSON_START = re.compile(r"""\{|\[\s*(?:[{"\]]|\Z)|null\Z|\Z""")
# Not strict, as models put real line breaks into strings.
_DECODER = json.JSONDecoder(strict=False)
_PAIRS_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=list)
# How other protocols and chat templates spell a call.
_FOREIGN_TAG = re.compile(r"<\|?(?:tool_calls?|function_calls?|python_tag)\|?>|<function=|\[TOOL_CALLS\]")
_FOREIGN_KEYS = (
    {"name", "arguments"},
    {"name", "parameters"},
    {"name", "input"},
    {"name", "args"},
    {"tool_name", "arguments"},
    {"tool_name", "parameters"},
    {"function", "arguments"},
    {"function", "type"},
    {"action", "action_input"},
    {"function_call"},
    {"tool_call"},
    {"tool_calls"},
)


class UnusableReplyError(Exception):
    """Its message says what is wrong with the reply, in words for both the model and the user."""


def read_reply(reply: str, schema: type[Schema], *, is_cut: bool = False) -> tuple[Schema, str | None]:
    """The value, and a note if only a part of the reply could be kept. `is_cut` is the server's word on it."""
    text = without_thinking(reply)
    if not text:
        raise UnusableReplyError(CUT_SHORT if is_cut else "it was empty")

    if action_field := getattr(schema, "action_field", None):
        # A lone closing tag may be part of a quotation, so what follows it is not the whole reply.
        is_all = reply.lstrip().startswith("<think>") or text == storable(reply).strip()
        _check_action(text, action_field, is_all=is_all, is_cut=is_cut)

    prose_field: str | None = getattr(schema, "plain_text_field", None)
    names = {field.alias or name for name, field in schema.model_fields.items()}
    unfenced = _FENCE.sub("", text)
    if prose_field and getattr(schema, "text_may_be_json", False) and not is_cut:
        is_the_form = _names_a_field(text, {prose_field, action_field or prose_field, "arguments"})
        if not is_the_form and _is_other_json(unfenced, names):
            return _validated({prose_field: text}, schema), None

    problem = None
    for fields, is_whole in [({}, True)] if unfenced == "{}" else _objects(text):
        # A schema whose fields all have defaults would accept any object at all.
        if fields and names.isdisjoint(fields):
            continue
        if not is_whole and prose_field and prose_field not in fields:
            problem = CUT_SHORT
            continue
        try:
            return _validated(fields, schema), None if is_whole else _PARTLY_KEPT
        except UnusableReplyError as error:
            problem = str(error) if is_whole else CUT_SHORT

    if is_cut or problem:
        raise UnusableReplyError(CUT_SHORT if is_cut else problem)
    if prose_field and not _JSON_START.match(unfenced) and not _names_a_field(text, names):
        return _validated({prose_field: text}, schema), None
    raise UnusableReplyError("it was not a complete JSON object with the schema's fields")


def read_calls(reply: str, calls: Sequence[tuple[Any, Any]], *, is_cut: bool) -> Acted:
    """The calls are those that the server set apart. None is ever looked for in the text."""
    text = without_thinking(reply)
    if is_cut or not (text or calls):
        raise UnusableReplyError(CUT_SHORT if is_cut else "it was empty")
    return Acted(text, [_proposal(name, arguments) for name, arguments in calls])


def _proposal(name: object, arguments: object) -> Proposal:
    if not isinstance(name, str) or not name:
        raise UnusableReplyError("a tool call had no name")
    try:
        # Some servers give no text for no arguments, and some an object in place of its text.
        fields = _DECODER.decode(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
        if arguments is None or isinstance(fields, dict):
            return Proposal(tool=storable(name), arguments=_cleaned(fields or {}))
    except (RecursionError, UnusableReplyError, ValueError):
        pass
    return Proposal(tool=storable(name), problem="the arguments were not a valid JSON object")


def without_thinking(reply: str) -> str:
    text = storable(reply)
    thinking = _THINKING.match(text)
    return text[thinking.end() if thinking else 0 :].strip()


def _check_action(text: str, field: str, *, is_all: bool, is_cut: bool) -> None:
    """Lets through a reply that is one action and nothing else, or that has no action in it at all."""
    objects = [fields for fields, _ in _objects(text)]
    keys = _keys_if_one_object(_FENCE.sub("", text))
    # The pattern finds an action too broken to decode, which is no answer either.
    if any(fields.get(field) for fields in objects) or (keys is None and re.search(rf'"{field}"\s*:\s*"(?!")', text)):
        if is_cut:
            raise UnusableReplyError(CUT_SHORT)
        if keys is None or not is_all:
            raise UnusableReplyError("a tool call must be the whole reply: one complete JSON object, and no other text")
        # An unescaped quotation can end its string and add keys of its own.
        if len(set(keys)) < len(keys):
            raise UnusableReplyError("it gave a field twice")
    elif (keys is None and _FOREIGN_TAG.search(text)) or any(
        all(fields.get(key) not in (None, []) for key in shape) for fields in objects for shape in _FOREIGN_KEYS
    ):
        raise UnusableReplyError(f'a tool call must have the form {{"{field}": "<name>", "arguments": {{...}}}}')


def _keys_if_one_object(text: str) -> list[str] | None:
    try:
        return [key for key, _ in _PAIRS_DECODER.decode(text)] if text.startswith("{") else None
    except (RecursionError, ValueError):
        return None


def _objects(text: str) -> Iterator[tuple[dict[str, Any], bool]]:
    """Each outermost object in the text, and whether it is whole."""
    position = 0
    while match := _OBJECT_START.search(text, position):
        try:
            fields, position = _DECODER.raw_decode(text, match.start())
        except json.JSONDecodeError as error:
            if fields := _rescued(text, match.start()):
                yield fields, False
                return
            position = max(error.pos, match.end())
        except (RecursionError, ValueError):  # Endless nesting, or a number of endless digits.
            return
        else:
            yield fields, True


def _rescued(text: str, start: int) -> Any:
    try:
        return _DECODER.decode(finished_part(text, start) or "null")
    except ValueError:
        return None


def _is_other_json(text: str, names: set[str]) -> bool:
    """It holds whole JSON that is more than the schema's own fields: a to-do item may well have a "done"."""
    if not _JSON_START.match(text):
        return any(is_whole and fields.keys() - names for fields, is_whole in _objects(text))
    try:
        value, _ = _DECODER.raw_decode(text)
    except (RecursionError, ValueError):
        return False
    return bool(value.keys() - names if isinstance(value, dict) else value)


def _names_a_field(text: str, names: set[str]) -> bool:
    name = "|".join(map(re.escape, names))
    return bool(re.search(rf"""\{{\s*["']?(?:{name})["']?\s*:|"(?:{name})"\s*:""", text))


def _validated(fields: dict[str, Any], schema: type[Schema]) -> Schema:
    try:
        return schema.model_validate(_cleaned(fields))
    except ValidationError as error:
        raise UnusableReplyError(storable(describe(error))[:300]) from None
    except RecursionError:
        raise UnusableReplyError("it was nested too deeply") from None


def _cleaned(value: Any) -> Any:
    """Decoding turns escapes into NULs and surrogates, and lets NaN through."""
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    if isinstance(value, dict):
        return {storable(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        raise UnusableReplyError(f"it held {value}, which is not a JSON number")
    return value
