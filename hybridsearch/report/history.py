"""A line's course over its trials: what every plot of progress shows."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from hybridsearch import evidence
from hybridsearch.records import Line, Node, Point, TrialRecord
from hybridsearch.state import State


def runs_of(state: State) -> list[TrialRecord]:
    """The present line's trials that have ended. Other lines' values are not comparable."""
    line = state.line
    return [
        trial
        for trial in state.trials
        if state.nodes[trial.node].line is line and trial.outcome not in (None, "interrupted")
    ]


def failed(trial: TrialRecord) -> bool:
    return trial.outcome in ("infeasible", "rejected", "broken")


def drift_since(line: Line, trial: float) -> float:
    """How far the baseline's loss has drifted since a trial."""
    return sum(by for first, by in line.shifts if trial < first)


def present_loss(point: Point) -> float:
    """A point's loss as it would be now, so that two points compare across a drift."""
    line = point.node.line
    # The runs that showed the drift have become the baseline's own.
    current = point is line.baseline or point is line.best
    return point.loss + (0 if current else drift_since(line, point.runs[-1].number))


def thin[T](things: Sequence[T], most: int) -> list[T]:
    """At most so many: the first ones, where a search moves most, and an even share of the rest."""
    if len(things) <= most:
        return list(things)
    first, rest = most // 4, things[most // 4 :]
    return [*things[:first], *(rest[i * len(rest) // (most - first)] for i in range(most - first))]


@dataclass(frozen=True)
class Scale:
    """The values that are worth the height of a plot."""

    low: float
    high: float
    log: bool

    @classmethod
    def up_to(cls, line: Line, losses: list[float], needed: float) -> Scale:
        """From the best of `losses` to `needed`, and on to those that are not far beyond it."""
        low = min(losses)
        high = max(
            needed, *(x for x in losses if x <= needed + (needed - low) / 2 or needed <= low)
        )
        if high == low:
            low, high = low - (abs(low) / 100 or 1), high + (abs(high) / 100 or 1)
        if line.direction == "minimize" and 0 < 100 * low < high:
            return cls(low, max(high, *(x for x in losses if x <= 100 * high)), log=True)
        low, high = sorted((low * line.sign, high * line.sign))
        return cls(low, high, log=False)

    def nearest(self, value: float) -> float:
        return min(max(value, self.low), self.high)


class History:
    def __init__(self, state: State) -> None:
        self.line = line = state.line
        self.trials = [t for t in runs_of(state) if t.purpose not in ("holdout", "sabotage")]
        self.measured = [(t, t.value) for t in self.trials if t.value is not None]
        self.failed = [trial for trial in self.trials if failed(trial)]
        # Parallel trials end out of order, so a count of them can fall short of the winner's own.
        numbers = (max(self.trials[count - 1].number, point.number) for count, point in line.wins)
        #: Each best, after the number of the trial with which it was confirmed.
        self.bests = list(zip(accumulate(numbers, max), (p for _, p in line.wins), strict=True))
        #: The trial with which each node first became the best.
        self.won: dict[Node, int] = {point.node: number for number, point in self.bests[::-1]}
        #: Nineteen runs of twenty lie this close to their setting's mean.
        self.band = 2 * evidence.noise(line.best.node).sd

    @property
    def steps(self) -> tuple[list[float], list[float]]:
        """The corners of the confirmed best. It ends past the last trial, which may be a win."""
        line, numbers = self.line, [number for number, _ in self.bests]
        xs = sorted([*numbers, *(first for first, _ in line.shifts), self.trials[-1].number + 0.5])
        points = (self.bests[bisect_right(numbers, x) - 1][1] for x in xs)
        losses = (present_loss(p) - drift_since(line, x) for x, p in zip(xs, points, strict=True))
        return xs, [loss * line.sign for loss in losses]

    def scale(self, share: float = 0.25) -> Scale:
        """A scale that holds every best with its noise, and at least this share of the runs."""
        line = self.line
        losses = sorted(value * line.sign for _, value in self.measured)
        bests = [value * line.sign for value in self.steps[1]]
        share = share if len(self.bests) > 1 else max(share, 0.7)
        needed = max(max(bests) + self.band, losses[int(share * len(losses))])
        floor = min(bests) - self.band
        # A band that reaches below zero would rule out a logarithmic scale.
        return Scale.up_to(line, losses if floor <= 0 < losses[0] else [floor, *losses], needed)
