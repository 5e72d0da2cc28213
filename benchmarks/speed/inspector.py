"""How long the inspector's pages take in the large tenant, over HTTP."""

import os
import subprocess
import sys
from collections.abc import Iterator
from urllib.parse import urlencode, urlsplit
from urllib.request import ProxyHandler, build_opener

from benchmarks.phases import AFTER
from benchmarks.speed.lab import TENANT, Lab, print_latencies
from benchmarks.speed.targets import Target
from benchmarks.timing import interleaved

_CALLS = 30
_MOST_MILLISECONDS = 1000


def measure(lab: Lab) -> Iterator[Target]:
    url, asked = lab.database(lab.sizes.large, AFTER), lab.questions(lab.sizes.large)
    with lab.client(url, AFTER) as db:
        deep = db.tenant(TENANT).list_memories(types=["SUMMARY"], limit=_CALLS)
    pages = {
        "the newest memories": lambda n: ("/", {}),
        "a page near the end": lambda n: ("/", {"after": deep.next}),
        "a filter that nothing passes": lambda n: ("/", {"type": "TASK"}),
        "a summary and its graph": lambda n: (f"/memories/{deep.items[n % len(deep.items)].id}", {}),
        "two recalls, by words": lambda n: ("/recall", {"query": asked[n % len(asked)], "right_profile": "words_only"}),
        "health": lambda n: ("/health", {}),
    }
    command = [sys.executable, "-m", "comind_pg", "inspect", "--tenant", TENANT]
    # The corpus's embedder exists only in this process.
    settings = {"COMIND_DATABASE_URL": url, "COMIND_HOME": lab.home, "COMIND_EMBEDDER": "none"}
    with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE, text=True) as process:
        try:
            address, opener = urlsplit(process.stdout.readline().strip()), build_opener(ProxyHandler({}))

            def load(path: str, parameters: dict[str, str]) -> None:
                with opener.open(f"http://{address.netloc}{path}?{address.query}&{urlencode(parameters)}") as reply:
                    reply.read()

            timed = interleaved(
                {name: lambda n, page=page: load(*page(n)) for name, page in pages.items()}, range(_CALLS)
            )
        finally:
            process.terminate()
    print_latencies(f"The inspector in a tenant of {lab.sizes.large:,}", timed)
    slowest = max(each.p50 for each in timed.values())
    yield Target(
        "the inspector's slowest page, ms", AFTER, slowest, "at most", _MOST_MILLISECONDS, lab.unless_full("large")
    )
