"""The pieces that traces, approvals, tools and branches are drawn with."""

from collections.abc import Iterable

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from comind_pg.results import Spending
from comind_pg.text import printable

_MOST_CHARACTERS = 300
_GOOD = ("completed", "succeeded", "replayed", "settled", "passed", "stable", "applied")
_BAD = ("failed", "blocked", "denied", "invalid", "unknown", "expired")


def excerpt(text: str | None, style: str = "") -> Text:
    """The start of a stored text, on one line."""
    line = " ".join((text or "").split())
    return Text(printable(line[:_MOST_CHARACTERS] + "…" * (len(line) > _MOST_CHARACTERS)), style)


def heading(title: str, remark: str = "") -> Text:
    return Text.assemble("\n", (title, "bold cyan"), (remark and f"  {remark}", "dim"))


def status(word: str) -> Text:
    return Text(word, "green" if word in _GOOD else "red" if word in _BAD else "yellow")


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
    return f"{count:,} {noun}{'s' * (count != 1)}"


def spending(spent: Spending) -> str:
    return f"{counted(spent.steps, 'step')}, {counted(spent.tokens, 'token')}, {round(spent.seconds, 2):g} s"
