"""How far a node's tuning has got."""

import math

from hybridsearch.records import Node
from hybridsearch.space import tunable


def first_round(node: Node) -> int:
    """The trials before the first bush. They are few, since an edit can make them moot."""
    return min(len(tunable(node.space)) + 2, 10)


def has_had(node: Node, rounds: int) -> bool:
    return len(node.settings) > rounds * first_round(node) or _spent(node)


def exhausted(node: Node) -> bool:
    return not node.noisy and _spent(node)


def _spent(node: Node) -> bool:
    return len(node.settings) >= math.prod(range_.size for range_ in node.space.values())
