"""Reads an instance of a schema out of whatever a model wrote."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from comind_pg.models.llm import Schema
from comind_pg.models.values import describe
from comind_pg.providers.cut_json import finished_part
from comind_pg.text import storable

CUT_SHORT = "it was cut short"
_PARTLY_KEPT = f"{CUT_SHORT}, and its finished part was kept"

# Some chat templates open the tag themselves, so that the reply holds only its end.
_THINKING = re.compile(r"\s*<think>.*?(?:</think>|\Z)|(?!\s*[{`])(?:(?!<think>).)*?</think>(?=\s*[\n{])", re.DOTALL)
_FENCE = re.compile(r"\A```(?:json)?\s*|\s*```\Z", re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*"')
_JSON_START = re.compile(r"""\{|\[\s*(?:[{"\]]|\Z)|null\Z|\Z""")
# Not strict, as models put real line breaks into strings.
_DECODER = json.JSONDecoder(strict=False)


class UnusableReplyError(Exception):
    """Its message says what is wrong with the reply, in words for both the model and the user."""


def read_reply(reply: str, schema: type[Schema], *, is_cut: bool = False) -> tuple[Schema, str | None]:
    """The value, and a note if only a part of the reply could be kept. `is_cut` is the server's word on it."""
    text = storable(reply)
    if thinking := _THINKING.match(text):
        text = text[thinking.end() :]
    text = text.strip()
    if not text:
        raise UnusableReplyError(CUT_SHORT if is_cut else "it was empty")

    prose_field: str | None = getattr(schema, "plain_text_field", None)
    names = {field.alias or name for name, field in schema.model_fields.items()}
    unfenced = _FENCE.sub("", text)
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
