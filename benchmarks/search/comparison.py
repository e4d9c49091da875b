"""Compares sets of curves, with intervals from resampling their seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.search.curve import Curve

Array = NDArray[np.float64]

RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """A figure: first from the seeds as they are, then from each resampling of them."""

    draws: Array

    @property
    def value(self) -> float:
        return float(self.draws[0])

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.percentile(self.draws[1:], [2.5, 97.5])
        return float(low), float(high)

    def show(self, style: str, unit: str = "") -> str:
        low, high = self.interval
        return f"{self.value:{style}}{unit} ({low:{style}} to {high:{style}})"


@dataclass(frozen=True)
class Progress:
    """A method's mean curve: a row for each draw, and a column for each of `costs`."""

    costs: Array
    means: Array

    @property
    def final(self) -> Estimate:
        return Estimate(self.means[:, -1])

    def cost_to_reach(self, targets: Array) -> Array:
        reached = self.means <= targets[:, None] * (1 + 1e-12)
        return np.where(reached.any(1), self.costs[reached.argmax(1)], np.inf)


def progress(curves: Sequence[Curve], costs: Array, rng: np.random.Generator) -> Progress:
    """Seeds are averaged geometrically, since losses can span orders of magnitude. A trial
    counts once it has finished, and a search that stopped early keeps its last pick."""
    logs = []
    for curve in curves:
        finished = np.searchsorted(curve.spent, costs + 1e-9, side="right")
        logs.append(np.log(curve.picked)[np.maximum(finished - 1, 0)])
    return Progress(costs, np.exp(_weights(len(curves), rng) @ np.array(logs)))


def mean(values: Sequence[float], rng: np.random.Generator) -> Estimate:
    return Estimate(_weights(len(values), rng) @ np.array(values))


def speedup(ours: Progress, peers: Sequence[Progress], *, strict: bool = False) -> Estimate:
    """The best peer's budget over our cost to reach its final result.

    With `strict`, the peer is charged only until it first reached that result itself. Where we
    never get there, the figure is the peer's cost to reach our final result over our budget.
    The best peer is chosen anew in each draw.
    """
    finals = np.array([peer.final.draws for peer in peers])
    target, best = finals.min(0), finals.argmin(0)

    def best_peer_cost(targets: Array) -> Array:
        return np.asarray(np.choose(best, [peer.cost_to_reach(targets) for peer in peers]))

    our_cost = ours.cost_to_reach(target)
    peer_cost = best_peer_cost(target) if strict else np.choose(best, [p.costs[-1] for p in peers])
    behind = best_peer_cost(ours.final.draws) / ours.costs[-1]
    return Estimate(np.where(np.isfinite(our_cost), peer_cost / our_cost, np.minimum(behind, 1)))


def clearly_behind(ours: Progress, peer: Progress) -> bool:
    """Whether the whole interval of the difference between final results favours the peer."""
    return Estimate(ours.final.draws - peer.final.draws).interval[0] > 0


def median(estimates: Sequence[Estimate]) -> Estimate:
    return Estimate(np.median([estimate.draws for estimate in estimates], axis=0))


def _weights(seeds: int, rng: np.random.Generator) -> Array:
    resampled = rng.multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES)
    return np.vstack([np.ones(seeds), resampled], dtype=np.float64) / seeds
