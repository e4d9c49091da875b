"""What to do next, as a pure function of a study's state."""

from __future__ import annotations

import math
from collections.abc import Iterator

from hybridsearch import contests
from hybridsearch.decisions import Consult, Decision, Repair, Rules, Run, Stop, Verdict
from hybridsearch.evidence import rounding
from hybridsearch.plateau import last_progress, plateau
from hybridsearch.records import Line, Node
from hybridsearch.space import tunable
from hybridsearch.state import State

MAX_FAILURES_IN_A_ROW = 25
MAX_EMPTY_STEPS = 6
#: LLM steps without progress before a plateau stop: beside tuning, and with nothing to tune.
LAST_CHANCES = 3
LAST_CHANCES_ALONE = 12


def decide(
    state: State, rules: Rules, *, thinking: bool = False, halt: Stop | None = None
) -> Decision | None:
    """The next thing to do, or None to wait for a completion.

    `thinking` says that an LLM step is under way, and `halt` that the clock, the money or the
    user has ended the call. Budgets only cut the sequence of decisions short and never change
    it, so two calls do what one longer call would.
    """
    wishes = list(_wishes(state, rules))
    for wish in wishes:
        if isinstance(wish, Verdict):
            return wish
    running = sum(not trial.asked for trial in state.running.values())
    if stop := _reached(state, rules, running) or halt:
        wishes = [stop]
    # With one slot the LLM takes turns with the trials, which keeps the run reproducible.
    free = running + (thinking and rules.slots == 1) < rules.slots
    for wish in wishes:
        match wish:
            case Stop():
                return None if running or thinking else wish
            case Consult() | Repair() if not thinking and (free or rules.slots > 1):
                return wish
            case Run() if free:
                return wish
    return None


def _reached(state: State, rules: Rules, running: int) -> Stop | None:
    line = state.line
    # A sabotaged run that fails has shown that the code matters, and has no value to compare.
    if line.sabotage and (value := line.sabotage.value) is not None:
        baseline = line.baseline
        spread = max(baseline.losses) - min(baseline.losses)
        if value * line.sign - baseline.losses[0] <= 2 * spread + rounding(baseline):
            return Stop(
                "invalid",
                f"the sabotage did not clearly make {line.metric} worse ({value:.6g} against "
                f"{baseline.value:.6g}). Check the direction, and that the metric uses the code",
            )
    if rules.target is not None and line.wins and line.best.loss <= rules.target * line.sign:
        return Stop("target", f"the target of {rules.target:g} was reached")
    if line.failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
        error = next(trial.cause for trial in reversed(state.trials) if trial.error)
        return Stop("failures", f"{line.failures_in_a_row} trials in a row failed, last: {error}")
    if rules.max_trials is not None and state.spent + running >= rules.max_trials:
        return Stop("trials", "the budget of trials is spent")
    return None


def _wishes(state: State, rules: Rules) -> Iterator[Decision]:
    """Everything worth doing, most urgent first."""
    line = state.line
    for cut in line.interrupted[:1]:
        node = state.nodes[cut.node]
        yield Run(node, cut.purpose, cut.params, cut.proposer, cut.repeats, replaces=cut)
        return
    if not line.wins:
        if all(trial.asked for trial in state.running.values()):
            yield first_trial(state)
        return
    if _baseline_unsettled(line):
        if not contests.repeating(state, line.baseline):
            yield Run.again(line.baseline, "baseline")
        if rules.sabotage:
            return
    elif rules.sabotage and (not line.sabotage or line.sabotage.outcome in (None, "interrupted")):
        if not line.sabotage or line.sabotage.outcome:
            yield Run(line.baseline.node, "sabotage", line.baseline.params, "user")
        return
    else:
        yield from contests.tune(state, rules)
        for node in line.open:
            yield from contests.edit(state, node, rules)
    if state.queue:
        yield next_trial(state)
    yield from _explore(state, rules)


def first_trial(state: State) -> Run:
    params = state.queue[0].params if state.queue else {}
    return Run(state.line.nodes[0], "baseline", params, "user", queued=bool(state.queue))


def next_trial(state: State) -> Run:
    """A search trial on the best node: what is queued, or else the optimiser's choice."""
    line = state.line
    node, params = (line.best.node, line.best.params) if line.wins else (line.nodes[0], {})
    if not state.queue:
        return Run(node, "search")
    return Run(node, "search", params | state.queue[0].params, state.queue[0].proposer, queued=True)


def _baseline_unsettled(line: Line) -> bool:
    baseline = line.baseline
    wanted = 3 if baseline.node.varies else 2
    return baseline is line.best and len(baseline.fresh) < wanted and baseline.failures < 3


def _explore(state: State, rules: Rules) -> Iterator[Decision]:
    line = state.line
    node = line.best.node
    settled = not (line.open or node.contest or state.queue or _baseline_unsettled(line))
    if not tunable(node.space):
        if settled:
            yield _edit_or_stop(line, rules)
        return
    if settled and (flat := plateau(line, rules.patience, rules.min_gain)):
        chances = LAST_CHANCES if rules.can_edit else int(rules.has_llm)
        tried = _steps_without_progress(line, rules)
        if tried >= chances:
            yield Stop("plateau", flat + (f", nor from {tried} LLM steps" if tried else ""))
            return
        yield Consult(stalled=True)
    elif settled and rules.has_llm:
        yield from _scheduled_step(line, rules)
    yield Run(node, "search")


def _steps_without_progress(line: Line, rules: Rules) -> int:
    since = last_progress(line, rules.min_gain)
    return sum(time >= since for time, _ in line.steps)


def _edit_or_stop(line: Line, rules: Rules) -> Decision:
    if not rules.can_edit:
        return Stop("plateau", "there is no parameter to tune and no code to edit")
    if line.empty_steps_in_a_row >= MAX_EMPTY_STEPS:
        return Stop(
            "failures",
            f"nothing to tune, and {line.empty_steps_in_a_row} LLM steps in a row gave no edit, "
            f"last: {line.steps[-1][1].note}",
        )
    tried = _steps_without_progress(line, rules)
    if rules.patience == "auto":
        patience = max(LAST_CHANCES_ALONE, len(line.steps) - tried)
    else:
        patience = rules.patience or 0
    if 0 < patience <= tried:
        return Stop("plateau", f"no confirmed gain from the last {tried} LLM steps")
    return Consult(stalled=tried > 0)


def _scheduled_step(line: Line, rules: Rules) -> Iterator[Decision]:
    """An LLM step comes periodically, and sooner when tuning has stalled."""
    node = line.best.node
    if rules.can_edit and _exhausted(node) and line.empty_steps_in_a_row < 2:
        yield Consult(stalled=True)
        return
    count = len(tunable(node.space))
    stall, period = min(count + 2, 10), min(2 * count + 4, 20)
    stalled = line.tuned_since_record >= stall
    # A model that is down, or has no ideas left, is asked less and less often.
    backoff = 2 ** min(max(line.empty_steps_in_a_row - 2, 0), 4)
    # The first step comes early, since an edit can make the tuning before it moot.
    due = line.tuned_since_step >= (stall if stalled or not line.steps else period) * backoff
    if due and line.tuned >= 2 * line.advised:
        yield Consult(stalled)


def _exhausted(node: Node) -> bool:
    size = math.prod(range_.size for range_ in node.space.values())
    return not node.noisy and len(node.settings) >= size
