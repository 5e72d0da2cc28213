import sys

from benchmarks.embedding import CachingEmbedder
from benchmarks.retrieval.command import benchmark, options
from benchmarks.scratch import scratch_server
from comind_pg import ComindError
from comind_pg.providers import LocalEmbedder

chosen = options()
try:
    with scratch_server() as (url, home):
        sys.exit(benchmark(url, home, CachingEmbedder(LocalEmbedder()), chosen))
except ComindError as error:
    print(f"The benchmark cannot run: {error}", file=sys.stderr)
    sys.exit(2)
