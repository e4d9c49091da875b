"""The runs that the models learn from. There is a cap, so a trial's cost does not grow."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hybridsearch.optimizers.cube import Array

MAX_MEASURED = 128
#: This many of the latest runs are kept, however poor.
LATEST = 48
MAX_FAILED = 64
#: The runs that the share of failures mostly looks back on.
RECENT = 8
#: Hyperparameters are refitted when the runs have grown by this share, or by `MAX_GAP`.
GROWTH, MAX_GAP = 1 / 12, 16


@dataclass(frozen=True, slots=True)
class Run:
    """`point` has NaN for the parameters that went unused."""

    point: Array
    loss: float
    inherited: bool
    metrics: Mapping[str, float]


class Memory:
    def __init__(self) -> None:
        self.measured: list[Run] = []
        self.failed: list[Array] = []
        #: `measured` as it was when a refit was last due. The schedule follows from the
        #: observations alone, so that a resumed study fits to the same runs.
        self.milestone: list[Run] = []
        self._tried: set[int] = set()
        self._own = self._due = 0
        self._record = math.inf
        #: Runs of the present code: in all, and since the best one.
        self.told = self.since_record = 0
        #: The share of failures among them, with most weight on the latest.
        self.failing = 0.0

    def add(self, run: Run) -> None:
        self.measured.append(run)
        if len(self.measured) > MAX_MEASURED:
            older = self.measured[:-LATEST]
            del self.measured[max(range(len(older)), key=lambda i: older[i].loss)]
        if not run.inherited:
            self._count(run.point, failed=False)
            self._own += 1
            if run.loss < self._record:
                self._record, self.since_record = run.loss, 0
        if self._own >= self._due or run.inherited:
            self.milestone = list(self.measured)
            self._due = self._own + min(1 + int(GROWTH * self._own), MAX_GAP)

    def add_failure(self, point: Array, *, inherited: bool) -> None:
        self.failed = [*self.failed[1 - MAX_FAILED :], point]
        if not inherited:
            self._count(point, failed=True)

    def _count(self, point: Array, *, failed: bool) -> None:
        self._tried.add(key(point))
        self.failing += (failed - self.failing) / RECENT
        self.told += 1
        self.since_record += 1

    def has_tried(self, point: Array) -> bool:
        return key(point) in self._tried

    @property
    def flat(self) -> bool:
        """Whether nearly all runs are level with the first, and none is clearly better."""
        if len(self.measured) == MAX_MEASURED:  # The poor ones may have been dropped.
            return False
        groups: dict[int, list[float]] = defaultdict(list)
        for run in self.measured:
            groups[key(run.point)].append(run.loss)
        start = next(iter(groups.values()))
        gaps = np.array([losses[0] for losses in groups.values()]) - np.median(start)
        noise = max(start) - min(start)
        return bool(np.quantile(np.abs(gaps), 0.9) <= 2 * noise and -gaps.min() <= 2.5 * noise)

    @property
    def settings(self) -> int:
        """How many different points have been measured."""
        return len({key(run.point) for run in self.measured})


def key(point: Array) -> int:
    return hash(tuple(np.fmax(point, -1).tolist()))
