"""The one description of a problem that every method searches."""

import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

Params = Mapping[str, Any]
# The name of an earlier, unconditional Choice, and those of its values that activate a parameter.
Condition = tuple[str, tuple[str, ...]]


@dataclass(frozen=True)
class Number:
    name: str
    low: float
    high: float
    default: float | None = None
    log: bool = False
    integer: bool = False
    when: Condition | None = None

    def at(self, share: float) -> Any:
        """The value this share of the way along the range."""
        if self.log:
            value = self.low * math.pow(self.high / self.low, share)
        else:
            value = self.low + (self.high - self.low) * share
        return round(value) if self.integer else value

    @property
    def start(self) -> Any:
        if self.default is not None:
            return self.default
        if self.integer and self.log:
            # Each integer owns half a step on either side, the outer ones too.
            return round(math.sqrt((self.low - 0.5) * (self.high + 0.5)))
        return self.at(0.5)


@dataclass(frozen=True)
class Choice:
    name: str
    choices: tuple[str, ...]
    default: str | None = None
    when: Condition | None = None

    def at(self, share: float) -> str:
        return self.choices[min(int(share * len(self.choices)), len(self.choices) - 1)]

    @property
    def start(self) -> str:
        return self.choices[0] if self.default is None else self.default


Parameter = Number | Choice


def is_active(parameter: Parameter, params: Params) -> bool:
    return parameter.when is None or params[parameter.when[0]] in parameter.when[1]


@dataclass(frozen=True)
class Outcome:
    """One evaluation. A failure has no value."""

    value: float | None
    cost: float = 1.0
    metrics: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    """A positive loss to minimise within a budget, which is in the unit of `Outcome.cost`."""

    name: str
    space: tuple[Parameter, ...]
    budget: float
    evaluate: Callable[[Params, int], Outcome]
    noise_free: Callable[[Params], float]
    can_fail: bool = False

    @property
    def start(self) -> dict[str, Any]:
        """Every method's first point, inactive parameters included."""
        return {p.name: p.start for p in self.space}

    def active(self, params: Params) -> dict[str, Any]:
        return {p.name: params[p.name] for p in self.space if is_active(p, params)}

    def sample(self, rng: np.random.Generator) -> dict[str, Any]:
        return self.active({p.name: p.at(rng.random()) for p in self.space})

    @cached_property
    def fingerprint(self) -> str:
        """Follows behaviour rather than source, so that tidying the code keeps the cache."""
        rng = np.random.default_rng(0)
        points = [self.active(self.start), *(self.sample(rng) for _ in range(8))]
        outcomes = [self.evaluate(point, 0) for point in points]
        probes = [f"{o.value or 0:.6g} {o.cost:.6g}" for o in outcomes]
        return repr((self.space, probes))


def noise_source(params: Params, seed: int) -> np.random.Generator:
    """Noise that no method can cancel by evaluating two points on one seed."""
    # Twelve digits hide the rounding that a point picks up on its way through an optimiser.
    point = [(k, v if isinstance(v, str) else f"{v:.12g}") for k, v in sorted(params.items())]
    digest = hashlib.sha256(repr((point, int(seed))).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:8], "big"))
