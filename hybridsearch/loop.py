"""Carries out the policy's decisions, one completion at a time."""

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Protocol

from hybridsearch import events as ev
from hybridsearch import policy, trial_events
from hybridsearch.advisor.advisor import Advisor
from hybridsearch.advisor.meter import BudgetSpent
from hybridsearch.background import Background
from hybridsearch.capacity import Capacity, learn
from hybridsearch.errors import HybridSearchError, InvalidInput
from hybridsearch.journal import Journal
from hybridsearch.keys import redact
from hybridsearch.limits import Limit
from hybridsearch.objectives import outputs, scratch
from hybridsearch.objectives.protocol import Job, Objective, Result
from hybridsearch.objectives.runner import Cancelled
from hybridsearch.policy import holdout
from hybridsearch.policy.decisions import Consult, Repair, Run, Stop, Verdict
from hybridsearch.records import Node, TrialRecord
from hybridsearch.repo import Repo
from hybridsearch.search import Search
from hybridsearch.state import State

if TYPE_CHECKING:  # A dataclass would resolve a lazy import, and this one brings Optuna.
    from hybridsearch.pruning import Pruning


#: Without a limit of the user's, a run gets this many times the slowest so far, and at least
#: this many seconds. The user's own code gets far longer: the limit is only there to end a hang.
EDIT_LIMIT, OWN_LIMIT = (10, 20), (100, 600)


class Display(Protocol):
    def event(self, state: State, event: ev.Event) -> None: ...

    def refresh(self, state: State, *, thinking: bool) -> None: ...


@dataclass(frozen=True)
class Settings:
    capacity: Capacity
    deadline: float | None = None
    limits: Sequence[Limit] = ()
    devices: Sequence[str] = ()
    confine: bool = True
    callbacks: Sequence[Callable[[TrialRecord], None]] = ()
    pruning: Pruning | None = None


@dataclass
class Loop:
    journal: Journal
    objective: Objective
    search: Search
    advisor: Advisor | None
    repo: Callable[[], Repo]
    settings: Settings
    display: Display | None
    halt: Stop | None = None
    _slots: dict[int, int] = field(default_factory=dict)
    _background: Background = field(default_factory=Background)
    _unannounced: list[TrialRecord] = field(default_factory=list)
    _thinking: bool = False
    _checked: bool = False
    _surveyed: bool = False
    _ending: bool = False

    @property
    def state(self) -> State:
        return self.journal.state

    def record(self, event: ev.Event) -> None:
        self.journal.record(event)
        if self.display:
            self.display.event(self.state, event)

    def run(self) -> None:
        self.record(ev.Resumed(time.time(), self.objective.holdout))
        stop = Stop("user", "interrupted")
        try:
            ended = self._drive()
            self._hold_out()
            stop = ended
        except Exception as error:
            stop = Stop("invalid", f"{type(error).__name__}: {error}".partition("\n")[0][:300])
            raise
        finally:
            self._wind_down()
            self.record(ev.Stopped(stop.reason, redact(stop.detail), time.time()))

    def _drive(self) -> Stop:
        capacity = self.settings.capacity
        while True:
            for completion in self._background.ready():
                completion()
            deadline = self.settings.deadline
            late = deadline is not None and time.monotonic() >= deadline
            # Edits that are paid for run on after the money is spent, but not after the time is.
            if late and (not self.halt or self.halt.reason == "cost"):
                self.halt = Stop("timeout", "the time is up")
            if self.halt and self.advisor:
                self.advisor.cancel()
            rules = capacity.rules(self.state, self.record)
            decision = policy.decide(self.state, rules, thinking=self._thinking, halt=self.halt)
            if isinstance(decision, Verdict):
                self._settle(decision)
            elif self._unannounced:  # After the verdicts, so that callbacks see the new best.
                trial = self._unannounced.pop(0)
                for callback in self.settings.callbacks:
                    callback(trial)
            elif isinstance(decision, Stop):
                capacity.close(self.state, self.record)
                return decision
            elif decision is None:
                self._wait()
            elif self.advisor and not self._checked:
                self._checked = True
                self._think(self.advisor.check, self._warn)
                while self._thinking:
                    self._wait()
            elif (action := capacity.admit(self.state, decision)) is None:
                self._wait()
            elif isinstance(action, Run):
                self._start(action)
            else:
                self._consult(action)

    def _warn(self, outage: str | None) -> Iterable[ev.Event]:
        """An outage at the check is shown but is no step, so the schedule of steps stays put."""
        if outage and self.display:
            self.display.event(self.state, ev.StepEnded("outage", note=outage))
        return ()

    def _wait(self) -> None:
        if self.display:
            self.display.refresh(self.state, thinking=self._thinking)
        self._background.wait(0.2)

    def _settle(self, verdict: Verdict) -> None:
        self.record(verdict)
        if isinstance(verdict, ev.Promoted | ev.Withdrawn):
            self._mark_best()

    def _mark_best(self) -> None:
        if self.state.measured and (commit := self.state.line.best.commit):
            self.repo().point("heads/best", commit)

    def _start(self, run: Run, holdout_of: int | None = None) -> None:
        state, settings, objective = self.state, self.settings, self.objective
        self._prune_outputs()
        self.record(trial_events.starting(state, self.search, run))
        trial = state.trials[-1]
        slot = min(set(range(len(self._slots) + 1)) - set(self._slots.values()))
        self._slots[trial.number] = slot
        edited = _edited(run.node)
        factor, least = EDIT_LIMIT if run.node.author == "llm" else OWN_LIMIT
        comparable = state.measured and run.purpose != "holdout"
        limit = max(least, round(factor * state.line.slowest)) if comparable or edited else None
        job = Job(
            trial_events.proposal(trial),
            run.node.code,
            slot,
            objective.timeout or limit,
            confined=settings.confine and edited,
            device=settings.devices[slot] if settings.devices else None,
            holdout_of=holdout_of,
            sabotage=run.purpose == "sabotage",
            edited=edited,
            seen={n: value for n, value in state.line.contract.items() if n.startswith("seen ")},
            judge=settings.pruning.judge(run.node, trial) if settings.pruning else None,
        )

        def work() -> tuple[Result, float]:
            began = time.monotonic()
            result = objective.run(job)
            return result, result.seconds or time.monotonic() - began

        if objective.inline:
            if self.display:
                self.display.refresh(state, thinking=False)
            self._finish(trial, *work())
        else:
            self._background.start(work, lambda outcome: self._finish(trial, *outcome()))

    def _finish(self, trial: TrialRecord, result: Result, seconds: float) -> None:
        state = self.state
        node = state.nodes[trial.node]
        del self._slots[trial.number]
        if self._ending and result.status != "measured":
            return  # The signal that ends the call may have been the cause.
        learn(state, self.record, result.seen)
        if not _edited(node):
            self._release(result.changed)
        if not self._surveyed:
            self._surveyed = True
            self._release(self.objective.own_changes())
        result = trial_events.checked(self.search, node, trial, result)
        self.record(trial_events.ending(state, trial, result, seconds, self.settings.limits))
        if self.settings.pruning:
            self.settings.pruning.finish(trial)
        if trial.purpose == "holdout" or trial.outcome == "interrupted":
            return
        if result.status == "invalid" and node.author == "user":
            raise InvalidInput(trial.error) from None
        if not state.measured:
            raise trial_events.baseline_error(trial, result)
        self._unannounced.append(trial)

    def _release(self, terms: Iterable[str]) -> None:
        """What the user's own code changes as it runs is no part of the contract."""
        if new := tuple(term for term in terms if term not in self.state.line.released):
            self.record(ev.ContractAmended(released=new))

    def _consult(self, decision: Consult | Repair) -> None:
        assert self.advisor
        advisor, plan = self.advisor, self.advisor.plan(self.state, decision)
        self._think(partial(advisor.carry_out, plan), partial(advisor.events, self.state, plan))

    def _think[T](self, work: Callable[[], T], conclude: Callable[[T], Iterable[ev.Event]]) -> None:
        def done(outcome: Callable[[], T]) -> None:
            self._thinking = False
            try:
                for event in conclude(outcome()):
                    self.record(event)
            except BudgetSpent as error:
                self.halt = self.halt or Stop("cost", str(error))
            except Cancelled:
                pass

        self._thinking = True
        self._background.start(work, done)

    def _hold_out(self) -> None:
        state = self.state
        if not (self.objective.holdout and state.measured):
            return
        # Of an earlier point, no outputs are left to test.
        saved = outputs.kept(self.objective.folder, state.line.best.runs[-1].number).exists()
        tried = set()
        for point in holdout.points(state, earlier=not saved):
            if state.held_out(point) is None and point not in tried:
                tried.add(point)
                self._start(Run.again(point, "holdout"), holdout_of=point.runs[-1].number)
                while self._slots:
                    self._wait()

    def _prune_outputs(self) -> None:
        if self.objective.root:
            outputs.prune(self.journal.path.parent, self.state)

    def _wind_down(self) -> None:
        self._ending = True
        if self.advisor:
            self.advisor.cancel()
        self.objective.close()
        self._background.join(2)
        # A trial that was measured just before the interruption is kept. The rest did not end.
        for completion in self._background.ready():
            with contextlib.suppress(Cancelled, HybridSearchError):
                completion()
        interrupt_running(self.journal)
        if not (left := self.objective.own_changes()).items() <= self.state.line.left.items():
            self.record(ev.ContractAmended(left=left))
        self._mark_best()
        self._prune_outputs()
        scratch.remove(self.journal.path.with_name("work"))


def _edited(node: Node) -> bool:
    """A person's change may be built on a model's code, and so still hold it."""
    return any(ancestor.author == "llm" for ancestor in node.lineage)


def interrupt_running(journal: Journal) -> None:
    """Close the trials of a call that was cut short. The next call runs them again."""
    for trial in list(journal.state.running.values()):
        if not trial.asked:
            journal.record(ev.TrialEnded(trial.number, "interrupted"))
