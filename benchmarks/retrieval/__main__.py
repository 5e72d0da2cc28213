import sys

from benchmarks.embedding import CachingEmbedder
from benchmarks.retrieval.command import benchmark, options
from benchmarks.scratch import scratch_server
from comind_pg import ComindError
from comind_pg.providers import LocalEmbedder

chosen = options()
codes = []
try:
    for labelled in chosen.sets:
        with scratch_server() as (url, home):
            codes.append(benchmark(url, home, CachingEmbedder(LocalEmbedder()), labelled, chosen))
except ComindError as error:
    print(f"The benchmark cannot run: {error}", file=sys.stderr)
    sys.exit(2)
sys.exit(max(codes))
