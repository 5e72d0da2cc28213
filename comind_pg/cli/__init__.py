"""The comind-pg command."""

import logging
import sys
import warnings
from collections.abc import Sequence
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

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("add-messages")(messages.add_messages)
app.command("remember")(memories.remember)
app.command("recall")(memories.recall)
app.command("brief")(brief.brief)
app.command("import")(import_file.import_command)
app.command("conclude")(conclusions.conclude)
app.command("link")(conclusions.link)
app.command("why")(conclusions.why)
app.command("impact")(conclusions.impact)
app.command("trace")(trace.trace)
app.command("stats")(analytics.stats)
app.command("tools")(tools.tools)
app.command("undo-supersession")(conclusions.undo_supersession)
app.command("undo-merge")(conclusions.undo_merge)
app.command("close")(conclusions.close)
app.command("reopen")(conclusions.reopen)
app.command("reinforce")(lifecycle.reinforce)
app.command("set-tier")(lifecycle.set_tier)
app.command("forget")(lifecycle.forget)
app.command("export-context")(tenant.export_context)
app.command("maintain")(lifecycle.maintain)
app.command("serve")(serving.serve)
app.command("mcp")(serving.mcp)
app.command("inspect")(serving.inspect)
app.command("doctor")(doctor.doctor)
app.command("status")(worker.status)
app.command("worker")(worker.worker)
app.command("resume")(worker.resume)
app.command("set-spend-cap")(worker.set_spend_cap)
app.command("reembed")(reembed.reembed)
app.command("prepare")(migrating.prepare)
app.command("migrate")(migrating.migrate)
app.command("downgrade")(migrating.downgrade)
app.command("uninstall")(migrating.uninstall)
app.command("sql")(migrating.sql)
app.add_typer(demo.app, name="demo")
app.add_typer(lens.goal, name="goals")
app.add_typer(lens.identity, name="identity")
app.add_typer(keys.app, name="keys")
app.add_typer(retention.app, name="retention")
app.add_typer(approvals.app, name="approvals")
app.add_typer(branches.app, name="branches")
app.add_typer(models.app, name="models")
app.add_typer(recommendations.app, name="recommendations")
app.add_typer(tenant.app, name="tenant")
app.add_typer(audit.app, name="audit")
app.add_typer(analytics.app, name="analysts")
app.add_typer(config.app, name="config")
app.add_typer(db.app, name="db")
app.add_typer(migrating.citus, name="citus")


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
