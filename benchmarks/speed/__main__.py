import sys

from benchmarks.scratch import scratch_server
from benchmarks.speed.command import benchmark, options

# Worker processes import this module again.
if __name__ == "__main__":
    chosen = options()
    with scratch_server() as (url, home):
        sys.exit(benchmark(url, home, chosen))
