"""The case and the detective's mind, side by side."""

import asyncio
from typing import ClassVar

from rich.console import RenderableType
from textual import work
from textual.app import App, ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Input, Static

from comind_pg.demo import case, commands, drawing
from comind_pg.demo.investigation import Exchange, GoalShift, Investigation

_PROMPT = "Enter: next dispatch · type a message · /help · /quit · PgUp, PgDn"
# The rows that everything but the recalled memories usually needs.
_OTHER_ROWS = 21


class DetectiveApp(App[None]):
    TITLE = case.TITLE
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar = [("pageup", "page(-1)", "Scroll up"), ("pagedown", "page(1)", "Scroll down")]
    CSS = """
    #notice { padding: 0 1; background: $panel; }
    #panes { height: 1fr; }
    VerticalScroll, #reranking { border: round $primary; padding: 0 1; scrollbar-size-vertical: 1; }
    #case { width: 2fr; }
    #case > Static { margin: 1 1 0 0; }
    #mind-pane { width: 3fr; }
    #reranking { display: none; border: round $warning; }
    Input { padding: 0 1; }
    """

    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation = investigation
        # Lines are obeyed in the order typed, however fast they come.
        self._one_at_a_time = asyncio.Lock()

    def compose(self) -> ComposeResult:
        yield Static(drawing.model_notice(self._investigation.model), id="notice")
        with Horizontal(id="panes"):
            yield VerticalScroll(id="case")
            yield VerticalScroll(Static(id="mind"), id="mind-pane")
        yield Static(id="reranking")
        yield Input(placeholder=_PROMPT, compact=True)

    def on_mount(self) -> None:
        self.query_one("#case").border_title = case.TITLE
        self.query_one("#mind-pane").border_title = f"The mind of {case.DETECTIVE}"
        self.query_one("#reranking").border_title = "A goal is completed"
        self._play("")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.input.clear()
        if event.value.strip() == commands.QUIT:
            self.exit()
        else:
            self._play(event.value)

    def action_page(self, direction: int) -> None:
        """Scroll the mind if it overflows, and otherwise the case."""
        mind = self.query_one("#mind-pane")
        pane = mind if mind.max_scroll_y else self.query_one("#case")
        pane.scroll_relative(y=direction * (pane.size.height - 1), animate=False)

    @work
    async def _play(self, line: str) -> None:
        async with self._one_at_a_time:
            self.query_one(Input).placeholder = "Thinking…"
            outcome = await asyncio.to_thread(commands.obey, self._investigation, line)
            await self._show(outcome)
            self.query_one(Input).placeholder = _PROMPT

    async def _show(self, outcome: commands.CommandOutput) -> None:
        comparison = self.query_one("#reranking", Static)
        comparison.display = isinstance(outcome, GoalShift)
        if isinstance(outcome, Exchange):
            await self._log_scene(drawing.conversation(outcome))
            mind = drawing.mind(outcome, most_recalled=max(4, self.size.height - _OTHER_ROWS))
        elif isinstance(outcome, GoalShift):
            comparison.update(drawing.reranking(outcome, most=max(5, self.size.height // 5)))
            await self._log_scene(drawing.completed(outcome.goal))
            mind = drawing.lens(outcome.steering)
        else:
            mind = outcome
        self.query_one("#mind", Static).update(mind)
        self.query_one("#mind-pane").scroll_home(animate=False)

    async def _log_scene(self, scene: RenderableType) -> None:
        log = self.query_one("#case")
        await log.mount(Static(scene))
        # An anchor follows a resize too, but would pull a short log down to the bottom.
        log.anchor(log.max_scroll_y > 0)
        log.scroll_end(animate=False)
