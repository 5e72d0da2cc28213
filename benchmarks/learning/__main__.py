import sys

from benchmarks.learning.command import benchmark, options

sys.exit(benchmark(options()))
