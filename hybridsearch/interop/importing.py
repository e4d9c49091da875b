"""An Optuna study's trials, as a guide for the optimiser."""

from collections.abc import Iterable, Sequence

from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from hybridsearch import events as ev
from hybridsearch.errors import InvalidInput
from hybridsearch.interop.reading import direction_of, value_of
from hybridsearch.space import as_value


def imported(
    source: Study | Iterable[FrozenTrial], direction: ev.Direction, known: Sequence[ev.Imported]
) -> list[ev.Imported]:
    """The events for what is not `known` yet, so that a driver can run again unchanged."""
    if isinstance(source, Study):
        if (theirs := direction_of(source)) != direction:
            raise InvalidInput(
                f"The Optuna study is set to {theirs}, and this one to {direction}. "
                f'Start a study with direction="{theirs}".'
            )
        source = source.get_trials(deepcopy=False)
    seen, events = set(map(_key, known)), []
    single = isinstance(source, str) or not isinstance(source, Iterable)
    for trial in [source] if single else source:
        if not isinstance(trial, FrozenTrial):
            raise InvalidInput(
                f"Expected an Optuna study or its trials, not {trial!r:.100}. Open a stored one "
                "with optuna.load_study(study_name=..., storage=...)."
            )
        # A pruned trial has no final value, and did not fail either.
        if trial.params and trial.state in (TrialState.COMPLETE, TrialState.FAIL):
            params = {name: as_value(value) for name, value in trial.params.items()}
            event = ev.Imported(params, value_of(trial))
            if _key(event) not in seen:
                seen.add(_key(event))
                events.append(event)
    return events


def _key(event: ev.Imported) -> str:
    return repr((sorted(event.params.items()), event.value))
