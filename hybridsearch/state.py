"""A study's state, as a fold over its events."""

from __future__ import annotations

import bisect
import math

from hybridsearch import events as ev
from hybridsearch.records import Line, ModelCall, Node, Point, TrialRecord
from hybridsearch.space import covering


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
            case ev.Promoted():
                self._promote(event)
            case ev.Dismissed():
                self._settle(event.point).node.dismissed += 1
            case ev.NodeAdded():
                self._add(event)
            case ev.NodeRepaired():
                node = self.nodes[event.node]
                if node.frozen:
                    raise ValueError(f"node {node.number} is frozen and cannot be repaired")
                node.earlier.append(node.code)
                node.code, node.space, node.trials = event.code, dict(event.code.space), []
            case ev.NodeClosed():
                self._close(self.nodes[event.node], event.conclusion)
            case ev.Held():
                node = self.nodes[event.node]
                node.held = event.reason
                node.line.open.remove(node)
            case ev.Approved():
                node = self.nodes[event.node]
                if node.held is None:
                    raise ValueError(f"node {node.number} is approved, but is not held")
                node.held, node.approved = None, True
                node.line.open.append(node)
            case ev.Noted():
                if event.text not in self.line.notes:
                    self.line.notes.append(event.text)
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
                self.line.released.update(event.released)
            case ev.Enqueued():
                self.queue.append(event)
            case ev.Imported():
                self._import(event)
            case ev.Steered():
                self.line.steer, self.line.steered_at = event, self.line.tuned
            case ev.StepEnded():
                line = self.line
                line.steps.append((line.finished, event))
                line.tuned_since_step = 0
                empty = event.kind in ("nothing", "outage")
                line.empty_steps_in_a_row = line.empty_steps_in_a_row + 1 if empty else 0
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
                self._tick(event.time)
                self._clock, self.stopped = None, event
                if event.reason == "failures":  # The next call may follow a fix.
                    self.line.failures_in_a_row = self.line.empty_steps_in_a_row = 0
                if event.reason == "invalid" and self.lines:
                    self.line.sabotage = None
            case ev.Created():
                raise ValueError("the study was created twice")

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

    def _add(self, event: ev.NodeAdded) -> None:
        line = self.line
        parent = None if event.parent is None else self.nodes[event.parent]
        node = Node(
            len(self.nodes), line, parent, event.author, event.hypothesis, event.code,
            dict(event.code.space), event.claim, tuple(self.nodes[n] for n in event.sources),
            len(line.steps) if event.author == "llm" else None,
        )  # fmt: skip
        self.nodes.append(node)
        line.nodes.append(node)
        if parent:
            node.inherited, node.parent_loss = len(parent.trials), line.best.loss
            line.open.append(node)

    def _start(self, event: ev.TrialStarted) -> None:
        if event.number != len(self.trials):
            raise ValueError(f"trial {event.number} starts where {len(self.trials)} should")
        self._tick(event.time)
        node, line = self.nodes[event.node], self.line
        trial = TrialRecord(
            event.number, event.node, event.purpose, event.proposer, event.seed, event.params,
            event.time, event.repeats, event.asked,
        )  # fmt: skip
        self.trials.append(trial)
        self.running[trial.number] = trial
        if event.purpose == "holdout":
            self._held_out.append(trial)
            return
        if event.purpose == "sabotage":
            line.sabotage = trial
            return
        if event.replaces is not None:
            cut = self.trials[event.replaces]
            line.interrupted.remove(cut)
            trial.insisted, trial.user_attrs = cut.insisted, dict(cut.user_attrs)
            return
        self.draws += 1
        if event.queued:
            entry = self.queue.pop(0)
            trial.user_attrs = dict(entry.attrs)
            trial.insisted = tuple(entry.params) if entry.proposer == "user" else ()
        if event.repeats is not None:
            point = line.points[event.repeats]
            if point is not line.best:
                node.contest = point
            elif event.purpose == "confirmation" and not (node.contest or line.open):
                line.rechecks += 1
            if node is line.best.node:
                line.tuned_since_confirmation = 0
        elif event.proposer not in ev.NOT_THE_OPTIMIZER:
            trial.steered = bool(line.active_steer) and node is line.best.node
            line.tuned += 1
            line.tuned_since_step += 1
            line.tuned_since_confirmation += 1
            line.tuned_since_record += 1
        if event.proposer == "llm":
            line.advised += 1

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
        trial.user_attrs.update(event.attrs)
        trial.intermediate_values = event.intermediate
        self._tick(trial.started + trial.seconds)
        if event.params is not None:
            trial.params = event.params
        if event.value is not None:
            line.slowest = max(line.slowest, trial.seconds)
        if trial.purpose == "holdout":
            return
        if trial.purpose == "sabotage":
            self.spent += event.outcome != "interrupted"
            return
        if event.outcome == "interrupted":
            if not trial.asked:
                line.interrupted.append(trial)
            return
        self.spent += 1
        line.finished += 1
        node.trials.append(trial)
        node.settings.add(str(tuple(trial.params.values())))
        if event.space:
            merged = {n: covering(node.space.get(n, r), r) for n, r in event.space.items()}
            node.space = node.space | merged
        if event.outcome == "pruned":
            return
        if event.value is None:
            line.failures_in_a_row += 1
            if trial.repeats is not None:
                line.points[trial.repeats].failures += 1
            return
        line.failures_in_a_row = 0
        self._measure(trial, node, event.value * line.sign)

    def _measure(self, trial: TrialRecord, node: Node, loss: float) -> None:
        line = node.line
        if trial.repeats is not None:
            point = line.points[trial.repeats]
            point.runs.append(trial)
            point.losses.append(loss)
            point.fresh.append(loss)
            line.repeats += 1
            if len(point.runs) == 2:
                line.repeated.append(point)
            # Threaded sums differ in their last digits, which is no noise worth a run.
            node.varies |= not math.isclose(loss, point.losses[0], rel_tol=1e-12)
            return
        point = line.points[trial.number] = Point(
            trial.number, node, trial.params, [trial], [loss], []
        )
        node.anchor = node.anchor or point
        if loss < line.lowest:
            line.lowest, line.tuned_since_record = loss, 0
        if line.wins:
            bisect.insort(node.candidates, (loss, point.number))
        else:
            point.fresh.append(loss)
            line.wins.append((line.finished, point))

    def _settle(self, number: int) -> Point:
        point = self.line.points[number]
        point.node.candidates.remove((point.losses[0], number))
        if point.node.contest is point:
            point.node.contest = None
        return point

    def _promote(self, event: ev.Promoted) -> None:
        line, point = self.line, self._settle(event.point)
        if point.node is not line.best.node:
            point.node.promoted, line.steer = True, None
            self._close(point.node, event.conclusion)
        line.wins.append((line.finished, point))

    def _close(self, node: Node, conclusion: str) -> None:
        node.line.open.remove(node)
        node.line.interrupted = [t for t in node.line.interrupted if t.node != node.number]
        node.conclusion = conclusion
