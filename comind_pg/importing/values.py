"""Give each field's value the type that `remember` takes. Ranges and sizes are the database's to check."""

import json
import math
import re
import unicodedata
from typing import Any

from comind_pg.importing.records import TOO_DEEP, RowError, is_too_deep, shown
from comind_pg.text import storable

_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?) ?(%)?", re.IGNORECASE)
_MAX_NUMBER_CHARS = 50
_MAX_KEPT_PART_CHARS = 2000
_MAX_TITLE_BYTES = 256


def as_text(field: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, float) and math.isfinite(value):
        return str(value).removesuffix(".0")
    raise RowError(f"{field} must be text, not {shown(value)}")


def as_name(field: str, value: object) -> str:
    return as_text(field, value).strip()


def as_title(field: str, value: object) -> str:
    return storable(as_name(field, value)).encode()[:_MAX_TITLE_BYTES].decode(errors="ignore")


def context_part(name: str) -> str:
    """One step of a context's path. A slash in a name would put its rows beneath somebody else's."""
    return re.sub(r"[%/]|^\.(?=\.?$)", lambda character: f"%{ord(character[0]):02X}", name)


def as_keyword(field: str, value: object) -> str:
    return unicodedata.normalize("NFKC", as_name(field, value)).lower()


def as_number(field: str, value: object) -> float:
    text = unicodedata.normalize("NFKC", str(value)).strip()
    if len(text) > _MAX_NUMBER_CHARS or not (number := _NUMBER.fullmatch(text)):
        raise RowError(f"{field} must be a number, not {shown(value)}")
    digits, percent_sign = number.groups()
    amount = float(digits.replace(",", "."))
    if percent_sign:
        return amount / 100
    return amount


def as_tags(field: str, value: object) -> list[str]:
    if isinstance(value, str):
        value = _split_tags(value.strip())
    listed = value if isinstance(value, list) else [value]
    tags = (as_name("a tag", tag) for tag in listed)
    return [tag for tag in tags if tag]


def as_object(field: str, value: object) -> dict[str, Any]:
    parsed = _parse_json(value) if isinstance(value, str) else value
    if not isinstance(parsed, dict):
        raise RowError(f"{field} must be a JSON object, not {shown(value)}")
    return parsed


def split_content(value: object) -> tuple[str, list[Any]]:
    """The text of a content or of a list of content parts, and the parts that are not text."""
    if not isinstance(value, list):
        return as_text("content", value), []
    texts, others = [], []
    for part in value:
        text = part.get("text") if isinstance(part, dict) else part
        if isinstance(text, str):
            texts.append(text)
        elif not isinstance(part, dict):
            raise RowError(f"a content part must be text or an object, not {shown(part)}")
        elif len(json.dumps(part)) <= _MAX_KEPT_PART_CHARS:
            others.append(part)
        else:
            # An inline image or recording would never fit in metadata.
            others.append({"type": part.get("type"), "omitted": True})
    return "\n".join(texts), others


def _split_tags(text: str) -> list[Any]:
    if not (text.startswith("[") and text.endswith("]")):
        return re.split(r"[,;|]", text)
    if isinstance(tags := _parse_json(text), list):
        return tags
    # pandas writes a list as Python does.
    return [tag.strip(" '\"") for tag in text[1:-1].split(",")]


def _parse_json(text: str) -> Any:
    try:
        value = json.loads(text)
    except RecursionError:
        raise RowError(TOO_DEEP) from None
    except ValueError:
        return None
    if is_too_deep(value):
        raise RowError(TOO_DEEP)
    return value
