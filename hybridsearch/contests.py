"""What it takes to replace the best point: with new parameters, or with an edit."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hybridsearch import evidence
from hybridsearch.decisions import Decision, Repair, Rules, Run
from hybridsearch.events import Dismissed, NodeClosed, Promoted
from hybridsearch.records import Line, Node, Point
from hybridsearch.space import Params, fits, shape, tunable
from hybridsearch.state import State

MAX_REPAIRS = 2
MAX_CONTESTS = 2


def repeating(state: State, point: Point) -> bool:
    return any(trial.repeats == point.number for trial in state.running.values())


def _act(state: State, point: Point, verdict: evidence.Verdict) -> Iterator[Decision]:
    best = state.line.best
    if repeating(state, point) or repeating(state, best):
        return
    if verdict == "win":
        yield Promoted(point.number, "" if point.node is best.node else _comparison(point, best))
    elif verdict == "lose":
        yield Dismissed(point.number)
    else:
        yield Run.again(point if verdict == "repeat it" else best)


def _comparison(point: Point, best: Point) -> str:
    runs = len(point.fresh)
    basis = f"{runs} fresh run{'s' * (runs > 1)}" if runs else "one run"
    return f"{point.value:.6g} in {basis}, against {best.value:.6g}."


def challenger(line: Line, rules: Rules) -> Point | None:
    """The point of the best node that is due a verdict."""
    best = line.best
    if point := best.node.contest:
        return point
    if not (point := best.node.leader):
        return None
    gain = best.loss - point.loss - rules.min_gain - evidence.rounding(best)
    if gain <= 0:
        return None
    sd = evidence.noise(best.node).sd
    reaches_target = rules.target is not None and point.loss <= rules.target * line.sign
    if not sd or reaches_target or point.runs[0].proposer == "control":
        return point
    # While records fall quickly, most would be outdated by the time they were confirmed.
    # Until a first win, each contest is also a chance for mere noise to pass as a gain.
    longest = 14 if len(line.wins) > 1 else 20
    wait = 6 if gain > 3 * sd else 9 if gain > 1.5 * sd else longest
    return point if line.tuned_since_confirmation >= wait else None


def tune(state: State, rules: Rules) -> Iterator[Decision]:
    """Confirm a challenger; without one, measure the best again now and then."""
    line = state.line
    best = line.best
    if point := challenger(line, rules):
        yield from _act(state, point, evidence.judge_point(point, best, rules.min_gain))
        return
    # A coarse metric, or a baseline that learns nothing, can agree with itself and still be noisy
    # elsewhere. So even a deterministic line checks a new best, ever more rarely.
    due = line.tuned >= 8 * 4**line.rechecks and not line.open
    # Confirmations measure the noise too, so a recheck is for when there have been none.
    stale = best.node.noisy and line.tuned_since_confirmation >= 30
    if due and (stale or not best.fresh) and not repeating(state, best):
        yield Run.again(best)


def edit(state: State, node: Node, rules: Rules) -> Iterator[Decision]:
    """Take an open node from its first run to its verdict."""
    line = state.line
    best = line.best
    if any(trial.node == node.number for trial in [*state.running.values(), *line.interrupted]):
        return
    if not node.frozen:
        yield _answer(node, best, rules)
        return
    point = node.contest or node.leader
    if point and (point is node.contest or _promising(point, best, rules)):
        control = _control(point, best)
        if control is not None and not point.fresh and not _has_run(state, point, control):
            yield Run(best.node, "search", control, "control")
        elif not (challenger(line, rules) or _controlling(state)):
            yield from _act(state, point, evidence.judge_edit(point, best, rules.min_gain))
    elif node.dismissed < MAX_CONTESTS and retuning(node, best):
        yield Run(node, "search")
    else:
        top = min((p for p in line.points.values() if p.node is node), key=lambda p: p.loss)
        yield NodeClosed(node.number, f"No confirmed gain: {_comparison(top, best)}")


def _answer(node: Node, best: Point, rules: Rules) -> Decision:
    if not node.trials:
        return Run(node, "search", best.params | node.code.start, node.author)
    if node.author == "llm" and rules.can_edit and len(node.earlier) < MAX_REPAIRS:
        return Repair(node)
    return NodeClosed(node.number, f"Never ran to the end: {node.trials[-1].cause[:300]}")


def _promising(point: Point, best: Point, rules: Rules) -> bool:
    sd, gain = evidence.noise(best.node).sd, best.loss - point.loss
    if point.node.author == "user":
        return gain >= -3 * sd - evidence.rounding(best)
    return gain > rules.min_gain + 0.8 * sd + evidence.rounding(best)


def _control(point: Point, best: Point) -> Params | None:
    """The same parameters on the old code, so that an edit gets no credit for mere tuning."""
    space = best.node.space
    shared = {name: value for name, value in point.params.items() if name in space}
    params = best.params | shared
    if point.node.author == "user" or params == best.params or not fits(space, shared):
        return None
    return params


def _has_run(state: State, point: Point, control: Params) -> bool:
    return any(
        trial.proposer == "control" or trial.params == control
        for trial in state.trials[point.number :]
        if trial.node != point.node.number
    )


def _controlling(state: State) -> bool:
    waiting = [*state.running.values(), *state.line.interrupted]
    return any(trial.proposer == "control" for trial in waiting)


def retuning(node: Node, best: Point) -> bool:
    """Whether a node that has not won yet is a near miss with some of its retune left."""
    assert node.anchor and node.parent
    count = len(tunable(node.space))
    searched = [t for t in node.trials if t.repeats is None][1:]
    if not count or len(searched) >= min(6 + 2 * count, 14):
        return False
    sd = evidence.noise(best.node).sd
    gap = node.anchor.loss - best.loss
    if gap > max(3 * sd, _reach(node.parent, best)):
        return False
    reranged = not shape(node.space).items() <= shape(node.parent.space).items()
    # An edit that has moved the metric, either way, may have moved the best parameters too.
    ahead = len(node.anchor.fresh) >= 3 and gap < -sd
    moved = ahead or gap > 2 * sd + evidence.rounding(best)
    if not (moved or reranged or _touches_parameters(node)):
        return False
    if len(searched) < min(3 + count, 7):
        return True
    closest = min(node.line.losses(searched), default=node.anchor.loss)
    return node.anchor.loss - closest > max(gap / 4, 2 * sd, evidence.rounding(best))


def _reach(parent: Node, best: Point) -> float:
    """How much worse than the best a merely mistuned run is: tuning can make up that much."""
    line = parent.line
    losses = sorted(line.losses(line.baseline.node.trials[:25] + parent.trials[:25]))
    return max(losses[3 * len(losses) // 4], line.baseline.loss) - best.loss


def _touches_parameters(node: Node) -> bool:
    changed = "\n".join(re.findall(r"^[+-](?![+-]{2} ).*", node.diff, re.MULTILINE))
    return not set(re.findall(r"\w+", changed)).isdisjoint(node.space)
