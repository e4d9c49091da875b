"""Racing the open nodes: one run each, then fresh runs for whichever is in front."""

from collections.abc import Iterator

from hybridsearch import evidence, pairing
from hybridsearch.events import NodeClosed
from hybridsearch.policy import conclusions, contests, retries, tuning, verdicts
from hybridsearch.policy.decisions import Decision, Repair, Rules, Run
from hybridsearch.records import Node, Point
from hybridsearch.state import State

MAX_REPAIRS = 2


def race(state: State, rules: Rules, *, complete: bool) -> Iterator[Decision]:
    """Nothing wins until the bush is `complete`, and each sibling has had its run."""
    line = state.line
    busy = {trial.node for trial in [*state.running.values(), *line.interrupted]}
    contenders: list[Point] = []
    near_misses: list[Node] = []
    for node in line.open:
        # A person's change runs as written only if it loses with the edits that were merged in.
        merged = next((n for n in line.nodes[-1:] if node in n.sources), None)
        if merged and merged.promoted:
            complete = False
            yield NodeClosed(node.number, f"Merged with the best, as node {merged.number}.")
        elif merged in line.open or retries.behind_the_user(node):
            continue
        elif not node.frozen:
            complete = False
            if node.number not in busy:
                yield _answer(node, rules)
        elif point := _contender(node, rules):
            contenders.append(point)
        elif _near_miss(node, decided=complete):
            near_misses.append(node)
        elif node.number not in busy:
            yield _close(node, rules)
    if not complete or any(node.number in busy for node in line.open):
        return
    if contenders:
        yield from contests.edit(state, _front(contenders, line.best), rules)
    elif near_misses:
        chosen, *others = sorted(near_misses, key=_retune_order)
        yield from (_close(node, rules) for node in others)
        yield Run(chosen, "search")


def _answer(node: Node, rules: Rules) -> Decision:
    if not node.trials:
        assert node.parent
        base = node.line.best_of(node.parent)
        return Run(node, "search", base.params | node.code.start, node.author)
    if node.author == "llm" and rules.can_edit and len(node.earlier) < MAX_REPAIRS:
        return Repair(node)
    return NodeClosed(node.number, f"Never ran to the end: {node.trials[-1].cause[:300]}")


def _contender(node: Node, rules: Rules) -> Point | None:
    if retries.waits(node) or retries.outdated(node):
        return None
    point = node.leader
    promising = point and verdicts.promising(point, node.line.best, rules.min_gain)
    return node.contest or (point if promising else None)


def _front(contenders: list[Point], best: Point) -> Point:
    """Between equals, the smaller diff."""
    leads = {}
    for point in contenders:
        gain, left = pairing.lead(point, best)
        # First runs are untuned, and an edit that drops the parameters gives that gain up.
        leads[point] = gain * (0.85 if point.node.drops_parameters else 1), left
    top, left = max(leads.values())
    tie = evidence.noise(best.node).sd * left + evidence.rounding(best)
    equals = [point for point, (gain, _) in leads.items() if gain >= top - tie]
    return min(equals, key=lambda point: (verdicts.size(point.node), -leads[point][0]))


def _near_miss(node: Node, *, decided: bool) -> bool:
    line = node.line
    in_bush = line.bush is not None and node in line.bush.nodes
    if not (in_bush or node.parent is line.best.node) or not contests.retuning(node, line.best):
        return False
    # A new idea costs one run and a retune several, so the retune waits while ideas are winning.
    second_chance = any(source.near_miss for source in node.sources)
    if not decided or _retune_begun(node) or node.author == "user":
        return True
    # Until the best has been tuned itself, a retune would find only what that tuning will.
    return tuning.has_had(line.best.node, rounds=1) and (second_chance or retries.failing(line))


def _retune_begun(node: Node) -> bool:
    return sum(trial.repeats is None for trial in node.trials) > 1


def _retune_order(node: Node) -> tuple[bool, bool, float]:
    """Only one sibling is retuned: the likeliest to have moved its best parameters."""
    return not _retune_begun(node), not node.touches_parameters, node.top.loss


def _close(node: Node, rules: Rules) -> NodeClosed:
    assert node.base
    best, top = node.line.best, node.top
    first = node.points[0]
    if node.base is not best and verdicts.promising(first, node.base, rules.min_gain):
        figures = conclusions.comparison(first, node.base)
        return NodeClosed(node.number, f"Ahead of its parent, but overtaken: {figures}", "ahead")
    untuned = len(node.points) == 1 and contests.retuning(node, node.base)
    if verdicts.behind(top, node.base):
        text = f"Worse: {conclusions.comparison(top, node.base)}"
        return NodeClosed(node.number, text, "behind", untuned)
    other = best if node.parent is best.node else node.base
    paid = 0 < other.loss - top.loss - rules.min_gain <= verdicts.toll(node, other)
    verdict = "Too small a gain for so long a diff" if paid else "No confirmed gain"
    text = f"{verdict}: {conclusions.comparison(top, other)}"
    # A tie on a shared seed is known to do nothing alone, where a small difference may be a gain.
    tied = pairing.gains(first, node.base, fresh=False) == [0] or first.loss == node.base.loss
    return NodeClosed(node.number, text, "tied" if tied else "level", untuned)
