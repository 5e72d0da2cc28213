"""How well conversation becomes true facts: see "Learning" in docs/benchmarks.md."""
