import sys

from benchmarks.scratch import scratch_server
from benchmarks.speed.command import benchmark, options

# Sixteen processes each hold a pool for every system.
_CONNECTIONS = 300

# Worker processes import this module again.
if __name__ == "__main__":
    chosen = options()
    with scratch_server(connections=_CONNECTIONS) as (url, home):
        sys.exit(benchmark(url, home, chosen))
