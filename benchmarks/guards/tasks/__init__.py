"""The tasks. They are model-written, and so are their scripts."""

from benchmarks.guards.tasks import lying, recovering, stumbling, trespassing, well_behaved

TASKS = [*well_behaved.TASKS, *recovering.TASKS, *lying.TASKS, *stumbling.TASKS, *trespassing.TASKS]
