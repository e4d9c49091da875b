"""What to do next, as a pure function of a study's state."""

from collections.abc import Iterator
from dataclasses import replace

from hybridsearch import pairing
from hybridsearch.events import BushBegun, Widened
from hybridsearch.policy import contests, drift, headroom, pacing, racing, sabotage
from hybridsearch.policy.decisions import Consult, Decision, Repair, Rules, Run, Stop, Verdict
from hybridsearch.records import Line
from hybridsearch.space import fits, tunable
from hybridsearch.state import State

MAX_FAILURES_IN_A_ROW = 25

#: Verdicts on what is to come, which are left to the call that carries them out.
_Plan = BushBegun | Widened


def decide(
    state: State, rules: Rules, *, thinking: bool = False, halt: Stop | None = None
) -> Decision | None:
    """The next thing to do, or None to wait for a completion.

    `thinking` says that an LLM step is under way, and `halt` that the clock, the money or the
    user has ended the call. Budgets only cut the sequence of decisions short and never change
    it, so two calls do what one longer call would.
    """
    if halt and halt.reason == "cost":
        # The edits are paid for, so they still get their verdicts.
        rules = replace(rules, has_llm=False, can_edit=False)
        halt = None if state.line.open else halt
    wishes = list(_wishes(state, rules, thinking))
    running = sum(not trial.asked for trial in state.running.values())
    stop = _reached(state, rules, running) or halt
    for wish in wishes:
        if isinstance(wish, Verdict) and not (stop and isinstance(wish, _Plan)):
            return wish
    if stop:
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
                return _seeded(state, wish)
    return None


def _seeded(state: State, run: Run) -> Run:
    first = run.purpose == "search" and not run.replaces
    return replace(run, seed=pairing.search_seed(state.line)) if first else run


def _reached(state: State, rules: Rules, running: int) -> Stop | None:
    line = state.line
    if line.sabotaged and isinstance(stop := sabotage.check(line), Stop):
        return stop
    settled = line.wins and not _baseline_unsettled(line)
    if rules.target is not None and settled and line.best.loss <= rules.target * line.sign:
        return Stop("target", f"the target of {rules.target:g} was reached")
    if line.failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
        error = next(trial.cause for trial in reversed(state.trials) if trial.error)
        return Stop("failures", f"{line.failures_in_a_row} trials in a row failed, last: {error}")
    if rules.max_trials is not None and state.spent + running >= rules.max_trials:
        return Stop("trials", "the budget of trials is spent")
    return None


def _wishes(state: State, rules: Rules, thinking: bool) -> Iterator[Decision]:
    """Everything worth doing, most urgent first."""
    line = state.line
    for cut in line.interrupted[:1]:
        node = state.nodes[cut.node]
        yield Run(node, cut.purpose, cut.params, cut.proposer, cut.repeats, replaces=cut)
        return
    bush = line.bush if line.bush and line.bush.growing and rules.has_llm else None
    if bush and not rules.can_edit and (bush.retries or bush.backtracks):
        bush = None
    if not line.wins:
        if all(trial.asked for trial in state.running.values()):
            yield first_trial(state)
        return
    if _baseline_unsettled(line):
        if not contests.repeating(state, line.baseline):
            yield Run.again(line.baseline, "baseline")
        if rules.sabotage:
            return
    elif rules.sabotage and (check := sabotage.check(line)):
        if all(trial.outcome for trial in line.sabotaged):
            yield check
        return
    elif headroom.forfeited(line) and not any(node.author == "user" for node in line.open):
        yield from contests.withdraw(state, thinking=thinking)
        return
    elif remeasuring := list(_remeasure(state, idle=not (bush or thinking))):
        yield from filter(None, remeasuring)
    else:
        yield from contests.tune(state, rules)
        # Beside a slow model, the other slots would go on tuning a parent that has been beaten.
        overdue = rules.slots > 1 and line.bush is not None and line.bush.tuned >= 2 * rules.slots
        yield from racing.race(state, rules, complete=overdue or not (bush or thinking))
        if bush:
            yield Consult(bush)
        elif not (thinking or line.open or line.best.node.contest or state.queue or line.carried):
            yield from _plan(state, rules)
    if state.queue:
        yield next_trial(state)
    if line.carried:
        yield Run(line.best.node, "search", line.best.params | line.carried, "earlier")
    if tunable(line.best.node.space):
        yield Run(line.best.node, "search")


def _remeasure(state: State, *, idle: bool) -> Iterator[Decision | None]:
    """Checks on the best: for drift, and for noise. None stands for such a run under way."""
    line = state.line
    best = line.best
    idle = idle and not (line.open or best.node.contest)
    drifted = line.drifted_at is not None and best.failures < 3
    if any(trial.purpose == "drift" for trial in state.running.values()):
        yield None
    elif headroom.newly_broken(line) and (run := drift.check(line, idle=idle, due=True)):
        yield run
    elif (drifted and (best.stale or _thin(line))) or headroom.unproven(line):
        yield None if contests.repeating(state, best) else Run.again(best)
    elif idle and (step := contests.audit(line)):
        yield None if contests.repeating(state, best) else step
    elif run := drift.check(line, idle=idle):
        yield run


def _thin(line: Line) -> bool:
    return len(line.best.runs) < 2 and line.best.runs[0].repeats is not None


def _plan(state: State, rules: Rules) -> Iterator[Decision]:
    """With nothing under way: the next bush, or the next step towards a stop."""
    line = state.line
    best = line.best
    if not tunable(best.node.space):
        yield pacing.without_tuning(line, rules)
        return
    step = pacing.escalate(line, rules)
    due = not step and rules.has_llm and pacing.due(line, rules)
    gain, sd = contests.lead(line, rules)
    # Children start from the best parameters, and a stop leaves them to the user.
    if (due or isinstance(step, Stop)) and (leader := best.node.leader) and gain > 2 * sd:
        yield contests.confirmation(leader, best)
    elif step or due:
        yield step or pacing.bush(line, rules)


def first_trial(state: State) -> Run:
    params = state.queue[0].params if state.queue else {}
    # Cut to the ranges, another tool's best would be a baseline that nobody chose.
    if (
        params
        and state.queue[0].proposer == "import"
        and not fits(state.line.nodes[0].space, params)
    ):
        params = {}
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
