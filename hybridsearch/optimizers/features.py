"""Points of the cube as the models see them."""

import numpy as np

from hybridsearch.optimizers.cube import Array, Cube

#: The value of a choice's own column. Two choices are then as far apart as most of a range.
CHOSEN = 0.5


class Features:
    """A column for each number and for each choice. An unused parameter has no effect on them."""

    def __init__(self, cube: Cube, start: Array) -> None:
        self.cube, self.origin = cube, start
        self._numbers = np.flatnonzero(~cube.categorical)
        choices = [
            (i, (index + 0.5) * cube.steps[i])
            for i in np.flatnonzero(cube.categorical)
            for index in range(int(cube.ranges[i].size))
        ]
        self._choosers = np.array([i for i, _ in choices], dtype=int)
        self._choices = np.array([unit for _, unit in choices])
        #: For each column: the parameter that it belongs to, and whether that is a number.
        self.owner = np.r_[self._numbers, self._choosers]
        self.numeric = ~cube.categorical[self.owner]
        self.start = self(start[None])[0]

    def __call__(self, points: Array) -> Array:
        chosen = np.abs(points[:, self._choosers] - self._choices) < 1e-9
        return np.hstack([self.filled(points)[:, self._numbers], CHOSEN * chosen])

    def filled(self, points: Array) -> Array:
        return np.where(np.isnan(points), self.origin, points)


class Conditions:
    """Explains each parameter that some run left unused by the value of one earlier parameter."""

    def __init__(self, cube: Cube, points: Array) -> None:
        unused = np.isnan(points)
        children = np.flatnonzero(unused.any(axis=0))
        unused, points = unused[:, children], np.nan_to_num(points, nan=-1)
        self._rules: dict[int, tuple[int, Array]] = {}
        # The fewer values a switch has had, the less likely it is to fit by chance.
        fewest = np.full(len(children), np.inf)
        for switch in np.flatnonzero(cube.coarse) if len(children) else ():
            values = np.unique(points[:, switch])
            had = values[:, None] == points[:, switch]
            off, on = had @ unused, had @ ~unused
            better = ~(off & on).any(axis=0) & (children > switch) & (len(values) < fewest)
            fewest[better] = len(values)
            for i in np.flatnonzero(better):
                self._rules[int(children[i])] = int(switch), values[off[:, i]]

    def blank(self, points: Array) -> Array:
        """The points with NaN for each parameter that is expected to go unused."""
        points = points.copy()
        for child, (switch, off) in sorted(self._rules.items()):
            points[np.isin(np.nan_to_num(points[:, switch], nan=-1), off), child] = np.nan
        return points
