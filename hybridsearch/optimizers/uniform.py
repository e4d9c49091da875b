"""Random search."""

import numpy as np

from hybridsearch.optimizers.cube import Cube
from hybridsearch.optimizers.protocol import Belief, Observation, Request
from hybridsearch.space import Params, Space


class Uniform:
    def __init__(self, space: Space, start: Params, seed: int) -> None:
        self._cube, self._start = Cube(space), start
        self._history: list[Observation] = []

    def tell(self, observation: Observation) -> None:
        self._history.append(observation)

    def ask(self, request: Request) -> Params:
        return self._cube.decode(np.random.default_rng(request.seed).random(self._cube.dimension))

    def belief(self) -> Belief:
        return self._cube.describe_best(self._history, self._start)
