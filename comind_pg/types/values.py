"""How arguments are read. Only their types are settled here: the rules are SQL's."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time
from typing import Annotated, Any
from uuid import UUID

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainValidator

from comind_pg.text import storable

# Far past SQL's own limits. These only keep hopeless input from being walked and sent.
_MOST_CHARACTERS = 16 * 1024 * 1024
_MOST_LEVELS = 100


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"must be text, not {type(value).__name__}")
    if len(value) > _MOST_CHARACTERS:
        raise ValueError(f"is {len(value)} characters long, far past the size limit")
    return storable(value)


def _name(value: object) -> str:
    # Replacing a character could turn two names into one.
    if (text := _text(value)) != value:
        raise ValueError("must not hold a NUL or a surrogate")
    return text


def _names(value: object) -> str | list[str]:
    return [_name(name) for name in value] if isinstance(value, list | tuple) else _name(value)


def _label(value: object) -> str:
    is_spellable = isinstance(value, int | UUID) and not isinstance(value, bool)
    return str(value) if is_spellable else _text(value)


def _id(value: object) -> str:
    try:
        return str(UUID(str(getattr(value, "id", value))))
    except ValueError:
        raise ValueError(f"{str(value)[:60]!r} is not an id") from None


def _one_or_many(value: object) -> Iterable[object]:
    return value if isinstance(value, Iterable) and not isinstance(value, str | Mapping | BaseModel) else [value]


def _ids(value: object) -> list[str]:
    return [_id(item) for item in _one_or_many(value)]


def _detailed(value: object) -> dict[str, Any]:
    """The details of each id."""
    items = [item if isinstance(item, Mapping) else {"id": item} for item in _one_or_many(value)]
    return {_id(item.get("id")): _json({name: item[name] for name in item if name != "id"}) for item in items}


def _texts(value: object) -> list[str]:
    if not isinstance(value, list | tuple | set | frozenset):
        raise ValueError(f"must be a list of texts, not {type(value).__name__}")
    texts = [_text(item) for item in value]
    return sorted(texts) if isinstance(value, set | frozenset) else texts


def _moment(value: object) -> datetime:
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value.strip())
        if isinstance(value, datetime):
            # The offset is kept, for the speaker's own "today". Converting shows whether the time is in range.
            return value if value.tzinfo and value.astimezone(UTC) else value.replace(tzinfo=UTC)
        if isinstance(value, date):
            return datetime.combine(value, time(), UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{str(value)[:60]!r} is not a date: give a datetime, or write 2024-05-08T13:56:00Z")


def utc_offset_of(moment: object) -> int | None:
    """In seconds east, for a `Moment` that has been read."""
    offset = moment.utcoffset() if isinstance(moment, datetime) else None
    return None if offset is None else int(offset.total_seconds())


def _utc_time(value: object) -> object:
    is_utc_text = isinstance(value, str) and value.endswith("+00:00")
    return datetime.fromisoformat(str(value)) if is_utc_text else _moment(value).astimezone(UTC)


def _json(value: object, level: int = 0) -> Any:
    if level > _MOST_LEVELS:
        raise ValueError("is nested too deeply, far past the limit")
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, Mapping):
        cleaned = {_label(key): _json(item, level + 1) for key, item in value.items()}
        if len(cleaned) < len(value):
            raise ValueError("has two keys that would be stored as one")
        return cleaned
    if isinstance(value, list | tuple):
        return [_json(item, level + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"holds {value}, which JSON cannot hold")
    if value is None or isinstance(value, int | float):
        return value
    raise ValueError(f"holds a value of type {type(value).__name__}, which JSON cannot hold")


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {value}")
    return value


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"must be a number, not {value}")
    return value


Text = Annotated[str, PlainValidator(_text)]
# A text, or a list of content parts.
Content = Annotated[
    str | Sequence[Any], PlainValidator(lambda value: list(value) if isinstance(value, list | tuple) else _text(value))
]
Name = Annotated[str, PlainValidator(_name)]
Names = Annotated[str | Sequence[str], PlainValidator(_names)]
Label = Annotated[str | int | UUID, PlainValidator(_label)]
Id = Annotated[str | UUID, PlainValidator(_id)]
Ids = Annotated[str | UUID | Iterable[str | UUID], PlainValidator(_ids)]
# Ids, each alone or in a dict with its details.
DetailedIds = Annotated[str | UUID | Iterable[str | UUID | Mapping[str, Any]], PlainValidator(_detailed)]
Texts = Annotated[Collection[str], PlainValidator(_texts)]
# A larger number would not fit the SQL argument, whose own limit is far lower.
Limit = Annotated[int, Field(gt=-(2**31), lt=2**31)]
Moment = Annotated[datetime | date | str, PlainValidator(_moment)]
Json = Annotated[Mapping[str, Any], PlainValidator(lambda value: _json(value))]
Number = Annotated[float, AfterValidator(_finite)]
Duration = Annotated[Number, BeforeValidator(_not_a_flag)]
UtcTime = Annotated[datetime, BeforeValidator(_utc_time)]
