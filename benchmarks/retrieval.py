"""Evidence recall through the public API, with default settings. Exits with 1 below the target."""

import argparse
import sys
from pathlib import Path
from statistics import mean

from rich.console import Console
from rich.table import Table

from benchmarks.locomo import Conversation, Question, load
from benchmarks.scratch import scratch_database
from comind_pg import Comind

TARGET = 0.77
MOST_LOST_TO_REINFORCEMENT = 0.01
REPLAY = "default, all ten hits reinforced"
DEPTHS = (5, 10, 50)
PROFILES = ("default", "words_only", "vector_only")

# Each question with the source ids that came back for it, best first.
Answers = list[tuple[Question, list[str | None]]]


def ask(db: Comind, conversations: list[Conversation], profile: str, *, reinforce: bool = False) -> Answers:
    answers = []
    for conversation in conversations:
        mind, now = db.tenant(conversation.name), conversation.now
        for question in conversation.questions:
            hits = mind.recall(question.text, limit=max(DEPTHS), now=now, profile=profile)
            if reinforce:
                mind.reinforce([hit.id for hit in hits[:10]], at=now)
            answers.append((question, [hit.source_id for hit in hits]))
    return answers


def recall_at(depth: int, answers: Answers) -> float:
    return mean(len(question.evidence & {*found[:depth]}) / len(question.evidence) for question, found in answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="conversations in the format of LoCoMo")
    path = parser.parse_args().data
    try:
        conversations = load(path)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{path} cannot be read as LoCoMo data: {error!r}")

    with scratch_database() as db:
        for conversation in conversations:
            stored = db.tenant(conversation.name).remember_many(conversation.memories)
            if not all(memory.embedded for memory in stored):
                sys.exit("The embedder is unavailable, so the figures would mean nothing.")
        runs = {profile: ask(db, conversations, profile) for profile in PROFILES}
        runs[REPLAY] = ask(db, conversations, "default", reinforce=True)

    table = Table("ranking", *(f"recall@{depth}" for depth in DEPTHS), box=None)
    for name, answers in runs.items():
        table.add_row(name, *(f"{recall_at(depth, answers):.3f}" for depth in DEPTHS))
    memories = sum(len(conversation.memories) for conversation in conversations)
    print(f"{len(conversations)} conversations, {memories} memories, {len(runs['default'])} questions")
    Console().print(table)
    reached = recall_at(10, runs["default"])
    print(f"Evidence recall@10 is {reached:.3f}; the target is {TARGET}.")
    lost = reached - recall_at(10, runs[REPLAY])
    print(f"Reinforcing every hit loses {lost:.4f}; the limit is {MOST_LOST_TO_REINFORCEMENT}.")
    sys.exit(int(reached < TARGET or lost > MOST_LOST_TO_REINFORCEMENT))


if __name__ == "__main__":
    main()
