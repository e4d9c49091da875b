"""What became of a node, in the words that every view uses."""

from typing import Literal

from hybridsearch.records import Node, Point

type Fate = Literal[
    "baseline", "kept", "overtaken", "held", "open", "superseded", "dropped", "failed"
]


def fate(node: Node) -> Fate:
    """An overtaken node won, but on another branch than the best. A superseded one was retried."""
    if node.parent is None:
        return "baseline"
    if node.promoted:
        return "kept" if node in node.line.best.node.lineage else "overtaken"
    if node.held:
        return "held"
    if node in node.line.open:
        return "open"
    if node.superseded:
        return "superseded"
    return "dropped" if node.frozen else "failed"


def result(node: Node) -> Point | None:
    """The point with which a node won, or else its best. Tuning after a win is not its doing."""
    won = (point for _, point in node.line.wins if point.node is node)
    return next(won, node.top if node.points else None)
