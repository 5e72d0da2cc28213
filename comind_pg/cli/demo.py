"""`comind-pg demo`: a robot detective whose only memory is the database."""

import time
from contextlib import suppress
from typing import Annotated

import typer
from rich.padding import Padding
from rich.text import Text

from comind_pg import ConfigurationError
from comind_pg.cli.terminal import out
from comind_pg.demo import case, commands, drawing
from comind_pg.demo.investigation import TENANT, Exchange, GoalShift, Investigation, open_investigation
from comind_pg.demo.proofs import PROOF_TENANT, proofs

app = typer.Typer()

Offline = Annotated[
    bool, typer.Option("--offline", help="Use the scripted model. It is the default when no LLM is configured.")
]


def _is_offline(context: typer.Context, offline: bool) -> bool:
    """The option may come before the subcommand or after it."""
    return offline or bool(context.parent and context.parent.params["offline"])


def _introduce(investigation: Investigation) -> None:
    out.print(case.TITLE, style="bold")
    out.print(drawing.model_notice(investigation.model))
    out.print("Each dispatch is a new thread: all that the detective knows comes from memory.\n")


@app.callback(invoke_without_command=True)
def play(
    context: typer.Context,
    offline: Offline = False,
    pause: Annotated[float, typer.Option(min=0, max=600, help="Seconds between scenes, in a terminal.")] = 2,
) -> None:
    """Watch a robot detective solve a case from memory alone."""
    if context.invoked_subcommand:
        return
    with open_investigation(offline=offline) as investigation:
        _introduce(investigation)
        for scene in investigation.scenes():
            out.print(drawing.scene(scene), "")
            if out.is_terminal:
                time.sleep(pause)
        out.print("The grounds of the latest conclusion", style="bold cyan")
        out.print(commands.obey(investigation, "/why"), "")
        out.print(drawing.model_notice(investigation.model))
    out.print(f"The last turn in full: comind-pg trace --tenant {TENANT}")
    out.print("More: comind-pg demo tui, comind-pg demo repl, comind-pg demo prove")


@app.command()
def tui(context: typer.Context, offline: Offline = False) -> None:
    """Step through the case, with the detective's mind beside it."""
    if not out.is_terminal:
        raise ConfigurationError("`demo tui` needs a terminal. `comind-pg demo` plays the case without one")
    # Textual is slow to import, and no other command needs it.
    from comind_pg.demo.tui import DetectiveApp

    with open_investigation(offline=_is_offline(context, offline)) as investigation:
        screen = DetectiveApp(investigation)
        screen.run()
    raise typer.Exit(screen.return_code or 0)


@app.command()
def repl(context: typer.Context, offline: Offline = False) -> None:
    """Question the detective, plant clues and change its goals."""
    with open_investigation(offline=_is_offline(context, offline)) as investigation, suppress(EOFError):
        _introduce(investigation)
        out.print(commands.help_table())
        while (line := input("\n> ")).strip() != commands.QUIT:
            outcome = commands.obey(investigation, line)
            out.print(drawing.scene(outcome) if isinstance(outcome, Exchange | GoalShift) else outcome)


@app.command()
def prove(context: typer.Context, offline: Offline = False) -> None:
    """Check the boundaries, and that memory is what solves the case. Exits with 1 if a check fails."""
    failures = 0
    with open_investigation(offline=_is_offline(context, offline), tenant=PROOF_TENANT) as investigation:
        out.print(drawing.model_notice(investigation.model), "")
        for proof in proofs(investigation):
            failures += not proof.holds
            out.print(Text.assemble(("PASS", "green") if proof.holds else ("FAIL", "bold red"), " ", proof.claim))
            out.print(Padding(drawing.plain(proof.seen, "dim"), (0, 0, 0, 5), expand=False))
    out.print(f"\nChecks that failed: {failures}." if failures else "\nEvery check passed.")
    raise typer.Exit(1 if failures else 0)
