"""How noisy the metric is."""

import math
from dataclasses import dataclass
from functools import lru_cache

lazy from scipy.special import stdtrit

from hybridsearch.records import Line, Node, Point, average


@dataclass(frozen=True)
class Noise:
    """The standard deviation of one run, and the degrees of freedom behind it."""

    sd: float
    dof: int

    def __add__(self, other: Noise) -> Noise:
        """The two pooled."""
        dof = self.dof + other.dof
        parts = (part.sd * math.sqrt(part.dof / (dof or 1)) for part in (self, other))
        return Noise(math.hypot(*parts), dof)


def noise(node: Node) -> Noise:
    """The noise of a node's runs, pooled over the repeats on its line."""
    return _pooled(node.line, node.line.repeats) if node.noisy else Noise(0.0, 0)


@lru_cache(maxsize=2)
def _pooled(line: Line, _repeats: int, *, by_seed: bool = False) -> Noise:
    """With `by_seed`, each seed is one degree of freedom, however many points have run on it."""
    # Poor settings are often far noisier than good ones. The good ones are what gets compared,
    # so they come first, and a distant group that is noisier than they are is left out.
    groups = sorted((p for p in line.repeated if p.node.noisy), key=lambda p: p.loss)
    pooled, known = Noise(0.0, 0), set[int]()
    for point in groups:
        top, seeds = groups[0], {run.seed for run in point.runs}
        own, gap = spread(point.losses), point.loss - top.loss
        if by_seed:
            own = Noise(own.sd, len(seeds - known) - known.isdisjoint(seeds))
        if gap > 8 * max(own.sd, spread(top.losses).sd) and point.loss > 2 * top.loss > 0:
            # Noise shrinks with an error. An interval takes that on trust only once it shows.
            if not by_seed or own.sd > 30 * pooled.sd:
                own = Noise(own.sd * math.sqrt(2 * top.loss / point.loss), own.dof)
        elif gap > 8 * own.sd and top.loss < 2 * point.loss < 0:
            # And it grows with a score, such as a throughput.
            if pooled.dof >= 3:
                continue
            own = Noise(own.sd * min(top.loss / point.loss / 2, 10), own.dof)
        if pooled.dof >= 3 and 0 < pooled.sd < own.sd and gap > 10 * pooled.sd:
            continue
        pooled += own
        known |= seeds
        if pooled.dof >= 40 and pooled.sd:
            break
    return pooled


def spread(losses: list[float]) -> Noise:
    """No loss is squared, here or elsewhere: that of a run that has diverged would overflow."""
    mean, dof = average(losses), len(losses) - 1
    return Noise(math.hypot(*(x - mean for x in losses)) / math.sqrt(dof or 1), dof)


def quantile(confidence: float, dof: int) -> float:
    """Of Student's t distribution."""
    return float(stdtrit(max(dof, 1), confidence))


def margin(point: Point) -> float:
    """Half the width of the 95% interval of a point's mean. No decision rests on it."""
    line, own = point.node.line, spread(point.losses)
    # Where the seed decides the noise, points that share seeds all show the same few draws of it.
    pooled = _pooled(line, line.repeats, by_seed=True) if point.node.noisy else Noise(0.0, 0)
    if own.sd > 2 * pooled.sd:  # The pool does not speak for this point.
        pooled = own
    return pooled.sd and quantile(0.975, pooled.dof) * pooled.sd / math.sqrt(len(point.fresh) or 1)


def rounding(point: Point) -> float:
    """A difference from this point's loss that floating point alone can explain."""
    return 1e-12 * abs(point.loss)
