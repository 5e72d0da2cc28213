"""Consoles that read no markup. Stored text must still go through `printable`, for its escape codes."""

from rich.console import Console

# Markup, emoji codes and highlighting are off, so that users' text is shown as it is.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)
