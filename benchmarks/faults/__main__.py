import sys

from benchmarks.faults.command import benchmark, options

sys.exit(benchmark(options()))
