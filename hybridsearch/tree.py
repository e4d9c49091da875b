"""The part of the fold that grows the tree, and holds it to its rules."""

from hybridsearch import events as ev
from hybridsearch import pairing
from hybridsearch.records import Bush, Line, Node, Point

type TreeEvent = (
    ev.BushBegun | ev.StepEnded | ev.RetryDropped | ev.NodeAdded | ev.NodeRepaired | ev.NodeClosed
    | ev.Held | ev.Approved | ev.Declined | ev.Promoted | ev.Withdrawn | ev.Dismissed
)  # fmt: skip


def apply(line: Line, nodes: list[Node], event: TreeEvent) -> None:
    match event:
        case ev.BushBegun():
            parent, retries = nodes[event.parent], list(event.retries)
            earlier = parent is not line.best.node
            line.bush = Bush(parent, retries, event.ideas, event.stalled, line.finished, earlier)
            line.bushes.append(line.bush)
            line.retried.update((event.parent, sources) for sources in retries)
        case ev.StepEnded():
            _end_step(line, event)
        case ev.RetryDropped():
            if line.bush:
                del line.bush.retries[:1]
        case ev.NodeAdded():
            nodes.append(_add(line, nodes, event))
        case ev.NodeRepaired():
            node = _open(nodes[event.node])
            if node.frozen:
                raise ValueError(f"node {node.number} is frozen and cannot be repaired")
            node.earlier.append(node.code)
            node.code, node.space, node.trials = event.code, dict(event.code.space), []
        case ev.NodeClosed():
            node = nodes[event.node]
            _close(node, event.conclusion)
            node.result, node.near_miss = event.result, event.near_miss
            if node.frozen and not node.sources:
                behind = event.result == "behind" and node.author == "llm"
                line.regressions_in_a_row = line.regressions_in_a_row + 1 if behind else 0
        case ev.Held():
            node = _open(line.points[event.point].node)
            node.held, node.min_gain = event.reason, event.min_gain
            line.open.remove(node)
        case ev.Approved():
            _release(line, nodes[event.node]).approved = True
        case ev.Declined():
            node = nodes[event.node]
            conclusion = f"Declined by the user, since {node.held}"
            _close(_release(line, node), conclusion)
            node.declined = True
        case ev.Promoted():
            _promote(line, line.points[event.point], event.conclusion)
        case ev.Withdrawn():
            _withdraw(line, line.points[event.restored], event.conclusion)
        case ev.Dismissed():
            _settle(line.points[event.point]).dismissed += 1


def _open(node: Node) -> Node:
    if node.promoted or node.held or node.conclusion is not None or not node.parent:
        raise ValueError(f"node {node.number} is frozen, and has had its verdict")
    return node


def _release(line: Line, node: Node) -> Node:
    if node.held is None or node.line is not line:
        raise ValueError(f"node {node.number} is reviewed, but is not held")
    node.held = None
    line.open.append(node)
    return node


def _end_step(line: Line, event: ev.StepEnded) -> None:
    line.steps.append((line.finished, event))
    empty = event.kind in ("nothing", "outage")
    line.empty_steps_in_a_row = line.empty_steps_in_a_row + 1 if empty else 0
    if line.bush:
        line.bush.ideas = line.bush.ideas - 1 if event.kind == "edit" else 0


def _add(line: Line, nodes: list[Node], event: ev.NodeAdded) -> Node:
    parent = None if event.parent is None else nodes[event.parent]
    sources = tuple(nodes[number] for number in event.sources)
    node = Node(
        len(nodes), line, parent, event.author, event.hypothesis, event.code,
        dict(event.code.space), event.claim, sources,
        len(line.steps) if event.author == "llm" and not sources else None, event.doubt,
    )  # fmt: skip
    if parent:
        if not (parent.promoted or parent is line.nodes[0]) or not parent.frozen:
            raise ValueError(f"node {node.number} grows from {parent.number}, which never won")
        node.base = line.best_of(parent)
        node.inherited = len(parent.trials)
        node.parent_loss = pairing.level(node.base)
        node.approved = bool(sources) and all(source.approved for source in sources)
        line.open.append(node)
    line.nodes.append(node)
    if len(sources) == 1:
        sources[0].superseded = True
    if event.author == "user":
        line.bush, line.applied = None, False
    elif line.bush:
        line.bush.nodes.append(node)
        del line.bush.retries[: bool(sources)]
    return node


def _settle(point: Point) -> Node:
    node = point.node
    node.candidates.remove((point.first_loss, point.number))
    if node.contest is point:
        node.contest = None
    return node


def _promote(line: Line, point: Point, conclusion: str) -> None:
    best, node = line.best, point.node
    edit = node is not best.node
    if edit:
        _close(node, conclusion)
        node.promoted, line.steer, line.bush = True, None, None
        for source in node.sources:
            source.superseded = True
    _settle(point)
    if edit:
        line.editing.gain += max(pairing.lead(point, best)[0], 0.0)
        line.record = point.first_loss
    if line.bushes and (edit or point.runs[0].proposer == "llm"):
        line.bushes[-1].won = True
    line.regressions_in_a_row = 0
    line.seed_wins.update(run.seed for run in point.runs)
    line.wins.append((line.finished, point))
    point.untested = not node.noisy and not (edit and node.author == "user")


def _withdraw(line: Line, restored: Point, conclusion: str) -> None:
    node = line.best.node
    kept = [point for _, point in line.wins].index(restored) + 1
    line.withdrawn += [point for _, point in line.wins[kept:]]
    del line.wins[kept:]
    if node is not restored.node:
        node.promoted, node.conclusion, line.bush = False, conclusion, None
        line.interrupted = [trial for trial in line.interrupted if trial.node != node.number]
        for child in (child for child in line.nodes if child.held and child.parent is node):
            _close(_release(line, child), "Its parent was withdrawn.")


def _close(node: Node, conclusion: str) -> None:
    line = _open(node).line
    line.open.remove(node)
    line.interrupted = [trial for trial in line.interrupted if trial.node != node.number]
    node.conclusion = conclusion
