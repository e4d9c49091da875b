"""Whether one point beats another. The criteria are fixed before any run."""

from __future__ import annotations

import math
import statistics
from typing import Literal

from hybridsearch import pairing
from hybridsearch.evidence import noise, quantile, rounding, variance
from hybridsearch.records import Node, Point

Verdict = Literal["win", "lose", "repeat it", "repeat the best"]

MAX_EDIT_REPEATS = 6
MAX_POINT_REPEATS = 4
EDIT_WIN = 0.995
#: The confidence that a point beats its node's first best. A hundred trials of flat noise give a
#: dozen chances at a first win, and together they should succeed in under 5% of studies.
FIRST_WIN, LATER_WIN = 0.997, 0.95
#: An edit may add this many lines for nothing. Each further hundred has a price.
FREE_LINES = 50


def size(node: Node) -> int:
    return sum(map(len, node.changed_lines))


def toll(node: Node, best: Point) -> float:
    """The gain that pays for a long diff: a run's noise, or 0.1% of the metric, a hundred lines."""
    unit = max(noise(best.node).sd, 0.001 * abs(best.loss))
    return unit * max(len(node.changed_lines[1]) - FREE_LINES, 0) / 100


def _bar(point: Point, best: Point, min_gain: float) -> float:
    return min_gain + rounding(best) + toll(point.node, best)


def promising(point: Point, best: Point, min_gain: float) -> bool:
    """Whether an edit's point is worth a fresh run."""
    sd, (gain, left) = noise(best.node).sd, pairing.lead(point, best)
    if point.node.author == "user":
        return gain >= -3 * sd - rounding(best)
    return gain > _bar(point, best, min_gain) + 0.8 * sd * left and _ahead_in_pairs(point, best)


def behind(point: Point, best: Point) -> bool:
    gain, left = pairing.lead(point, best)
    return -gain > 2 * noise(best.node).sd * left + rounding(best)


def _ahead_in_pairs(point: Point, best: Point) -> bool:
    """A kind seed can put a point ahead of the best's mean, though the best did as well on it."""
    gains = pairing.gains(point, best, fresh=False)
    return not gains or statistics.fmean(gains) > rounding(best)


def _error(point: Point, other: Point) -> float:
    """The standard error of the difference between two means, were no seed shared."""
    # An edit can add noise of its own, which the pool would dilute.
    own = max(noise(point.node).sd ** 2, variance(point.losses) if point.node.noisy else 0)
    others = noise(other.node).sd ** 2 / (len(other.fresh) or 1)
    return math.sqrt(own / len(point.fresh) + others)


def _proven(point: Point, other: Point, bar: float, confidence: float) -> bool:
    """A one-sided t-test on fresh runs: against the pooled noise, or else pair by pair."""
    pooled = noise(point.node)
    error = _error(point, other)
    if other.loss - point.loss - bar > error * quantile(confidence, pooled.dof):
        return _ahead_in_pairs(point, other)
    fresh, every = (pairing.gains(point, other, fresh=only) for only in (True, False))
    if len(fresh) < 2 or len(every) < 3:
        return False
    # The pairs' own spread counts, since an edit may undo what seeds have in common. A coarse
    # metric's pairs can agree by chance, hence the floor.
    error = max(math.sqrt(variance(every)), 0.2 * pooled.sd) / math.sqrt(len(fresh))
    return statistics.fmean(fresh) - bar > error * quantile((1 + confidence) / 2, len(every) - 1)


def _once_more(point: Point, best: Point) -> Verdict:
    fewer = len(best.fresh) + best.failures < len(point.fresh)
    unpaired = not best.failures and pairing.seed_for(best, point) is not None
    wanted = fewer or (unpaired and pairing.shared_noise(point) > 0.5)
    return "repeat the best" if best.node.noisy and wanted else "repeat it"


def judge_edit(point: Point, best: Point, min_gain: float) -> Verdict:
    """A sequential test. A person's own change only has to be no worse."""
    if point.failures:
        return "lose"
    # Even where runs have always agreed: the edit may be what varies.
    if not point.fresh or point.stale:
        return "repeat it"
    (gain, left), error = pairing.lead(point, best), _error(point, best)
    if point.node.author == "user":
        return "win" if gain >= -2 * error - rounding(best) else "lose"
    bar = _bar(point, best, min_gain)
    if _proven(point, best, bar, EDIT_WIN):
        return "win"
    hopeless = gain - bar <= error * left * 0.4 * (len(point.fresh) - 1)
    if hopeless or not _ahead_in_pairs(point, best) or len(point.fresh) >= MAX_EDIT_REPEATS:
        return "lose"
    return _once_more(point, best)


def judge_point(point: Point, best: Point, min_gain: float) -> Verdict:
    """Whether new parameters replace the best ones of the same node.

    The claim that tuning helped at all is tested strictly, against the node's first best point.
    Among points that pass, a mistake costs little, so a likely gain is enough.
    """
    gain, left = pairing.lead(point, best)
    gain -= min_gain + rounding(best)
    if point.failures:
        return "lose"
    if not point.node.noisy:
        return "win" if gain > 0 else "lose"
    if not point.fresh:
        return "repeat it"
    if gain <= 0:
        return "lose"
    origin = _origin(best)
    proven = _proven(point, origin, 0.0, FIRST_WIN if best is origin else LATER_WIN)
    if proven and gain > 0.7 * _error(point, best) * left:
        return "win"
    return "lose" if len(point.fresh) >= MAX_POINT_REPEATS else _once_more(point, best)


def _origin(best: Point) -> Point:
    """The node's first best point whose runs are still comparable."""
    line = best.node.line
    since = line.shifts[-1][0] if line.shifts else 0
    points = (won for _, won in line.wins if won.node is best.node)
    return next((point for point in points if point.runs[-1].number >= since), best)
