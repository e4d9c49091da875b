"""A space as the unit cube, with one coordinate for each parameter."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hybridsearch.events import Steered
from hybridsearch.optimizers.protocol import Belief, Observation
from hybridsearch.space import Choice, Params, Range, Space, Value

type Array = NDArray[np.float64]

#: Ranges with more values than this are as good as continuous.
_MAX_GRID = 1024
#: With no more values than this, each is a setting of its own, and may switch others on or off.
_MAX_COARSE = 32
#: A linear range whose bounds are this many times apart is wide. However wide, its low end is
#: stretched at most `_MAX_STRETCH` times as much as its high end.
_WIDE, _MAX_STRETCH = 20, 10


def _bend(range_: Range) -> float:
    """Nobody tells 80 from 85 in 1..90, while 1 and 5 are worlds apart."""
    if isinstance(range_, Choice) or range_.log or getattr(range_, "pow2", False):
        return 0.0
    wide = 0 < _WIDE * range_.low <= range_.high
    return min(math.sqrt(range_.high / range_.low), _MAX_STRETCH) - 1 if wide else 0.0


class Cube:
    """With `bend`, a wide linear range lies about halfway to a logarithmic one."""

    def __init__(self, space: Space, *, bend: bool = False) -> None:
        self.space = space
        self.names = list(space)
        self.ranges = list(space.values())
        self.dimension = len(space)
        self.categorical = np.array([isinstance(range_, Choice) for range_ in self.ranges])
        #: The width of one step in each coordinate; 0 where it is continuous.
        self.steps = np.array([1 / range_.size for range_ in self.ranges])
        self.coarse = self.steps >= 1 / _MAX_COARSE
        #: The coarse parameters that are numbers, and so have neighbouring values.
        self.ordered = self.coarse & ~self.categorical
        self._bends = [_bend(range_) * bend for range_ in self.ranges]
        self._grids = {
            i: np.unique(
                [self._unit(i, r.from_unit(u)) for u in np.linspace(0, 1, 8 * int(r.size))]
            )
            for i, r in enumerate(self.ranges)
            if r.size <= _MAX_GRID
        }

    def _unit(self, i: int, value: Value) -> float:
        unit, bend = self.ranges[i].to_unit(value), self._bends[i]
        return math.log1p(bend * max(unit, 0.0)) / math.log1p(bend) if bend else unit

    def _value(self, i: int, unit: float) -> Value:
        bend = self._bends[i]
        return self.ranges[i].from_unit(((1 + bend) ** unit - 1) / bend if bend else unit)

    def encode(self, params: Params) -> Array:
        """Parameters that are left out become NaN."""
        return np.array(
            [self._unit(i, params[n]) if n in params else np.nan for i, n in enumerate(self.names)]
        )

    def decode(self, point: Array) -> Params:
        units = np.clip(point, 0, 1).tolist()
        return {name: self._value(i, units[i]) for i, name in enumerate(self.names)}

    def snap(self, points: Array) -> Array:
        """Move each row to the nearest point that can really run."""
        points = np.clip(points, 0, 1)
        for i, grid in self._grids.items():
            points[:, i] = grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, points[:, i])]
        return points

    def steer(self, points: Array, steer: Steered | None, rng: np.random.Generator) -> Array:
        """Redraw the coordinates that a steer rules out, and half of those that it widens."""
        points = points.copy()
        for i, (name, range_) in enumerate(self.space.items() if steer else ()):
            assert steer
            column = points[:, i]
            if name in steer.widen:
                column[:] = np.where(rng.random(len(column)) < 0.5, rng.random(len(column)), column)
            elif isinstance(within := steer.within.get(name), Choice):
                allowed = np.array([range_.to_unit(choice) for choice in within.choices])
                inside = np.isclose(column[:, None], allowed).any(axis=1)
                column[:] = np.where(inside, column, rng.choice(allowed, len(column)))
            elif within:
                low, high = self._unit(i, within.low), self._unit(i, within.high)
                inside = (low <= column) & (column <= high)
                column[:] = np.where(inside, column, rng.uniform(low, high, len(column)))
        return points

    def describe(self, mean: Array, covariance: Array) -> Belief:
        """A normal distribution over the cube, in the user's units."""
        sd = np.sqrt(np.diag(covariance))
        low, high = self.decode(mean - sd), self.decode(mean + sd)
        spread: dict[str, tuple[Value, ...]] = {}
        for name, range_ in self.space.items():
            if isinstance(range_, Choice):
                first, last = range_.index(low[name]) or 0, range_.index(high[name]) or 0
                spread[name] = tuple(range_.choices[first : last + 1])
            else:
                spread[name] = (low[name], high[name])
        correlation = covariance / np.maximum(np.outer(sd, sd), 1e-300)
        numeric = np.flatnonzero(~self.categorical)
        pairs = [
            (self.names[i], self.names[j], float(correlation[i, j]))
            for i in numeric
            for j in numeric[numeric > i]
        ]
        return Belief(self.decode(mean), spread, sorted(pairs, key=lambda pair: -abs(pair[2])))

    def describe_best(self, history: Sequence[Observation], start: Params) -> Belief:
        """The best quarter of the runs: what stands in for a distribution where there is none."""
        measured = sorted((o for o in history if o.loss is not None), key=lambda o: o.loss or 0.0)
        if len(measured) < 3:
            return self.describe(self.encode(start), np.eye(self.dimension) / 4)
        best = [start | o.params for o in measured[: min(max(len(measured) // 4, 3), 25)]]
        points = np.array([self.encode(params) for params in best])
        belief = self.describe(points.mean(axis=0), np.atleast_2d(np.cov(points.T)))
        for name in np.array(self.names)[self.categorical].tolist():
            belief.centre[name] = best[0][name]
            belief.spread[name] = tuple(dict.fromkeys(params[name] for params in best))
        return belief
