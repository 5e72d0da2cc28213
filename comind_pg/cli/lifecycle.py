"""Commands for use, tiers and erasure."""

from typing import Annotated, Literal

import typer

from comind_pg.cli.graph import memory_line
from comind_pg.cli.options import AsJson, MemoryId, Tenant, Within, open_mind, print_json
from comind_pg.cli.terminal import out
from comind_pg.results import Receipt

_MOST_REASONS = 20
# What was named needs no explaining, and the traces with a copy are counted.
_WHY = {
    "source": "is a source of {}",
    "reply": "is the reply to {}",
    "derived": "was derived from {}",
    "cited": "cited {}",
    "repeated": "repeats words of {}",
    "shown": "was written after an erased memory was shown",
}


def reinforce(
    ids: Annotated[list[str], typer.Argument(help="Ids of memories.")],
    tenant: Tenant = "default",
    within: Within = None,
) -> None:
    """Record that memories were of use."""
    with open_mind(tenant, within) as mind:
        out.print(f"Memories reinforced: {mind.reinforce(ids)}.")


def set_tier(
    id: MemoryId,
    tier: Annotated[str, typer.Argument(help="hot, warm, cold or canonical.")],
    tenant: Tenant = "default",
    within: Within = None,
    reason: Annotated[str | None, typer.Option(help="For the audit log.")] = None,
) -> None:
    """Move a memory to another tier."""
    with open_mind(tenant, within) as mind:
        out.print(memory_line(mind.set_tier(id, tier, reason=reason)))


def maintain(tenant: Tenant = "default") -> None:
    """Move long-disused memories to the cold tier, and remove what has expired or is past its retention."""
    with open_mind(tenant) as mind:
        upkeep = mind.maintain()
    out.print(f"Gone cold: {upkeep.cooled}. Expired: {upkeep.expired}.")
    if upkeep.aged:
        out.print(f"Aged out: {upkeep.aged}.")


def forget(
    ids: Annotated[list[str] | None, typer.Argument(help="Ids of memories or goals.")] = None,
    tenant: Tenant = "default",
    within: Within = None,
    context: Annotated[str | None, typer.Option(help="A context with those below it, or that of --thread.")] = None,
    thread: Annotated[str | None, typer.Option(help="A thread.")] = None,
    everything: Annotated[bool, typer.Option("--everything", help="The whole tenant.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show how far it would reach.")] = False,
    reach: Annotated[
        Literal["used", "shown"], typer.Option(help="shown also takes all that was written after showing a memory.")
    ] = "used",
    sources: Annotated[
        bool, typer.Option("--sources", help="Also take the words that a conclusion was drawn from, in its context.")
    ] = False,
    wait: Annotated[float, typer.Option(help="Seconds to wait for a transaction that is in the way.")] = 5,
    identity: Annotated[bool, typer.Option("--identity", help="Only the identity of --context.")] = False,
    until: Annotated[str | None, typer.Option(help="Only what is older than this, in ISO 8601.")] = None,
    as_json: AsJson = False,
) -> None:
    """Erase memories, with their copies and what was made from them. It cannot be undone."""
    with open_mind(tenant, within) as mind:
        receipt = mind.forget(
            ids or None,
            context=context,
            thread=thread,
            everything=everything,
            dry_run=dry_run,
            reach=reach,
            sources=sources,
            wait=wait,
            identity=identity,
            until=until,
        )
    if as_json:
        print_json(receipt)
    elif receipt.erased or receipt.goals or receipt.identities:
        print_receipt(receipt)
    else:
        out.print("Nothing is in that scope. A thread is looked for in --context alone.")


def print_receipt(receipt: Receipt) -> None:
    out.print("A dry run, which would erase:" if receipt.dry_run else f"Erased, with the receipt {receipt.id}:")
    out.print(f"  memories: {len(receipt.erased)}")
    out.print(f"  derived from them: {len(receipt.derived)} (with other sources: {len(receipt.requeued)})")
    out.print(f"  traces: {len(receipt.traces)}\n  goals: {receipt.goals}\n  identities: {receipt.identities}")
    if receipt.keys:
        out.print(f"  API keys: {receipt.keys}")
    if receipt.stubs:
        out.print(f"  stubs with no text, for conclusions that stay: {len(receipt.stubs)}")
    if receipt.redacted:
        out.print(f"  messages that lose some words: {len(receipt.redacted)}")

    explained = [why for why in receipt.reasons if why.reason in _WHY]
    if explained:
        out.print("Why:")
    for why in explained[:_MOST_REASONS]:
        out.print(f"  {why.kind.replace('_', ' ')} {why.id} {_WHY[why.reason].format(why.cause)}", soft_wrap=True)
    if len(explained) > _MOST_REASONS:
        out.print(f"  and {len(explained) - _MOST_REASONS} more, which --json lists")
    if receipt.sources:
        advice = (
            "To take its words from them, forget that conclusion by its id, with --sources"
            if receipt.dry_run
            else "To erase one of them whole, forget it by its id"
        )
        out.print(f"These sources of an erased conclusion stay, and may still state it. {advice}:", soft_wrap=True)
        out.print("\n".join(f"  {id}" for id in receipt.sources))
    if receipt.shared_sources:
        out.print("These sources are shared from a context above, and stay whole even with --sources:", soft_wrap=True)
        out.print("\n".join(f"  {id}" for id in receipt.shared_sources))
