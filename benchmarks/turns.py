"""One long thread with a scripted model. Exits with 1 unless a turn's time stays flat and its prompt in budget."""

import random
import sys
import time
from statistics import median

from benchmarks.scratch import scratch_database
from comind_pg.testing import ScriptedLLM

TURNS = 500
BLOCK = 100
FACT = "My locker code at the pool is 4417."
MOST_TOKENS = 12_000
MOST_GROWTH = 1.25

_WHO = ["The plumber", "My sister", "Our landlord", "A colleague", "The neighbour", "The dentist", "My coach"]
_DID = ["asked about", "complained about", "paid for", "forgot", "repaired", "recommended", "postponed", "borrowed"]
_WHAT = ["the boiler", "the ferry tickets", "a violin", "the tax return", "the garden fence", "the winter tyres"]


def message(turn: int, generator: random.Random) -> str:
    if turn == 3:
        return FACT
    if turn == TURNS:
        return "What is my locker code?"
    return f"{generator.choice(_WHO)} {generator.choice(_DID)} {generator.choice(_WHAT)} on day {turn}."


def scripted_llm() -> ScriptedLLM:
    return ScriptedLLM("Noted, thank you.", summary="The plumber, the landlord and the neighbour.")


def main() -> None:
    generator, milliseconds, tokens = random.Random(1), [], []
    with scratch_database(llm=scripted_llm()) as db:
        mind = db.tenant("long")
        for turn in range(1, TURNS + 1):
            started = time.perf_counter()
            packet = mind.run_agent(message(turn, generator), thread="t").trace.packet
            milliseconds.append((time.perf_counter() - started) * 1000)
            assert packet is not None
            tokens.append(packet.tokens)

    medians = [median(milliseconds[start : start + BLOCK]) for start in range(0, TURNS, BLOCK)]
    for block, middle in enumerate(medians):
        start = block * BLOCK
        most = max(tokens[start : start + BLOCK])
        print(f"turns {start + 1:>3} to {start + BLOCK}: median {middle:5.1f} ms, at most {most} tokens")
    # The first block is still filling its window.
    growth, is_recalled = medians[-1] / medians[1], FACT in packet.prompt
    print(f"The last block takes {growth:.2f} times the second; the limit is {MOST_GROWTH}.")
    print(f"The fact of turn 3 is {'in' if is_recalled else 'NOT in'} the prompt of turn {TURNS}.")
    sys.exit(int(growth > MOST_GROWTH or max(tokens) > MOST_TOKENS or not is_recalled))


if __name__ == "__main__":
    main()
