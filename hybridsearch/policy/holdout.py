"""Which points the hold-out runs on, and what it shows. Nothing here reaches the search."""

import math
from collections.abc import Iterator

from hybridsearch.evidence import noise
from hybridsearch.records import Node, Point
from hybridsearch.state import State

#: The latest edits that are looked into when some of the gain is lost.
MAX_SUSPECTS = 3
#: The share of the gain that counts as all of it, noise aside.
MOST = 0.8
#: A hold-out whose values are this many times larger or smaller is a job of another size.
OTHER_SIZE = 3


def scale(state: State) -> float:
    """The hold-out's unit in the search's. A gain in time or in bytes grows with the job."""
    line = state.line
    ours = line.baseline.value, line.best.value
    before, after = (state.held_out(point) for point in (line.baseline, line.best))
    if not (before and after and before.value and after.value and all(ours)):
        return 1.0
    first, last = before.value / ours[0], after.value / ours[1]
    apart = min(first, last) > OTHER_SIZE or all(0 < x < 1 / OTHER_SIZE for x in (first, last))
    # The same gain at another level is that of a harder test, not of a larger one.
    level = math.isclose(before.value - after.value, ours[0] - ours[1], rel_tol=1 - MOST)
    return first if apart and not level else 1.0


def _loss(state: State, point: Point) -> float | None:
    trial = state.held_out(point)
    if trial is None or trial.value is None:
        return None
    return trial.value * state.line.sign / scale(state)


def share(state: State) -> float | None:
    """How much of the winner's gain held: 1 for about all, 0 for none, and None if untested."""
    line = state.line
    before, after = _loss(state, line.baseline), _loss(state, line.best)
    if before is None or after is None or line.best is line.baseline:
        return None
    gain, claimed = before - after, _claimed(state)
    slack = 3 * noise(line.best.node).sd
    # A sliver of the claimed gain that noise can explain is none.
    if gain <= min(slack, claimed / 5):
        return 0.0
    return 1.0 if gain >= max(MOST * claimed - slack, claimed / 2) else gain / claimed


def _edits(state: State) -> list[tuple[Node, Point]]:
    lineage = state.line.best.node.lineage
    return [(node, node.base) for node in reversed(lineage) if node.base and node.author == "llm"]


def culprit(state: State) -> tuple[Node, Point] | None:
    """An edit, and the point before it, which does clearly better than the winner."""
    line = state.line
    if (after := _loss(state, line.best)) is None:
        return None
    bar = after - max(3 * noise(line.best.node).sd, (1 - MOST) / 2 * _claimed(state))
    for node, base in _edits(state):
        if (loss := _loss(state, base)) is not None and loss < bar and base is not line.baseline:
            return node, base
    return None


def hollow(state: State) -> tuple[Node, Point] | None:
    """An edit, and the point before it, where a large part of the gain came and did not hold."""
    line = state.line
    later = line.best
    for node, base in _edits(state):
        before, after = _loss(state, base), _loss(state, later)
        claimed = base.loss - later.loss
        large = claimed > max(6 * noise(line.best.node).sd, (1 - MOST) * _claimed(state))
        if large and before is not None and after is not None and before - after < claimed / 5:
            return node, base
        later = base
    return None


def _claimed(state: State) -> float:
    return max(state.line.baseline.loss - state.line.best.loss, 0)


def points(state: State, *, earlier: bool) -> Iterator[Point]:
    """Each is run before the next is asked for. Tuning's gain can hide the harm of an edit."""
    yield from (state.line.baseline, state.line.best)
    for _, base in _edits(state)[:MAX_SUSPECTS] if earlier else ():
        if share(state) not in (None, 1.0) and not culprit(state):
            yield base
