"""How much an erasure takes from real chats with an assistant, beyond the message that it names and its reply."""

import argparse
import gzip
import json
import random
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from benchmarks.scratch import scratch_database
from benchmarks.tables import print_table
from comind_pg import Mind
from comind_pg.results import Trace

CONTEXT = "users/one"


def exchanges(conversation: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for said, reply in pairwise(conversation["memories"]):
        is_exchange = (said.get("role"), reply.get("role")) == ("user", "assistant")
        if is_exchange and said["thread"] == reply["thread"] and said["content"].strip() and reply["content"].strip():
            yield said, reply


def replay(mind: Mind, conversation: dict[str, Any], turns: int) -> list[Trace]:
    traces = []
    for said, reply in islice(exchanges(conversation), turns):
        packet = mind.compile_context(said["content"], context=CONTEXT, thread=said["thread"], at=said["at"])
        traces.append(mind.record_turn(said["content"], reply["content"], packet=packet).trace)
    return traces


def count_replies(mind: Mind, traces: list[Trace], named: Trace) -> Counter[tuple[str, str]]:
    """The later replies, by thread: how many were shown the message, and how many each reach takes."""
    taken = {reach: mind.forget(named.input_id, reach=reach, dry_run=True).derived for reach in ("used", "shown")}
    counts: Counter[tuple[str, str]] = Counter()
    for trace in traces[traces.index(named) + 1 :]:
        thread = "its own" if trace.thread == named.thread else "another"
        shown = trace.packet.shown if trace.packet else []
        counts[thread, "later"] += 1
        counts[thread, "saw it"] += any(candidate.memory.id == named.input_id for candidate in shown)
        counts.update((thread, reach) for reach, ids in taken.items() if trace.response_id in ids)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.erasure", description=__doc__)
    parser.add_argument(
        "data", type=Path, help="conversations whose memories have a role: see docs/reference/benchmarks.md"
    )
    parser.add_argument("--skip", type=int, default=0, help="conversations to leave out at the start")
    parser.add_argument("--conversations", type=int, default=3)
    parser.add_argument("--turns", type=int, default=120, help="of each conversation")
    parser.add_argument("--erasures", type=int, default=30, help="in each conversation")
    chosen = parser.parse_args()
    with (gzip.open if chosen.data.suffix == ".gz" else open)(chosen.data, "rb") as file:
        conversations = json.load(file)["conversations"][chosen.skip :][: chosen.conversations]

    counts: Counter[tuple[str, str]] = Counter()
    erasures = 0
    with scratch_database(embedder="none", llm="none", autonomy=False) as db:
        for number, conversation in enumerate(conversations):
            mind = db.tenant(number)
            traces = replay(mind, conversation, chosen.turns)
            for named in random.Random(number).sample(traces, min(chosen.erasures, len(traces))):
                counts += count_replies(mind, traces, named)
                erasures += 1
    print_table(
        f"Replies for each of {erasures} messages that were forgotten in a dry run",
        ["Thread", "Came later", "Were shown it", 'Go with reach="used"', 'Go with reach="shown"'],
        [
            [thread, *(f"{counts[thread, column] / erasures:.2f}" for column in ("later", "saw it", "used", "shown"))]
            for thread in ("its own", "another")
        ],
    )


if __name__ == "__main__":
    main()
