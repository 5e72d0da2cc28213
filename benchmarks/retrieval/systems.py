"""Puts the conversations into each system, and gives a function that searches it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from benchmarks.locomo import Conversation, Question
from benchmarks.retrieval.baselines import PlainBM25, PlainVectors
from benchmarks.retrieval.measures import Found
from benchmarks.rivals import Rival, spoken
from comind_pg import Comind, EmbedderUnavailableError, Hit, InvalidInputError
from comind_pg.runtime.prompt.tokens import estimate_tokens


@dataclass(frozen=True)
class Asked:
    tenant: str
    now: datetime
    question: Question
    # The thread of each message of its conversation.
    threads: Mapping[str, str]


@dataclass(frozen=True)
class System:
    """`search` is all that is timed. `read` turns one of its results into what is measured."""

    search: Callable[[Asked, int], list]
    read: Callable[[Asked, object], Found]


def tenants(conversations: Sequence[Conversation]) -> dict[str, Conversation]:
    """By number, since each system has its own rules for names."""
    return {f"conversation-{number}": each for number, each in enumerate(conversations)}


def questions(conversations: Sequence[Conversation]) -> list[Asked]:
    asked = []
    for tenant, each in tenants(conversations).items():
        threads = {memory["source_id"]: memory["thread"] for memory in each.memories if "thread" in memory}
        asked += [Asked(tenant, question.now or each.now, question, threads) for question in each.questions]
    return asked


def fill(db: Comind, conversations: Sequence[Conversation], *, with_facts: bool = False) -> dict[str, str]:
    """Gives the source id of each stored message, by its id."""
    source_ids = {}
    for tenant, conversation in tenants(conversations).items():
        mind = db.tenant(tenant)
        try:
            stored = mind.remember_many(conversation.memories)
            ids = {each["source_id"]: memory.id for each, memory in zip(conversation.memories, stored, strict=True)}
            for fact in conversation.facts if with_facts else ():
                stored.append(mind.conclude("FACT", fact.content, sources=[ids[each] for each in sorted(fact.sources)]))
        except InvalidInputError as error:
            raise InvalidInputError(f"conversation {conversation.name!r}: {error}") from None
        if not all(memory.embedded for memory in stored):
            raise EmbedderUnavailableError("the embedder is unavailable, so the figures would mean nothing")
        source_ids |= {memory_id: source_id for source_id, memory_id in ids.items()}
    return source_ids


def ours(db: Comind, source_ids: dict[str, str], profile: str | None = None, *, reinforce: bool = False) -> System:
    def search(asked: Asked, limit: int) -> list[Hit]:
        mind = db.tenant(asked.tenant)
        hits = mind.recall(asked.question.text, limit=limit, now=asked.now, profile=profile)
        if reinforce and hits:
            mind.reinforce([hit.id for hit in hits], at=asked.now)
        return hits

    def read(_: Asked, hit: Hit) -> Found:
        # A summary has up to twenty sources. It takes a place, and gets no credit for them.
        ids = hit.sources if hit.type == "FACT" else [hit.id]
        text = spoken({"speaker": hit.speaker, "content": hit.passage})
        return Found(frozenset(source_ids[each] for each in ids if each in source_ids), estimate_tokens(text))

    return System(search, read)


def filled_rival(rival: Rival | PlainBM25 | PlainVectors, conversations: Sequence[Conversation]) -> System:
    tokens = {}
    for tenant, conversation in tenants(conversations).items():
        rival.add_many(tenant, conversation.memories)
        tokens |= {(tenant, each["source_id"]): estimate_tokens(spoken(each)) for each in conversation.memories}
    return System(
        lambda asked, limit: rival.search(asked.tenant, asked.question.text, limit),
        lambda asked, source_id: Found(frozenset([source_id]), tokens[asked.tenant, source_id]),
    )
