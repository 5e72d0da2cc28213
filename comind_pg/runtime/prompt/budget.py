"""The token budgets of a prompt, and the filling of one."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from pydantic import BaseModel

from comind_pg.errors import InvalidInputError
from comind_pg.runtime.prompt.tokens import TokenCounter, cut_to_fit
from comind_pg.types.llm import Attachment
from comind_pg.types.trace import Section, SectionName, TaskClass


@dataclass(frozen=True)
class TaskBudget:
    """How many memories a class of task recalls, and its shares of the two large budgets."""

    memories: int
    recalled: float
    recent: float


TASK_BUDGETS: dict[TaskClass, TaskBudget] = {
    "greeting": TaskBudget(memories=0, recalled=0, recent=0.25),
    "recall": TaskBudget(memories=40, recalled=1, recent=0.75),
    "reasoning": TaskBudget(memories=30, recalled=1, recent=1),
    "tool_use": TaskBudget(memories=20, recalled=0.6, recent=1),
    "continuation": TaskBudget(memories=20, recalled=0.6, recent=1),
}


FULL_BUDGETS: dict[SectionName, int] = {"system": 2000, "state": 1000, "anchor": 2000, "recalled": 3000, "recent": 4000}

_MOST_RESERVED_TOKENS = 4096
_MOST_REPLY_TOKENS = 16_384
# No model that reasons at length has a smaller window, and a weak one that rambles would only take longer.
_LEAST_WINDOW_TO_REASON = 8192
# For the markers of a chat template, and a provider's note when it asks for a repair.
_PROVIDER_TOKENS = 150
LEAST_PROMPT_TOKENS = 900
# About what the hosted models charge for one large image. Only the server knows what a document takes.
_TOKENS_PER_ATTACHMENT = 1000


def reply_tokens(window: int) -> int:
    """What every prompt leaves free."""
    return min(window // 5, _MOST_RESERVED_TOKENS)


def reply_limit(window: int, prompt_tokens: int) -> int:
    """A reply may also take what its prompt has not used, so that a model has room to reason."""
    unused = window - prompt_tokens - _PROVIDER_TOKENS if window >= _LEAST_WINDOW_TO_REASON else 0
    return max(min(unused, window // 2, _MOST_REPLY_TOKENS), reply_tokens(window))


def attachment_tokens(attachments: Sequence[Attachment]) -> int:
    return _TOKENS_PER_ATTACHMENT * len(attachments)


def count_schemas(schemas: Sequence[Mapping[str, object]], count: TokenCounter) -> int:
    return sum(count(json.dumps(schema, ensure_ascii=False, separators=(",", ":"))) for schema in schemas)


@lru_cache(maxsize=512)
def _json_schema(schema: type[BaseModel]) -> Mapping[str, object]:
    return schema.model_json_schema()


def schema_tokens(schema: type[BaseModel] | None, count: TokenCounter) -> int:
    """A provider may have to spell the schema out in the prompt."""
    return count_schemas([_json_schema(schema)] if schema else [], count)


def prompt_room(window: int, schema: type[BaseModel] | None, count: TokenCounter) -> int:
    return window - reply_tokens(window) - schema_tokens(schema, count) - _PROVIDER_TOKENS


def budgets(room: int, tool_tokens: int, task: TaskBudget) -> dict[SectionName, int]:
    full = sum(FULL_BUDGETS.values())
    available = min(room, full) - tool_tokens
    if available < LEAST_PROMPT_TOKENS:
        raise InvalidInputError(
            f"the window leaves {max(available, 0)} tokens for the prompt, after the reply and "
            f"{tool_tokens} for tools, and it needs {LEAST_PROMPT_TOKENS}: "
            "use a larger window or fewer tools, or shorten the instructions"
        )
    shares: dict[SectionName, float] = {"recalled": task.recalled, "recent": task.recent}
    return {name: int(budget * available / full * shares.get(name, 1)) for name, budget in FULL_BUDGETS.items()}


class Allowance:
    """What is left of one budget. Each line is charged for its line break too."""

    def __init__(self, budget: int, count: TokenCounter) -> None:
        self.budget, self.spent, self.is_cut = budget, 0, False
        self._count = count

    @property
    def left(self) -> int:
        return self.budget - self.spent

    def cost(self, line: str) -> int:
        return self._count(line + "\n")

    def take(self, text: str, spell: Callable[[str], str] = str, *, most: int | None = None) -> str | None:
        """The line for a text, cut if it passes `most` or what is left. None if there is no room for it."""
        room = self.left if most is None else min(most, self.left)
        line, cost = None, 0

        def fits(shorter: str) -> bool:
            nonlocal line, cost
            if (tried_cost := self.cost(tried := spell(shorter))) <= room:
                line, cost = tried, tried_cost
            return tried_cost <= room

        self.is_cut |= cut_to_fit(text, room, fits) != text
        self.spent += cost
        return line

    def take_whole(self, line: str) -> bool:
        cost = self.cost(line)
        if cost > self.left:
            self.is_cut = True
            return False
        self.spent += cost
        return True

    def section(self, name: SectionName) -> Section:
        return Section(name=name, budget=self.budget, tokens=self.spent, is_cut=self.is_cut)
