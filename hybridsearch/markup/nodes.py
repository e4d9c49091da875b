"""What became of a node, in the words that every view uses."""

from __future__ import annotations

from typing import Literal, TypeAlias

from hybridsearch.records import Node, Point

Fate: TypeAlias = Literal["baseline", "kept", "superseded", "held", "open", "failed", "dropped"]


def fate(node: Node) -> Fate:
    """A node that won, but is no ancestor of the present best, is superseded."""
    if node.parent is None:
        return "baseline"
    if node.promoted:
        return "kept" if node in node.line.best.node.lineage else "superseded"
    if node.held:
        return "held"
    if node in node.line.open:
        return "open"
    return "dropped" if node.frozen else "failed"


def result(node: Node) -> Point | None:
    """The point with which a node won, or else its best. Tuning after a win is not its doing."""
    line = node.line
    if won := next((point for _, point in line.wins if point.node is node), None):
        return won
    points = [line.points[trial.number] for trial in node.trials if trial.number in line.points]
    return min(points, key=lambda point: point.loss, default=None)
