"""CMA-ES (Hansen, "The CMA Evolution Strategy: A Tutorial"), updated by the `cma` package."""

import math
import warnings
from typing import Any

import numpy as np

from hybridsearch.optimizers.cube import Array, Cube
from hybridsearch.optimizers.protocol import Belief, Observation, Request
from hybridsearch.space import Params, Space

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # It warns when matplotlib is missing.
    import cma

STEP_SIZE = 0.25


class Evolution:
    """Every point is injected, so the distribution follows from the observations alone."""

    def __init__(self, space: Space, start: Params, seed: int) -> None:
        self.cube = Cube(space, bend=True)
        self._population = max(6, 4 + int(3 * math.log(self.cube.dimension)))
        self._best, self._best_loss = self.cube.encode(start), math.inf
        self._inheriting = False
        self._restart(np.full(self.cube.dimension, STEP_SIZE))

    def _restart(self, spread: Array) -> None:
        # A single dimension is padded, since `cma` needs two.
        options = {
            "popsize": self._population,
            "CMA_active": False,  # Negative updates are unstable on injected points.
            "CMA_mirrors": 0,
            "CMA_stds": np.resize(spread, max(len(spread), 2)),
            "AdaptSigma": cma.sigma_adaptation.CMAAdaptSigmaCSA,
            "seed": math.nan,  # Any number would reseed NumPy's global generator.
            "randn": np.random.RandomState(0).randn,
            "verbose": -9,
        }
        self._strategy: Any = cma.CMAEvolutionStrategy(self._padded(self._best), 1.0, options)
        self._generation: list[tuple[Array, float]] = []
        self.mean: Array = self._best
        self.covariance: Array = np.diag(spread**2)

    def _padded(self, point: Array) -> Array:
        return np.resize(point, max(len(point), 2))

    @property
    def spread(self) -> Array:
        return np.sqrt(np.diag(self.covariance))

    def tell(self, observation: Observation) -> None:
        point = self.cube.encode(observation.params)
        point = np.where(np.isnan(point), np.clip(self.mean, 0, 1), point)
        loss = math.inf if observation.loss is None else observation.loss
        edited = self._inheriting and not observation.inherited
        self._inheriting = observation.inherited
        if loss < self._best_loss or edited:
            self._best, self._best_loss = point, loss
            # An update clips long steps, so a distant winner would barely move the mean.
            distance = np.abs(point - self.mean) / np.maximum(self.spread, self.cube.steps)
            if edited or distance.max() > 5 or (observation.seed is None and distance.max() > 1):
                self._restart(np.clip(self.spread, 0.15 if edited else 0.05, STEP_SIZE))
                return
        self._generation.append((point, loss))
        if len(self._generation) == self._population:
            self._update()

    def _update(self) -> None:
        # Failures rank last; among them, those nearest to the best point lead back to safety.
        self._generation.sort(key=lambda item: (item[1], np.linalg.norm(item[0] - self._best)))
        points, strategy = [self._padded(point) for point, _ in self._generation], self._strategy
        self._generation = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            strategy.inject(points, force=True)
            asked = strategy.ask()
            ranks = [int(np.argmin([np.abs(p - x).sum() for p in points])) for x in asked]
            strategy.tell(asked, ranks)
        size = self.cube.dimension
        scale = strategy.sigma * strategy.sigma_vec.scaling
        self.mean = np.array(strategy.mean[:size])
        self.covariance = (strategy.sm.covariance_matrix * np.outer(scale, scale))[:size, :size]
        if not 1e-7 < self.spread.max() < 2:
            self._restart(np.full(size, STEP_SIZE))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        # The floor keeps neighbouring integers and other choices within reach.
        floor = np.maximum((0.3 * self.cube.steps) ** 2 - self.spread**2, 0)
        points = rng.multivariate_normal(
            self.mean, self.covariance + np.diag(floor), count, check_valid="ignore", method="eigh"
        )
        # Choices have no order, so one that is far along the list must be reachable too.
        redraw = self.cube.categorical & (rng.random(points.shape) < 0.1)
        return self.cube.snap(np.where(redraw, rng.random(points.shape), points))

    def ask(self, request: Request) -> Params:
        return self.cube.decode(self.sample(np.random.default_rng(request.seed), 1)[0])

    def belief(self) -> Belief:
        return self.cube.describe(self.mean, self.covariance)
