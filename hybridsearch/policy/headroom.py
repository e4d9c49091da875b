"""Whether a point keeps to the `limits` on every run, where what they bound is noisy."""

import math
from functools import lru_cache

from hybridsearch.evidence import Noise, quantile, spread
from hybridsearch.limits import Limit, limits_in
from hybridsearch.policy.verdicts import MAX_REPEATS
from hybridsearch.records import Line, Point, TrialRecord, average

#: The confidence that a winner's mean is within a limit. A search presses on its limits, so
#: dozens of points that lie on one get a chance to pass.
WITHIN = 0.995
#: The degrees of freedom that are pooled, from the points nearest to a limit.
POOLED = 12


def breaches(point: Point) -> list[TrialRecord]:
    """The repeats that broke a limit. Any other failure may be the machine's."""
    limits = limits_in(point.node.line.contract)
    return [
        trial
        for trial in (point.repeats if limits and point.failures else ())
        if any(limit.metric in trial.metrics and limit.breach(trial.metrics) for limit in limits)
    ]


def worse(point: Point, other: Point) -> bool:
    """Whether it breaks a limit in a larger share of its runs. The baseline may break one too."""
    own, theirs = (len(breaches(p)) / (len(p.runs) + p.failures) for p in (point, other))
    return own > theirs


def _earlier(line: Line) -> list[Point]:
    """The wins that the best could give way to. None of them undoes a change of the user's."""
    own = line.best.node.users_own
    return [point for _, point in line.wins[:-1] if point.node.users_own is own]


def forfeited(line: Line) -> bool:
    """Whether the best has broken a limit that an earlier win keeps to better."""
    return bool(breaches(line.best)) and any(worse(line.best, point) for point in _earlier(line))


def newly_broken(line: Line) -> bool:
    """Whether a win was withdrawn for a limit since the last check on drift, which may be why."""
    return any(run.draw > line.checked_draw for p in line.withdrawn[-1:] for run in breaches(p))


def unproven(line: Line) -> Limit | None:
    """A limit whose noise has shown, or has grown, since the best won."""
    limit = near(line.best)
    return limit if limit and _earlier(line) else None


def near(point: Point) -> Limit | None:
    """A limit that the point's runs may have kept to by luck."""
    if len(point.fresh) + point.failures >= MAX_REPEATS:
        return None
    return next(
        (limit for limit in limits_in(point.node.line.contract) if not _clear(point, limit)), None
    )


def tight(point: Point) -> bool:
    """Whether it is within one deviation of a limit, and so would soon break it."""
    line = point.node.line
    for limit in limits_in(line.contract):
        pooled, values = _noise(line, line.finished, limit)[0], _values(point.runs, limit)
        if values and pooled.dof > 1 and _room(values, limit) < pooled.sd:
            return True
    return False


def noisy(line: Line) -> bool:
    return any(_noise(line, line.finished, limit)[0].sd for limit in limits_in(line.contract))


def _values(runs: list[TrialRecord], limit: Limit) -> list[float]:
    return [run.metrics[limit.metric] for run in runs if limit.metric in run.metrics]


def _room(values: list[float], limit: Limit) -> float:
    return (limit.bound - average(values)) * (1 if limit.relation.startswith("<") else -1)


def _clear(point: Point, limit: Limit) -> bool:
    line, fresh = point.node.line, _values(point.repeats, limit)
    pooled, level = _noise(line, line.finished, limit)
    if not (pooled.sd and (values := fresh or _values(point.runs, limit))):
        return True
    if len(fresh) > 1:
        error = max(pooled.sd, spread(fresh).sd) / math.sqrt(len(fresh))
    else:
        # One run may be the luckiest of many. And noise often grows with a time or a size, while
        # the pool may come from far smaller ones.
        error = 2 * pooled.sd * max(abs(values[0] / level) if level else 1.0, 1.0)
    return _room(values, limit) > error * quantile(WITHIN, pooled.dof)


@lru_cache(maxsize=16)
def _noise(line: Line, _finished: int, limit: Limit) -> tuple[Noise, float]:
    """The noise of a limited metric, and the mean of the runs that show it."""
    groups, since = [], line.shifts[-1][0] if line.shifts else 0
    for point in line.rerun:
        first = [run for run in point.runs[:1] if run.repeats is None]
        runs = [run for run in first + point.repeats if run.number >= since]  # A drift is no noise.
        if len(values := _values(runs, limit)) > 1:
            groups.append(values)
    pooled, shown = Noise(0.0, 0), []
    for values in sorted(groups, key=lambda values: abs(average(values) - limit.bound)):
        if pooled.dof < POOLED:
            pooled += spread(values)
            shown += values
    level = average(shown or [0.0])
    return pooled if pooled.sd > 1e-12 * abs(level) else Noise(0.0, 0), level
