"""The part of the fold that enters trials into their node and line."""

import bisect
import math

from hybridsearch import events as ev
from hybridsearch import pairing
from hybridsearch.records import Line, Node, Point, TrialRecord
from hybridsearch.space import Space, covering

#: What was gained and spent counts half after so many trials. Edits gain in rarer lumps.
TUNING_HALF_LIFE, EDITING_HALF_LIFE = 4, 8


def begin(node: Node, trial: TrialRecord) -> None:
    line = node.line
    if not line.wins or trial.purpose == "drift":
        return
    best = line.best
    _note_seed(best, trial)
    if trial.repeats is not None:
        point = line.points[trial.repeats]
        if point is not best:
            node.contest, point.rival = point, point.rival or best
        elif trial.purpose == "confirmation" and not (node.contest or line.open):
            line.rechecks += 1
        if node is best.node:
            line.tuned_since_confirmation = 0
    elif trial.proposer not in ev.NOT_THE_OPTIMIZER and node is best.node:
        trial.steered = bool(line.active_steer)
        line.tuned += 1
        line.tuned_since_confirmation += 1
    if trial.purpose != "baseline":
        _charge(line, advised=_advised(node, trial))


def _note_seed(best: Point, trial: TrialRecord) -> None:
    line, seed = best.node.line, trial.seed
    if trial.purpose == "search" and seed != line.seed and any(r.seed == seed for r in best.runs):
        line.luck.setdefault(seed, pairing.luck(best, seed))
        line.seed, line.seeded_at = seed, line.finished
    if trial.repeats is None or trial.purpose == "baseline":
        trial.luck = line.luck.get(seed, 0.0)
    elif line.seed is not None and pairing.shared_noise(best) > 0.6:
        trial.luck = None


def _advised(node: Node, trial: TrialRecord) -> bool:
    """Whether a trial is spent on what the LLM proposed."""
    line = node.line
    if node is not line.best.node or trial.proposer == "control":
        return True
    if trial.repeats == line.best.number:
        return bool(line.open) and not node.contest
    return trial.proposer == "llm"


def _charge(line: Line, *, advised: bool) -> None:
    for account, life in ((line.tuning, TUNING_HALF_LIFE), (line.editing, EDITING_HALF_LIFE)):
        account.gain *= 0.5 ** (1 / life)
        account.cost *= 0.5 ** (1 / life)
    (line.editing if advised else line.tuning).cost += 1
    if line.bushes:
        line.bushes[-1].cost += advised
        line.bushes[-1].tuned += not advised


def finish(node: Node, trial: TrialRecord, space: Space) -> None:
    line = node.line
    line.finished += 1
    if trial.purpose == "drift":
        line.checks.append(trial)
        return
    node.trials.append(trial)
    if trial.repeats is not None:
        point = line.points[trial.repeats]
        if not point.repeats:
            line.rerun.append(point)
        point.repeats.append(trial)
    node.settings.add(str(tuple(trial.params.values())))
    if space:
        node.space = node.space | {n: covering(node.space.get(n, r), r) for n, r in space.items()}
    if trial.value is not None:
        line.failures_in_a_row = 0
        enter = _discover if trial.repeats is None else _repeat
        enter(node, trial, trial.value * line.sign)
    elif trial.outcome != "pruned":
        line.failures_in_a_row += 1
        if trial.repeats is not None:
            line.points[trial.repeats].failures += 1


def _discover(node: Node, trial: TrialRecord, loss: float) -> None:
    line = node.line
    level = loss - (trial.luck or 0.0)
    point = Point(trial.number, node, trial.params, [trial], [loss], [], level)
    line.points[trial.number] = point
    node.points.append(point)
    node.anchor = node.anchor or point
    if not line.wins:
        point.fresh.append(loss)
        line.record = level
        line.wins.append((line.finished, point))
    elif trial.purpose != "baseline":  # That is the best again, run to see what crowding does.
        bisect.insort(node.candidates, (level, point.number))
        # Tuning is credited when it sets a record, since the confirmation may come much later.
        if node is line.best.node and level < line.record:
            account = line.editing if trial.proposer == "llm" else line.tuning
            account.gain += line.record - level
            line.record = level


def _repeat(node: Node, trial: TrialRecord, loss: float) -> None:
    assert trial.repeats is not None
    line = node.line
    point = line.points[trial.repeats]
    if point.stale:
        point.runs, point.losses, point.fresh, point.stale = [], [], [], False
    point.runs.append(trial)
    point.losses.append(loss)
    point.fresh.append(loss)
    line.repeats += 1
    if len(point.runs) == 2 and point not in line.repeated:
        line.repeated.append(point)
    # Threaded sums differ in their last digits, which is no noise worth a run.
    node.varies |= not math.isclose(loss, point.losses[0], rel_tol=1e-12)


def settle_drift(line: Line, event: ev.DriftChecked, next_trial: int) -> None:
    """After a drift, nothing measured before it is compared with what comes after."""
    checks, line.checks, line.checked_at = line.checks, [], line.finished
    line.checked_draw = checks[-1].draw
    if not event.drifted:
        return
    baseline, before = line.baseline, line.baseline.loss
    baseline.stale = line.best.stale = True
    for trial, loss in zip(checks, line.losses(checks), strict=True):
        _repeat(baseline.node, trial, loss)
    line.shifts.append((next_trial, baseline.loss - before))
    line.drifted_at, line.record = line.finished, line.record + line.shifts[-1][1]
    # A held node keeps its point, to be measured again if it is approved.
    for node in line.nodes:
        if node.held and node.contest:
            node.contest.stale = True
    for node in (line.best.node, *line.open):
        node.candidates, node.contest = [], None
