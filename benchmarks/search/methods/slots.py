"""`auto` with several trials at once: the library's own policy and search, on a simulated clock."""

import heapq
from dataclasses import dataclass

from benchmarks.search.curve import Run
from benchmarks.search.methods.auto import source_digest, suggestions
from benchmarks.search.problem import Problem
from hybridsearch import events as ev
from hybridsearch import optimizers, policy, trial_events
from hybridsearch.objectives.protocol import Result
from hybridsearch.policy import decisions
from hybridsearch.records import TrialRecord
from hybridsearch.search import Search
from hybridsearch.state import State
from hybridsearch.trial import Trial


@dataclass(frozen=True)
class Slots:
    """The budget, and a curve's `spent`, are time on the clock, however many trials share it."""

    count: int

    @property
    def name(self) -> str:
        return f"{self.count} slot{'s' * (self.count > 1)}"

    def fingerprint(self, problem: Problem) -> str:
        return repr((self, source_digest()))

    def search(self, run: Run) -> None:
        # With the plateau stop both searches end level, and chance decides which passes the other.
        simulate(run, decisions.Rules(slots=self.count, patience=None))


def simulate(run: Run, rules: decisions.Rules) -> State:
    state = State(ev.Created(1, "minimize", "auto", run.seed))
    state.apply(ev.LineOpened({}, "minimize", "value"))
    state.apply(ev.NodeAdded(None, "user", "", ev.Code("", "")))
    search = Search("auto", optimizers.factory("auto"))
    running: list[tuple[float, int, Result]] = []
    while not run.finished:
        decision = policy.decide(state, rules)
        if isinstance(decision, decisions.Stop):
            break
        if decision is None:
            time, number, result = heapq.heappop(running)
            state.apply(trial_events.ending(state, state.trials[number], result, 0.0))
            while isinstance(verdict := policy.decide(state, rules), decisions.Verdict):
                state.apply(verdict)
            run.record(time, result.value, state.line.best.params)
        else:
            assert isinstance(decision, decisions.Run)
            state.apply(trial_events.starting(state, search, decision))
            trial = state.trials[-1]
            cost, result = _evaluate(run.problem, trial)
            heapq.heappush(running, (run.spent + cost, trial.number, result))
    return state


def _evaluate(problem: Problem, record: TrialRecord) -> tuple[float, Result]:
    trial = Trial(trial_events.proposal(record))
    outcome = problem.evaluate(suggestions(trial, problem), trial.seed)
    return outcome.cost, Result(
        "failed" if outcome.value is None else "measured",
        outcome.value,
        "These parameters cannot run." if outcome.value is None else None,
        trial.recorded,
        trial.distributions,
        dict(outcome.metrics),
    )
