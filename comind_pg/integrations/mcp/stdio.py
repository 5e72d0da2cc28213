"""Serves the tools over standard input and output."""

import asyncio
import os
import sys
from contextlib import suppress
from typing import TextIO

import anyio
from mcp import stdio_server

from comind_pg import AsyncComind
from comind_pg.integrations.mcp.server import server_for


async def _run(tenant: str, context: str | None, protocol: TextIO) -> None:
    async with AsyncComind() as db:
        mind = db.tenant(tenant)
        # A bad tenant or context ends the launch, and not each call.
        await mind.goals(context or "")
        if context and (path := context.strip("/")):
            mind, context = mind.within(path), path
        server = server_for(mind, context)
        async with stdio_server(stdout=anyio.wrap_file(protocol)) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())


def serve(tenant: str, context: str | None) -> None:
    # The SDK guards standard output only while it serves, and a first run installs PostgreSQL before that.
    with os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8", newline="\n") as protocol:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        with suppress(KeyboardInterrupt):
            asyncio.run(_run(tenant, context, protocol))
