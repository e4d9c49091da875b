"""Comparing points on the same seeds, so that what a seed does to all of them cancels."""

import math
import statistics
from functools import lru_cache

from hybridsearch.evidence import Noise, noise, spread
from hybridsearch.records import Line, Point

#: A seed retires after this many wins, or this many trials of the search, which would otherwise
#: come to fit it.
MAX_WINS, MAX_SEARCHED = 5, 30


def by_seed(point: Point, *, fresh: bool) -> dict[int, float]:
    runs = list(zip(point.runs, point.losses, strict=True))
    return {run.seed: loss for run, loss in runs[len(runs) - len(point.fresh) if fresh else 0 :]}


def search_seed(line: Line) -> int | None:
    """The seed of every point's first run. It is one that the best has run on."""
    best = line.best
    if not best.node.noisy:
        return None
    seeds = list(by_seed(best, fresh=False))
    if line.seed not in seeds:
        return seeds[0]
    unused = [seed for seed in seeds if seed not in line.luck]
    due = line.finished - line.seeded_at >= MAX_SEARCHED and not (line.open or best.node.contest)
    return unused[0] if due and unused else line.seed


def seed_for(point: Point, other: Point) -> int | None:
    """A seed of `other`'s fresh runs that `point` has not run on, and that no search has used.

    It is one that `other` has just run for this contest, or else the one that makes the shared
    seeds most typical, so that the two means stay comparable.
    """
    line, used = other.node.line, by_seed(point, fresh=False)
    lucks = {seed: loss - other.loss for seed, loss in by_seed(other, fresh=True).items()}
    so_far = math.fsum(lucks.get(seed, 0.0) for seed in by_seed(point, fresh=True))
    usable = [s for s in lucks if s not in used | line.luck and line.seed_wins[s] < MAX_WINS]
    late = {run.seed for run in other.runs if run.draw > point.runs[0].draw}
    return min(usable, key=lambda s: (s not in late, abs(so_far + lucks[s])), default=None)


def luck(best: Point, seed: int) -> float:
    """What a seed adds to a loss, on the scale that the line's first search seed set."""
    line, losses = best.node.line, by_seed(best, fresh=False)
    if line.seed not in losses or seed not in losses:
        return 0.0
    return line.luck[line.seed] + shared_noise(best) * (losses[seed] - losses[line.seed])


def level(best: Point) -> float:
    """A best point's loss on that scale, as the next first run of the same point would give it."""
    line, losses = best.node.line, by_seed(best, fresh=False)
    if line.seed not in losses:
        return best.loss
    return best.loss + shared_noise(best) * (losses[line.seed] - best.loss) - line.luck[line.seed]


def gains(point: Point, other: Point, *, fresh: bool) -> list[float]:
    """How far `point` is ahead on each shared seed; with `fresh`, without the first runs."""
    own, theirs = by_seed(point, fresh=fresh), by_seed(other, fresh=fresh)
    return [theirs[seed] - loss for seed, loss in own.items() if seed in theirs]


def paired_noise(point: Point) -> Noise:
    """The noise of the difference between two points on one seed."""
    line, sd = point.node.line, noise(point.node).sd
    if not sd:
        return Noise(0.0, 0)
    pairs = _differences(line, line.repeats, sd)
    # One imagined pair shares half of its noise. It is averaged in by ratio, so that a few real
    # ones which share nearly all are believed. The floor is for a coarse metric's chance ties.
    measured = max(pairs.sd / sd, 0.045)
    return Noise(sd * measured ** (pairs.dof / (pairs.dof + 1)), pairs.dof)


@lru_cache(maxsize=1)
def _differences(line: Line, _repeats: int, sd: float) -> Noise:
    pooled = Noise(0.0, 0)
    for point in line.repeated[:-40:-1]:
        pair = gains(point, point.rival, fresh=False) if point.rival else []
        # Points that are far apart have less in common than the close calls that this is for.
        if len(pair) > 1 and abs(statistics.fmean(pair)) < 8 * sd and pooled.dof < 20:
            pooled += spread(pair)
    return pooled


def shared_noise(point: Point) -> float:
    """The share of a run's variance that its seed gives to any point alike."""
    sd = noise(point.node).sd
    return sd and min(max(1 - min(paired_noise(point).sd / sd, 2) ** 2 / 2, 0.0), 0.995)


def lead(point: Point, other: Point) -> tuple[float, float]:
    """How far `point` is ahead once its seeds' luck is taken out, and the share of noise left."""
    fresh = bool(point.fresh)
    shared, seeds, theirs = (
        shared_noise(point),
        by_seed(point, fresh=fresh),
        by_seed(other, fresh=fresh),
    )
    lucks = [theirs[seed] - other.loss for seed in seeds if seed in theirs]
    if not (fresh or lucks) and point.runs[0].seed in point.node.line.luck:
        return level(other) - point.first_loss, 1.0
    gain = other.loss + shared * math.fsum(lucks) / len(seeds) - point.loss
    return gain, math.sqrt(1 - shared**2 * len(lucks) / len(seeds))


def ahead(point: Point, other: Point, by: float) -> bool:
    """A kind seed can put a point ahead of another's mean, though the other did as well on it."""
    pairs = gains(point, other, fresh=False)
    return not pairs or statistics.fmean(pairs) > by
