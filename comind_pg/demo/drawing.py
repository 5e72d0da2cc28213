"""The demo's scenes, as Rich renderables. Stored text only ever goes through `plain`."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from comind_pg import Hit
from comind_pg.demo import case
from comind_pg.demo.investigation import Exchange, GoalShift, Learnt
from comind_pg.results import Goal, LensGoal, Note, Provenance
from comind_pg.text import printable

_TYPE_STYLES = {"FACT": "green", "INSIGHT": "magenta"}


def plain(text: str, style: str = "") -> Text:
    """One paragraph with no markup, and its control characters spelled out."""
    return Text(printable(" ".join(text.split())), style)


def model_notice(model: str | None) -> Text:
    if model:
        return plain(f"Model: {model}.", "yellow")
    return Text("Offline: the model is scripted. Database, embedder and ranking are real.", "yellow")


def _heading(title: str, remark: str = "") -> Text:
    return Text.assemble((title, "bold cyan"), (" · " if remark else "", "dim"), plain(remark, "dim"))


def _rows(*figures: str) -> Table:
    """A table of figures and then a text, which is cut to one line."""
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim", expand=True)
    for figure in figures:
        table.add_column(figure, justify="right", no_wrap=True)
    table.add_column(ratio=1, no_wrap=True, overflow="ellipsis")
    return table


def _type(name: str) -> Text:
    return plain("heard" if name == "OBSERVATION" else name, _TYPE_STYLES.get(name, "dim"))


def _memory(memory: Note) -> Text:
    kind: str = memory.type
    if memory.outdated:
        kind = "outdated"
    elif memory.role == "assistant":
        kind = "replied"
    return Text.assemble(_type(kind), " ", plain(memory.text))


def _intent(memory: Note | Hit) -> Text:
    intent = memory.signals.get("intent", 0)
    return Text(f"{intent:.2f}", "bold yellow" if intent >= 0.7 else "dim")


def conversation(exchange: Exchange) -> RenderableType:
    trace = exchange.trace
    in_window = sum(shown.section == "recent" for shown in trace.packet.shown) if trace.packet else 0
    window = f"{in_window} earlier messages in the window" if in_window else "empty window"
    return Group(
        _heading((trace.thread or "").capitalize(), window),
        plain(trace.message or ""),
        Text.assemble((f"{case.DETECTIVE}: ", "bold green"), plain(trace.response or "", "green")),
    )


def lens(goals: Sequence[Goal | LensGoal]) -> RenderableType:
    lines = [Text.assemble((f"{goal.weight:.2f} ", "yellow"), plain(goal.text)) for goal in goals]
    return Group(_heading("Lens", "active goals, by weight" if goals else "no active goal"), *lines)


def _recalled(notes: Sequence[Note], most: int) -> RenderableType:
    if not notes:
        return _heading("Recalled", "nothing")
    table = _rows("score", "intent")
    for note in notes[:most]:
        table.add_row(f"{note.score or 0:.2f}", _intent(note), _memory(note))
    return Group(_heading("Recalled", f"top {min(most, len(notes))} of {len(notes)} in the prompt"), table)


def _finding(finding: Learnt) -> Iterator[Text]:
    artifact = finding.artifact
    yield Text.assemble(_type(artifact.type), " ", plain(artifact.content))
    if artifact.rejected:
        yield Text.assemble("  ", plain(f"rejected: {artifact.rejected}", "red"))
        return
    threads = ", ".join(finding.threads).replace(", dispatch", ",")
    yield Text.assemble("  ", plain(f"← {artifact.attribution}, from {threads}", "dim"))
    for older in finding.replaced:
        yield Text.assemble("  ", plain(f"replaces “{older}”", "red"))


def mind(exchange: Exchange, *, most_recalled: int = 5) -> RenderableType:
    packet = exchange.trace.packet
    recalled = [shown.memory for shown in packet.shown if shown.section == "recalled"] if packet else []
    return Group(
        lens(packet.lens.goals if packet else []),
        _recalled(recalled, most_recalled),
        _heading("Concluded", "this turn" if exchange.findings else "nothing new"),
        *(line for finding in exchange.findings for line in _finding(finding)),
    )


def _ranking(hits: Sequence[Hit], earlier: Sequence[Hit], most: int) -> Table:
    old_ranks = {hit.id: rank for rank, hit in enumerate(earlier, 1)}
    table = _rows("#", "intent")
    for rank, hit in enumerate(hits[:most], 1):
        climb = old_ranks.get(hit.id, rank) - rank
        if climb > 0:
            move = Text(f"↑{climb} ", "bold green")
        elif climb < 0:
            move = Text(f"↓{-climb} ", "red")
        else:
            move = Text()
        table.add_row(str(rank), _intent(hit), Text.assemble(move, plain(hit.passage)))
    return table


def completed(goal: Goal) -> Text:
    return Text.assemble(("Goal completed: ", "bold yellow"), plain(goal.text))


def reranking(change: GoalShift, *, most: int = 5) -> RenderableType:
    sides = Table.grid(expand=True, padding=(0, 2))
    sides.add_column(ratio=1)
    sides.add_column(ratio=1)
    sides.add_row(_heading("Before"), _heading("After"))
    sides.add_row(_ranking(change.before, [], most), _ranking(change.after, change.before, most))
    return Group(plain(f"The same query over the same conclusions: “{change.query}”"), sides)


def scene(played: Exchange | GoalShift) -> RenderableType:
    """A scene for a scrolling terminal."""
    if isinstance(played, GoalShift):
        return Group(completed(played.goal), Panel(reranking(played), border_style="yellow"))
    return Group(conversation(played), Panel(mind(played), title="mind", title_align="left", border_style="dim"))


def grounds(graph: Provenance) -> Tree:
    """What a conclusion was derived from, down to the threads that it was heard in."""
    nodes = {node.id: node for node in graph.nodes}

    def branch(id: str, quote: str | None) -> Tree:
        node = nodes[id]
        if node.type == "OBSERVATION":
            return Tree(Text.assemble(plain(f"{node.thread}:", "cyan"), " ", plain(f"“{quote or node.content}”")))
        tree = Tree(Text.assemble(_type(node.type), " ", plain(node.content)))
        sources = (edge for edge in graph.edges if edge.from_id == id and edge.relation == "derived_from")
        tree.children = [branch(edge.to_id, edge.quote) for edge in sources]
        return tree

    return branch(graph.root, None)
