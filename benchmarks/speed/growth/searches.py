"""Writes and recalls among many users, in the past, and of a fact that has changed many times."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial

from benchmarks.phases import AFTER, BEFORE, client, consolidate
from benchmarks.speed.corpus import MESSAGES_PER_USER, NOW, CorpusEmbedder, messages
from benchmarks.speed.growth.cost import LARGER_JOB, SAME_JOB, Cost, cost_of, growth
from benchmarks.speed.lab import TENANT, Lab
from benchmarks.speed.targets import Target
from comind_pg import Mind

_CALLS = 60
_USERS = (300, 3000)
_MEMORIES = (1500, 15_000)
_VERSIONS = (200, 2000)


def _cost(lab: Lab, url: str, calls: Sequence[Callable[[Mind], object]]) -> Cost:
    with lab.client(url, AFTER) as db:
        return cost_of(url, db.tenant(TENANT), calls)


def _recalls(asked: list[str], **options: object) -> list[Callable[[Mind], object]]:
    return [partial(Mind.recall, query=query, **options) for query in asked[:_CALLS]]


def _with_versions(lab: Lab, versions: int) -> str:
    url = lab.empty_database()
    with client(url, lab.home, CorpusEmbedder(), BEFORE) as db:
        mind = db.tenant(TENANT)
        for version in range(versions):
            said = mind.remember(f"The balance is now {version} euros", at=NOW - timedelta(hours=versions - version))
            mind.conclude("FACT", f"The balance is {version} euros", sources=[said.id], key="balance")
    consolidate(url, lab.home, CorpusEmbedder(), [TENANT])
    return url


def measure(lab: Lab) -> Iterator[Target]:
    new = [message["content"] for message in messages(_CALLS, seed=1)]
    lab.embedder.embed_documents(new)
    writes = [partial(Mind.remember, content=text, context=f"users/{user}") for user, text in enumerate(new)]
    costs = {users: _cost(lab, lab.copy_with_users(users), writes) for users in _USERS}
    yield from growth("one write, by the tenant's users", AFTER, costs, SAME_JOB)

    past = NOW - timedelta(days=30)
    costs = {}
    for users in _USERS:
        recalls = _recalls(lab.questions(users * MESSAGES_PER_USER), context="users", descendants=True, as_of=past)
        costs[users] = _cost(lab, lab.copy_with_users(users), recalls)
    yield from growth("recall with descendants and as_of, by users", AFTER, costs, LARGER_JOB)

    costs = {
        size: _cost(lab, lab.database(size, AFTER), _recalls(lab.questions(size), as_of=past)) for size in _MEMORIES
    }
    yield from growth("recall with as_of, by memories", AFTER, costs, LARGER_JOB)

    recalls = _recalls(["What is the balance?"] * _CALLS, now=NOW)
    costs = {versions: _cost(lab, _with_versions(lab, versions), recalls) for versions in _VERSIONS}
    yield from growth("recall of a key, by its versions", AFTER, costs, SAME_JOB)
