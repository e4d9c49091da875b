"""The optimisers, by name. Each is imported only when it is used."""

from functools import partial

lazy from optuna.samplers import BaseSampler, TPESampler

from hybridsearch.errors import InvalidInput
from hybridsearch.optimizers.protocol import Factory
lazy from hybridsearch.optimizers.auto import Auto
lazy from hybridsearch.optimizers.evolution import Evolution
lazy from hybridsearch.optimizers.forest import Forest
lazy from hybridsearch.optimizers.samplers import Sampler
lazy from hybridsearch.optimizers.uniform import Uniform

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
            return Auto
        case "cma":
            return Evolution
        case "smac":
            return Forest
        case "random":
            return Uniform
        case "tpe":
            return factory(TPESampler())
        case str():
            raise InvalidInput(
                f"This study ran with Optuna's {optimizer}, which is not stored. "
                "Pass it again as `optimizer=`, or name another optimizer."
            )
        case _:
            return partial(Sampler, optimizer)
