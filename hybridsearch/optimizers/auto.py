"""The default optimiser: CMA-ES, whose candidates a surrogate and a failure model screen."""

import warnings

import sklearn

from hybridsearch.optimizers.evolution import Evolution
from hybridsearch.optimizers.features import Features
from hybridsearch.optimizers.fitting import Sample, fit
from hybridsearch.optimizers.kernel import Hyperparameters
from hybridsearch.optimizers.memory import Memory, Run
from hybridsearch.optimizers.protocol import Belief, Observation, Request
from hybridsearch.optimizers.screen import Screen
from hybridsearch.optimizers.surrogate import Surrogate
from hybridsearch.space import Params, Space

#: Different points that must be measured before there is anything to model.
OPENING = 2
#: Once so many are all level, a surrogate has nothing to go by, and most draws are random.
FLAT_AFTER = 4


class Auto:
    def __init__(self, space: Space, start: Params, seed: int) -> None:
        self._evolution = Evolution(space, start, seed)
        self._cube = self._evolution.cube
        self._features = Features(self._cube, self._cube.encode(start))
        self._memory = Memory()
        self._fitted: tuple[list[Run], Hyperparameters] | None = None

    def tell(self, observation: Observation) -> None:
        self._evolution.tell(observation)
        point, loss = self._cube.encode(observation.params), observation.loss
        if loss is None:
            self._memory.add_failure(point, inherited=observation.inherited)
        else:
            self._memory.add(Run(point, loss, observation.inherited, observation.metrics))

    def belief(self) -> Belief:
        return self._evolution.belief()

    def ask(self, request: Request) -> Params:
        features, memory = self._features, self._memory
        with (
            warnings.catch_warnings(action="ignore"),
            sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
        ):
            screen = Screen(self._evolution, features, memory, request)
            if memory.settings < OPENING:
                return screen.first_new(screen.opening())
            if memory.settings > FLAT_AFTER and memory.told % 4 and memory.flat:
                return screen.first_new(screen.scattered())
            sample = Sample(features, memory.measured)
            surrogate = Surrogate(features, self._hyperparameters(), sample, screen.blind)
            return screen.first_new(screen.ranked(surrogate))

    def _hyperparameters(self) -> Hyperparameters:
        runs = self._memory.milestone
        if not self._fitted or self._fitted[0] is not runs:
            self._fitted = runs, fit(self._features, Sample(self._features, runs))
        return self._fitted[1]
