"""What a line typed at the REPL or the TUI does."""

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from comind_pg import ComindError, InvalidInputError, Memory
from comind_pg.demo import drawing
from comind_pg.demo.investigation import CONCLUSIONS, Exchange, GoalShift, Investigation

CommandOutput = Exchange | GoalShift | RenderableType

QUIT = "/quit"
_HELP = {
    "Enter": "Play the next dispatch",
    "any text": "Say it to the detective",
    "/goals": "List the goals",
    "/goal TEXT": "Add a goal",
    "/done N": "Complete goal N, and compare rankings",
    "/why [WORDS]": "Show the grounds of the latest or the nearest conclusion",
    "/wipe": "Empty the conversation window",
    "/forget": "Erase the memory, and start again",
    QUIT: "Leave",
}


def help_table() -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", no_wrap=True)
    for typed, effect in _HELP.items():
        table.add_row(Text(typed), Text(effect))
    return table


def obey(investigation: Investigation, line: str) -> CommandOutput:
    """A failure is an outcome too, so that the user can go on."""
    try:
        return _obey(investigation, line.strip())
    except ComindError as error:
        return drawing.plain(f"error: {error}", "red")


def _obey(investigation: Investigation, line: str) -> CommandOutput:
    if line and not line.startswith("/"):
        return investigation.say(line)
    command, _, argument = line.partition(" ")
    match command:
        case "" if investigation.is_over:
            return Text("There are no more dispatches. Try /why, or question the detective.", "yellow")
        case "":
            return investigation.advance()
        case "/goals":
            return _goals(investigation)
        case "/goal":
            investigation.mind.add_goal(argument.strip())
            return _goals(investigation)
        case "/done":
            ids = {str(number): goal.id for number, goal in enumerate(investigation.mind.goals(), 1)}
            if argument.strip() not in ids:
                raise InvalidInputError("/done takes the number of a goal, as /goals lists them")
            return investigation.complete_goal(ids[argument.strip()])
        case "/why":
            return drawing.grounds(investigation.mind.why(_conclusion(investigation, argument).id))
        case "/wipe":
            investigation.wipe_window()
            return Text("The conversation window is empty. Memory is as it was.", "yellow")
        case "/forget":
            investigation.start_over()
            return Text("Memory is erased, and the case starts again.", "yellow")
        case "/help":
            return help_table()
    raise InvalidInputError(f"there is no command {command}: /help lists them")


def _goals(investigation: Investigation) -> Table:
    table = Table.grid(padding=(0, 1))
    for number, goal in enumerate(investigation.mind.goals(), 1):
        table.add_row(str(number), Text(f"{goal.weight:.2f}", "yellow"), Text(goal.status), drawing.plain(goal.text))
    return table


def _conclusion(investigation: Investigation, words: str) -> Memory:
    mind = investigation.mind
    if words.strip():
        ids = [hit.id for hit in mind.recall(words, types=CONCLUSIONS, limit=1)]
    else:
        ids = [artifact.id for trace in mind.traces() for artifact in reversed(trace.made) if artifact.id]
    if not ids:
        raise InvalidInputError("the detective has no such conclusion yet")
    return mind.get(ids[0])
