"""Draws the candidates for one request, and puts them in order."""

import numpy as np
from numpy.typing import NDArray

from hybridsearch.optimizers import moves
from hybridsearch.optimizers.cube import Array
from hybridsearch.optimizers.evolution import Evolution
from hybridsearch.optimizers.features import Conditions, Features
from hybridsearch.optimizers.memory import Memory, key
from hybridsearch.optimizers.protocol import Request
from hybridsearch.optimizers.safety import Safety
from hybridsearch.optimizers.surrogate import Surrogate
from hybridsearch.space import Params

Attitude = tuple[float, float, float]

#: Candidates from each source, and the further batches that refine the best of them.
BATCH, ROUNDS = 200, 2
NUDGE = 0.15
#: Promise is multiplied by this power of the chance that a run works. Once the safe region is
#: spent, doubt elsewhere would outweigh any factor, so a chance under `LEAST` is all but a veto.
CAUTION, LEAST, VETO = 2.2, 0.2, 1e4
#: The search seeks out the classifier's mistakes. So while more than this share of runs fail,
#: the risk allowed shrinks exponentially, at this rate.
TOLERATED, BACK_OFF = 0.2, 15.0
#: How many of the latest failures the surrogate is told not to be curious about.
MAX_BLIND = 32
#: What a move from the incumbent costs in log promise, for its square and for its length along
#: each axis. A surrogate is least right far from its data, which is where it hopes for most.
LEASH, SPARSITY = 2.0, 1.2
#: Choices are few, and none is nearer than another, so a change of choice pays only this share.
SWITCH = 0.4
#: The surrogate's boldness as a rule: just after a record, and once the search has stalled.
FRESH, STALLED, MARGIN = 0.85, 1.15, 0.06
#: Its boldness, its margin and the share of the leash: to exploit it, to roam after a stall, and
#: to choose among untried neighbours.
GREEDY, ROAMING, POLLING = (0.5, 0.0, 0.3), (3.0, 0.5, 0.0), (0.6, 0.0, 0.3)
#: One trial in so many is greedy. While there is no record, one in so many tries a neighbour.
GREEDY_EVERY, POLL_EVERY = 4, 2
#: Neighbours are those of this many of the best settings of the coarse parameters. A setting that
#: only ties with the incumbent may be the way to a better one.
CENTRES = 3


class Screen:
    def __init__(
        self, evolution: Evolution, features: Features, memory: Memory, request: Request
    ) -> None:
        self._evolution, self._features, self._memory = evolution, features, memory
        self._request, self._rng = request, np.random.default_rng(request.seed)
        self._cube = cube = features.cube
        shape = (-1, cube.dimension)
        measured = np.reshape([run.point for run in memory.measured], shape)
        self._conditions = Conditions(cube, measured)
        pending = np.reshape([cube.encode(params) for params in request.pending], shape)
        self._pending = self._conditions.blank(pending)
        failed = np.reshape(memory.failed, shape)
        self._known = features.filled(np.r_[measured, failed, self._pending])
        #: Points that have no loss, and yet need no exploring.
        self.blind = self._view(np.r_[failed[-MAX_BLIND:], self._pending])
        strain = max(memory.failing - TOLERATED, 0.0)
        self._least = np.log1p((LEAST - 1) * np.exp(-BACK_OFF * strain))
        self._safety = None
        if len(failed) and len(measured):
            metrics = [run.metrics for run in memory.measured]
            self._safety = Safety(features(measured), metrics, self._view(failed))

    def _view(self, points: Array) -> Array:
        return self._features(self._conditions.blank(points))

    def _allowed(self, points: Array) -> Array:
        return self._cube.snap(self._cube.steer(points, self._request.steer, self._rng))

    def _caution(self, x: Array) -> Array:
        if not self._safety:
            return np.zeros(len(x))
        chance = self._safety.log_probability(x)
        return np.asarray(CAUTION * chance + VETO * np.minimum(chance - self._least, 0))

    def _safest_first(self, points: Array) -> Array:
        points = self._allowed(points)
        return points[np.argsort(-self._caution(self._view(points)) - self._rng.random(BATCH))]

    def scattered(self) -> Array:
        return self._safest_first(self._rng.random((BATCH, self._cube.dimension)))

    def opening(self) -> Array:
        """The middle of the ranges, in case the user's values are poor; then CMA-ES's draws."""
        start = self._features.origin
        points = self._safest_first(self._evolution.sample(self._rng, BATCH))
        middle = self._allowed(np.where(self._cube.categorical, start, 0.5)[None])
        return np.r_[middle, points] if np.abs(middle - start).max() > 0.1 else points

    def ranked(self, surrogate: Surrogate) -> Array:
        """Candidates, the most promising first."""
        cube, rng = self._cube, self._rng
        incumbent = self._features.filled(surrogate.incumbent)
        home, turn = self._view(incumbent[None]), self._memory.told + len(self._pending)
        prices = np.where(self._features.numeric, 1.0, SWITCH)

        def score(points: Array, attitude: Attitude) -> Array:
            boldness, margin, leash = attitude
            x = self._view(points)
            distance = np.abs(x - home)
            cost = leash * (distance * (LEASH * distance + SPARSITY)) @ prices
            return np.asarray(surrogate.promise(x, boldness, margin) + self._caution(x) - cost)

        copies = np.tile(incumbent, (BATCH, 1))
        drawn = self._evolution.sample(rng, BATCH)
        moved = moves.nudges(cube, copies, NUDGE, rng), moves.jumps(copies, rng)
        points = self._allowed(np.vstack([drawn, *moved]))
        # The more neighbours there are, the less each is worth, and the longer they wait.
        if turn % POLL_EVERY == 0 and 0 < cube.ordered.sum() <= 2 * self._memory.since_record:
            centres = self._centres(incumbent)
            polled = moves.strides(cube, centres[rng.integers(len(centres), size=BATCH)], rng)
            points = np.r_[points, self._allowed(polled)]
            untried = self._untried_neighbours(points, centres)
            if untried.any():
                return np.asarray(points[np.lexsort((-score(points, POLLING), ~untried))])
        attitude = self._attitude(turn)
        scores = score(points, attitude)
        for _ in range(ROUNDS):
            new = moves.blends(cube, points[np.argsort(-scores)], incumbent, BATCH, rng)
            points = np.r_[points, self._allowed(new)]
            scores = np.r_[scores, score(points[-BATCH:], attitude)]
        return points[np.argsort(-scores)]

    def _attitude(self, turn: int) -> Attitude:
        """The longer the search goes without a record, the less the surrogate is believed."""
        stall = min(self._memory.since_record / (2 + 2 * self._cube.dimension), 1.0)
        if turn % GREEDY_EVERY == 1:
            return GREEDY
        if turn % GREEDY_EVERY == 3 and stall == 1:
            return ROAMING
        return FRESH + stall * (STALLED - FRESH), MARGIN, 1.0

    def _centres(self, incumbent: Array) -> Array:
        """The incumbent, and its copies with the next best settings of the coarse parameters."""
        runs = sorted(self._memory.measured, key=lambda run: run.loss)
        best = self._features.filled(np.array([incumbent, *(run.point for run in runs)]))
        centres = np.where(self._cube.coarse, best, incumbent)
        first = np.unique(centres, axis=0, return_index=True)[1]
        return np.asarray(centres[np.sort(first)[:CENTRES]])

    def _untried_neighbours(self, points: Array, centres: Array) -> NDArray[np.bool_]:
        """Which points take a step in the coarse parameters to a combination that has not run.

        One bad run can make the surrogate write off a value for good, though another parameter
        was to blame. Only trying it beside the incumbent shows that.
        """
        cube = self._cube
        coarse = cube.ordered
        points, steps = self._features.filled(self._conditions.blank(points)), cube.steps[coarse]
        gaps = np.abs(points[:, None, coarse] - centres[:, coarse])
        near = (gaps < 1.5 * steps).all(axis=2).any(axis=1)
        near &= self._caution(self._view(points)) >= CAUTION * np.log(LEAST)
        tried = {row.tobytes() for row in self._known[:, coarse]}
        new = [row.tobytes() not in tried for row in points[:, coarse]]
        return np.asarray(near & new, dtype=bool)

    def first_new(self, ranked: Array) -> Params:
        """The first point that is feasible and has not run, or failing that, any point."""
        cube, memory, feasible = self._cube, self._memory, self._request.feasible
        running = {key(point) for point in self._pending}
        points = np.r_[ranked, self._allowed(self._rng.random((BATCH, cube.dimension)))]
        for params in map(cube.decode, points):
            point = cube.encode(params)
            # A failed run is known by all of its parameters, and others by those that they used.
            used = self._conditions.blank(point[None])[0]
            old = key(used) in running or memory.has_tried(used) or memory.has_tried(point)
            if not old and (feasible is None or feasible(params)):
                return params
        return cube.decode(points[-1])
