"""A study's state, as a fold over its events."""

import math

from hybridsearch import events as ev
from hybridsearch import tally, tree
from hybridsearch.records import Line, ModelCall, Node, Point, TrialRecord


class State:
    """Applying an event takes constant time, and refuses one that breaks the study's rules."""

    def __init__(self, created: ev.Created) -> None:
        self.direction = created.direction
        self.optimizer = created.optimizer
        self.seed = created.seed
        self.lines: list[Line] = []
        self.nodes: list[Node] = []
        self.trials: list[TrialRecord] = []
        self.running: dict[int, TrialRecord] = {}
        self.queue: list[ev.Enqueued] = []
        self.imported: list[ev.Imported] = []
        self._imported_loss = math.inf
        self.calls: list[ModelCall] = []
        self.stopped: ev.Stopped | None = None
        #: Finished trials that count towards a budget.
        self.spent = 0
        #: Trials started, reruns and hold-outs aside. Seeds derive from it.
        self.draws = 0
        #: Time inside `optimize`, up to the last event that shows a time.
        self.seconds = 0.0
        self._clock: float | None = None
        self._holdout = ""
        self._held_out: list[TrialRecord] = []

    @property
    def line(self) -> Line:
        return self.lines[-1]

    @property
    def measured(self) -> bool:
        return bool(self.lines and self.line.wins)

    @property
    def cost(self) -> float:
        return math.fsum(call.cost or 0.0 for call in self.calls)

    def held_out(self, point: Point) -> TrialRecord | None:
        """The hold-out run that measured a point, if one has."""
        return next((t for t in self.holdouts(point) if t.outcome == "measured"), None)

    def holdouts(self, point: Point) -> list[TrialRecord]:
        return [trial for trial in self._held_out if trial.repeats == point.number]

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.TrialStarted():
                self._start(event)
            case ev.TrialEnded():
                self._end(event)
            case ev.DriftChecked():
                tally.settle_drift(self.line, event, len(self.trials))
                self.line.doubted = False
            case ev.LineOpened():
                self.direction = event.direction
                self.lines.append(
                    Line(
                        len(self.lines), dict(event.contract), event.direction, event.metric,
                        event.root, event.head,
                    )
                )  # fmt: skip
            case ev.ContractAmended():
                self.line.contract.update(event.terms)
                self.line.released.update(event.released, event.left)
                self.line.left.update(event.left)
                self.line.doubted |= event.doubted
            case ev.Noted():
                if event.text not in self.line.notes:
                    self.line.notes.append(event.text)
            case ev.Enqueued():
                self.queue.append(event)
            case ev.Applied():
                self.line.applied = True
            case ev.CarriedOver():
                self.line.carried = event.params
            case ev.Imported():
                self._import(event)
            case ev.Steered():
                self.line.steer, self.line.steered_at = event, self.line.tuned
            case ev.Widened():
                self.line.widened_at = self.line.finished, self.line.tuned
            case ev.ModelAsked():
                place = self.line.number, self._step_served(event.purpose)
                self.calls.append(ModelCall(event.model, event.purpose, event.reserved, *place))
            case ev.ModelAnswered():
                call = self.calls[-1]
                call.input_tokens, call.output_tokens = event.input_tokens, event.output_tokens
                call.cost, call.seconds, call.error = event.cost, event.seconds, event.error
            case ev.Reconfigured():
                self.optimizer, self.seed = event.optimizer, event.seed
            case ev.Resumed():
                self._clock, self.stopped = event.time, None
                if event.holdout not in ("", self._holdout):  # Another test's results are void.
                    self._holdout, self._held_out = event.holdout, []
            case ev.Stopped():
                self._stop(event)
            case ev.Created():
                raise ValueError("the study was created twice")
            case _:
                tree.apply(self.line, self.nodes, event)

    def _stop(self, event: ev.Stopped) -> None:
        self._tick(event.time)
        self._clock, self.stopped = None, event
        # The next call may follow a fix, or better instructions.
        if event.reason in ("failures", "regressions", "review"):
            line = self.line
            line.failures_in_a_row = line.empty_steps_in_a_row = line.regressions_in_a_row = 0
        elif event.reason == "invalid" and self.lines:
            self.line.sabotaged = []

    def _import(self, event: ev.Imported) -> None:
        """The best of another tool's runs is run again."""
        self.imported.append(event)
        sign = 1 if self.direction == "minimize" else -1
        if event.value is not None and event.value * sign < self._imported_loss:
            self._imported_loss = event.value * sign
            self.queue = [entry for entry in self.queue if entry.proposer != "import"]
            self.queue.append(ev.Enqueued(event.params, "import"))

    def _step_served(self, purpose: str) -> int | None:
        if purpose == "check":
            return None
        broken = [node for node in self.line.open if node.trials and not node.frozen]
        return broken[0].step if purpose == "repair" and broken else len(self.line.steps)

    def _tick(self, time: float) -> None:
        if self._clock is not None and time > self._clock:
            self.seconds += time - self._clock
            self._clock = time

    def _start(self, event: ev.TrialStarted) -> None:
        if event.number != len(self.trials):
            raise ValueError(f"trial {event.number} starts where {len(self.trials)} should")
        node, line = self.nodes[event.node], self.line
        if node.held or (node.conclusion and not node.promoted):
            raise ValueError(f"trial {event.number} runs node {node.number}, which is not open")
        self._tick(event.time)
        trial = TrialRecord(
            event.number, event.node, event.purpose, event.proposer, event.seed, event.params,
            event.time, event.repeats, event.asked,
        )  # fmt: skip
        self.trials.append(trial)
        self.running[trial.number] = trial
        if event.purpose == "holdout":
            self._held_out.append(trial)
        elif event.purpose == "sabotage":
            line.sabotaged.append(trial)
        elif event.replaces is not None:
            cut = self.trials[event.replaces]
            line.interrupted.remove(cut)
            trial.insisted, trial.user_attrs = cut.insisted, dict(cut.user_attrs)
            trial.draw, trial.luck = cut.draw, cut.luck
        else:
            trial.draw = self.draws
            self.draws += 1
            if event.queued:
                entry = self.queue.pop(0)
                trial.user_attrs = dict(entry.attrs)
                trial.insisted = tuple(entry.params) if entry.proposer == "user" else ()
            elif event.proposer == "earlier":
                line.carried = None
            tally.begin(node, trial)

    def _end(self, event: ev.TrialEnded) -> None:
        if event.number not in self.running:
            raise ValueError(f"trial {event.number} ends, but is not running")
        if (event.outcome == "measured") != (event.value is not None):
            raise ValueError(f"trial {event.number} is {event.outcome} with value {event.value}")
        trial = self.running.pop(event.number)
        node = self.nodes[trial.node]
        line = node.line
        trial.outcome, trial.value, trial.error = event.outcome, event.value, event.error
        trial.seconds, trial.commit, trial.metrics = event.seconds, event.commit, event.metrics
        trial.intermediate_values, trial.reports = event.intermediate, event.reports
        trial.user_attrs.update(event.attrs)
        self._tick(trial.started + trial.seconds)
        if event.params is not None:
            trial.params = event.params
        if event.value is not None:
            line.slowest = max(line.slowest, trial.seconds)
        if trial.purpose == "holdout":
            return
        self.spent += event.outcome != "interrupted"
        if trial.purpose == "sabotage":
            return
        if event.outcome != "interrupted":
            tally.finish(node, trial, event.space)
        elif not trial.asked:
            line.interrupted.append(trial)
