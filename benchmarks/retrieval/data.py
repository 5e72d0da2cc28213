"""Reads labelled data: a list in LoCoMo's format, or an object in that of docs/reference/benchmarks.md."""

import gzip
import json
import zlib
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from benchmarks import locomo
from benchmarks.locomo import Conversation, Fact, Question

Filled = Annotated[str, Field(pattern=r"\S")]
Ids = Annotated[list[Filled], Field(min_length=1)]

LOCOMO, LONGMEMEVAL, MEMORA = PUBLIC_SETS = ("LoCoMo", "LongMemEval", "Memora")

_MOST_PROBLEMS = 5


class DataError(Exception):
    """The file cannot be used. The message says where and why."""


@dataclass(frozen=True)
class LabelledSet:
    """`name` is one of the public sets, or else the file's."""

    name: str
    conversations: list[Conversation]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _Memory(_Part):
    id: Filled
    content: Filled
    speaker: Filled | None = None
    role: Filled | None = None
    thread: Filled | None = None
    at: datetime | None = None


class _Question(_Part):
    question: Filled
    evidence: Ids
    category: Filled = "none"
    now: datetime | None = None
    outdated: list[Filled] = Field(default_factory=list)
    evidence_threads: list[Filled] = Field(default_factory=list)
    # LongMemEval has these, and no measure reads them.
    answer: object = None
    asked_at: object = None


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


def _public_set(path: Path) -> str | None:
    return next((name for name in PUBLIC_SETS if name.lower() in path.name.lower()), None)


def load_all(paths: list[Path]) -> list[LabelledSet]:
    """A folder stands for its files that are named after a public set."""
    files = []
    for path in paths:
        found = sorted(filter(_public_set, path.iterdir())) if path.is_dir() else [path]
        if not found:
            raise DataError(f"{path} has no file that is named after {', '.join(PUBLIC_SETS)}")
        files += found
    return [load(file) for file in files]


def load(path: Path) -> LabelledSet:
    try:
        parsed = json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    except ValueError as error:
        raise DataError(f"{path} is not JSON: {error}") from None
    if isinstance(parsed, dict):
        return LabelledSet(_public_set(path) or path.name, _own(parsed))
    try:
        conversations = [each for each in map(locomo.conversation, parsed) if each.questions]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f'{path} is neither an object with "conversations" nor a list in the format of LoCoMo ({error!r})'
        ) from None
    if not conversations:
        raise DataError(f"{path} has no question with evidence")
    return LabelledSet(LOCOMO, conversations)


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


def _zoned(time: datetime | None) -> datetime | None:
    return time and time.replace(tzinfo=time.tzinfo or UTC)


def _question(given: _Question) -> Question:
    return Question(
        text=given.question,
        category=given.category,
        evidence=frozenset(given.evidence),
        now=_zoned(given.now),
        outdated=frozenset(given.outdated),
        evidence_threads=frozenset(given.evidence_threads),
    )


def _checked(given: _Conversation, place: str) -> Conversation:
    ids = Counter(memory.id for memory in given.memories)
    if repeated := [each for each, count in ids.items() if count > 1]:
        raise DataError(f"{place}.memories: the id {repeated[0]!r} is used twice")
    cited = {f"questions[{number}].evidence": each.evidence for number, each in enumerate(given.questions)}
    cited |= {f"questions[{number}].outdated": each.outdated for number, each in enumerate(given.questions)}
    cited |= {f"facts[{number}].sources": each.sources for number, each in enumerate(given.facts)}
    for field, named in cited.items():
        if unknown := [each for each in named if each not in ids]:
            raise DataError(f"{place}.{field}: no memory has the id {unknown[0]!r}")

    times = [_zoned(each.at) for each in given.memories]
    latest = max(filter(None, times), default=datetime.now(UTC))
    return Conversation(
        given.name,
        [
            memory.model_dump(exclude={"id"}, exclude_none=True) | {"source_id": memory.id, "at": at or latest}
            for memory, at in zip(given.memories, times, strict=True)
        ],
        [_question(each) for each in given.questions],
        [Fact(each.content, frozenset(each.sources)) for each in given.facts],
    )
