"""The optimisers, by name. Each is imported only when it is used."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from hybridsearch.errors import InvalidInput
from hybridsearch.optimizers.protocol import Factory

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler

NAMES = ("auto", "cma", "tpe", "smac", "random")


def name_of(optimizer: str | BaseSampler) -> str:
    """What the journal records."""
    if isinstance(optimizer, str) and optimizer in NAMES:
        return optimizer
    if hasattr(optimizer, "sample_independent") and not isinstance(optimizer, type):
        return type(optimizer).__name__
    raise InvalidInput(
        f"Unknown optimizer {optimizer!r}. Use one of {', '.join(NAMES)}, or an Optuna sampler."
    )


def factory(optimizer: str | BaseSampler) -> Factory:
    match optimizer:
        case "auto":
            from hybridsearch.optimizers.auto import Auto

            return Auto
        case "cma":
            from hybridsearch.optimizers.evolution import Evolution

            return Evolution
        case "smac":
            from hybridsearch.optimizers.forest import Forest

            return Forest
        case "random":
            from hybridsearch.optimizers.uniform import Uniform

            return Uniform
        case "tpe":
            from optuna.samplers import TPESampler

            return factory(TPESampler())
        case str():
            raise InvalidInput(
                f"This study ran with Optuna's {optimizer}, which is not stored. "
                "Pass it again as `optimizer=`, or name another optimizer."
            )
        case _:
            from hybridsearch.optimizers.samplers import Sampler

            return partial(Sampler, optimizer)
