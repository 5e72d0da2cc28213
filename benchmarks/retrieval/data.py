"""Reads labelled data: LoCoMo's format, which is a list, or the plain one of docs/benchmarks.md, which is an object."""

import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from benchmarks import locomo
from benchmarks.locomo import Conversation, Fact, Question

Filled = Annotated[str, Field(pattern=r"\S")]
Ids = Annotated[list[Filled], Field(min_length=1)]

_MOST_PROBLEMS = 5


class DataError(Exception):
    """The file cannot be used. The message says where and why."""


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _Memory(_Part):
    id: Filled
    content: Filled
    speaker: Filled | None = None
    thread: Filled | None = None
    at: datetime | None = None


class _Question(_Part):
    question: Filled
    evidence: Ids
    category: Filled = "none"


class _Fact(_Part):
    content: Filled
    sources: Ids


class _Conversation(_Part):
    name: Filled
    memories: Annotated[list[_Memory], Field(min_length=1)]
    questions: Annotated[list[_Question], Field(min_length=1)]
    facts: list[_Fact] = Field(default_factory=list)


class _File(_Part):
    conversations: Annotated[list[_Conversation], Field(min_length=1)]


def load(path: Path) -> tuple[list[Conversation], bool]:
    """The conversations, and whether they came in LoCoMo's format."""
    try:
        parsed = json.loads(path.read_bytes())
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise DataError(f"{path} is not JSON: {error}") from None
    if isinstance(parsed, dict):
        return _own(parsed), False
    try:
        conversations = [each for each in map(locomo.conversation, parsed) if each.questions]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f'{path} is neither an object with "conversations" nor a list in the format of LoCoMo ({error!r})'
        ) from None
    if not conversations:
        raise DataError(f"{path} has no question with evidence")
    return conversations, True


def _own(parsed: object) -> list[Conversation]:
    try:
        given = _File.model_validate(parsed)
    except ValidationError as error:
        problems = [f"{_place(problem['loc'])}: {_fault(problem)}" for problem in error.errors()[:_MOST_PROBLEMS]]
        raise DataError("; ".join(problems)) from None
    return [_checked(each, f"conversations[{place}]") for place, each in enumerate(given.conversations)]


def _place(path: tuple[int | str, ...]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")


def _fault(problem: dict[str, str]) -> str:
    plainer = {"string_pattern_mismatch": "must not be blank", "model_type": "must be an object"}
    return plainer.get(problem["type"], problem["msg"])


def _checked(given: _Conversation, place: str) -> Conversation:
    ids = Counter(memory.id for memory in given.memories)
    if repeated := [each for each, count in ids.items() if count > 1]:
        raise DataError(f"{place}.memories: the id {repeated[0]!r} is used twice")
    cited = {f"questions[{number}].evidence": each.evidence for number, each in enumerate(given.questions)}
    cited |= {f"facts[{number}].sources": each.sources for number, each in enumerate(given.facts)}
    for field, named in cited.items():
        if unknown := [each for each in named if each not in ids]:
            raise DataError(f"{place}.{field}: no memory has the id {unknown[0]!r}")

    times = [each.at and each.at.replace(tzinfo=each.at.tzinfo or UTC) for each in given.memories]
    latest = max(filter(None, times), default=datetime.now(UTC))
    return Conversation(
        given.name,
        [
            memory.model_dump(exclude={"id"}, exclude_none=True) | {"source_id": memory.id, "at": at or latest}
            for memory, at in zip(given.memories, times, strict=True)
        ],
        [Question(each.question, each.category, frozenset(each.evidence)) for each in given.questions],
        [Fact(each.content, frozenset(each.sources)) for each in given.facts],
    )
