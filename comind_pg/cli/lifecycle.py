"""Commands for use, tiers and erasure."""

from typing import Annotated

import typer

from comind_pg.cli.graph import memory_line
from comind_pg.cli.options import AsJson, MemoryId, Tenant, open_mind, print_json
from comind_pg.cli.terminal import out


def reinforce(ids: Annotated[list[str], typer.Argument(help="Ids of memories.")], tenant: Tenant = "default") -> None:
    """Record that memories were of use."""
    with open_mind(tenant) as mind:
        out.print(f"Memories reinforced: {mind.reinforce(ids)}.")


def set_tier(
    id: MemoryId,
    tier: Annotated[str, typer.Argument(help="hot, warm, cold or canonical.")],
    tenant: Tenant = "default",
    reason: Annotated[str | None, typer.Option(help="For the audit log.")] = None,
) -> None:
    """Move a memory to another tier."""
    with open_mind(tenant) as mind:
        out.print(memory_line(mind.set_tier(id, tier, reason=reason)))


def maintain(tenant: Tenant = "default") -> None:
    """Move long-disused memories to the cold tier, and remove expired ones."""
    with open_mind(tenant) as mind:
        upkeep = mind.maintain()
    out.print(f"Gone cold: {upkeep.cooled}. Expired: {upkeep.expired}.")


def forget(
    ids: Annotated[list[str] | None, typer.Argument(help="Ids of memories.")] = None,
    tenant: Tenant = "default",
    context: Annotated[str | None, typer.Option(help="A context with those below it, or that of --thread.")] = None,
    thread: Annotated[str | None, typer.Option(help="A thread.")] = None,
    everything: Annotated[bool, typer.Option("--everything", help="The whole tenant.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show how far it would reach.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase memories, and all that was derived from them. It cannot be undone."""
    with open_mind(tenant) as mind:
        receipt = mind.forget(ids or None, context=context, thread=thread, everything=everything, dry_run=dry_run)
    if as_json:
        print_json(receipt)
        return
    if not (receipt.erased or receipt.goals or receipt.identities):
        out.print("Nothing is in that scope. A thread is looked for in --context alone.")
        return
    out.print("A dry run, which would erase:" if dry_run else f"Erased, with the receipt {receipt.id}:")
    out.print(f"  memories: {len(receipt.erased)}")
    out.print(f"  derived from them: {len(receipt.derived)} (with other sources: {len(receipt.requeued)})")
    out.print(f"  traces: {len(receipt.traces)}\n  goals: {receipt.goals}\n  identities: {receipt.identities}")
