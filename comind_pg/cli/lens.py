"""The goal and identity commands."""

from typing import Annotated

import typer

from comind_pg.cli.options import AsJson, Context, Tenant, Within, open_mind, print_json
from comind_pg.cli.terminal import out
from comind_pg.results import Goal, Identity
from comind_pg.text import printable

goal = typer.Typer(no_args_is_help=True, help="Goals, which steer recall.")
identity = typer.Typer(no_args_is_help=True, help="What a context stands for.")

Weight = Annotated[float | None, typer.Option(help="From 0 to 1.")]
Parent = Annotated[str | None, typer.Option(help="The id of the goal that it is part of.")]
Status = Annotated[str | None, typer.Option(help="active, paused, completed or archived.")]
_LIST_HELP = 'Repeat it for several. They replace the context\'s own; "" clears them.'


def _print_goal(shown: Goal) -> None:
    out.print(printable(f"{shown.id}  {shown.status:<9}  {shown.weight:.2f}  {shown.text}"), soft_wrap=True)


@goal.command("add")
def add_goal(
    text: Annotated[str, typer.Argument(help="The goal.")],
    tenant: Tenant = "default",
    within: Within = None,
    context: Context = "",
    weight: Weight = None,
    parent: Parent = None,
) -> None:
    """Add a goal, and print its id."""
    with open_mind(tenant, within) as mind:
        print(mind.add_goal(text, context=context, weight=weight, parent=parent).id)


@goal.command("update")
def update_goal(
    id: Annotated[str, typer.Argument(help="The id of a goal.")],
    tenant: Tenant = "default",
    within: Within = None,
    text: Annotated[str | None, typer.Option(help="The goal.")] = None,
    weight: Weight = None,
    status: Status = None,
    parent: Parent = None,
    detach: Annotated[bool, typer.Option("--detach", help="Take it from its parent.")] = False,
) -> None:
    """Change a goal."""
    with open_mind(tenant, within) as mind:
        _print_goal(mind.update_goal(id, text=text, weight=weight, status=status, parent=parent, detach=detach))


@goal.command("list")
def list_goals(
    tenant: Tenant = "default",
    within: Within = None,
    context: Context = "",
    status: Status = None,
    as_json: AsJson = False,
) -> None:
    """Show the goals of a context and its ancestors."""
    with open_mind(tenant, within) as mind:
        goals = mind.goals(context, status=status)
    if as_json:
        print_json(goals)
        return
    for shown in goals:
        _print_goal(shown)


def _print_identity(shown: Identity) -> None:
    for name, value in shown:
        if not value:
            continue
        lines = value if isinstance(value, list) else [value]
        for line in lines:
            out.print(printable(f"{name:<12} {line}"), soft_wrap=True)


def _replacing(texts: list[str] | None) -> list[str] | None:
    return [text for text in texts if text] if texts else None


@identity.command("set")
def set_identity(
    tenant: Tenant = "default",
    within: Within = None,
    context: Context = "",
    intent: Annotated[str | None, typer.Option(help="What the context is for.")] = None,
    description: Annotated[str | None, typer.Option(help="Who the agent is, for the prompt.")] = None,
    values: Annotated[list[str] | None, typer.Option("--value", help=_LIST_HELP)] = None,
    directives: Annotated[list[str] | None, typer.Option("--directive", help=_LIST_HELP)] = None,
    watch_words: Annotated[list[str] | None, typer.Option("--watch-word", help=_LIST_HELP)] = None,
    constraints: Annotated[list[str] | None, typer.Option("--constraint", help=_LIST_HELP)] = None,
    assumptions: Annotated[list[str] | None, typer.Option("--assumption", help=_LIST_HELP)] = None,
    worth_keeping: Annotated[str | None, typer.Option(help="What to extract from messages, and what to leave.")] = None,
) -> None:
    """Change a context's identity, as a new version."""
    with open_mind(tenant, within) as mind:
        _print_identity(
            mind.set_identity(
                context=context,
                intent=intent,
                description=description,
                values=_replacing(values),
                directives=_replacing(directives),
                watch_words=_replacing(watch_words),
                constraints=_replacing(constraints),
                assumptions=_replacing(assumptions),
                worth_keeping=worth_keeping,
            )
        )


@identity.command("show")
def show_identity(
    tenant: Tenant = "default", within: Within = None, context: Context = "", as_json: AsJson = False
) -> None:
    """Show a context's identity, with what it inherits."""
    with open_mind(tenant, within) as mind:
        shown = mind.identity(context)
    if as_json:
        print_json(shown)
    else:
        _print_identity(shown)
