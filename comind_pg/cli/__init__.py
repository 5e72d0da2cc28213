"""The comind-pg command."""

import logging
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from comind_pg import ComindError
from comind_pg.cli import (
    analytics,
    approvals,
    audit,
    branches,
    brief,
    conclusions,
    config,
    db,
    demo,
    doctor,
    import_file,
    keys,
    lens,
    lifecycle,
    memories,
    messages,
    migrating,
    models,
    recommendations,
    reembed,
    retention,
    serving,
    tenant,
    tools,
    trace,
    worker,
)
from comind_pg.cli.terminal import err, out
from comind_pg.text import printable

# By the headings of `comind-pg --help`.
_COMMANDS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Everyday use": {
        "add-messages": messages.add_messages,
        "remember": memories.remember,
        "recall": memories.recall,
        "brief": brief.brief,
        "import": import_file.import_command,
        "forget": lifecycle.forget,
        "inspect": serving.inspect,
        "demo": demo.app,
    },
    "Conclusions and goals": {
        "conclude": conclusions.conclude,
        "why": conclusions.why,
        "impact": conclusions.impact,
        "link": conclusions.link,
        "close": conclusions.close,
        "reopen": conclusions.reopen,
        "undo-supersession": conclusions.undo_supersession,
        "undo-merge": conclusions.undo_merge,
        "goals": lens.goal,
        "identity": lens.identity,
    },
    "Keep, export and audit": {
        "reinforce": lifecycle.reinforce,
        "set-tier": lifecycle.set_tier,
        "maintain": lifecycle.maintain,
        "export-context": tenant.export_context,
        "retention": retention.app,
        "tenant": tenant.app,
        "audit": audit.app,
    },
    "Agents and their turns": {
        "trace": trace.trace,
        "stats": analytics.stats,
        "tools": tools.tools,
        "approvals": approvals.app,
        "branches": branches.app,
        "models": models.app,
        "recommendations": recommendations.app,
    },
    "Serve other programs": {
        "serve": serving.serve,
        "mcp": serving.mcp,
        "keys": keys.app,
        "analysts": analytics.app,
    },
    "Health and background jobs": {
        "doctor": doctor.doctor,
        "status": worker.status,
        "worker": worker.worker,
        "resume": worker.resume,
        "set-spend-cap": worker.set_spend_cap,
        "reembed": reembed.reembed,
        "config": config.app,
    },
    "The database and its schema": {
        "migrate": migrating.migrate,
        "prepare": migrating.prepare,
        "sql": migrating.sql,
        "downgrade": migrating.downgrade,
        "uninstall": migrating.uninstall,
        "db": db.app,
        "citus": migrating.citus,
    },
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _heading, _commands in _COMMANDS.items():
    for _name, _command in _commands.items():
        if isinstance(_command, typer.Typer):
            app.add_typer(_command, name=_name, rich_help_panel=_heading)
        else:
            app.command(_name, rich_help_panel=_heading)(_command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        out.print(f"comind-pg {version('comind-pg')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Memory for AI agents, in PostgreSQL. It uses COMIND_DATABASE_URL, or else an embedded database."""


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        err.print(printable(f"{record.levelname.lower()}: {record.getMessage()}"), style="yellow")


def main(arguments: Sequence[str] | None = None) -> None:
    log = logging.getLogger("comind_pg")
    handler = _Warnings(logging.WARNING)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
            app(arguments, prog_name="comind-pg")
    except ComindError as error:
        err.print(printable(f"error: {error}"), style="red")
        sys.exit(1)
    finally:
        log.removeHandler(handler)
