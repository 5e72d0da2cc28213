"""The brief command."""

from typing import Annotated

import typer

from comind_pg.cli.options import AsJson, Context, Tenant, Within, open_mind, print_json
from comind_pg.text import printable


def brief(
    query: Annotated[str | None, typer.Argument(help="What to recall for. Without it, only what stands.")] = None,
    tenant: Tenant = "default",
    within: Within = None,
    context: Context = "",
    tokens: Annotated[int, typer.Option(help="The most tokens that the text may take.")] = 1000,
    speaker: Annotated[str | None, typer.Option(help="The user's name, where several people speak.")] = None,
    now: Annotated[str | None, typer.Option(help="The time that freshness and expiry count from.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print what a model should know, as a block of text for its prompt."""
    with open_mind(tenant, within) as mind:
        result = mind.brief(query, context=context, tokens=tokens, speaker=speaker, now=now)
    if as_json:
        print_json(result)
    elif result.text:
        print(printable(result.text))
