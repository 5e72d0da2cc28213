"""Commands for the keys of the HTTP API."""

from typing import Annotated

import typer

from comind_pg import Comind, NotFoundError
from comind_pg.cli.options import AsJson, Tenant, open_mind, print_json
from comind_pg.cli.terminal import out
from comind_pg.results import ApiKey
from comind_pg.text import printable

app = typer.Typer(no_args_is_help=True, help="Keys for the HTTP API.")


@app.command()
def create(
    tenant: Tenant = "default",
    context: Annotated[
        str | None, typer.Option(help="Confine the key to this context. Without it, the key reaches the whole tenant.")
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Let it read, and change nothing.")] = False,
    grants: Annotated[
        list[str] | None,
        typer.Option("--grant", help="Let a context's key change goals, identity or approvals. Repeat it for several."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="A label for the listing.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key, and print it. Only its digest is stored, so it cannot be shown again."""
    with open_mind(tenant) as mind:
        key = mind.create_key(context=context, read_only=read_only, grants=grants or (), name=name)
    if as_json:
        print_json(key)
    else:
        print(key.secret)


@app.command("list")
def list_keys(
    tenant: Tenant = "default",
    context: Annotated[str, typer.Option(help="Keep only the keys of this context and those below it.")] = "",
    as_json: AsJson = False,
) -> None:
    """List the keys, oldest first."""
    with open_mind(tenant) as mind:
        keys = mind.list_keys(context=context)
    if as_json:
        print_json(keys)
        return
    for key in keys:
        out.print(_described(key), soft_wrap=True)
    if not keys:
        out.print("There is no key.")


@app.command()
def revoke(
    id: Annotated[str, typer.Argument(help="The key's id from the listing, or the key itself.")],
    tenant: Tenant = "default",
) -> None:
    """Delete a key. Every server refuses it from its next request on."""
    with Comind(autonomy=False) as db:
        if id.startswith("cmk_"):
            if (key := db.authenticate(id)) is None:
                raise NotFoundError("the key is unknown, or has been revoked already")
            id, tenant = key.id, key.tenant
        out.print(f"Revoked {_described(db.tenant(tenant).revoke_key(id))}", soft_wrap=True)


def _described(key: ApiKey) -> str:
    rights = "read-only" if key.read_only else ", ".join(["memories", *key.grants])
    parts = [key.id, f"{key.created_at:%Y-%m-%d}", key.context or "(whole tenant)", rights, key.name or ""]
    return printable(" ".join("  ".join(parts).rstrip().splitlines()))
