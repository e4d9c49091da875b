"""One search of one problem, scored after each trial by the point that it would pick."""

import math
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from benchmarks.search.problem import Outcome, Params, Problem


@dataclass
class Curve:
    """For each trial: the total cost so far, what it observed (None for a failure), and the
    noise-free value of the method's pick."""

    spent: list[float] = field(default_factory=list)
    observed: list[float | None] = field(default_factory=list)
    picked: list[float] = field(default_factory=list)
    #: Where a search was made to go on past its own stop, the trials that it had run by then.
    stopped_after: int | None = None

    @property
    def failure_rate(self) -> float:
        return self.observed.count(None) / len(self.observed)


class Run:
    """Evaluates for a method and keeps its curve, so that no method sees a noise-free value."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem = problem
        self.seed = seed
        self.curve = Curve()
        self._best_value = math.inf
        self._best_point: Params = {}
        self._scored: tuple[Params, float] | None = None

    @property
    def spent(self) -> float:
        return self.curve.spent[-1] if self.curve.spent else 0.0

    @property
    def finished(self) -> bool:
        return self.spent >= self.problem.budget

    @property
    def worst_value(self) -> float:
        return max(value for value in self.curve.observed if value is not None)

    def evaluate(self, params: Params, noise_seed: int | None = None) -> Outcome:
        """Spends one trial. The pick is the best point observed, unless `pick` says otherwise."""
        point = self.problem.active(params)
        number = len(self.curve.spent)
        if number == 0:
            self._check_start(point)
        if noise_seed is None:
            noise_seed = int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0])
        outcome = self.problem.evaluate(point, noise_seed)
        if outcome.value is not None and outcome.value < self._best_value:
            self._best_value, self._best_point = outcome.value, point
        self.record(self.spent + outcome.cost, outcome.value, self._best_point)
        return outcome

    def record(self, spent: float, observed: float | None, picked: Params) -> None:
        self.curve.spent.append(spent)
        self.curve.observed.append(observed)
        self.curve.picked.append(self._score(picked))

    def pick(self, params: Params) -> None:
        self.curve.picked[-1] = self._score(self.problem.active(params))

    def _score(self, point: Params) -> float:
        if self._scored is None or self._scored[0] != point:
            self._scored = point, self.problem.noise_free(point)
        return self._scored[1]

    def _check_start(self, point: Params) -> None:
        for name, expected in self.problem.active(self.problem.start).items():
            value = point[name]
            same = value == expected or (
                not isinstance(value, str)
                and math.isclose(value, expected, rel_tol=1e-5, abs_tol=1e-9)
            )
            if not same:
                raise ValueError(
                    f"The first trial of {self.problem.name} has {name}={value!r}, but every "
                    f"method must start at {expected!r}."
                )


class Method(Protocol):
    @property
    def name(self) -> str: ...

    def fingerprint(self, problem: Problem) -> str:
        """Everything about the method that its curves on this problem depend on."""

    def search(self, run: Run) -> None: ...
