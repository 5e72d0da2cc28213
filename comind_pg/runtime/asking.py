"""Model calls: each is recorded, masked, and kept from outliving the turn's lease."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from comind_pg.effects import Plan, Wait, start
from comind_pg.errors import ModelError
from comind_pg.models.llm import Attempt, LLMProvider, Message, Schema
from comind_pg.models.trace import ModelCall, ModelRole
from comind_pg.runtime.budget import reply_tokens
from comind_pg.runtime.secrets import masked


def _total(counts: Sequence[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _without_secrets(attempt: Attempt) -> Attempt:
    texts = {"reply": attempt.reply, "problem": attempt.problem}
    return attempt.model_copy(update={name: masked(text) for name, text in texts.items() if text})


class Asker:
    def __init__(self, calls: list[ModelCall], keep_alive: Callable[[], Plan[None]], every_seconds: float) -> None:
        self._calls = calls
        self._keep_alive = keep_alive
        self._every_seconds = every_seconds
        self._due = time.monotonic() + every_seconds

    def ask(self, role: ModelRole, llm: LLMProvider, prompt: list[Message], schema: type[Schema]) -> Plan[Schema]:
        started = time.monotonic()

        def record(attempts: Sequence[Attempt], error: str | None = None) -> None:
            self._calls.append(
                ModelCall(
                    role=role,
                    model=llm.name,
                    ok=error is None,
                    prompt_tokens=_total([attempt.prompt_tokens for attempt in attempts]),
                    completion_tokens=_total([attempt.completion_tokens for attempt in attempts]),
                    milliseconds=(time.monotonic() - started) * 1000,
                    prompt=prompt,
                    attempts=[_without_secrets(attempt) for attempt in attempts],
                    error=error and masked(error),
                )
            )

        call = start(partial(llm.fill, prompt, schema, max_tokens=reply_tokens(llm.window)))
        while not call.done():
            yield Wait(max(self._due - time.monotonic(), 0), call)
            if time.monotonic() >= self._due:
                self._due = time.monotonic() + self._every_seconds
                yield from self._keep_alive()
        try:
            filled = call.result()
        except ModelError as error:
            record(error.attempts, str(error))
            raise
        except Exception as error:
            record([], repr(error))
            raise ModelError(masked(f"{llm.name} failed: {error!r}")) from error
        record(filled.attempts)
        return filled.value
