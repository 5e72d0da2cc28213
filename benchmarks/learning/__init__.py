"""How well conversation becomes true facts: see "Learning" in docs/reference/benchmarks.md."""
