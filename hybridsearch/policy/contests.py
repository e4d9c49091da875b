"""What it takes for new parameters, or for one edit, to replace the best point."""

from collections.abc import Iterator

from hybridsearch import evidence, pairing
from hybridsearch.events import Dismissed, Held, NodeClosed, Promoted, Withdrawn
from hybridsearch.policy import conclusions, drift, headroom, holds, verdicts
from hybridsearch.policy.decisions import Decision, Rules, Run
from hybridsearch.records import Line, Node, Point, TrialRecord
from hybridsearch.space import Params, fits, tunable
from hybridsearch.state import State

MAX_CONTESTS = 2


def repeating(state: State, point: Point) -> bool:
    return any(trial.repeats == point.number for trial in state.running.values())


def confirmation(point: Point, other: Point) -> Run:
    return Run.again(point, seed=pairing.seed_for(point, other))


def _act(state: State, point: Point, verdict: verdicts.Verdict, rules: Rules) -> Iterator[Decision]:
    best = state.line.best
    if repeating(state, point) or repeating(state, best):
        return
    # A person's own change is like the baseline, and need not show that it keeps to a limit.
    proposed = not (point is point.node.anchor and point.node.author == "user")
    if verdict == "lose" or (proposed and headroom.worse(point, best)):
        yield Dismissed(point.number)
    elif verdict == "repeat it":
        yield confirmation(point, best)
    elif verdict == "repeat the best":
        yield confirmation(best, point)
    elif proposed and headroom.near(point):
        yield Run.again(point)  # On a new seed: the best's are those that kept it within the limit.
    elif point.node is best.node:
        yield Promoted(point.number)
    elif (check := drift.contemporary(point, best)) != "win":
        yield from _act(state, point, check, rules)
    elif reason := holds.reason(point):
        yield Held(point.number, reason, rules.min_gain)
    else:
        yield Promoted(point.number, conclusions.comparison(point, best))


def lead(line: Line, rules: Rules) -> tuple[float, float]:
    """How far the best node's best unconfirmed point is ahead, and the noise of that figure."""
    best, point = line.best, line.best.node.leader
    least = rules.min_gain + evidence.rounding(best)
    if not point or not pairing.ahead(point, best, evidence.rounding(best)):
        return 0.0, 0.0
    gain, left = pairing.lead(point, best)
    # Pairs can prove a gain far below the noise, which is seldom worth their runs.
    return gain - least, evidence.noise(best.node).sd * max(left, 0.25)


def challenger(line: Line, rules: Rules) -> Point | None:
    """The point of the best node that is due a verdict."""
    best = line.best
    if point := best.node.contest:
        return point
    point, (gain, sd) = best.node.leader, lead(line, rules)
    if not point or gain <= 0:
        return None
    reaches_target = rules.target is not None and point.loss <= rules.target * line.sign
    if not sd or reaches_target or point.runs[0].proposer == "control":
        return point
    # Siblings are measured against the parameters that they started from.
    if any(node.frozen for node in line.open) or (rules.slots == 1 and line.open):
        return None
    # While records fall quickly, most would be outdated by the time they were confirmed.
    wait = 5 if gain > 3 * sd else 7 if gain > 1.5 * sd else 10
    return point if line.tuned_since_confirmation >= wait else None


def tune(state: State, rules: Rules) -> Iterator[Decision]:
    """Confirm a challenger; without one, measure the best again now and then."""
    line = state.line
    best = line.best
    # A search presses on its limits, so such records would keep a sound point from its turn.
    front = best.node.contest or best.node.leader
    if front and front.loss < best.loss and headroom.tight(front) and not headroom.tight(best):
        yield from _act(state, front, "lose", rules)
        return
    if point := challenger(line, rules):
        yield from _act(state, point, verdicts.judge_point(point, best, rules.min_gain), rules)
        return
    # A coarse metric, or a baseline that learns nothing, can agree with itself and still be noisy
    # elsewhere. So even a deterministic line checks a new best, ever more rarely.
    due = line.tuned >= 8 * 4**line.rechecks and not line.open
    # Confirmations measure the noise too, so a recheck is for when there have been none.
    stale = best.node.noisy and line.tuned_since_confirmation >= 30
    wanted = due and (stale or len(best.fresh) < 1 + best.untested)
    if (wanted or _flattered(line, rules)) and not repeating(state, best):
        yield Run.again(best)


def _flattered(line: Line, rules: Rules) -> bool:
    """Whether the best's mean rests on the one or two runs that won it a close call.

    Those were lucky more often than not. Once no record is in sight, they get company.
    """
    best = line.best
    if len(line.wins) < 2 or line.open or len(best.fresh) + best.failures >= 3:
        return False
    close = 0 < line.wins[-2][1].loss - best.loss < 4 * evidence.noise(best.node).sd
    return close and line.tuned_since_confirmation >= 4 and lead(line, rules)[0] <= 0


def audit(line: Line) -> Run | Withdrawn | None:
    """A coarse metric can agree with itself by chance. Once it has not, the best needs a test."""
    best = line.best
    # A point that is the best again has lost its outputs, and may have noise of its own.
    ousted = line.withdrawn and best.runs[-1].number < line.withdrawn[-1].runs[-1].number
    if ousted and not best.failures:
        return Run.again(best)
    if not (best.untested and best.node.noisy) or line.shifts:
        return None
    origin = verdicts.origin(best)
    earlier = line.wins[-2][1] if origin is best else origin
    verdict = verdicts.judge_again(best, earlier)
    if verdict == "lose":
        figures = conclusions.comparison(best, earlier)
        return Withdrawn(earlier.number, f"Withdrawn once its runs showed noise: {figures}")
    return None if verdict == "win" else confirmation(best, earlier)


def withdraw(state: State, *, thinking: bool) -> Iterator[Decision]:
    """Take back the last win, which has broken a limit. An edit takes its children with it."""
    line = state.line
    best, earlier = line.best, line.wins[-2][1]
    if best.node is not earlier.node:
        if thinking or any(not trial.asked for trial in state.running.values()):
            return
        for child in (node for node in line.open if node.parent is best.node):
            yield NodeClosed(child.number, "Its parent was withdrawn.")
    run = headroom.breaches(best)[-1]
    yield Withdrawn(earlier.number, f"Withdrawn after trial {run.number}: {run.cause}")


def edit(state: State, point: Point, rules: Rules) -> Iterator[Decision]:
    """Take an edit's point to its verdict."""
    line = state.line
    control = _control(point, line.best)
    run = None if control is None else _control_run(state, point, control)
    if control is not None and not (point.fresh or run):
        yield Run(line.best.node, "search", control, "control")
    elif not (challenger(line, rules) or _controlling(state)):
        # The same gain may have been too small to confirm on the old code.
        old = line.points.get(run.number) if run else None
        if old and not pairing.ahead(point, old, pairing.lead(point, line.best)[0] / 2):
            yield Dismissed(point.number)
        else:
            verdict = verdicts.judge_edit(point, line.best, rules.min_gain)
            yield from _act(state, point, verdict, rules)


def _control(point: Point, best: Point) -> Params | None:
    """The same parameters on the old code, so that an edit gets no credit for mere tuning."""
    space = best.node.space
    shared = {name: value for name, value in point.params.items() if name in space}
    params = best.params | shared
    if point.node.author == "user" or params == best.params or not fits(space, shared):
        return None
    assert point.node.base
    # Values that were once the best need no control: they have been beaten.
    return None if shared.items() <= point.node.base.params.items() else params


def _control_run(state: State, point: Point, control: Params) -> TrialRecord | None:
    later = (t for t in state.trials[point.number :] if t.node != point.node.number)
    runs = [
        t for t in later if t.params == control or (t.proposer == "control" and t.repeats is None)
    ]
    return next(
        (t for t in runs if t.params == control and t.value is not None), next(iter(runs), None)
    )


def _controlling(state: State) -> bool:
    waiting = [*state.running.values(), *state.line.interrupted]
    return any(trial.proposer == "control" for trial in waiting)


def retuning(node: Node, best: Point) -> bool:
    """Whether a node that has not won yet is a near miss with some of its retune left."""
    assert node.anchor and node.parent
    count = len(tunable(node.space))
    searched = [t for t in node.trials if t.repeats is None][1:]
    if not count or len(searched) >= min(6 + 2 * count, 14) or node.dismissed >= MAX_CONTESTS:
        return False
    (gain, left), sd = pairing.lead(node.anchor, best), evidence.noise(best.node).sd
    # The parent's runs say nothing of how much a parameter matters that it did not have.
    if -gain > max(3 * sd, _reach(node.parent, best)) and tunable(node.parent.space):
        return False
    # An edit that has moved the metric, either way, may have moved the best parameters too.
    ahead = len(node.anchor.fresh) >= 3 and gain > 0.5 * sd * left
    if not (ahead or verdicts.behind(node.anchor, best) or node.touches_parameters):
        return False
    if len(searched) < min(3 + count, 5):
        return True
    # It goes on while it closes in, unless the old code did as well at the same parameters.
    closest = min(node.line.losses(searched), default=node.anchor.first_loss)
    closed = node.anchor.first_loss - closest
    mere_tuning = best.node is node.parent and best is not node.base
    return not mere_tuning and closed > max(-gain / 3, 2 * sd * left, evidence.rounding(best))


def _reach(parent: Node, best: Point) -> float:
    """How much tuning may make up: twice what a badly mistuned run is behind the best."""
    line = parent.line
    losses = sorted(line.losses(line.baseline.node.trials[:25] + parent.trials[:25]))
    return 2 * (max(losses[9 * len(losses) // 10], line.baseline.loss) - best.loss)
