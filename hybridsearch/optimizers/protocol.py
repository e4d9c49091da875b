"""What an optimiser is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from hybridsearch.events import Steered
from hybridsearch.space import Params, Space, Value


@dataclass(frozen=True, slots=True)
class Observation:
    """A finished run. Lower losses are better, and a failure has none.

    `params` lie within the space, and leave out the parameters that the run did not use.
    `seed` is that of the request that this optimiser answered with the point; a point from
    anywhere else has none. An `inherited` loss is an estimate from a run of earlier code. Those
    come first, and none is below the first loss that is not inherited.
    """

    params: Params
    loss: float | None
    seed: int | None = None
    inherited: bool = False
    metrics: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """The caller enforces `steer` and `feasible`; an optimiser may use them to choose better."""

    seed: int
    pending: Sequence[Params] = ()
    steer: Steered | None = None
    feasible: Callable[[Params], bool] | None = None


@dataclass(frozen=True)
class Belief:
    """Where an optimiser expects good points, in the user's units."""

    centre: Params
    #: For a number, one standard deviation either side; for a choice, the likely values.
    spread: dict[str, tuple[Value, ...]]
    correlations: list[tuple[str, str, float]]


class Optimizer(Protocol):
    """An answer depends only on the observations told so far and on the request.

    Earlier requests must leave no trace, because a resumed study tells its history to a new
    optimiser and has to get the same points.
    """

    def tell(self, observation: Observation) -> None: ...

    def ask(self, request: Request) -> Params:
        """A value for every parameter."""

    def belief(self) -> Belief: ...


#: Makes an optimiser from a space, the point to start from, and a seed.
type Factory = Callable[[Space, Params, int], Optimizer]
