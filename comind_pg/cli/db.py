"""`comind-pg db`: the embedded database."""

import os
import sys

import typer

import comind_pg
from comind_pg import EmbeddedServer
from comind_pg.cli.terminal import err, out
from comind_pg.settings import load_settings
from comind_pg.text import printable

app = typer.Typer(help="Manage the embedded database.", no_args_is_help=True)


@app.command()
def status() -> None:
    """Show whether the embedded database runs, and where its data is."""
    found = _server().status()
    if found.running:
        lines = [f"running: PostgreSQL {found.version}, pid {found.pid}", f"url: {found.url}"]
    else:
        lines = ["stopped" if found.version else "stopped: not created yet"]
    for line in [*lines, f"data: {found.data}", f"log: {found.log}"]:
        out.print(printable(line), soft_wrap=True)


@app.command()
def stop() -> None:
    """Stop the embedded database. Its data stays."""
    out.print("Stopped the embedded database." if _server().stop() else "It was already stopped.")


@app.command()
def url() -> None:
    """Start the embedded database and print its URL, an administrator's."""
    typer.echo(_migrated_url(_server()))


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def psql(context: typer.Context) -> None:
    """Start the embedded database and open psql on it. Further arguments go to psql."""
    server = _server()
    arguments = [f"--dbname={_migrated_url(server)}", *context.args]
    program = server.program("psql")
    sys.stderr.flush()
    # Replacing this process leaves Ctrl-C and the exit status to psql.
    os.execv(program, [str(program), *arguments])


def _server() -> EmbeddedServer:
    if load_settings().database_url:
        err.print(
            "This command concerns the embedded database, which is not the one in use: "
            "COMIND_DATABASE_URL (or database_url in comind.toml) names another."
        )
    return EmbeddedServer()


def _migrated_url(server: EmbeddedServer) -> str:
    started = server.start()
    comind_pg.migrate(started)
    return started
