"""Whether the baseline still scores what it did. A machine warms up, and data goes stale."""

from __future__ import annotations

import math

from hybridsearch.decisions import Run
from hybridsearch.events import DriftChecked
from hybridsearch.evidence import noise, quantile, rounding, variance
from hybridsearch.records import Line, TrialRecord

#: Trials before the first check. Each later one waits as long as the line has run.
FIRST_CHECK = 60


def check(line: Line) -> Run | DriftChecked | None:
    """One odd run may be chance, so a drift takes two that are off on the same side."""
    baseline = line.baseline
    sides = [_side(line, trial) for trial in line.checks]
    if sides and (len(sides) == 2 or not sides[0]):
        return DriftChecked(drifted=abs(sum(sides)) == 2)
    wait = max(FIRST_CHECK, line.checked_at - (line.drifted_at or 0))
    if not sides and line.finished - line.checked_at < wait:
        return None
    # On a seed that it has had, a program that has not drifted often gives the very same value.
    return Run.again(baseline, "drift", baseline.runs[-1 - len(sides) % len(baseline.runs)].seed)


def _side(line: Line, trial: TrialRecord) -> int:
    baseline, loss = line.baseline, line.loss(trial)
    if loss is None or any(abs(loss - old) <= rounding(baseline) for old in baseline.losses):
        return 0
    pooled = noise(baseline.node)
    sd = max(pooled.sd, math.sqrt(variance(baseline.losses)))
    limit = sd and sd * math.sqrt(1 + 1 / len(baseline.losses)) * quantile(0.975, pooled.dof)
    return (loss > baseline.loss + limit) - (loss < baseline.loss - limit)
