"""What one user's calls cost in a tenant of very many users, beside one of a hundred."""

from collections.abc import Callable, Iterator
from itertools import islice

from benchmarks.phases import AFTER
from benchmarks.speed.corpus import MESSAGES_PER_USER, NOW, messages, messages_of_users, questions
from benchmarks.speed.lab import TENANT, Lab, print_latencies
from benchmarks.speed.targets import Target
from benchmarks.timing import interleaved
from comind_pg import Mind

_FEW = 100


def _calls(lab: Lab, mind: Mind, users: int) -> dict[str, Callable[[int], object]]:
    """Each takes a number below `_FEW`, which stands for one of as many users, spread evenly over the tenant."""
    step = users // _FEW
    stored = messages_of_users(users)
    own = [list(islice(stored, step * MESSAGES_PER_USER))[:MESSAGES_PER_USER] for _ in range(_FEW)]
    contexts = [said[0]["context"] for said in own]
    asked = [questions(said, 1)[0].text for said in own]
    new = [message["content"] for message in messages(_FEW, seed=1)]
    lab.embedder.embed_queries(asked)
    lab.embedder.embed_documents(new)
    ids = [[memory.id for memory in mind.list_memories(context=context, types=["OBSERVATION"])] for context in contexts]
    return {
        "recall": lambda n: mind.recall(asked[n], context=contexts[n], now=NOW),
        "brief": lambda n: mind.brief(asked[n], context=contexts[n], now=NOW),
        "write": lambda n: mind.remember(new[n], context=contexts[n]),
        "erasure of a memory": lambda n: mind.forget(ids[n].pop()),
        "erasure of the user": lambda n: mind.forget(context=contexts[n]),
    }


def measure(lab: Lab) -> Iterator[Target]:
    many = max(lab.sizes.users, _FEW)
    few_url, many_url = lab.copy_with_users(_FEW), lab.copy_with_users(many)
    with lab.client(few_url, AFTER) as few_db, lab.client(many_url, AFTER) as many_db:
        among_few, among_many = _calls(lab, few_db.tenant(TENANT), _FEW), _calls(lab, many_db.tenant(TENANT), many)
        for name in among_few:
            contenders = {f"among {_FEW}": among_few[name], f"among {many:,}": among_many[name]}
            # Half of the users stay, and none is erased twice.
            is_final = name == "erasure of the user"
            timed = interleaved(contenders, range(_FEW // 2 if is_final else _FEW), warms_up=not is_final)
            print_latencies(f"One user's {name}", timed)
            small, large = (each.p50 for each in timed.values())
            measured = f"one user's {name} among {many:,} users, over that among {_FEW}"
            yield Target(measured, AFTER, large / small, "at most", 1.5, lab.unless_full("users"))
