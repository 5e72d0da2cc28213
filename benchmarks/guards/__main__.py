import sys

from benchmarks.guards.command import benchmark, options
from benchmarks.guards.tasks import TASKS
from benchmarks.scratch import scratch_server
from comind_pg import Comind
from comind_pg.providers import LocalEmbedder

chosen = options()
# The default embedder, loaded once for all the clients.
embedder = LocalEmbedder()
with scratch_server() as (url, home):
    sys.exit(benchmark(TASKS, lambda llm: Comind(url, home=home, embedder=embedder, llm=llm, autonomy=False), chosen))
