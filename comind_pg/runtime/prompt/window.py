"""How a model's window is shared between the compiled context, the tools, and the steps that are to come."""

from dataclasses import dataclass, replace

from comind_pg.runtime.llm.schemas import answer_schema
from comind_pg.runtime.prompt.budget import LEAST_PROMPT_TOKENS, count_schemas, prompt_room
from comind_pg.runtime.prompt.tokens import TokenCounter
from comind_pg.runtime.prompt.tool_sections import (
    NOTE_TOKENS,
    closing_rules,
    criteria_lines,
    tool_lines,
)
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.tools import Tool
from comind_pg.types.llm import ToolSpec

# The schema's share of the window is set aside before it is known how many ids it will list.
_MOST_LABELS = 100
_WINDOW_TOKENS_PER_LABEL = 100
_MOST_STEP_TOKENS = 12_000


@dataclass(frozen=True)
class Room:
    """Tokens for the compiled context and for the steps, and the most ids that the answer's schema may list."""

    context: int
    steps: int
    most_labels: int
    # A style must not cost a small window its turn.
    fits_explicit_style: bool = True


def tool_spec(tool: Tool) -> ToolSpec:
    return ToolSpec(name=tool.name, description=tool.description, parameters=tool.parameters)


def share_window(window: int, options: TurnOptions, count: TokenCounter, *, has_explicit_style: bool) -> Room:
    specs = [tool_spec(tool) for tool in options.tools.values()]
    most_labels = min(window // _WINDOW_TOKENS_PER_LABEL, _MOST_LABELS)
    widest_schema = answer_schema(tuple(f"m{number}" for number in range(1, most_labels + 1)), specs)
    preamble = "\n".join(tool_lines(specs, is_native=False) + criteria_lines(options.criteria))
    native_wrapper = count_schemas([{"type": "function", "function": {"name": "", "description": ""}}], count)
    free = prompt_room(window, widest_schema, count) - count(preamble) - native_wrapper * len(specs)

    steps = NOTE_TOKENS
    if specs:
        steps += min(max(free, 0) // 3, _MOST_STEP_TOKENS)
    room = Room(context=free - steps, steps=steps, most_labels=most_labels)
    if not has_explicit_style:
        return room
    beside_rules = room.context - count("\n" + closing_rules("json"))
    if beside_rules < LEAST_PROMPT_TOKENS:
        return replace(room, fits_explicit_style=False)
    return replace(room, context=beside_rules)
