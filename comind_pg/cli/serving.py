"""The commands that serve memory to other programs. Each needs an extra, and imports it only when run."""

import pkgutil
import sys
from typing import Annotated, Any

import typer

from comind_pg import AsyncComind, ConfigurationError
from comind_pg.cli.options import Tenant
from comind_pg.cli.terminal import err


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on. 0.0.0.0 is every one.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8700,
    tools: Annotated[
        str | None,
        typer.Option(help="The tools of turns, as module:name: a list, or a function of the key and the mind."),
    ] = None,
    rate_limit: Annotated[
        float | None, typer.Option(help="The requests that one key may make in a second. The default is 200.")
    ] = None,
    max_body_bytes: Annotated[
        int | None, typer.Option(help="The size of the largest body. The default is 8 MiB.")
    ] = None,
) -> None:
    """Serve the HTTP API, and MCP at /mcp, to those who have a key, until Ctrl-C or SIGTERM."""
    from comind_pg.server.running import serve

    def announce(address: str) -> None:
        err.print("The server is running. Make a key for it with `comind-pg keys create`. Its address is:")
        print(address, flush=True)

    options = {"tools": _imported(tools) if tools else None, "rate_limit": rate_limit, "max_body_bytes": max_body_bytes}
    serve(AsyncComind(), host, port, announce, **{name: value for name, value in options.items() if value is not None})


def _imported(name: str) -> Any:
    # As under `python -m`, a module in the working directory is found.
    sys.path.insert(0, "")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigurationError(f"--tools {name} cannot be imported, as module:name: {error}") from None


def mcp(
    tenant: Tenant = "default",
    context: Annotated[
        str | None, typer.Option(help="Confine the tools to this context. Without it, each call may name one.")
    ] = None,
) -> None:
    """Serve a tenant's memory to an MCP client, over standard input and output."""
    from comind_pg.integrations.mcp.stdio import serve

    serve(tenant, context)


def inspect(
    tenant: Tenant = "default",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The default is any free one.", show_default=False)] = 0,
    edit: Annotated[
        bool, typer.Option("--edit", help="Allow correcting, erasing and undoing, and deciding on tool calls.")
    ] = False,
) -> None:
    """Browse a tenant's memories, users, turns and health in a web page, until Ctrl-C. It is read-only by default."""
    from comind_pg.inspector.server import serve

    def announce(address: str) -> None:
        rights = "read, change and erase" if edit else "read"
        err.print(f"The inspector is running. Whoever has this address can {rights} the tenant:")
        print(address, flush=True)

    serve(tenant, port, announce, is_editable=edit)
