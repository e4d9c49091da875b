"""What Optuna's trials and studies mean here."""

import math

from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from hybridsearch.errors import InvalidInput
from hybridsearch.unsupported import ONE_OBJECTIVE


def direction_of(study: Study) -> str:
    if len(study.directions) > 1:
        raise InvalidInput(f"The study has {len(study.directions)} objectives. {ONE_OBJECTIVE}")
    return study.direction.name.lower()


def value_of(trial: FrozenTrial) -> float | None:
    """None for a trial that did not complete, returned an infinity or broke a constraint."""
    values = trial.values or []
    if len(values) > 1:
        raise InvalidInput(f"Trial {trial.number} has {len(values)} values. {ONE_OBJECTIVE}")
    feasible = all(excess <= 0 for excess in trial.constraints.values())
    complete = trial.state == TrialState.COMPLETE and math.isfinite(values[0])
    return float(values[0]) if complete and feasible else None
