"""Where the gain came from, and what each source cost."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from hybridsearch.records import Node, TrialRecord
from hybridsearch.report.history import History, present_loss, runs_of
from hybridsearch.state import State

_CHECKS = {"baseline", "sabotage", "drift"}


@dataclass
class Share:
    kind: Literal["tuning", "steering", "edit", "enqueued", "lost", "checks"]
    label: str
    node: int | None = None
    gain: float = 0.0
    trials: int = 0
    calls: int = 0
    #: None where a call had no known price.
    dollars: float | None = 0.0


def shares(state: State) -> list[Share]:
    """The gains add up to the best less the baseline, and the trials to those that count."""
    ledger = _Ledger(state)
    line = state.line
    # A win that another branch overtook is no part of the winner, so it explains none of the gain.
    path = [point for _, point in line.wins if point.node in ledger.lineage]
    for before, point in pairwise(path):
        edit, found_by = point.node is not before.node, state.trials[point.number]
        share = ledger.of_node(point.node) if edit else ledger.of_proposer(found_by)
        share.gain += present_loss(before) - present_loss(point)
    for trial in runs_of(state):
        if trial.purpose != "holdout":
            ledger.of_trial(trial).trials += 1
    for call in state.calls:
        if call.line == line.number:
            payers = ledger.of_step(call.step)
            for share in payers:
                share.calls += 1
                if call.cost is None or share.dollars is None:
                    share.dollars = None
                else:
                    share.dollars += call.cost / len(payers)
    return [share for share in ledger.all if share.trials or share.calls or share.gain]


class _Ledger:
    def __init__(self, state: State) -> None:
        self._state, line = state, state.line
        self.lineage = line.best.node.lineage
        self._tuning, self._steering = Share("tuning", "Tuning"), Share("steering", "Steering")
        self._edits = {
            node: Share("edit", f"Node {node.number}: {node.hypothesis}", node.number)
            for node in self.lineage[1:]
        }
        self._enqueued = Share("enqueued", "Points that you gave")
        self._earlier = Share("enqueued", "The best point of an earlier line")
        self._lost = Share("lost", "Ideas that were not kept")
        self._checks = Share("checks", "The baseline and checks")
        self.all = [
            self._tuning, self._steering, *self._edits.values(), self._enqueued, self._earlier,
            self._lost, self._checks,
        ]  # fmt: skip
        # An edit that won on its second try also cost its first.
        for node in reversed(line.nodes):
            for source in node.sources if node in self._edits else ():
                self._edits.setdefault(source, self._edits[node])
        self._won = History(state).won
        self._made: dict[int | None, list[Node]] = defaultdict(list)
        for node in line.nodes:
            self._made[node.step].append(node)

    def of_node(self, node: Node) -> Share:
        return self._edits.get(node, self._lost)

    def of_proposer(self, trial: TrialRecord) -> Share:
        if trial.proposer == "llm" or trial.steered:
            return self._steering
        given = {"user": self._enqueued, "import": self._enqueued, "earlier": self._earlier}
        return given.get(trial.proposer, self._tuning)

    def of_trial(self, trial: TrialRecord) -> Share:
        """A repeat is charged to whatever found the point, and a retune to its edit."""
        node = self._state.nodes[trial.node]
        first = trial if trial.repeats is None else self._state.trials[trial.repeats]
        if {first.purpose, trial.purpose} & _CHECKS or first.proposer == "control":
            return self._checks
        if node.parent and first.number <= self._won.get(node, first.number):
            return self.of_node(node)
        return self.of_proposer(first)

    def of_step(self, step: int | None) -> list[Share]:
        if step is None:
            return [self._checks]
        steps = self._state.line.steps
        if step < len(steps) and steps[step][1].kind == "steer":
            return [self._steering]
        return [self.of_node(node) for node in self._made[step]] or [self._lost]
