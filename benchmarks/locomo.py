"""Reads labelled conversations in the format of LoCoMo (Maharana et al., ACL 2024)."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

# Category 5 asks about things that were never said, so it has no evidence to find.
ANSWERABLE = (1, 2, 3, 4)


@dataclass(frozen=True)
class Question:
    text: str
    category: int | str
    evidence: frozenset[str]
    now: datetime | None = None
    # The messages that the evidence has replaced.
    outdated: frozenset[str] = frozenset()
    evidence_threads: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Fact:
    content: str
    sources: frozenset[str]


@dataclass(frozen=True)
class Conversation:
    name: str
    memories: list[dict[str, Any]]
    questions: list[Question]
    facts: list[Fact]

    @property
    def now(self) -> datetime:
        return max(memory["at"] for memory in self.memories)


def _memories(sessions: dict[str, Any]) -> list[dict[str, Any]]:
    memories = []
    for thread in filter(re.compile(r"session_\d+").fullmatch, sessions):
        at = datetime.strptime(sessions[f"{thread}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for turn in sessions[thread]:
            shared = f" [shares {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            memories.append(
                {
                    "content": turn["text"] + shared,
                    "speaker": turn["speaker"],
                    "thread": thread,
                    "at": at,
                    "source_id": turn["dia_id"],
                }
            )
    return memories


def _cited(labels: str | list[str], turns: frozenset[str]) -> frozenset[str]:
    return turns.intersection(re.findall(r"D\d+:\d+", labels if isinstance(labels, str) else " ".join(labels)))


def conversation(sample: dict[str, Any]) -> Conversation:
    memories = _memories(sample["conversation"])
    turns = frozenset(memory["source_id"] for memory in memories)
    questions = [
        Question(item["question"], item["category"], evidence)
        for item in sample["qa"]
        if item["category"] in ANSWERABLE and (evidence := _cited(item["evidence"], turns))
    ]
    facts = [
        Fact(content, sources)
        for by_speaker in sample.get("observation", {}).values()
        for observations in by_speaker.values()
        for content, labels in observations
        if (sources := _cited(labels, turns))
    ]
    return Conversation(sample["sample_id"], memories, questions, facts)


def load(path: Path) -> list[Conversation]:
    return [conversation(sample) for sample in json.loads(path.read_text(encoding="utf-8"))]
