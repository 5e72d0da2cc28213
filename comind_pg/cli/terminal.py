"""The two consoles, and the pieces that commands draw on them."""

from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from comind_pg.results import Spending
from comind_pg.text import printable

# Markup, emoji codes and highlighting are off, so that users' text is shown as it is.
# Stored text must still go through `printable`, for its escape codes.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)

_MOST_CHARACTERS = 300
_GOOD = ("completed", "succeeded", "replayed", "settled", "passed", "stable", "applied")
_BAD = ("failed", "blocked", "denied", "invalid", "unknown", "expired")


def excerpt(text: str | None, style: str = "") -> Text:
    """The start of a stored text, on one line."""
    line = " ".join((text or "").split())
    if len(line) > _MOST_CHARACTERS:
        line = line[:_MOST_CHARACTERS] + "…"
    return Text(printable(line), style)


def heading(title: str, remark: str = "") -> Text:
    text = Text.assemble("\n", (title, "bold cyan"))
    if remark:
        text.append(f"  {remark}", "dim")
    return text


def status(word: str) -> Text:
    if word in _GOOD:
        return Text(word, "green")
    if word in _BAD:
        return Text(word, "red")
    return Text(word, "yellow")


def fields(rows: Iterable[tuple[str | Text, str | Text | None]], indent: int = 0) -> RenderableType:
    """Names, and beside them the values that are not empty. A plain string is cut to an excerpt."""
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in rows:
        if value:
            label = name if isinstance(name, Text) else excerpt(name, "dim")
            table.add_row(label, value if isinstance(value, Text) else excerpt(value))
    return Padding.indent(table, indent)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def spending(spent: Spending) -> str:
    return f"{counted(spent.steps, 'step')}, {counted(spent.tokens, 'token')}, {round(spent.seconds, 2):g} s"
