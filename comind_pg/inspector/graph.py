"""Lays a provenance graph out in columns: sources on the left, and what rests on them on the right."""

from collections import defaultdict
from dataclasses import dataclass

from comind_pg import Memory
from comind_pg.results import Edge, Provenance

WIDTH, HEIGHT = 230, 86
_ACROSS, _DOWN, _MARGIN = WIDTH + 64, HEIGHT + 14, 6
# Boxes in a column, and columns on each side.
_FIRST_SIGHT, _WHOLE = (6, 3), (200, 20)


@dataclass(frozen=True)
class Box:
    memory: Memory
    x: int
    y: int


@dataclass(frozen=True)
class Arrow:
    edge: Edge
    path: str


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    arrows: list[Arrow]
    left_out: list[Memory]
    width: int
    height: int
    box_width: int = WIDTH
    box_height: int = HEIGHT


def _ends(edge: Edge) -> tuple[str, str]:
    """The ground, and then what rests on it."""
    return (edge.to_id, edge.from_id) if edge.relation == "derived_from" else (edge.from_id, edge.to_id)


def _layers(graph: Provenance, *, to_grounds: bool) -> list[list[str]]:
    """The nodes at each distance from the root, from 1."""
    steps = defaultdict(list)
    for edge in graph.edges:
        if edge.relation in ("derived_from", "supports"):
            ground, dependent = _ends(edge)
            if to_grounds:
                steps[dependent].append(ground)
            else:
                steps[ground].append(dependent)
    layers, seen = [[graph.root]], {graph.root}
    while layer := list(dict.fromkeys(far for near in layers[-1] for far in steps[near] if far not in seen)):
        layers.append(layer)
        seen.update(layer)
    return layers[1:]


def _path(start: Box, end: Box) -> str:
    y1, y2 = start.y + HEIGHT // 2, end.y + HEIGHT // 2
    if start.x == end.x:
        x = start.x + WIDTH
        # Off the middle, towards each other, so that a chain's arrows do not meet.
        shift = 16 if y1 < y2 else -16
        y1, y2 = y1 + shift, y2 - shift
        return f"M{x},{y1} C{x + 44},{y1} {x + 44},{y2} {x + 2},{y2}"
    if start.x < end.x:
        x1, x2 = start.x + WIDTH, end.x - 2
    else:
        x1, x2 = start.x, end.x + WIDTH + 2
    return f"M{x1},{y1} C{(x1 + x2) // 2},{y1} {(x1 + x2) // 2},{y2} {x2},{y2}"


def drawing(grounds: Provenance, impact: Provenance, *, is_whole: bool) -> Drawing:
    most_rows, most_columns = _WHOLE if is_whole else _FIRST_SIGHT
    nodes = {node.id: node for node in grounds.nodes + impact.nodes}
    reached = {*grounds.reached, *impact.reached}
    # The root, and what only supersedes, contradicts or relates to it.
    beside = [node.id for node in grounds.nodes if node.id not in reached][:most_rows]
    columns = [
        *reversed(_layers(grounds, to_grounds=True)[:most_columns]),
        # Newest first, so that what supersedes stands above what it replaced.
        sorted(beside, key=lambda id: nodes[id].at, reverse=True),
        *_layers(impact, to_grounds=False)[:most_columns],
    ]
    boxes = {
        id: Box(memory=nodes[id], x=_MARGIN + across * _ACROSS, y=_MARGIN + down * _DOWN)
        for across, column in enumerate(columns)
        for down, id in enumerate(column[:most_rows])
    }
    edges = {(edge.relation, *_ends(edge)): edge for edge in grounds.edges + impact.edges}
    arrows = [Arrow(edge, _path(boxes[a], boxes[b])) for (_, a, b), edge in edges.items() if a in boxes and b in boxes]
    height = max(box.y for box in boxes.values()) + HEIGHT + _MARGIN
    return Drawing(
        boxes=list(boxes.values()),
        arrows=arrows,
        left_out=[node for node in nodes.values() if node.id not in boxes],
        width=len(columns) * _ACROSS,
        height=height,
    )
