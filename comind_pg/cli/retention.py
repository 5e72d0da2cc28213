"""Commands for retention policies."""

from typing import Annotated

import typer

from comind_pg import InvalidInputError
from comind_pg.cli.lifecycle import print_receipt
from comind_pg.cli.options import AsJson, Context, Tenant, Within, open_mind, print_json
from comind_pg.cli.terminal import out
from comind_pg.results import Receipt
from comind_pg.text import printable

app = typer.Typer(help="Have old memories age out.", no_args_is_help=True)

DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")]
Now = Annotated[str | None, typer.Option(help="The time at which age is judged, in ISO 8601. The default is now.")]


@app.command("set")
def set_policy(
    days: Annotated[float, typer.Argument(help="How long a memory is kept. It may be a fraction.")],
    tenant: Tenant = "default",
    within: Within = None,
    context: Context = "",
    keep: Annotated[
        str, typer.Option(help="What stays whatever its age, with commas between, or the word nothing.")
    ] = "hot,canonical,conclusions",
    dry_run: DryRun = False,
    now: Now = None,
    as_json: AsJson = False,
) -> None:
    """Set the retention of a context and those below it. A background job then applies it."""
    kept = [] if keep == "nothing" else [name.strip() for name in keep.split(",")]
    with open_mind(tenant, within) as mind:
        context = context or mind.context
        receipt = mind.set_retention(days, context=context, keep=kept, dry_run=dry_run, now=now)
        if receipt:
            _report(receipt, as_json)
        elif as_json:
            print_json(next(policy for policy in mind.retention_policies() if policy.context == context.strip("/")))
        else:
            out.print(f"Memories in {_named(context)} now age out after {days:g} days.")


@app.command("remove")
def remove_policy(tenant: Tenant = "default", within: Within = None, context: Context = "") -> None:
    """Remove a context's policy. Any policy above it then covers it."""
    with open_mind(tenant, within) as mind:
        context = context or mind.context
        if context.strip("/") not in [policy.context for policy in mind.retention_policies()]:
            raise InvalidInputError(f"{_named(context)} has no policy of its own: see `comind-pg retention list`")
        mind.set_retention(None, context=context)
    out.print(f"Removed the policy of {_named(context)}.")


@app.command("list")
def list_policies(tenant: Tenant = "default", within: Within = None, as_json: AsJson = False) -> None:
    """List the policies."""
    with open_mind(tenant, within) as mind:
        policies = mind.retention_policies()
    if as_json:
        print_json(policies)
        return
    for policy in policies:
        out.print(f"{_named(policy.context)}: {policy.days:g} days, keeping {', '.join(policy.keep) or 'nothing'}")
    if not policies:
        out.print("There is no retention policy.")


@app.command("apply")
def apply_policies(
    tenant: Tenant = "default", dry_run: DryRun = False, now: Now = None, as_json: AsJson = False
) -> None:
    """Age out what is past its retention, without waiting for the job. It cannot be undone."""
    with open_mind(tenant) as mind:
        _report(mind.apply_retention(dry_run=dry_run, now=now), as_json)


def _named(context: str) -> str:
    return printable(context) or "the root"


def _report(receipt: Receipt, as_json: bool) -> None:
    if as_json:
        print_json(receipt)
    elif receipt.erased:
        print_receipt(receipt)
    else:
        out.print("Nothing is past its retention.")
