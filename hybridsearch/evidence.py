"""How noisy the metric is."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

from hybridsearch.records import Line, Node, Point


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
    # so they come first, and a distant group that is noisier than they are is left out.
    groups = sorted((p for p in line.repeated if p.node.noisy), key=lambda p: p.loss)
    squares, dof = 0.0, 0
    for point in groups:
        own = variance(point.losses)
        far = point.loss - groups[0].loss > 8 * math.sqrt(max(own, variance(groups[0].losses)))
        if far and point.loss > 2 * groups[0].loss > 0:  # Noise shrinks with an error.
            own *= 2 * groups[0].loss / point.loss
        if dof >= 3 and squares > 0:
            sd = math.sqrt(squares / dof)
            if own > sd**2 and point.loss - groups[0].loss > 10 * sd:
                continue
        squares += own * (len(point.losses) - 1)
        dof += len(point.losses) - 1
        if dof >= 40 and squares > 0:
            break
    return Noise(math.sqrt(squares / max(dof, 1)), dof)


def variance(losses: list[float]) -> float:
    mean = losses[0] + sum((x - losses[0]) / len(losses) for x in losses)
    return sum((x - mean) * (x - mean) for x in losses) / max(len(losses) - 1, 1)


def quantile(confidence: float, dof: int) -> float:
    """Of Student's t distribution."""
    from scipy.special import stdtrit

    return float(stdtrit(max(dof, 1), confidence))


def margin(point: Point) -> float:
    """Half the width of the 95% interval of a point's mean."""
    spread, own = noise(point.node), math.sqrt(variance(point.losses))
    if own > 2 * spread.sd:  # The pool does not speak for this point.
        spread = Noise(own, len(point.losses) - 1)
    return spread.sd and quantile(0.975, spread.dof) * spread.sd / math.sqrt(len(point.fresh) or 1)


def rounding(point: Point) -> float:
    """A difference from this point's loss that floating point alone can explain."""
    return 1e-12 * abs(point.loss)
