"""Comparing two points on the same seeds, so that what a seed does to both cancels."""

from __future__ import annotations

import math
from functools import lru_cache

from hybridsearch.evidence import noise, variance
from hybridsearch.records import Line, Point

#: A seed retires after this many wins, or the search would come to fit it.
MAX_WINS = 3


def _fresh(point: Point) -> dict[int, float]:
    runs = point.runs[len(point.runs) - len(point.fresh) :]
    return {run.seed: loss for run, loss in zip(runs, point.fresh, strict=True)}


def seed_for(point: Point | None, other: Point) -> int | None:
    """A seed of `other`'s fresh runs that `point` has not run on, if there is one."""
    used, wins = {run.seed for run in point.runs} if point else (), other.node.line.seed_wins
    return next((s for s in reversed(_fresh(other)) if s not in used and wins[s] < MAX_WINS), None)


def gains(point: Point, other: Point, *, fresh: bool) -> list[float]:
    """How far `point` is ahead on each shared seed; with `fresh`, without its first run."""
    own = {run.seed: loss for run, loss in zip(point.runs, point.losses, strict=True)}
    theirs = _fresh(other)
    return [
        theirs[s] - loss for s, loss in (_fresh(point) if fresh else own).items() if s in theirs
    ]


def shared_noise(point: Point) -> float:
    """The share of a run's variance that its seed gives to any point alike."""
    line, sd = point.node.line, noise(point.node).sd
    if not sd:
        return 0.0
    squares, dof = _differences(line, line.repeats)
    # One imagined pair with nothing in common keeps a lucky first one from deciding.
    return min(max(1 - (squares / (2 * sd**2) + 1) / (dof + 1), 0.0), 0.98)


@lru_cache(maxsize=1)
def _differences(line: Line, _repeats: int) -> tuple[float, int]:
    pairs = [gains(point, point.rival, fresh=False) for point in line.repeated[-30:] if point.rival]
    pairs = [pair for pair in pairs if len(pair) > 1]
    return math.fsum(variance(p) * (len(p) - 1) for p in pairs), sum(len(p) - 1 for p in pairs)


def lead(point: Point, other: Point) -> tuple[float, float]:
    """How far `point` is ahead once its seeds' luck is taken out, and the share of noise left."""
    shared, theirs = shared_noise(point), _fresh(other)
    seeds = list(_fresh(point)) or [point.runs[0].seed]
    luck = [theirs[seed] - other.loss for seed in seeds if seed in theirs]
    gain = other.loss + shared * math.fsum(luck) / len(seeds) - point.loss
    return gain, math.sqrt(1 - shared**2 * len(luck) / len(seeds))
