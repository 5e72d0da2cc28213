"""What a cycle with nothing to do costs, at 10 tenants and at 10,000. Exits with 1 unless it is the same."""

import sys
import time
from statistics import median

from benchmarks.scratch import scratch_database, tidy
from comind_pg import Comind
from comind_pg.autonomy.engine import EMPTY_CYCLES

SIZES = (10, 10_000)
ROUNDS = 500
MOST_GROWTH = 1.2


def idle_milliseconds(db: Comind) -> float:
    started = time.perf_counter()
    report = db.run_jobs()
    elapsed = time.perf_counter() - started
    if report.done or report.failed:
        sys.exit(f"The cycle was not idle: {report}")
    return elapsed * 1000 / EMPTY_CYCLES


def main() -> None:
    options = {"embedder": "none", "autonomy": False}
    with scratch_database(**options) as small, scratch_database(**options) as large:
        for db, size in zip((small, large), SIZES, strict=True):
            for number in range(size):
                db.tenant(number).remember("A memory that will one day be consolidated, and go cold.")
            db.run_jobs()
            tidy(db.url)
        # In turns, so that both meet the same noise.
        times = [(idle_milliseconds(small), idle_milliseconds(large)) for _ in range(ROUNDS)]
    medians = [median(column) for column in zip(*times, strict=True)]
    for size, middle in zip(SIZES, medians, strict=True):
        print(f"{size:>6,} tenants: median {middle:.2f} ms")
    print(f"The ratio is {medians[1] / medians[0]:.2f}; the limit is {MOST_GROWTH}.")
    sys.exit(int(medians[1] / medians[0] > MOST_GROWTH))


if __name__ == "__main__":
    main()
