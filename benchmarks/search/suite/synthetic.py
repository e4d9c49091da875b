"""BBOB functions (Hansen et al., 2009) from IOHexperimenter, dressed as tuning problems."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import ioh
import numpy as np

from benchmarks.search.problem import (
    Choice,
    Number,
    Outcome,
    Parameter,
    Params,
    Problem,
    noise_source,
)

# The value at every optimum. Seeds are averaged on a log scale, where without a floor the digits
# beyond any practical use would outweigh the rest.
SOLVED = 0.01
BOUND = 5.0
LETTERS = tuple("abcde")


class Bbob:
    """One function's height above its optimum, which each instance puts somewhere else."""

    def __init__(self, function: int, dimensions: int, instance: int = 1) -> None:
        self._function: Any = ioh.get_problem(function, instance, dimensions)
        self.optimum = np.array(self._function.optimum.x, dtype=np.float64)
        self.names = [f"x{i:02}" for i in range(dimensions)]

    def __call__(self, x: Sequence[float]) -> float:
        return float(self._function(list(x)) - self._function.optimum.y)

    def loss(self, params: Params) -> float:
        return self([params[name] for name in self.names])

    def space(self, defaults: Sequence[float] | None = None) -> list[Parameter]:
        return [
            Number(name, -BOUND, BOUND, None if defaults is None else defaults[i])
            for i, name in enumerate(self.names)
        ]

    def far_defaults(self) -> list[float]:
        return [-math.copysign(3.5, x) for x in self.optimum]

    def near_defaults(self) -> list[float]:
        offsets = np.random.default_rng(0).uniform(-1.5, 1.5, len(self.optimum))
        return [round(float(x), 2) for x in np.clip(self.optimum + offsets, -BOUND, BOUND)]

    def wall(self, axes: int) -> Callable[[Params], bool]:
        """Fails from just past the optimum, seen from the centre, as running out of memory does."""
        direction = np.sign(self.optimum[:axes]) / math.sqrt(axes)
        edge = direction @ self.optimum[:axes] + 0.3
        return lambda params: bool(direction @ [params[n] for n in self.names[:axes]] > edge)


def _problem(
    name: str,
    space: Sequence[Parameter],
    trials: int,
    loss: Callable[[Params], float],
    *,
    noise: float = 0.0,
    fails: Callable[[Params], bool] | None = None,
) -> Problem:
    def noise_free(params: Params) -> float:
        return SOLVED + loss(params)

    def evaluate(params: Params, seed: int) -> Outcome:
        if fails is not None and fails(params):
            return Outcome(None)
        factor = math.exp(noise * noise_source(params, seed).standard_normal())
        return Outcome(noise_free(params) * factor)

    return Problem(name, tuple(space), trials, evaluate, noise_free, can_fail=fails is not None)


def gallagher_2(name: str) -> Problem:
    """21 peaks; no defaults."""
    f = Bbob(22, 2)
    return _problem(name, f.space(), 60, f.loss)


def sector_6(name: str) -> Problem:
    """Attractive sector; a failing region beside the optimum; no defaults."""
    f = Bbob(6, 6)
    return _problem(name, f.space(), 80, f.loss, fails=f.wall(3))


def rosenbrock_8(name: str) -> Problem:
    """A curved valley; poor defaults."""
    f = Bbob(8, 8)
    return _problem(name, f.space(f.far_defaults()), 100, f.loss)


def rastrigin_10(name: str) -> Problem:
    """Rotated and multimodal; 10% noise; no defaults."""
    f = Bbob(15, 10)
    return _problem(name, f.space(), 100, f.loss, noise=0.1)


def ellipsoid_20(name: str) -> Problem:
    """Ill-conditioned, so few parameters matter; half are integers; no defaults."""
    f = Bbob(2, 20)
    space = f.space()
    space[::2] = [Number(n, -BOUND, BOUND, integer=True) for n in f.names[::2]]
    # The optimum is moved on to the grid, so that rounding leaves no loss that cannot be removed.
    shift = f.optimum - f.optimum.round()
    shift[1::2] = 0
    return _problem(name, space, 100, lambda params: f([params[n] for n in f.names] + shift))


def sphere_50(name: str) -> Problem:
    """Many parameters that all matter; 2% noise; good defaults."""
    f = Bbob(1, 50)
    return _problem(name, f.space(f.near_defaults()), 100, f.loss, noise=0.02)


def branches_12(name: str) -> Problem:
    """Three conditional functions beside two shared parameters; the first choice is worst."""
    shared = Bbob(1, 2, instance=2)
    branches = {"a": (Bbob(1, 3, 3), 6.0), "b": (Bbob(14, 3, 4), 0.0), "c": (Bbob(17, 3, 5), 2.0)}
    space = [Choice("branch", tuple(branches)), *shared.space()]
    for branch in branches:
        space += [
            Number(f"{branch}{i}", -BOUND, BOUND, when=("branch", (branch,))) for i in range(3)
        ]

    def loss(params: Params) -> float:
        branch = params["branch"]
        f, handicap = branches[branch]
        return shared.loss(params) + f([params[f"{branch}{i}"] for i in range(3)]) + handicap

    return _problem(name, space, 80, loss)


def schaffer_5(name: str) -> Problem:
    """Rugged and multimodal; 10% noise; poor defaults."""
    f = Bbob(17, 5)
    return _problem(name, f.space(f.far_defaults()), 80, f.loss, noise=0.1)


def ridge_12(name: str) -> Problem:
    """Sharp ridge; four coordinates are shuffled categories; a failing region; no defaults."""
    f = Bbob(13, 12)
    rng = np.random.default_rng(0)
    offsets = {n: rng.permutation([-3.0, -1.5, 0.0, 1.5, 3.0]) for n in f.names[8:]}
    space = [*f.space()[:8], *(Choice(n, LETTERS) for n in offsets)]

    def loss(params: Params) -> float:
        chosen = [offsets[n][LETTERS.index(params[n])] for n in offsets]
        return f([*(params[n] for n in f.names[:8]), *(f.optimum[8:] + chosen)])

    return _problem(name, space, 100, loss, fails=f.wall(4))


def steps_30(name: str) -> Problem:
    """Step ellipsoid, made of plateaus; good defaults."""
    f = Bbob(7, 30)
    return _problem(name, f.space(f.near_defaults()), 100, f.loss)


def gallagher_4(name: str) -> Problem:
    """101 peaks; 5% noise; no defaults."""
    f = Bbob(21, 4, instance=2)
    return _problem(name, f.space(), 80, f.loss, noise=0.05)


def discus_7(name: str) -> Problem:
    """One rotated direction outweighs the rest; a failing region; poor defaults."""
    f = Bbob(11, 7, instance=2)
    return _problem(name, f.space(f.far_defaults()), 80, f.loss, fails=f.wall(2))


def bueche_9(name: str) -> Problem:
    """Separable, lopsided and multimodal; a third are integers; no defaults."""
    f = Bbob(4, 9, instance=2)
    space = f.space()
    space[::3] = [Number(n, -BOUND, BOUND, integer=True) for n in f.names[::3]]
    return _problem(name, space, 100, f.loss)


def cigar_24(name: str) -> Problem:
    """A narrow, bent ridge; 5% noise; good defaults."""
    f = Bbob(12, 24, instance=2)
    return _problem(name, f.space(f.near_defaults()), 100, f.loss, noise=0.05)
