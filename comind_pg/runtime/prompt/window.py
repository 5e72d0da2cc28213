"""How a model's window is shared between the compiled context, the tools, and the steps that are to come."""

from dataclasses import dataclass, replace

from comind_pg.runtime.llm.schemas import action_schema, answer_schema
from comind_pg.runtime.prompt.budget import (
    LEAST_PROMPT_TOKENS,
    attachment_tokens,
    count_schemas,
    prompt_room,
    reply_tokens,
)
from comind_pg.runtime.prompt.tokens import TokenCounter
from comind_pg.runtime.prompt.tool_sections import (
    NOTE_TOKENS,
    closing_rules,
    criteria_lines,
    secret_lines,
    tool_lines,
)
from comind_pg.runtime.toolcalls.credentials import Credentials
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.tools import Tool
from comind_pg.types.llm import ToolSpec

# The schema's share of the window is set aside before it is known how many ids it will list.
_MOST_LABELS = 100
_WINDOW_TOKENS_PER_LABEL = 100
_MOST_RESERVED_STEP_TOKENS = 12_000
_MOST_STEP_TOKENS = 48_000
# A long task has about this many steps, whose ids the schema lists too.
_STEP_LABELS = tuple(f"s{number}" for number in range(1, 26))


@dataclass(frozen=True)
class Room:
    """Tokens for the compiled context and for the steps, and the most ids that the answer's schema may list."""

    context: int
    steps: int
    most_labels: int
    # A style must not cost a small window its turn.
    fits_explicit_style: bool = True

    def for_steps(self, context_tokens: int) -> int:
        """The steps also get what the compiled context has left unused."""
        return min(self.steps + max(self.context - context_tokens, 0), _MOST_STEP_TOKENS)


def tool_spec(tool: Tool) -> ToolSpec:
    return ToolSpec(name=tool.name, description=tool.description, parameters=tool.parameters)


def owners_lines(options: TurnOptions) -> list[str]:
    """What the owner has asked of this turn, for the system message."""
    may_pass_secrets = any(policy.allow_secrets for policy in options.policies)
    return [
        *([options.instructions] if options.instructions else []),
        *criteria_lines(options.criteria),
        *secret_lines(Credentials(options.secrets).masks if may_pass_secrets else []),
    ]


def share_window(window: int, options: TurnOptions, count: TokenCounter, *, has_explicit_style: bool) -> Room:
    specs = [tool_spec(tool) for tool in options.tools.values()]
    most_labels = min(window // _WINDOW_TOKENS_PER_LABEL, _MOST_LABELS)
    labels = tuple(f"m{number}" for number in range(1, most_labels + 1))
    schemas = [answer_schema(labels, steps=_STEP_LABELS[:most_labels] if specs else ()), options.output_type]
    schemas += [action_schema(specs)] if specs else []
    preamble = "\n".join(owners_lines(options) + tool_lines(specs, is_native=False))
    native_wrapper = count_schemas([{"type": "function", "function": {"name": "", "description": ""}}], count)
    free = min(prompt_room(window, schema, count) for schema in schemas)
    free -= count(preamble) + native_wrapper * len(specs) + attachment_tokens(options.attachments)
    # A reply limit that the owner has set is kept free, as far as half the window.
    free -= max(min(options.model_settings.max_tokens or 0, window // 2) - reply_tokens(window), 0)

    steps = NOTE_TOKENS
    if specs:
        steps += min(max(free, 0) // 3, _MOST_RESERVED_STEP_TOKENS)
    room = Room(context=free - steps, steps=steps, most_labels=most_labels)
    if not has_explicit_style:
        return room
    beside_rules = room.context - count("\n" + closing_rules("json"))
    if beside_rules < LEAST_PROMPT_TOKENS:
        return replace(room, fits_explicit_style=False)
    return replace(room, context=beside_rules)
