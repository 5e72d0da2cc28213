"""Output that is safe for a terminal, whatever the stored text holds."""

from rich.console import Console

# Markup, emoji codes and highlighting are off, so that users' text is shown as it is.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)
