"""The commands that serve a tenant to other programs. Each needs an extra, and imports it only when run."""

from typing import Annotated

import typer

from comind_pg.cli.options import Tenant
from comind_pg.cli.terminal import err


def mcp(
    tenant: Tenant = "default",
    context: Annotated[
        str | None, typer.Option(help="Confine the tools to this context. Without it, each call may name one.")
    ] = None,
) -> None:
    """Serve a tenant's memory to an MCP client, over standard input and output."""
    from comind_pg.integrations.mcp.server import serve

    serve(tenant, context)


def inspect(
    tenant: Tenant = "default",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The default is any free one.", show_default=False)] = 0,
) -> None:
    """Browse a tenant's memories, turns and health in a read-only web page, until Ctrl-C."""
    from comind_pg.inspector.server import serve

    def announce(address: str) -> None:
        err.print("The inspector is running. Whoever has this address can read the tenant:")
        print(address, flush=True)

    serve(tenant, port, announce)
