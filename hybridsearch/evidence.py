"""How noisy the metric is, and whether one point beats another."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from hybridsearch.records import Line, Node, Point

Verdict = Literal["win", "lose", "repeat it", "repeat the best"]

MAX_EDIT_REPEATS = 6
MAX_POINT_REPEATS = 4
#: The confidence that a point beats its node's first best. A hundred trials of flat noise give a
#: dozen chances at a first win, and together they should succeed in under 5% of studies.
FIRST_WIN, LATER_WIN = 0.997, 0.95


@dataclass(frozen=True)
class Noise:
    """The standard deviation of one run, and the degrees of freedom behind it."""

    sd: float
    dof: int


def noise(node: Node) -> Noise:
    """The noise of a node's runs, pooled over the repeats on its line."""
    return _pooled(node.line, node.line.repeats) if node.noisy else Noise(0.0, 0)


@lru_cache(maxsize=1)
def _pooled(line: Line, _repeats: int) -> Noise:
    # Poor settings are often far noisier than good ones. The good ones are what gets compared,
    # so they come first, and a distant group that plainly disagrees with them is left out.
    groups = sorted((p for p in line.repeated if p.node.noisy), key=lambda p: p.loss)
    squares, dof = 0.0, 0
    for point in groups:
        variance = _variance(point.losses)
        if dof >= 3 and squares > 0:
            sd = math.sqrt(squares / dof)
            if variance > (4 * sd) ** 2 and point.loss - groups[0].loss > 10 * sd:
                continue
        squares += variance * (len(point.losses) - 1)
        dof += len(point.losses) - 1
        if dof >= 40 and squares > 0:
            break
    return Noise(math.sqrt(squares / dof), dof)


def _variance(losses: list[float]) -> float:
    mean = math.fsum(losses) / len(losses)
    return math.fsum((x - mean) * (x - mean) for x in losses) / max(len(losses) - 1, 1)


def _t(confidence: float, dof: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(max(dof, 1), confidence))


def margin(point: Point) -> float:
    """Half the width of the 95% interval of a point's mean."""
    pooled = noise(point.node)
    return pooled.sd and _t(0.975, pooled.dof) * pooled.sd / math.sqrt(len(point.fresh) or 1)


def rounding(point: Point) -> float:
    """A difference from this point's loss that floating point alone can explain."""
    return 1e-12 * abs(point.loss)


def _error(point: Point, other: Point) -> float:
    """The standard error of the difference between two means."""
    # An edit can add noise of its own, which the pool would dilute.
    own = max(noise(point.node).sd ** 2, _variance(point.losses) if point.node.noisy else 0)
    others = noise(other.node).sd ** 2 / (len(other.fresh) or 1)
    return math.sqrt(own / len(point.fresh) + others)


def _once_more(point: Point, best: Point) -> Verdict:
    behind = best.node.noisy and len(best.fresh) + best.failures < len(point.fresh)
    return "repeat the best" if behind else "repeat it"


def judge_edit(point: Point, best: Point, min_gain: float) -> Verdict:
    """A sequential t-test on fresh runs. A person's own change only has to be no worse."""
    if point.failures:
        return "lose"
    if not point.fresh:  # Even where runs have always agreed: the edit may be what varies.
        return "repeat it"
    gain, error = best.loss - point.loss, _error(point, best)
    if point.node.author == "user":
        return "win" if gain >= -2 * error - rounding(best) else "lose"
    gain -= min_gain + rounding(best)
    if gain > error * _t(0.995, noise(point.node).dof):
        return "win"
    hopeless = gain <= error * 0.4 * (len(point.fresh) - 1)
    return "lose" if hopeless or len(point.fresh) >= MAX_EDIT_REPEATS else _once_more(point, best)


def judge_point(point: Point, best: Point, min_gain: float) -> Verdict:
    """Whether new parameters replace the best ones of the same node.

    The claim that tuning helped at all is tested strictly, against the node's first best point.
    Among points that pass, a mistake costs little, so a likely gain is enough.
    """
    gain = best.loss - point.loss - min_gain - rounding(best)
    if point.failures:
        return "lose"
    if not point.node.noisy:
        return "win" if gain > 0 else "lose"
    if not point.fresh:
        return "repeat it"
    if gain <= 0:
        return "lose"
    origin = next(won for _, won in best.node.line.wins if won.node is best.node)
    confidence = FIRST_WIN if best is origin else LATER_WIN
    needed = _error(point, origin) * _t(confidence, noise(point.node).dof)
    if origin.loss - point.loss > needed and gain > 0.7 * _error(point, best):
        return "win"
    return "lose" if len(point.fresh) >= MAX_POINT_REPEATS else _once_more(point, best)
