"""Memories and their provenance, drawn for a terminal."""

from collections import defaultdict

from rich.text import Text
from rich.tree import Tree

from comind_pg import Memory
from comind_pg.cli.terminal import excerpt, out
from comind_pg.results import Edge, Provenance
from comind_pg.text import printable

# How an edge reads from its far end.
_REVERSED = {
    "derived_from": "source of",
    "supports": "supported by",
    "contradicts": "contradicted by",
    "supersedes": "superseded by",
    "related": "related",
    "merged_into": "said again as",
}


def marks(memory: Memory) -> list[str]:
    """What sets a memory apart from a plain, warm observation."""
    return [
        mark
        for mark in (memory.type, memory.status, memory.tier, "stale" if memory.stale else None)
        if mark and mark not in ("OBSERVATION", "active", "warm")
    ]


def memory_line(memory: Memory) -> Text:
    return Text.assemble(
        ("".join(f"[{mark}] " for mark in marks(memory)), "magenta"),
        excerpt(f"{memory.speaker}: {memory.content}" if memory.speaker else memory.content),
        (f"\n{memory.at.date()}  {memory.id}", "dim"),
    )


def _edge_label(edge: Edge, seen_from: str) -> Text:
    relation = edge.relation.replace("_", " ") if edge.from_id == seen_from else _REVERSED[edge.relation]
    parts = [relation]
    if edge.quote:
        parts.append(f"“{edge.quote}”")
    if edge.rationale:
        parts.append(edge.rationale)
    return Text(printable(" · ".join(parts)) + "\n", style="cyan")


def provenance_tree(graph: Provenance, *, to_grounds: bool) -> Tree:
    nodes = {node.id: node for node in graph.nodes}
    steps: dict[str, list[tuple[Edge, str]]] = defaultdict(list)
    for edge in graph.edges:
        if edge.relation in ("derived_from", "supports"):
            is_forward = (edge.relation == "derived_from") == to_grounds
        else:
            is_forward = edge.from_id == graph.root
        if is_forward:
            steps[edge.from_id].append((edge, edge.to_id))
        else:
            steps[edge.to_id].append((edge, edge.from_id))

    tree = Tree(memory_line(nodes[graph.root]))
    waiting = [(tree, graph.root)]
    for branch, near in waiting:
        # Popping draws what lies beyond a memory only once, however many ways lead to it.
        for edge, far in steps.pop(near, []):
            waiting.append((branch.add(Text.assemble(_edge_label(edge, near), memory_line(nodes[far]))), far))
    return tree


def print_provenance(graph: Provenance, *, to_grounds: bool) -> None:
    out.print(provenance_tree(graph, to_grounds=to_grounds))
